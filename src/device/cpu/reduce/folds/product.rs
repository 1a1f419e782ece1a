//! Products as a mantissa and an exponent of their own. Lanes multiply in another order than a
//! plain loop would, and without this could overflow where the loop does not.

use std::marker::PhantomData;
use std::ops::Mul;

use super::super::super::Simd;
use super::super::super::floats::{Floats, Wide};
use super::super::fold::{Fold, HandLoop};
use super::super::group::Group;
use super::{by_hand, pick, two_to};
use crate::tensor::{C128, DType, Element};

pub trait Factor: Element + Mul<Output = Self> + Mul<f64, Output = Self> {
    /// The [`inverse_size`] of the larger part.
    fn inverse_size(self) -> f64;
}

impl Factor for f64 {
    #[inline(always)]
    fn inverse_size(self) -> f64 {
        inverse_size(self)
    }
}

impl Factor for C128 {
    #[inline(always)]
    fn inverse_size(self) -> f64 {
        Floats::min(inverse_size(self.re), inverse_size(self.im))
    }
}

/// The complement of a number's exponent, but for its last two bits.
#[inline(always)]
pub fn inverse_size<W: Wide>(value: W) -> W {
    W::splat(f64::from_bits(0x7FC << 52)).without(value)
}

/// A power of two that brings a normal number of that inverse size between 1/2 and 8. With 01 for its
/// exponent's last two bits it is never zero or infinite, and so needs no clamping.
#[inline(always)]
pub fn normaliser<W: Wide>(inverse_size: W) -> W {
    inverse_size.or(W::splat(f64::MIN_POSITIVE))
}

/// `value` as a number between 2^-52 and 8, unless it is zero or not finite, and a power of two.
#[inline(always)]
pub fn normalise<T: Factor>(value: T) -> (T, i64) {
    let factor = normaliser(value.inverse_size());
    (value * factor, 1023 - (factor.to_bits() >> 52) as i64)
}

/// Of items `I`, which `T` holds exactly.
#[derive(Clone, Copy)]
pub struct Product<T, I = T>(pub PhantomData<(T, I)>);

impl<T: Factor, I: Element> Fold for Product<T, I> {
    type Item = I;
    type State = (T, i64);
    type Output = T;
    const SEES_NAN: bool = size_of::<I>() == size_of::<T>();
    const TAKES_MASK: bool = Self::SEES_NAN;
    const TAKES_RUNS: bool = false;

    fn down_by_hand(simd: Simd) -> Option<HandLoop> {
        if const { matches!(T::DTYPE, DType::C128) } {
            Some(by_hand::complex::down::<I>(simd))
        } else {
            None
        }
    }

    fn along_by_hand(simd: Simd) -> Option<HandLoop> {
        (T::DTYPE == DType::F64).then(|| by_hand::along::<Product<f64>>(simd))
    }

    #[inline(always)]
    fn identity(self) -> (T, i64) {
        (1.0f64.cast(), 0)
    }

    #[inline(always)]
    fn absorb(self, state: (T, i64), group: &impl Group<I>) -> (T, i64) {
        let few = (
            self.identity(),
            #[inline(always)]
            |x: I| normalise(x.cast()),
            |a: (T, i64), b: (T, i64)| (a.0 * b.0, a.1 + b.1),
        );
        let all = (
            self.identity(),
            |few| few,
            #[inline(always)]
            |a, b| self.merge(a, b),
        );
        self.merge(state, group.join_in_tiers(few, all))
    }

    #[inline(always)]
    fn merge(self, a: (T, i64), b: (T, i64)) -> (T, i64) {
        let (mantissa, exponent) = normalise(a.0 * b.0);
        (mantissa, a.1 + b.1 + exponent)
    }

    #[inline(always)]
    fn finish(self, (mantissa, exponent): (T, i64)) -> T {
        // In two steps, of which only the last can round.
        let last = exponent.clamp(-1022, 1023);
        let first = (exponent - last).clamp(-900, 1023);
        pick(first == 0, mantissa, mantissa * two_to(first)) * two_to(last)
    }
}

/// Four `float32` factors cannot leave the range of `float64`, so only their product is normalised.
#[derive(Clone, Copy)]
pub struct NarrowProduct;

pub const WIDE: Product<f64> = Product(PhantomData);

impl Fold for NarrowProduct {
    type Item = f32;
    type State = (f64, i64);
    type Output = f64;
    const SEES_NAN: bool = false;
    const TAKES_MASK: bool = false;
    const TAKES_RUNS: bool = false;
    const JOINS_EIGHT: bool = false;

    fn along_by_hand(simd: Simd) -> Option<HandLoop> {
        Some(by_hand::along::<Self>(simd))
    }

    #[inline(always)]
    fn identity(self) -> (f64, i64) {
        WIDE.identity()
    }

    #[inline(always)]
    fn absorb(self, state: (f64, i64), group: &impl Group<f32>) -> (f64, i64) {
        let all = (
            self.identity(),
            |few| (few, 0),
            #[inline(always)]
            |a: (f64, i64), b: (f64, i64)| {
                let (mantissa, exponent) = normalise(a.0);
                (mantissa * b.0, a.1 + b.1 + exponent)
            },
        );
        self.merge(state, group.join_in_tiers((1.0, f64::from, f64::mul), all))
    }

    #[inline(always)]
    fn merge(self, a: (f64, i64), b: (f64, i64)) -> (f64, i64) {
        WIDE.merge(a, b)
    }

    #[inline(always)]
    fn finish(self, state: (f64, i64)) -> f64 {
        WIDE.finish(state)
    }
}
