//! Feeds rows of a few items, which follow each other in memory, to a lane each.

use std::ops::Range;

use super::super::super::Frame;
use super::super::super::grid::Grid;
use super::super::super::simd::FAR;
use super::super::Reduction;
use super::super::block::Block;
use super::super::lanes::States;
use super::where_they_lie;

/// # Safety
/// As [`absorb_tile`](super::absorb_tile). There are at least a turn of `outputs`.
pub unsafe fn absorb(reduction: &Reduction, states: States, outputs: Range<usize>, frame: &Frame) {
    let Reduction { step, geometry, fold, phases, tuning, .. } = reduction;
    let (length, base) = (geometry.reduced.count(), frame.address(step.input));
    let rows = Grid::dense(base, step.input.dtype, outputs.len(), length, length);
    let columns = rows.shifted((outputs.start * length) as isize).transposed();
    let block = Block {
        items: where_they_lie(columns, if tuning.prefetch { FAR } else { 0 }),
        mask: None,
        rows: length,
        picked: &[],
        is_spread: false,
        width: outputs.len(),
        position: 0,
        spacing: 1,
        phases,
    };
    // SAFETY: the rows lie in their buffer.
    unsafe { fold.absorb_short(states, 0, &block) };
}
