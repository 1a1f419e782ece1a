//! Moves fold states between lanes and the portable form of [`Method::state_words`].
//!
//! [`Method::state_words`]: crate::program::Method::state_words

use super::super::grid::{Grid, Line};
use super::super::transfer::Transfer;
use super::lanes::{LaneFold, States};
use crate::program::{Fold, Map, Method, Place, Reduce};
use crate::tensor::{DType, Scalar};

/// The states of a sum or a mean of integers, as an exact sum and any constants. A finished sum has quicker folds.
pub fn from_exact_sum(step: &Reduce) -> Option<(Reduce, Vec<Map>)> {
    let Method { fold, input, magnitude, .. } = step.method;
    let (cells, terms) = (step.kept.count(), step.reduced.count());
    let is_sum = matches!(fold, Fold::Sum | Fold::Mean) && !input.is_inexact() && !magnitude;
    if !step.gives_states || step.mask.is_some() || !is_sum {
        return None;
    }
    let plane = |field: usize, dtype| Place {
        offset: step.output.offset + (field * cells) as isize,
        dtype,
        ..step.output
    };
    let method = Method::new(Fold::Sum, input, DType::I64);
    let sum =
        |dtype| Reduce { method, output: plane(0, dtype), gives_states: false, ..step.clone() };
    if step.method.is_exact() {
        return Some((sum(DType::I64), Vec::new()));
    }
    let bits = 8 * input.size() as u32 + terms.next_power_of_two().ilog2();
    let fill = |field, value| Map::fill(plane(field, DType::F64), cells, Scalar::Float(value));
    (bits <= f64::MANTISSA_DIGITS)
        .then(|| (sum(DType::F64), vec![fill(1, 0.0), fill(2, terms as f64)]))
}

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
