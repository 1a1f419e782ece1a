//! Finds neighbouring steps that can be run a slab of rows at a time, so that what one writes is still in cache
//! when the next reads it.

use super::super::map;
use super::rows::{Access, RowStep};
use super::total::Total;
use super::{MOST_SLAB_BYTES, SLAB_BYTES};
use crate::device::overwrite::Overwrite;
use crate::program::{BufferId, Place, Program, Step};

/// Fewer would leave threads idle. The number of threads must not decide, since slabs change the last bits.
const LEAST_SLABS: usize = 32;
const MOST_STEPS: usize = 8;
/// From a slab to its part of a total, for joining the parts to cost little.
const LEAST_SHRINKING: usize = 16;

/// Maps, reductions and products in which no row of a result depends on any other row that they write, and
/// totals of those rows.
#[derive(Debug)]
pub struct Chain<'a> {
    pub steps: &'a [Step],
    parts: Vec<RowStep<'a>>,
    pub rows: usize,
    pub slab_rows: usize,
    /// The buffers that nothing outside the chain needs.
    private: Vec<BufferId>,
}

/// Some rows of a chain, as a program. Its first buffers are the `windows`, and have no size.
pub struct Slab<'a> {
    pub program: Program,
    /// The buffer that each looks into, and how many bytes it moves from one slab to the next.
    pub windows: Vec<(BufferId, usize)>,
    /// For each step, the total that it gives a part of.
    pub totals: Vec<Option<Total<'a>>>,
}

/// The rows that all of `parts` can be cut into and those of a slab, if they make a chain.
fn rows_of(parts: &[RowStep]) -> Option<(usize, usize)> {
    let accesses = || parts.iter().flat_map(|part| &part.accesses);
    let is_written = |buffer| parts.iter().any(|part| part.written() == buffer);
    let rows = parts.iter().map(|part| part.len).reduce(common_divisor)?;
    let row_bytes = accesses().map(|access| access.span / rows).max()?;
    let part_bytes = parts.iter().filter_map(|part| part.total).map(Total::part_bytes).max();
    let slab_bytes = SLAB_BYTES.max(part_bytes.unwrap_or(0).saturating_mul(LEAST_SHRINKING));
    let slab_rows = (slab_bytes / row_bytes.max(1)).max(1);
    // Whole bundles of short rows, which also keeps threads off each other's lines.
    let slab_rows = if slab_rows > 64 { slab_rows - slab_rows % 64 } else { slab_rows };
    let is_safe = |part: &RowStep| {
        let is_safe = |access: &Access| access.is_confined || !is_written(access.buffer);
        let (written, read) = part.accesses.split_last().expect("every step writes");
        read.iter().all(is_safe)
            && match part.total {
                // It is not there until the chain has ended.
                Some(_) => accesses().filter(|own| own.buffer == written.buffer).count() == 1,
                None => is_safe(written),
            }
    };
    let fits = row_bytes.max(slab_bytes) <= MOST_SLAB_BYTES && rows >= LEAST_SLABS * slab_rows;
    (fits && parts.iter().all(is_safe)).then_some((rows, slab_rows))
}

fn common_divisor(a: usize, b: usize) -> usize {
    if b == 0 { a } else { common_divisor(b, a % b) }
}

impl<'a> Chain<'a> {
    /// In the program's order. Those within loops are not found.
    pub fn all_in(program: &'a Program) -> Vec<Self> {
        let is_large = |buffer: BufferId| program.buffers[buffer] >= LEAST_SLABS * SLAB_BYTES / 2;
        if program.steps.len() < 2 || !(0..program.buffers.len()).any(is_large) {
            return Vec::new();
        }
        let mut uses = vec![0; program.buffers.len()];
        count_uses(&program.steps, &mut uses);
        (0..program.inputs.len())
            .chain(program.outputs.iter().map(|output| output.buffer))
            .for_each(|buffer| uses[buffer] += 1);
        let (mut chains, mut first) = (Vec::new(), 0);
        while first < program.steps.len() {
            let chain = Self::starting_at(program, first, &uses).filter(|chain| {
                // Reductions alone are quick enough at reading memory.
                let others = chain
                    .steps
                    .iter()
                    .zip(&chain.parts)
                    .filter(|(step, _)| !matches!(step, Step::Reduce(_)));
                let mut buffers =
                    others.flat_map(|(_, part)| part.accesses.iter().map(|access| access.buffer));
                buffers.any(|buffer| is_large(buffer) && chain.steps_with(buffer) > 1)
            });
            first += chain.as_ref().map_or(1, |chain| chain.steps.len());
            chains.extend(chain);
        }
        chains
    }

    fn starting_at(program: &'a Program, first: usize, uses: &[usize]) -> Option<Self> {
        let (mut parts, mut longest) = (Vec::new(), None);
        let steps = program.steps[first..].iter().take(MOST_STEPS);
        for part in steps.map_while(|step| RowStep::of(step, &program.buffers)) {
            // In slabs a total is a little slower, which only finding its main operand in cache makes up for.
            if part.total.is_some() && !parts.iter().any(|own| part.mostly_reads_after(own)) {
                break;
            }
            parts.push(part);
            let Some(rows) = rows_of(&parts) else {
                parts.pop();
                break;
            };
            longest = Some(rows);
        }
        let (rows, slab_rows) = longest?;
        let uses_within = |buffer| {
            parts.iter().flat_map(|part| &part.accesses).filter(|own| own.buffer == buffer).count()
        };
        let private = parts
            .iter()
            .filter(|part| part.total.is_none())
            .map(RowStep::written)
            .filter(|&buffer| uses_within(buffer) == uses[buffer])
            .collect();
        Some(Self {
            steps: &program.steps[first..first + parts.len()],
            parts,
            rows,
            slab_rows,
            private,
        })
    }

    /// Whether it has this very step of the program.
    pub fn has(&self, step: &Step) -> bool {
        self.steps.as_ptr_range().contains(&std::ptr::from_ref(step))
    }

    pub fn ends_with(&self, step: &Step) -> bool {
        self.steps.last().is_some_and(|last| std::ptr::eq(last, step))
    }

    fn steps_with(&self, buffer: BufferId) -> usize {
        self.parts.iter().filter(|part| part.touches(buffer)).count()
    }

    /// What it reads and writes of the program's buffers, its private ones aside.
    pub fn places(&self) -> Vec<Place> {
        let all = self.steps.iter().flat_map(Step::places);
        all.filter(|place| !self.private.contains(&place.buffer)).collect()
    }

    /// Its last step may overwrite a slab of whatever the others are done with, and a map even of what it reads.
    pub fn overwrite(&self) -> Option<Overwrite> {
        let part = self.parts.last().filter(|last| last.total.is_none())?;
        let result = part.written();
        let alike = match self.steps.last()? {
            Step::Map(last) => map::overwrite_of(last).map(|own| own.operands).unwrap_or_default(),
            _ => Default::default(),
        };
        let accesses = || self.parts.iter().flat_map(|part| &part.accesses);
        let is_spent = |&buffer: &BufferId| {
            accesses().filter(|own| own.buffer == buffer).all(|own| own.is_confined)
                && self.parts.iter().all(|own| own.written() != buffer)
                && (alike.contains(&buffer) || !part.touches(buffer))
        };
        let operands = accesses().map(|own| own.buffer).filter(is_spent).collect();
        (self.steps_with(result) == 1).then_some(Overwrite { result, operands })
    }

    pub fn totals(&self) -> impl Iterator<Item = Total<'a>> {
        self.parts.iter().filter_map(|part| part.total)
    }

    /// `part_buffers` has one for each of the [`Chain::totals`].
    pub fn slab(&self, rows: usize, part_buffers: &[BufferId]) -> Slab<'a> {
        let mut part_buffers = part_buffers.iter();
        let homes_of = |part: &RowStep| {
            let home = |own: &Access| (own.buffer, own.span / self.rows * self.slab_rows);
            let mut homes: Vec<_> = part.accesses.iter().map(home).collect();
            if let (Some(total), Some(written)) = (part.total, homes.last_mut()) {
                *written = (*part_buffers.next().expect("each has one"), total.part_bytes());
            }
            homes
        };
        let each: Vec<_> = self.parts.iter().map(homes_of).collect();
        let mut homes = each.concat();
        homes.sort_by_key(|&home| (self.private.contains(&home.0), home));
        homes.dedup();
        let size = |&(buffer, bytes): &(BufferId, usize)| {
            if self.private.contains(&buffer) { bytes / self.slab_rows * rows } else { 0 }
        };
        let shorten = |(part, own): (&RowStep, &Vec<_>)| {
            let index = |home| homes.iter().position(|own| own == home).expect("each is there");
            part.shortened(part.len / self.rows * rows, own.iter().map(index))
        };
        let steps = self.parts.iter().zip(&each).map(shorten).collect();
        let program =
            Program { buffers: homes.iter().map(size).collect(), steps, ..Program::default() };
        homes.retain(|(buffer, _)| !self.private.contains(buffer));
        Slab { program, windows: homes, totals: self.parts.iter().map(|own| own.total).collect() }
    }
}

fn count_uses(steps: &[Step], uses: &mut [usize]) {
    for step in steps {
        step.places().iter().for_each(|place| uses[place.buffer] += 1);
        if let Step::Loop(repeated) = step {
            repeated.windows.iter().for_each(|window| uses[window.target.buffer] += 1);
            count_uses(&repeated.body, uses);
        }
    }
}
