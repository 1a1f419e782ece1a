//! What a blocked product hands to whichever kernel multiplies it.

use super::super::grid::{Grid, Line};
use super::leaves::ROWS;

/// With no more rows than this, packing the right operand costs more than it saves.
pub const FEW_ROWS: usize = 4 * ROWS;

/// One block of a product: `out = lhs * rhs`, or `out += lhs * rhs`, for each of several batches.
pub struct Block<'a> {
    /// `out` has the accumulator's dtype or one that the leaves narrow to, and columns in contiguous runs.
    pub grids: [Grid<'a>; 3],
    /// How far each batch shifts each grid.
    pub batches: [Line<'a>; 3],
    pub accumulate: bool,
    pub has_whole_depth: bool,
    /// Whether the right operand is in strips, as it would be packed.
    pub rhs_is_packed: bool,
    /// Whether whole lines of `out` may go round the caches.
    pub bypasses: bool,
}

impl<'a> Block<'a> {
    #[inline]
    pub fn grid(&self, operand: usize, batch: usize) -> Grid<'a> {
        self.grids[operand].shifted(self.batches[operand].at(batch))
    }
}
