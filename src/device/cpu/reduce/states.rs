//! Moves fold states between lanes and the portable form of [`Method::state_words`].
//!
//! [`Method::state_words`]: crate::program::Method::state_words

use super::super::grid::{Grid, Line};
use super::super::transfer::Transfer;
use super::lanes::{LaneFold, States};

/// Portable states, of which there are `count`. Cells are counted from `first`.
#[derive(Clone, Copy)]
pub struct Planes {
    pub base: *mut u8,
    pub count: usize,
    pub first: isize,
}

impl Planes {
    /// Each field of the `cells` here, beside the same field of as many lanes.
    fn pairs<'a>(
        self,
        cells: Line<'a>,
        fold: &dyn LaneFold,
        lanes: States,
    ) -> impl Iterator<Item = [Grid<'a>; 2]> {
        let mut plane = self.base;
        fold.fields().into_iter().flatten().enumerate().map(move |(field, dtype)| {
            let portable = Grid::single_row(plane, dtype.widest(), cells).shifted(self.first);
            plane = plane.wrapping_add(self.count * dtype.widest().size());
            [portable, Grid::dense(lanes.plane(field), dtype, 1, cells.len, cells.len)]
        })
    }

    /// # Safety
    /// The planes are live and have these cells, which are at most a row of lanes.
    pub unsafe fn load(
        self,
        cells: Line,
        fold: &dyn LaneFold,
        lanes: States,
        transfer: &mut Transfer,
    ) {
        // SAFETY: as the caller promises.
        self.pairs(cells, fold, lanes)
            .for_each(|[portable, own]| unsafe { transfer.copy(own, portable, 0) });
    }

    /// # Safety
    /// As [`Planes::load`].
    pub unsafe fn save(
        self,
        cells: Line,
        fold: &dyn LaneFold,
        lanes: States,
        transfer: &mut Transfer,
    ) {
        // SAFETY: as the caller promises.
        self.pairs(cells, fold, lanes)
            .for_each(|[portable, own]| unsafe { transfer.copy(portable, own, 0) });
    }
}
