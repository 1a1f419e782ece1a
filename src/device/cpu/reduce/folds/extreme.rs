//! Minima, maxima and their positions, in the items' own width.

use std::marker::PhantomData;

use bytemuck::cast;

use super::super::super::simd::{Simd, opaque};
use super::super::fold::{Fold, HandLoop};
use super::super::group::Group;
use super::{by_hand, pick};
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
pub fn beats<T: Ordered, const MAX: bool>(challenger: T, holder: T) -> bool {
    pick(MAX, !(challenger <= holder), !(challenger >= holder)) & !holder.is_nan()
}

/// As a choice by [`beats`] would, but for which NaN, and in fewer instructions.
#[inline(always)]
pub fn better<T: Ordered, const MAX: bool>(holder: T, challenger: T) -> T {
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

    fn along_by_hand(simd: Simd) -> Option<HandLoop> {
        if const { T::DTYPE.is_inexact() } { Some(by_hand::along::<Self>(simd)) } else { None }
    }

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

/// Of half floats that all count. They are compared as integers, where casting them would take longer than
/// the rest.
#[derive(Clone, Copy)]
pub struct HalfExtreme<T> {
    /// All ones for a minimum, which reverses the order.
    flip: i16,
    infinity: i16,
    nan_rank: i16,
    nan: T,
}

impl<T: Element> HalfExtreme<T> {
    pub fn new(is_max: bool, skips_nan: bool) -> Self {
        Self {
            flip: if is_max { 0 } else { !0 },
            infinity: cast(f64::INFINITY.cast::<T>()),
            nan_rank: if skips_nan { i16::MIN } else { i16::MAX },
            nan: f64::NAN.cast(),
        }
    }
}

/// From a sign and a magnitude to the integer that is ordered as they are, and back.
#[inline(always)]
fn unfolded(bits: i16) -> i16 {
    bits ^ ((bits >> 15) & i16::MAX)
}

impl<T: Element> Fold for HalfExtreme<T> {
    type Item = T;
    /// The highest rank. No number has the least or the greatest.
    type State = (i16,);
    type Output = T;
    const SEES_NAN: bool = false;
    const TAKES_MASK: bool = false;

    #[inline(always)]
    fn identity(self) -> (i16,) {
        (i16::MIN,)
    }

    #[inline(always)]
    fn absorb(self, state: (i16,), group: &impl Group<T>) -> (i16,) {
        let rank = |x: T| {
            let bits: i16 = cast(x);
            pick(bits & i16::MAX > self.infinity, self.nan_rank, unfolded(bits) ^ self.flip)
        };
        self.merge(state, (group.join(i16::MIN, rank, i16::max),))
    }

    #[inline(always)]
    fn merge(self, a: (i16,), b: (i16,)) -> (i16,) {
        (a.0.max(b.0),)
    }

    #[inline(always)]
    fn finish(self, (rank,): (i16,)) -> T {
        pick((rank == i16::MIN) | (rank == i16::MAX), self.nan, cast(unfolded(rank ^ self.flip)))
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
    const ROWS_BY_HAND: usize = 4;

    fn down_by_hand(simd: Simd) -> Option<HandLoop> {
        if const { !T::DTYPE.is_inexact() && size_of::<T>() < size_of::<P>() } {
            Some(by_hand::leaders::down::<T, MAX, P>(simd))
        } else {
            None
        }
    }

    fn along_by_hand(simd: Simd) -> Option<HandLoop> {
        if const { T::DTYPE.is_inexact() } { Some(by_hand::along::<Self>(simd)) } else { None }
    }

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
