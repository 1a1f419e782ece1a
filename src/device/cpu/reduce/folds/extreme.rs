//! Minima, maxima and their positions, in the items' own width.

use std::marker::PhantomData;

use bytemuck::cast;

use super::super::super::simd::opaque;
use super::super::fold::Fold;
use super::super::group::Group;
use super::pick;
use crate::tensor::Element;

pub trait Ordered: Element + PartialOrd {
    const LEAST: Self;
    const GREATEST: Self;
    /// The extreme of no elements.
    const NONE: Self;

    /// With these bits set too. All of them make a float NaN.
    fn with_bits(self, bits: isize) -> Self;
}

macro_rules! ordered {
    ($($($type:ty: $bits:ty),+ => $least:expr, $greatest:expr, $none:expr;)+) => {$($(
        impl Ordered for $type {
            const LEAST: Self = $least;
            const GREATEST: Self = $greatest;
            const NONE: Self = $none;

            #[inline(always)]
            fn with_bits(self, bits: isize) -> Self {
                cast(cast::<_, $bits>(self) | bits as $bits)
            }
        }
    )+)+};
}

ordered! {
    i8: u8, i16: u16, i32: u32, i64: u64, u8: u8, u16: u16, u32: u32, u64: u64 => Self::MIN, Self::MAX, 0;
    f32: u32, f64: u64 => Self::NEG_INFINITY, Self::INFINITY, Self::NAN;
}

/// Whether `challenger` displaces `holder`: NaN beats every number, and ties stay.
#[inline(always)]
#[expect(clippy::neg_cmp_op_on_partial_ord, reason = "the negation is what lets NaN win")]
fn beats<T: Ordered, const MAX: bool>(challenger: T, holder: T) -> bool {
    pick(MAX, !(challenger <= holder), !(challenger >= holder)) & !holder.is_nan()
}

/// As a choice by [`beats`] would, but for which NaN, and in fewer instructions.
#[inline(always)]
fn better<T: Ordered, const MAX: bool>(holder: T, challenger: T) -> T {
    let wins = pick(MAX, challenger > holder, challenger < holder);
    pick(wins, challenger, holder).with_bits(pick(challenger.is_nan(), !0, 0))
}

/// [`better`], for a holder that is in memory. The compiler would turn the plain choice into a masked
/// store, which on AMD's cores takes longer than the rest of the loop.
#[inline(always)]
pub fn updated<T: Ordered, const MAX: bool>(holder: T, challenger: T) -> T {
    better::<T, MAX>(holder, challenger).with_bits(if size_of::<T>() >= 4 { opaque(0) } else { 0 })
}

#[inline(always)]
pub fn best_of<T: Ordered, const MAX: bool>(group: &impl Group<T>) -> T {
    let worst = pick(MAX, T::LEAST, T::GREATEST);
    let all = (
        (worst,),
        |few| (few,),
        #[inline(always)]
        |a: (T,), b: (T,)| (updated::<T, MAX>(a.0, b.0),),
    );
    group.join_in_tiers((worst, |x| x, better::<T, MAX>), all).0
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
        (updated::<T, MAX>(state.0, best), state.1 | seen)
    }

    #[inline(always)]
    fn merge(self, a: (T, u8), b: (T, u8)) -> (T, u8) {
        // Another device's state may hold anything until an element has counted.
        (pick((b.1 != 0) & beats::<T, MAX>(b.0, a.0), b.0, a.0), a.1 | b.1)
    }

    #[inline(always)]
    fn finish(self, (best, seen): (T, u8)) -> T {
        pick((seen != 0) & !best.is_nan(), best, T::NONE)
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
        (pick(MAX, T::LEAST, T::GREATEST), (-1).cast())
    }

    #[inline(always)]
    fn absorb(self, state: (T, P), group: &impl Group<T>) -> (T, P) {
        let best = best_of::<T, MAX>(group);
        let wins = (group.count() > 0) & ((state.1 < P::zeroed()) | beats::<T, MAX>(best, state.0));
        let (_, position) = group.find(wins, |x| (x == best) | x.is_nan());
        // Positions only grow.
        let found = pick(wins, position.cast(), (-1).cast());
        (updated::<T, MAX>(state.0, best), pick(found > state.1, found, state.1))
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
