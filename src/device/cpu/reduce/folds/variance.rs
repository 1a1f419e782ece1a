//! Variances, in `float64` whatever the items.

use std::marker::PhantomData;

use super::super::super::Simd;
use super::super::super::floats::Floats;
use super::super::fold::{Fold, HandLoop};
use super::super::group::Group;
use super::{by_hand, pick, wide};
use crate::tensor::{DType, Element};

#[derive(Clone, Copy)]
pub struct Variance<T> {
    ddof: f64,
    root: bool,
    /// NumPy's `nanvar` gives NaN with no degrees of freedom, where its `var` divides by zero.
    no_freedom: f64,
    item: PhantomData<T>,
}

impl<T> Variance<T> {
    pub const fn new(ddof: f64, root: bool, skips_nan: bool) -> Self {
        Self { ddof, root, no_freedom: if skips_nan { f64::NAN } else { 0.0 }, item: PhantomData }
    }

    /// In two passes over the group.
    #[inline(always)]
    pub fn absorb_part<I: Element>(
        self,
        state: (f64, f64, f64, f64),
        group: &impl Group<I>,
        part: impl Fn(I) -> f64,
    ) -> (f64, f64, f64, f64) {
        let is_first = state.0 == 0.0;
        let origin = pick(is_first, part(group.find(is_first, |_| true).0), state.1);
        let count = f64::from(group.count());
        let mean = group.sum(|x| part(x) - origin) / pick(count == 0.0, 1.0, count);
        let squares = group.sum(|x| {
            let deviation = (part(x) - origin) - mean;
            deviation * deviation
        });
        chan((state.0, origin, state.2, state.3), count, mean, squares)
    }

    #[inline(always)]
    pub fn of(self, count: f64, squares: f64) -> f64 {
        let variance = squares / pick(count > self.ddof, count - self.ddof, self.no_freedom);
        if self.root { variance.sqrt() } else { variance }
    }
}

/// Each group's own mean and squares, then Chan's update. Means are relative to the first value seen,
/// so that a large offset costs no digits. `float32` items must be small integers, or have a result no wider.
impl<T: Element> Fold for Variance<T> {
    type Item = T;
    /// The count, that origin, the mean relative to it, and the sum of squared deviations.
    type State = (f64, f64, f64, f64);
    type Output = f64;
    const ROWS_BY_HAND: usize = 48;

    fn down_by_hand(simd: Simd) -> Option<HandLoop> {
        if const { size_of::<T>() == 4 } { Some(by_hand::down::<Self>(simd)) } else { None }
    }

    fn along_by_hand(simd: Simd) -> Option<HandLoop> {
        Some(by_hand::along::<Self>(simd))
    }

    #[inline(always)]
    fn identity(self) -> Self::State {
        (0.0, 0.0, 0.0, 0.0)
    }

    #[inline(always)]
    fn absorb(self, state: Self::State, group: &impl Group<T>) -> Self::State {
        if const { matches!(T::DTYPE, DType::F64) } {
            return self.absorb_part(state, group, wide);
        }
        // One pass over the distances from the group's first. Their squares exceed those
        // from the mean by at most the count, which costs 10 of the 29 bits that there are to spare.
        let (first, count) = (wide(group.find(true, |_| true).0), f64::from(group.count()));
        let (sum, squares) = group.sum_and_squares(|x| wide(x) - first);
        let share = 1.0 / pick(count == 0.0, 1.0, count);
        self.merge(state, (count, first, sum * share, (count * squares - sum * sum) * share))
    }

    #[inline(always)]
    fn merge(self, a: Self::State, b: Self::State) -> Self::State {
        merged(a, b)
    }

    #[inline(always)]
    fn finish(self, state: Self::State) -> f64 {
        self.of(state.0, state.3)
    }
}

#[inline(always)]
pub fn merged<W: Floats>(a: (W, W, W, W), b: (W, W, W, W)) -> (W, W, W, W) {
    let zero = W::splat(0.0);
    let origin = a.0.equals(zero).pick(b.1, a.1);
    chan((a.0, origin, a.2, a.3), b.0, ((b.1 - origin) + b.2).without(b.0.equals(zero)), b.3)
}

#[inline(always)]
fn chan<W: Floats>(state: (W, W, W, W), more: W, their_mean: W, their_squares: W) -> (W, W, W, W) {
    let (count, origin, mean, squares) = state;
    let total = count + more;
    let gap = their_mean - mean;
    let step = gap * (more / total.max(W::splat(1.0)));
    (total, origin, mean + step, squares + (their_squares + step * count * gap))
}
