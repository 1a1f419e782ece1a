//! Runs a [`Scatter`]. The values are cut into parts by their number alone. Each part has a state for every output,
//! and those merge in order.

pub mod cells;

use std::slice;
use std::sync::Arc;

use super::super::cut::{Cut, chunks};
use super::super::grid::{Grid, Line};
use super::super::scratch::Scratch;
use super::super::transfer::Transfer;
use super::super::{Frame, Kernel, Launch, Simd, Tuning, sparse};
use super::folds;
use crate::device::lowering::Lowering;
use crate::format::sparse::{BATCH, Batch, Coordinates};
use crate::program::{BufferId, Place, Scatter};
use crate::tensor::TensorType;
use cells::{CellFold, Cells};

const MOST_PARTS: usize = 16;
/// A part has at least so many values, and so many for each of its states.
const LEAST_PART: usize = 1 << 15;
const VALUES_TO_A_STATE: usize = 4;
/// Outputs that a task finishes.
const FINISHED: usize = 16 * BATCH;

pub fn lower(step: &Scatter, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    let fold = folds::for_cells(&step.method, tuning.simd);
    let parts = step.count / (VALUES_TO_A_STATE * step.outputs).max(LEAST_PART);
    let parts = Cut::into_pieces(step.count, 1 << parts.clamp(1, MOST_PARTS).ilog2(), BATCH);
    let states = lowering.scratch(parts.count() * Cells::bytes(step.outputs, &*fold));
    let own = Arc::new(Scattering { step: step.clone(), simd: tuning.simd, fold, parts, states });
    let places: Vec<_> = step.places().collect();
    lowering.push(
        Launch::new(Absorbing(own.clone()), tuning),
        &places[..places.len() - 1],
        Some(states),
    );
    lowering.push(Launch::new(Finishing(own), tuning), &places, Some(states));
}

struct Scattering {
    step: Scatter,
    simd: Simd,
    fold: Box<dyn CellFold>,
    parts: Cut,
    states: BufferId,
}

impl Scattering {
    fn cells(&self, part: usize, frame: &Frame) -> Cells {
        let (count, first) = (self.step.outputs, frame.addresses[self.states]);
        Cells { base: first.wrapping_add(part * Cells::bytes(count, &*self.fold)), count }
    }
}

struct Absorbing(Arc<Scattering>);

impl Kernel for Absorbing {
    fn tasks(&self) -> usize {
        self.0.parts.count()
    }

    unsafe fn run(&self, part: usize, frame: &Frame, scratch: &mut Scratch) {
        let Scattering { ref step, simd, ref fold, parts, .. } = *self.0;
        // SAFETY: those are whole inputs.
        let (indices, indptr) = unsafe {
            (whole(&step.indices, frame), step.indptr.as_ref().map(|own| whole(own, frame)))
        };
        let coordinates = Coordinates::new(&step.shape, step.count, indices, indptr);
        let (cells, mut batch) = (self.0.cells(part, frame), Batch::default());
        let all = Line::strided(step.count, step.value_stride);
        let stage = scratch.tiles[0].get(BATCH * fold.item().size());
        let mut transfer = Transfer { simd, spare: &mut scratch.spare };
        // SAFETY: only this task has this part's states, and the stage holds a batch.
        unsafe {
            fold.reset(cells);
            for values in chunks(parts.piece(part), BATCH).take_while(|_| !frame.cancel.is_set()) {
                let targets =
                    sparse::offsets(simd, &coordinates, values.clone(), &step.strides, &mut batch);
                let mut items = Grid::single_row(
                    frame.address(step.values),
                    step.values.dtype,
                    all.slice(values.clone()),
                );
                if items.dtype != fold.item() || step.value_stride != 1 {
                    let staged = Grid::dense(stage, fold.item(), 1, values.len(), values.len());
                    transfer.copy(staged, items, 0);
                    items = staged;
                }
                fold.absorb(cells, targets.expect("they were checked"), items.at(0, 0));
            }
        }
    }
}

/// # Safety
/// The place is the start of a live tensor of that type.
unsafe fn whole<'a>(
    (place, ty): &'a (Place, TensorType),
    frame: &'a Frame,
) -> (&'a TensorType, &'a [u8]) {
    // SAFETY: as the caller promises.
    (ty, unsafe { slice::from_raw_parts(frame.address(*place), ty.bytes()) })
}

struct Finishing(Arc<Scattering>);

impl Kernel for Finishing {
    fn tasks(&self) -> usize {
        self.0.step.outputs.div_ceil(FINISHED)
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let Scattering { ref step, simd, ref fold, parts, .. } = *self.0;
        let stage = scratch.tiles[0].get(BATCH * fold.output().size());
        let mut transfer = Transfer { simd, spare: &mut scratch.spare };
        for outputs in chunks(Cut::every(step.outputs, FINISHED).piece(task), BATCH) {
            let of_part = |part| self.0.cells(part, frame).slice(outputs.clone(), &**fold);
            let along = |place: Place, stride| {
                Grid::single_row(
                    frame.address(place),
                    place.dtype,
                    Line::strided(step.outputs, stride).slice(outputs.clone()),
                )
            };
            let results = Grid::dense(stage, fold.output(), 1, outputs.len(), outputs.len());
            // SAFETY: every part has been absorbed, and only this task has these outputs.
            unsafe {
                (1..parts.count()).for_each(|part| fold.merge(of_part(0), of_part(part)));
                if let Some((place, stride)) = step.takes_zero {
                    fold.absorb_zeros(of_part(0), along(place, stride).at(0, 0), stride as usize);
                }
                fold.finish(of_part(0), stage);
                transfer.copy(along(step.output, 1), results, 0);
            }
        }
    }
}
