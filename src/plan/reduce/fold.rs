//! Which fold computes each op, and what its elements have to become first.

use super::{Base, Checked, lossy};
use crate::error::Result;
use crate::plan::{Elements, cast_for_fold};
use crate::program::{Builder, Fold, Method, View};
use crate::tensor::DType;

impl Checked {
    /// Values of the `stored` dtype, or if `gives_states` the states of the method.
    pub(super) fn fold(
        &self,
        program: &mut Builder,
        elements: Elements,
        gives_states: bool,
    ) -> Result<(View, Method)> {
        let (mut view, mut method) = self.method(program, elements.view)?;
        let (mut mask, mut reduced) = (elements.mask.cloned(), elements.reduced.to_vec());
        if view.dtype.is_complex() && matches!(method.fold, Fold::Squares { .. }) {
            view = view.as_parts();
            method.input = view.dtype;
            mask.iter_mut().for_each(|mask| mask.layout.push(2, 0));
            reduced.push(true);
        }
        let elements = Elements { view: &view, mask: mask.as_ref(), reduced: &reduced };
        Ok((elements.fold(program, method, gives_states)?, method))
    }

    /// What is to be folded for `input`, and how.
    pub(super) fn method(&self, program: &mut Builder, input: &View) -> Result<(View, Method)> {
        let (base, dtype) = (self.request.op.base, self.dtype);
        let skip_nan = self.request.skips_nan(input.dtype);
        let (fold, magnitude) = self.choose_fold();
        let view = match base {
            Base::Sum | Base::Prod if skip_nan && lossy::drops_nan(input.dtype, dtype) => {
                lossy::replace_nan(program, input, f64::from(base == Base::Prod), dtype)?
            }
            Base::Sum | Base::Prod | Base::Mean => cast_for_fold(program, input, dtype)?,
            Base::SumSquare if !(input.dtype.is_complex() && dtype.is_inexact()) => {
                cast_for_fold(program, input, dtype)?
            }
            _ => input.clone(),
        };
        let skip_nan = skip_nan && view.dtype.is_inexact();
        let method = Method { fold, input: view.dtype, output: self.stored, magnitude, skip_nan };
        Ok((view, method))
    }

    /// Whether the fold gives a sum that has yet to be divided: NumPy's mean in an integer dtype.
    pub(super) fn divides_late(&self) -> bool {
        self.request.op.base == Base::Mean && !self.dtype.is_inexact()
    }

    /// The fold, and whether it takes absolute values.
    pub(super) fn choose_fold(&self) -> (Fold, bool) {
        let (ddof, dtype) = (self.request.ddof.unwrap_or(0.0), self.dtype);
        let fold = match self.request.op.base {
            Base::Sum | Base::SumSquare | Base::Mean if dtype == DType::Bool => Fold::Any,
            Base::Prod if dtype == DType::Bool => Fold::All,
            Base::Sum => Fold::Sum,
            Base::Prod => Fold::Product,
            Base::Min => Fold::Min,
            Base::Max => Fold::Max,
            Base::Mean if self.divides_late() => Fold::Sum,
            Base::Mean => Fold::Mean,
            Base::Var => Fold::Variance { ddof, root: false },
            Base::Std => Fold::Variance { ddof, root: true },
            Base::ArgMin => Fold::ArgMin,
            Base::ArgMax => Fold::ArgMax,
            Base::All => Fold::All,
            Base::Any => Fold::Any,
            Base::CountNonzero => Fold::Count,
            Base::SumSquare => Fold::Squares { root: false },
            Base::LogSumExp => Fold::LogSumExp,
            Base::Norm => match self.request.ord.unwrap_or(2.0) {
                0.0 => Fold::Count,
                2.0 => Fold::Squares { root: true },
                1.0 => return (Fold::Sum, true),
                f64::INFINITY => return (Fold::Max, true),
                f64::NEG_INFINITY => return (Fold::Min, true),
                power => return (Fold::PowerNorm { power }, true),
            },
        };
        (fold, false)
    }
}
