//! Moves fold states between lanes and the portable form of [`Method::state_words`].
//!
//! [`Method::state_words`]: crate::program::Method::state_words

use super::super::grid::{Grid, Line};
use super::super::transfer::Transfer;
use super::lanes::{LaneFold, States};
use crate::program::{Fold, Map, Method, Place, Reduce};
use crate::tensor::{DType, Scalar};

/// The states of a sum or a mean that needs no compensation, as a finished sum and two constants. Those have
/// quicker folds.
pub fn from_plain_sum(step: &Reduce) -> Option<(Reduce, [Map; 2])> {
    let Method { fold, input, output, magnitude, skip_nan } = step.method;
    let (cells, terms) = (step.kept.count(), step.reduced.count());
    let is_plain = step.mask.is_none() && !magnitude && !skip_nan && !step.method.is_exact();
    if !step.gives_states || !is_plain || !matches!(fold, Fold::Sum | Fold::Mean) {
        return None;
    }
    let bits = 8 * input.size() as u32 + terms.next_power_of_two().ilog2();
    let output = match input {
        DType::F16 | DType::BF16 | DType::F32 if output.size() <= 4 => output,
        _ if !input.is_inexact() && bits <= f64::MANTISSA_DIGITS => DType::I64,
        _ => return None,
    };
    let plane = |field: usize| Place {
        offset: step.output.offset + (field * cells) as isize,
        dtype: DType::F64,
        ..step.output
    };
    let method = Method::new(Fold::Sum, input, output);
    let sum = Reduce { method, output: plane(0), gives_states: false, ..step.clone() };
    let fill = |field, value| Map::fill(plane(field), cells, Scalar::Float(value));
    Some((sum, [fill(1, 0.0), fill(2, terms as f64)]))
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
