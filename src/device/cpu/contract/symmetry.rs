//! A matrix times its own transpose, as in a covariance, needs only half of its products.
//!
//! Callers often send the matrix twice, so the operands' bytes are compared in each run. An element and its mirror
//! image add the same products in the same order, so the outcome changes no number.

use std::ops::Range;
use std::slice::from_raw_parts;

use super::super::cut::Cut;
use super::super::scratch::Scratch;
use super::super::{Frame, Kernel, Launch, Tuning};
use crate::device::lowering::Lowering;
use crate::program::{BufferId, Contract, LHS, Place, RHS};

/// With a shorter side or depth, comparing and mirroring cost about what they save.
const LEAST_SIDE: usize = 160;
const LEAST_DEPTH: usize = 128;
/// Of the squares along the diagonal, which are multiplied in full.
const SQUARE: usize = 128;
const LEAST_COMPARED_BYTES: usize = 256 << 10;
const MOST_COMPARISONS: usize = 64;

/// Whether the operands have equal bytes, as a truth for each piece of them.
#[derive(Clone, Copy)]
pub struct Comparison {
    operands: [Place; 2],
    bytes: Cut,
    pub truths: BufferId,
}

impl Comparison {
    /// Adds the kernel, if the operands are dense, lie alike and are large enough.
    pub fn lower(step: &Contract, tuning: Tuning, lowering: &mut Lowering<Launch>) -> Option<Self> {
        let operands = [step.places[LHS], step.places[RHS]];
        let is_large = step.rows.count() >= LEAST_SIDE && step.depth.count() >= LEAST_DEPTH;
        if !is_large || operands[0].dtype != operands[1].dtype {
            return None;
        }
        let [left, right] = [(&step.rows, LHS), (&step.columns, RHS)]
            .map(|(own, side)| [&step.batch, own, &step.depth].map(|axes| axes.of(side)));
        let memory = left[0].around(&left[1]).around(&left[2]).in_order_of(0);
        (left == right && memory.len() == 1 && memory.inner().strides == [1]).then(|| {
            let total = memory.count() * operands[0].dtype.size();
            let bytes = Cut::every(total, LEAST_COMPARED_BYTES.max(total / MOST_COMPARISONS));
            let own = Self { operands, bytes, truths: lowering.scratch(bytes.count()) };
            lowering.push(Launch::new(own, tuning), &operands, Some(own.truths));
            own
        })
    }

    /// # Safety
    /// The kernel has run in this frame.
    pub unsafe fn found_equal(&self, frame: &Frame) -> bool {
        // SAFETY: as the caller promises.
        !unsafe { from_raw_parts(frame.addresses[self.truths], self.tasks()) }.contains(&0)
    }
}

impl Kernel for Comparison {
    fn tasks(&self) -> usize {
        self.bytes.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, _: &mut Scratch) {
        let piece = self.bytes.piece(task);
        let [left, right] = self.operands.map(|own| frame.address(own).wrapping_add(piece.start));
        // SAFETY: both operands are dense, and only this task has this truth.
        unsafe {
            let is_equal = left == right
                || from_raw_parts(left, piece.len()) == from_raw_parts(right, piece.len());
            *frame.addresses[self.truths].add(task) = is_equal.into();
        }
    }
}

/// The parts of a tile that are on or above the diagonal's squares: their rows and columns, and how many of those
/// rows are above. The squares do not depend on the tiles.
pub fn upper_parts(
    rows: Range<usize>,
    mut columns: Range<usize>,
) -> impl Iterator<Item = ([Range<usize>; 2], usize)> {
    let parts = std::iter::from_fn(move || {
        let corner = columns.clone().next()? / SQUARE * SQUARE;
        let end = if rows.end <= corner { columns.end } else { columns.end.min(corner + SQUARE) };
        let own = [rows.start..rows.end.min(corner + SQUARE), columns.start..end];
        columns.start = end;
        Some((own, (rows.start..rows.end.min(corner)).len()))
    });
    parts.filter(|([rows, _], _)| !rows.is_empty())
}
