//! A [`Reduce`] whose terms come a part at a time. Each part gives states, which are then merged in order.
//!
//! These states never leave the device, so they are those of the fold that the whole step would have had.

use super::super::cut::Cut;
use super::super::grid::{Grid, Line};
use super::super::scratch::Scratch;
use super::super::transfer::Transfer;
use super::super::{Frame, Kernel, Launch, Simd, Tuning};
use super::folding;
use super::folds::{self, Needs};
use super::lanes::{LANES, LaneFold, STATES_BYTES, States};
use super::states::Planes;
use super::widening::RowSums;
use crate::device::lowering::Lowering;
use crate::program::{BufferId, Place, Reduce};
use crate::tensor::{Axes, DType};

/// Enough for any fold of the step.
pub fn part_bytes(whole: &Reduce) -> usize {
    whole.kept.count().saturating_mul(8 * whole.method.state_words())
}

/// The step that gives states instead, at the start of `buffer`.
pub fn part(whole: &Reduce, buffer: BufferId) -> Reduce {
    Reduce {
        output: Place { buffer, offset: 0, dtype: DType::U64 },
        kept: whole.kept.in_order_of(0).with_dense(1, 1),
        gives_states: true,
        ..whole.clone()
    }
}

/// `step` is a [`part`] with only some of the terms.
pub fn lower_part(step: &Reduce, whole: &Reduce, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    let row_sums = RowSums::of(&Reduce { gives_states: false, ..step.clone() }, tuning.simd);
    folding::lower(step, fold_of(whole, tuning.simd), row_sums, tuning, lowering);
}

/// The states of so many `parts` follow each other in `states`.
pub fn lower_join(
    whole: &Reduce,
    parts: usize,
    states: BufferId,
    tuning: Tuning,
    lowering: &mut Lowering<Launch>,
) {
    let kernel = Join {
        fold: fold_of(whole, tuning.simd),
        simd: tuning.simd,
        states,
        parts,
        part_bytes: part_bytes(whole),
        output: whole.output,
        kept: whole.kept.in_order_of(0).of(1),
        cells: Cut::every(whole.kept.count(), LANES),
    };
    lowering.push(Launch::new(kernel, tuning), &[whole.output], Some(states));
}

fn fold_of(whole: &Reduce, simd: Simd) -> Box<dyn LaneFold> {
    let fold = folds::choose(&whole.method, Needs::of(whole), simd);
    let bytes: usize = fold.fields().into_iter().flatten().map(|own| own.widest().size()).sum();
    assert!(bytes <= 8 * whole.method.state_words(), "a state outgrows its room");
    fold
}

struct Join {
    fold: Box<dyn LaneFold>,
    simd: Simd,
    states: BufferId,
    parts: usize,
    part_bytes: usize,
    output: Place,
    /// Of the output, in the order of the states.
    kept: Axes<1>,
    cells: Cut,
}

impl Kernel for Join {
    fn tasks(&self) -> usize {
        self.cells.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let (fold, count, own) = (&*self.fold, self.cells.total, self.cells.piece(task));
        let [held, new, States(room)] =
            [0, 1, 2].map(|tile| States(scratch.tiles[tile].get(STATES_BYTES)));
        let mut transfer = Transfer { simd: self.simd, spare: &mut scratch.spare };
        let cells = Line::strided(count, 1).slice(own.clone());
        let targets = Line::new(&self.kept, own, &mut scratch.tables[0]);
        let target = Grid::single_row(frame.address(self.output), self.output.dtype, targets);
        // SAFETY: every part has been written, and only this task has these cells, which are a row of lanes at most.
        unsafe {
            fold.reset(held, cells.len);
            for part in (0..self.parts).take_while(|_| !frame.cancel.is_set()) {
                let base = frame.addresses[self.states].add(part * self.part_bytes);
                Planes { base, count, first: 0 }.load(cells, fold, new, &mut transfer);
                fold.merge(held, new, cells.len);
            }
            fold.finish(held, cells.len, room);
            transfer.copy(target, Grid::dense(room, fold.output(), 1, cells.len, cells.len), 0);
        }
    }
}
