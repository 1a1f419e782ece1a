//! Runs a [`Chain`]: each task takes one slab through all of its steps, in memory of the thread's own.

mod find;
mod rows;
mod total;

use super::cut::Cut;
use super::scratch::Scratch;
use super::slab::SlabProgram;
use super::{Frame, Kernel, Launch, Tuning, lower_step};
use crate::device::lowering::Lowering;
use crate::device::schedule::Schedule;
use crate::error::Result;
use crate::program::{BufferId, Place, Program, Step};
use crate::tensor::DType;
use find::{Chain, Slab};
use total::Total;

/// Of a slab of the largest tensor, as a rule and at most.
const SLAB_BYTES: usize = 64 << 10;
const MOST_SLAB_BYTES: usize = 256 << 10;

/// What is lowered at one time.
pub enum Unit<'a> {
    Step(&'a Step),
    Chain(&'a Chain<'a>),
}

/// A chain holds all of its inputs and results at once, which may take more memory than it saves. Kernels' own
/// memory has no say, since it depends on the threads, and chains change the last bits.
pub fn worth_making(program: &Program) -> Result<Vec<Chain<'_>>> {
    let peak_with = |chains| {
        let outline = schedule(program, chains, |unit, lowering| match unit {
            Unit::Step(step) => lowering.push((), &step.places(), None),
            Unit::Chain(chain) => {
                let (places, _) = places_with_parts(chain, lowering);
                lowering.push((), &places, None)
            }
        });
        outline.map(|own| own.peak_bytes)
    };
    let chains = Chain::all_in(program);
    let is_dearer = !chains.is_empty() && peak_with(&chains[..])? > peak_with(&[])?;
    Ok(if is_dearer { Vec::new() } else { chains })
}

/// As [`Schedule::new`], with each of the chains in place of its steps.
pub fn schedule<K>(
    program: &Program,
    chains: &[Chain],
    mut lower: impl FnMut(Unit, &mut Lowering<K>),
) -> Result<Schedule<K>> {
    let mut chains = chains.iter().peekable();
    Schedule::new(program, |step, lowering| {
        match chains.next_if(|chain| chain.ends_with(step)) {
            Some(chain) => lower(Unit::Chain(chain), lowering),
            None if chains.peek().is_some_and(|chain| chain.has(step)) => {}
            None => lower(Unit::Step(step), lowering),
        }
        Ok(())
    })
}

pub fn lower(chain: &Chain, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    let rows = Cut::every(chain.rows, chain.slab_rows);
    let (places, part_buffers) = places_with_parts(chain, lowering);
    let slab_of =
        |piece| Stages::new(chain.slab(rows.piece(piece).len(), &part_buffers), tuning, lowering);
    let kernel = Chained { rows, slabs: [slab_of(0), slab_of(rows.count() - 1)] };
    lowering.push(Launch::new(kernel, tuning), &places, None);
    if let Some(overwrite) = chain.overwrite() {
        lowering.allow(overwrite);
    }
    for (total, buffer) in chain.totals().zip(part_buffers) {
        total.lower_join(rows.count(), buffer, tuning, lowering);
    }
}

/// Makes a buffer for the parts of each total. Gives all that the chain touches, and those buffers.
fn places_with_parts<K>(chain: &Chain, lowering: &mut Lowering<K>) -> (Vec<Place>, Vec<BufferId>) {
    let slabs = chain.rows.div_ceil(chain.slab_rows);
    let room = |total: Total| lowering.scratch(slabs * total.part_bytes());
    let buffers: Vec<_> = chain.totals().map(room).collect();
    let parts = buffers.iter().map(|&buffer| Place { buffer, offset: 0, dtype: DType::U8 });
    (chain.places().into_iter().chain(parts).collect(), buffers)
}

/// A slab's kernels, and where their buffers are.
struct Stages {
    program: SlabProgram,
    windows: Vec<(BufferId, usize)>,
}

impl Stages {
    fn new(
        Slab { program, windows, totals }: Slab,
        whole: Tuning,
        outer: &Lowering<Launch>,
    ) -> Self {
        let mut totals = totals.into_iter();
        let program = SlabProgram::new(&program, windows.len(), |step, lowering| {
            let places = step.places();
            let (written, read) = places.split_last().expect("every step writes");
            let uses = program
                .steps
                .iter()
                .flat_map(|step| step.places())
                .filter(|own| own.buffer == written.buffer);
            let leaves_cache = uses.count() == 1
                && windows
                    .get(written.buffer)
                    .is_some_and(|&(home, _)| outer.size(home) >= whole.bypass_bytes);
            let tuning = Tuning {
                threads: 1,
                prefetch: read.iter().any(|place| place.buffer < windows.len()),
                bypass_bytes: if leaves_cache { 0 } else { usize::MAX },
                ..whole
            };
            match totals.next().flatten() {
                Some(total) => total.lower_part(step, tuning, lowering),
                None => lower_step(step, tuning, lowering),
            }
        });
        Self { program, windows }
    }
}

struct Chained {
    rows: Cut,
    /// A whole one, and the last.
    slabs: [Stages; 2],
}

impl Kernel for Chained {
    fn tasks(&self) -> usize {
        self.rows.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let Stages { program, windows } = &self.slabs[usize::from(task + 1 == self.tasks())];
        let moved =
            windows.iter().map(|&(home, bytes)| frame.addresses[home].wrapping_add(task * bytes));
        let heir = windows.iter().position(|&(home, _)| Some(home) == frame.heir);
        // SAFETY: no other task has these rows of the buffers that are written.
        unsafe { program.run(moved, heir, frame, scratch) };
    }
}
