//! Minima, maxima and their positions, in the items' own width.

use std::marker::PhantomData;

use super::super::fold::Fold;
use super::super::group::Group;
use super::pick;
use crate::tensor::Element;

pub trait Ordered: Element + PartialOrd {
    const LEAST: Self;
    const GREATEST: Self;
    /// The extreme of no elements.
    const NONE: Self;
}

macro_rules! ordered {
    ($($($type:ty)+: $least:expr, $greatest:expr, $none:expr;)+) => {$($(
        impl Ordered for $type {
            const LEAST: Self = $least;
            const GREATEST: Self = $greatest;
            const NONE: Self = $none;
        }
    )+)+};
}

ordered! {
    i8 i16 i32 i64 u8 u16 u32 u64: Self::MIN, Self::MAX, 0;
    f32 f64: Self::NEG_INFINITY, Self::INFINITY, Self::NAN;
}

/// Whether `challenger` displaces `holder`: NaN beats every number, and ties stay.
#[inline(always)]
#[expect(clippy::neg_cmp_op_on_partial_ord, reason = "the negation is what lets NaN win")]
fn beats<T: Ordered, const MAX: bool>(challenger: T, holder: T) -> bool {
    pick(MAX, !(challenger <= holder), !(challenger >= holder)) & !holder.is_nan()
}

#[inline(always)]
fn best_of<T: Ordered, const MAX: bool>(group: &impl Group<T>) -> T {
    group.join(pick(MAX, T::LEAST, T::GREATEST), |x| x, |a, b| pick(beats::<T, MAX>(b, a), b, a))
}

#[derive(Clone, Copy)]
pub struct Extreme<T, const MAX: bool>(pub PhantomData<T>);

impl<T: Ordered, const MAX: bool> Fold for Extreme<T, MAX> {
    type Item = T;
    /// The extreme, and whether any element counted.
    type State = (T, u8);
    type Output = T;
    const TAKES_MASK: bool = size_of::<T>() >= 4;

    #[inline(always)]
    fn identity(self) -> (T, u8) {
        (pick(MAX, T::LEAST, T::GREATEST), 0)
    }

    #[inline(always)]
    fn absorb(self, state: (T, u8), group: &impl Group<T>) -> (T, u8) {
        let (best, seen) = (best_of::<T, MAX>(group), u8::from(group.count() > 0));
        (pick(beats::<T, MAX>(best, state.0), best, state.0), state.1 | seen)
    }

    #[inline(always)]
    fn merge(self, a: (T, u8), b: (T, u8)) -> (T, u8) {
        // Another device's state may hold anything until an element has counted.
        (pick((b.1 != 0) & beats::<T, MAX>(b.0, a.0), b.0, a.0), a.1 | b.1)
    }

    #[inline(always)]
    fn finish(self, (best, seen): (T, u8)) -> T {
        pick(seen != 0, best, T::NONE)
    }
}

/// A position among the reduced axes. One of 32 bits lets twice as many lanes share a vector.
pub trait Position: Element + PartialOrd {}

impl Position for i32 {}
impl Position for i64 {}

#[derive(Clone, Copy)]
pub struct ArgExtreme<T, const MAX: bool, P = i64>(pub PhantomData<(T, P)>);

impl<T: Ordered, const MAX: bool, P: Position> Fold for ArgExtreme<T, MAX, P> {
    type Item = T;
    /// The extreme and its position, which is -1 until an element counts.
    type State = (T, P);
    type Output = i64;
    const SEES_NAN: bool = T::DTYPE.is_inexact() && size_of::<P>() == 8;
    const TAKES_MASK: bool = size_of::<T>() >= 4 && size_of::<P>() == 8;

    #[inline(always)]
    fn identity(self) -> (T, P) {
        (T::NONE, (-1).cast())
    }

    #[inline(always)]
    fn absorb(self, state: (T, P), group: &impl Group<T>) -> (T, P) {
        let best = best_of::<T, MAX>(group);
        let wins = (group.count() > 0) & ((state.1 < P::zeroed()) | beats::<T, MAX>(best, state.0));
        let (_, position) = group.find(wins, |x| (x == best) | x.is_nan());
        (pick(wins, best, state.0), pick(wins, position.cast(), state.1))
    }

    #[inline(always)]
    fn merge(self, a: (T, P), b: (T, P)) -> (T, P) {
        let earlier_tie = !beats::<T, MAX>(a.0, b.0) & (b.1 < a.1);
        let wins =
            (b.1 >= P::zeroed()) & ((a.1 < P::zeroed()) | beats::<T, MAX>(b.0, a.0) | earlier_tie);
        (pick(wins, b.0, a.0), pick(wins, b.1, a.1))
    }

    #[inline(always)]
    fn finish(self, state: (T, P)) -> i64 {
        state.1.cast()
    }
}
