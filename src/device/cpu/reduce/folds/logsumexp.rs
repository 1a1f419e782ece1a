//! The logarithm of a sum of exponentials, in one pass.
//!
//! As in SciPy, the largest elements are counted apart from the rest, so that a small remainder
//! survives through `ln_1p` and infinities never meet in a subtraction.

use std::marker::PhantomData;

use super::super::super::Simd;
use super::super::super::elementary::log1p;
use super::super::super::floats::Floats;
use super::super::fold::{Fold, HandLoop};
use super::super::group::Group;
use super::exp::{EXP_UNIT, scaled_exp};
use super::extreme::{Ordered, best_of, updated};
use super::{by_hand, pick, wide};
use crate::tensor::{C128, DType};

#[derive(Clone, Copy)]
pub struct LogSumExp<T>(pub PhantomData<T>);

/// The ties and the rest of a state, relative to a peak at least as high as its own.
#[inline(always)]
pub fn relative_to<W: Floats>(peak: W, (own, ties, rest): (W, W, W)) -> (W, W) {
    let shrunk = (ties + rest) * scaled_exp(own - peak) * W::splat(EXP_UNIT);
    (ties.and(own.equals(peak)), own.equals(peak).pick(rest, shrunk))
}

impl<T: Ordered + Floats> Fold for LogSumExp<T> {
    type Item = T;
    /// The peak, how many elements equal it, and the sum of `exp(x - peak)` over the rest.
    type State = (T, f64, f64);
    type Output = f64;
    const SEES_NAN: bool = false;

    fn down_by_hand(simd: Simd) -> Option<HandLoop> {
        Some(by_hand::logsumexp::down(simd)[usize::from(T::DTYPE == DType::F64)])
    }

    fn along_by_hand(simd: Simd) -> Option<HandLoop> {
        Some(by_hand::logsumexp::along(simd)[usize::from(T::DTYPE == DType::F64)])
    }

    #[inline(always)]
    fn identity(self) -> Self::State {
        (T::LEAST, 0.0, 0.0)
    }

    #[inline(always)]
    fn absorb(self, state: Self::State, group: &impl Group<T>) -> Self::State {
        let peak = updated::<T, true>(state.0, best_of::<T, true>(group));
        let (ties, rest) = relative_to(wide(peak), (wide(state.0), state.1, state.2));
        let new_ties = group.count_if(|x| x == peak);
        let new_rest = group.narrow_sum(
            #[inline(always)]
            |x| pick(x == peak, T::zeroed(), scaled_exp(x - peak)),
        );
        (peak, ties + f64::from(new_ties), rest + new_rest * EXP_UNIT)
    }

    #[inline(always)]
    fn merge(self, a: Self::State, b: Self::State) -> Self::State {
        let peak = updated::<T, true>(a.0, b.0);
        let a = relative_to(wide(peak), (wide(a.0), a.1, a.2));
        let b = relative_to(wide(peak), (wide(b.0), b.1, b.2));
        (peak, a.0 + b.0, a.1 + b.1)
    }

    #[inline(always)]
    fn finish(self, (peak, ties, rest): Self::State) -> f64 {
        pick(peak.is_nan(), f64::NAN, wide(peak) + log1p::<f64, _>((ties - 1.0) + rest))
    }
}

#[derive(Clone, Copy)]
pub struct ComplexLogSumExp;

impl ComplexLogSumExp {
    /// The state of one element.
    pub fn single(z: C128) -> (f64, C128) {
        (z.re, C128::cis(z.im))
    }
}

impl Fold for ComplexLogSumExp {
    type Item = C128;
    /// The highest real part, and the sum of `exp(z - peak)`.
    type State = (f64, C128);
    type Output = C128;
    const SEES_NAN: bool = false;

    fn identity(self) -> Self::State {
        (f64::NEG_INFINITY, C128::default())
    }

    fn absorb(self, state: Self::State, group: &impl Group<C128>) -> Self::State {
        self.absorb_singly(state, group, Self::single)
    }

    fn merge(self, a: Self::State, b: Self::State) -> Self::State {
        let (high, low) = if b.0 > a.0 { (b, a) } else { (a, b) };
        (high.0, high.1 + if low.0 == high.0 { low.1 } else { low.1 * (low.0 - high.0).exp() })
    }

    fn finish(self, (peak, sum): Self::State) -> C128 {
        sum.ln() + peak
    }
}
