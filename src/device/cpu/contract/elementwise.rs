//! Products that sum nothing: elementwise and outer ones, and scaling by rows or columns. They are bound
//! by writing the result, which is done in order.

use super::super::cut::{Cut, pieces_of};
use super::super::grid::Line;
use super::super::scratch::Scratch;
use super::super::simd::STREAM_AHEAD;
use super::super::{Frame, Kernel, Tuning};
use super::leaves::{Leaves, Pairs};
use crate::program::{Contract, LHS, OUT, Place, RHS};
use crate::tensor::Axes;

/// A shorter row is not worth a call of its own.
const SHORTEST_ROW: usize = 32;
const TASK_OUTPUTS: usize = 1 << 15;

pub struct Elementwise {
    places: [Place; 3],
    leaves: Leaves,
    /// As each operand sees them.
    rows: [Axes<1>; 3],
    /// Whether the left operand is constant along a row. The right one is contiguous.
    is_scaled: bool,
    cuts: [Cut; 2],
    ahead: isize,
}

impl Elementwise {
    pub fn new(step: &Contract, tuning: Tuning) -> Option<Self> {
        let same_dtypes = step.places.iter().all(|place| place.dtype == step.accumulator());
        let along = |step: &Contract| step.outputs().in_order_of(OUT).inner();
        if !same_dtypes || !step.depth.is_empty() || along(step).len < SHORTEST_ROW {
            return None;
        }
        let step = if along(step).strides[RHS] == 1 { step.clone() } else { step.transposed() };
        let (row, rows) = (along(&step), step.outputs().in_order_of(OUT).outer());
        matches!(row.strides, [0 | 1, 1, 1]).then(|| Self {
            places: step.places,
            leaves: Leaves::new(step.accumulator(), tuning.simd),
            is_scaled: row.strides[LHS] == 0,
            cuts: [
                Cut::every(rows.count(), TASK_OUTPUTS / row.len),
                Cut::evenly(row.len, TASK_OUTPUTS, 64),
            ],
            rows: [LHS, RHS, OUT].map(|operand| rows.of(operand)),
            ahead: if tuning.prefetch { STREAM_AHEAD / 2 } else { 0 },
        })
    }
}

impl Kernel for Elementwise {
    fn tasks(&self) -> usize {
        self.cuts[0].count() * self.cuts[1].count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let ([rows, columns], size) =
            (pieces_of(self.cuts, task), self.leaves.dtype.size() as isize);
        let [lhs, rhs, out, ..] = &mut scratch.tables;
        let view = |operand: usize, table| {
            let column = if operand == LHS && self.is_scaled { 0 } else { columns.start as isize };
            let base = frame.address(self.places[operand]).wrapping_offset(column * size);
            let line = Line::new(&self.rows[operand], rows.clone(), table);
            move |row: usize| base.wrapping_offset(line.at(row) * size)
        };
        let (lhs, rhs, out) = (view(LHS, lhs), view(RHS, rhs), view(OUT, out));
        for row in 0..rows.len() {
            let job = Pairs {
                lhs: lhs(row),
                rhs: rhs(row),
                out: out(row),
                len: columns.len(),
                is_scaled: self.is_scaled,
                ahead: self.ahead,
            };
            // SAFETY: the views lie in their buffers, and only this task has these outputs.
            unsafe { (self.leaves.pairs)(&job) };
        }
    }
}
