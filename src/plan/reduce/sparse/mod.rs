//! Reduces a sparse array. Its values are folded [where they lie](scattered) if the CPU can do that, and are otherwise
//! first packed into [`rows`].
//!
//! Either way a cell of the result takes one zero for all its absent values. Only the ops that count their elements need
//! to know of the [other `zeros`](zeros).

mod rows;
mod scattered;
mod zeros;

use super::{Base, Extras, Reduction};
use crate::error::{At, Result, error};
use crate::format::sparse::{Absent, Packing};
use crate::program::View;
use crate::tensor::{DType, Shown, TensorType};

impl Reduction {
    /// How to pack the array. Finds every fault that does not depend on its data.
    pub fn packing(
        &self,
        shape: &[usize],
        values: DType,
        absent: Absent,
        extras: Extras<&TensorType>,
    ) -> Result<Packing> {
        let checked = self.check(shape, values, extras.initial.is_some())?;
        checked.check_single_pass("sparse")?;
        let mask = extras.mask.map(|ty| View { buffer: 0, dtype: ty.dtype, layout: ty.layout() });
        let with_positions = matches!(self.op.base, Base::ArgMin | Base::ArgMax);
        let cells = checked
            .lengths(true)
            .iter()
            .try_fold(1i64, |cells, &len| cells.checked_mul(len.try_into().ok()?));
        if with_positions && cells.is_none() && !shape.contains(&0) {
            let (op, lengths) = (self.op, checked.lengths(true));
            return Err(error!(
                Invalid,
                "the index that '{op}' gives among {} cells may not fit int64",
                Shown(&lengths)
            )
            .at("axis"));
        }
        Ok(Packing {
            result: TensorType::new(checked.dtype, &checked.lengths(false))
                .at("shape")
                .at("sparse")?,
            mask: checked.spread(mask.as_ref())?.map(|mask| mask.layout),
            shape: checked.shape,
            reduced: checked.reduced,
            absent,
            with_positions,
        })
    }
}
