//! Sums and means, in `float64` whatever the items.

use std::marker::PhantomData;

use half::{bf16, f16};

use super::super::super::Simd;
use super::super::super::floats::Floats;
use super::super::fold::{Fold, HandLoop};
use super::super::group::Group;
use super::super::widening;
use super::{by_hand, wide};
use crate::tensor::Element;

/// Adds two sums, each with what rounding took from it, and keeps exactly what it takes now.
#[inline(always)]
pub fn add_compensated<W: Floats>((a, a_lost): (W, W), (b, b_lost): (W, W)) -> (W, W) {
    let total = a + b;
    let taken = total - a;
    (total, (a_lost + b_lost) + ((a - (total - taken)) + (b - taken)))
}

/// An infinite sum leaves NaN in `lost`, which must not reach the result.
#[inline(always)]
pub fn settle<W: Floats>(sum: W, lost: W) -> W {
    lost.where_nan().pick(sum, sum + lost)
}

#[derive(Clone, Copy)]
pub struct Sum<T> {
    mean: bool,
    /// Whether the number of terms is wanted, which under a mask takes a pass of its own.
    counts: bool,
    item: PhantomData<T>,
}

impl<T> Sum<T> {
    pub fn new(mean: bool, counts: bool) -> Self {
        Self { mean, counts, item: PhantomData }
    }

    #[inline(always)]
    pub fn absorb_part<I: Element, G: Group<I>>(
        self,
        (sum, lost, count): (f64, f64, f64),
        group: &G,
        part: impl Fn(I) -> f64,
    ) -> (f64, f64, f64) {
        let (sum, lost) = add_compensated((sum, lost), group.compensated_sum(part));
        // Among columns, the branch would cost more than the count.
        (
            sum,
            lost,
            if G::IS_IN_REGISTERS || self.counts {
                count + f64::from(group.count())
            } else {
                count
            },
        )
    }
}

impl<T: Element> Fold for Sum<T> {
    type Item = T;
    /// The sum, what it lost, and the number of terms.
    type State = (f64, f64, f64);
    type Output = f64;
    const ROWS_BY_HAND: usize = 20;

    fn down_past_nan_by_hand(simd: Simd) -> Option<HandLoop> {
        if const { size_of::<T>() == 4 } { Some(by_hand::down::<Self>(simd)) } else { None }
    }

    #[inline(always)]
    fn identity(self) -> Self::State {
        (0.0, 0.0, 0.0)
    }

    #[inline(always)]
    fn absorb(self, state: Self::State, group: &impl Group<T>) -> Self::State {
        self.absorb_part(state, group, wide)
    }

    #[inline(always)]
    fn merge(self, a: Self::State, b: Self::State) -> Self::State {
        let (sum, lost) = add_compensated((a.0, a.1), (b.0, b.1));
        (sum, lost, a.2 + b.2)
    }

    #[inline(always)]
    fn finish(self, (sum, lost, count): Self::State) -> f64 {
        if self.mean { settle(sum, lost) / count } else { settle(sum, lost) }
    }
}

/// A sum in which every element counts, and whose state stays on this device. Its fewer fields
/// let it keep up with memory. Narrow items get no compensation, so they must be small
/// integers or have a result no wider than `float32`.
#[derive(Clone, Copy)]
pub struct PlainSum<T> {
    /// The number of terms, for a mean.
    divisor: Option<f64>,
    item: PhantomData<T>,
}

impl<T> PlainSum<T> {
    pub const fn new(divisor: Option<f64>) -> Self {
        Self { divisor, item: PhantomData }
    }

    #[inline(always)]
    fn of(self, sum: f64) -> f64 {
        self.divisor.map_or(sum, |count| sum / count)
    }
}

/// A float no wider than `float32`.
pub trait Narrow: Element {}

impl Narrow for f32 {}
impl Narrow for f16 {}
impl Narrow for bf16 {}

impl<T: Narrow> Fold for PlainSum<T> {
    type Item = T;
    type State = (f64,);
    type Output = f64;
    const SEES_NAN: bool = false;
    const TAKES_MASK: bool = false;
    const TAKES_RUNS: bool = !T::DTYPE.is_half();

    fn down_by_hand(simd: Simd) -> Option<HandLoop> {
        if const { T::DTYPE.is_half() } {
            Some(widening::columns::sums::<Self>(simd))
        } else {
            None
        }
    }

    #[inline(always)]
    fn identity(self) -> (f64,) {
        (0.0,)
    }

    #[inline(always)]
    fn absorb(self, state: (f64,), group: &impl Group<T>) -> (f64,) {
        self.merge(state, (group.sum(wide),))
    }

    #[inline(always)]
    fn merge(self, a: (f64,), b: (f64,)) -> (f64,) {
        (a.0 + b.0,)
    }

    #[inline(always)]
    fn finish(self, (sum,): (f64,)) -> f64 {
        self.of(sum)
    }
}

impl Fold for PlainSum<f64> {
    type Item = f64;
    /// The sum, and what it lost.
    type State = (f64, f64);
    type Output = f64;
    const SEES_NAN: bool = false;
    const TAKES_MASK: bool = false;
    const TAKES_RUNS: bool = false;

    fn along_by_hand(simd: Simd) -> Option<HandLoop> {
        Some(by_hand::along::<Self>(simd))
    }

    #[inline(always)]
    fn identity(self) -> Self::State {
        (0.0, 0.0)
    }

    #[inline(always)]
    fn absorb(self, state: Self::State, group: &impl Group<f64>) -> Self::State {
        add_compensated(state, group.compensated_sum(wide))
    }

    #[inline(always)]
    fn merge(self, a: Self::State, b: Self::State) -> Self::State {
        add_compensated(a, b)
    }

    #[inline(always)]
    fn finish(self, (sum, lost): Self::State) -> f64 {
        self.of(settle(sum, lost))
    }
}
