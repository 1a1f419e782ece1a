//! Each task casts one slab of a product into its core's cache, multiplies it there, and casts the sums back.

use super::super::super::cut::Cut;
use super::super::super::scratch::Scratch;
use super::super::super::slab::SlabProgram;
use super::super::super::{Frame, Kernel, Launch, Tuning, lower_step};
use super::super::relaid::repays_copies;
use super::super::stages::lower_in_parts;
use super::pieces::{Pieces, SLAB_BYTES, Turn};
use super::{apply, bytes, tensors};
use crate::device::lowering::Lowering;
use crate::program::{Contract, OUT, Place, Program, Step};

struct Widened {
    places: [Place; 3],
    walk: Vec<Turn>,
    slabs: usize,
    /// By the sum of the numbers of the ragged axes that are at their ends.
    programs: Vec<SlabProgram>,
}

/// Lowers `step` if it has something to cast, and can be cut into such slabs.
pub fn lower(step: &Contract, tuning: Tuning, lowering: &mut Lowering<Launch>) -> bool {
    if tensors(step).next().is_none() || !repays_copies(step, tuning) {
        return false;
    }
    let Some(pieces) = Pieces::of(step, tuning.copy_bytes) else { return false };
    lower_in_parts(step, Cut::every(pieces.parts(), 1), tuning, lowering, |step, lowering| {
        let walk = pieces.walk(step);
        let bypasses = tuning.bypasses(step.outputs().count(), step.places[OUT].dtype);
        let slabs = walk.iter().fold(1, |all: usize, own| all.saturating_mul(own.axis.len));
        let each = Tuning { repeats: slabs as f64, ..tuning };
        let program = |ends| program_of(pieces.slab(step, ends), bypasses, each);
        let programs = (0..=walk.iter().map(|own| own.number).sum()).map(program).collect();
        let kernel = Widened { places: step.places, walk, slabs, programs };
        lowering.push(Launch::new(kernel, tuning), &step.places, None);
    });
    true
}

/// Its first buffers are windows on the three tensors.
fn program_of(mut slab: Contract, bypasses: bool, whole: Tuning) -> SlabProgram {
    for (buffer, place) in slab.places.iter_mut().enumerate() {
        *place = Place { buffer, offset: 0, ..*place };
    }
    let result_bytes = slab.outputs().count() * slab.places[OUT].dtype.size();
    let (mut buffers, mut before, mut after) = (vec![0; 3], Vec::new(), Vec::new());
    for own in tensors(&slab.clone()) {
        buffers.push(bytes(&slab, own));
        let cast = Step::Map(apply(&mut slab, own, buffers.len() - 1));
        if own == OUT { &mut after } else { &mut before }.push(cast);
    }
    let steps = before.into_iter().chain([Step::Contract(slab)]).chain(after).collect();
    let program = Program { buffers, steps, ..Program::default() };
    SlabProgram::new(&program, 3, |step, lowering| {
        let leaves_cache = bypasses && step.places().iter().any(|own| own.buffer == OUT);
        let tuning = Tuning {
            threads: 1,
            // These copies are outside the memory budget.
            copy_bytes: 2 * SLAB_BYTES,
            bypass_bytes: if leaves_cache { result_bytes } else { usize::MAX },
            ..whole
        };
        lower_step(step, tuning, lowering)
    })
}

impl Kernel for Widened {
    fn tasks(&self) -> usize {
        self.slabs
    }

    unsafe fn run(&self, mut task: usize, frame: &Frame, scratch: &mut Scratch) {
        let (mut places, mut ends) = (self.places, 0);
        for &Turn { axis, number } in &self.walk {
            let turn;
            (task, turn) = (task / axis.len, task % axis.len);
            for (place, stride) in places.iter_mut().zip(axis.strides) {
                place.offset += turn as isize * stride;
            }
            ends += if turn + 1 == axis.len { number } else { 0 };
        }
        let windows = places.into_iter().map(|place| frame.address(place));
        // SAFETY: the slab lies in its tensors, and only this task has this part of the result.
        unsafe { self.programs[ends].run(windows, None, frame, scratch) };
    }
}
