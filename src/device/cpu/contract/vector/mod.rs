//! The few register operations from which the product kernels are made.

#[cfg(target_arch = "x86_64")]
pub mod x86;

use super::super::bypass;
use crate::tensor::{C64, C128, Element};

pub trait Number: Element + Default {
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
}

macro_rules! numbers {
    ($($($type:ty)+: $plus:path, $times:path;)+) => {$($(
        impl Number for $type {
            #[inline(always)]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline(always)]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }
        }
    )+)+};
}

numbers! {
    i32 i64: Self::wrapping_add, Self::wrapping_mul;
    f32 f64 C64 C128: std::ops::Add::add, std::ops::Mul::mul;
}

/// Every method needs the CPU to have the type's instructions, and its address to hold `LANES`
/// numbers, or `count` if it takes one.
pub trait Vector: Copy {
    type Number: Number;
    const LANES: usize;

    unsafe fn splat(value: Self::Number) -> Self;
    unsafe fn load(from: *const Self::Number) -> Self;
    /// Zero in the other lanes.
    unsafe fn load_first(from: *const Self::Number, count: usize) -> Self;
    unsafe fn store(self, to: *mut Self::Number);
    unsafe fn store_first(self, to: *mut Self::Number, count: usize);
    unsafe fn add(self, other: Self) -> Self;
    /// `self + a * b`.
    unsafe fn add_product(self, a: Self, b: Self) -> Self;
    unsafe fn total(self) -> Self::Number;
}

/// A vector of which a square can be transposed.
pub trait Exchange: Vector {
    /// Of groups of `APART` lanes, swaps each odd one of `self` with the one before it in `other`.
    unsafe fn exchange<const APART: usize>(self, other: Self) -> [Self; 2];
}

// SAFETY, of every block in this file: as `Vector` requires of its callers.

/// How the numbers of a vector lie in memory. Each method is as that of [`Vector`].
pub trait Item<V: Vector>: Sized {
    unsafe fn splat(from: *const Self) -> V;
    unsafe fn load(from: *const Self) -> V;
    unsafe fn load_first(from: *const Self, count: usize) -> V;
    unsafe fn store(value: V, to: *mut Self);
    unsafe fn store_first(value: V, to: *mut Self, count: usize);
    /// As [`bypass::store`].
    unsafe fn bypass(value: V, to: *mut Self);

    /// Loads a vector, or `only` its first few lanes.
    #[inline(always)]
    unsafe fn take(from: *const Self, only: Option<usize>) -> V {
        unsafe {
            if let Some(count) = only { Self::load_first(from, count) } else { Self::load(from) }
        }
    }

    /// Stores or adds a vector, or `only` its first few lanes.
    #[inline(always)]
    unsafe fn put(value: V, to: *mut Self, only: Option<usize>, accumulate: bool) {
        unsafe {
            match (only, accumulate) {
                (None, false) => Self::store(value, to),
                (None, true) => Self::store(value.add(Self::load(to)), to),
                (Some(count), false) => Self::store_first(value, to, count),
                (Some(count), true) => {
                    Self::store_first(value.add(Self::load_first(to, count)), to, count)
                }
            }
        }
    }
}

impl<T: Number, V: Vector<Number = T>> Item<V> for T {
    #[inline(always)]
    unsafe fn splat(from: *const T) -> V {
        unsafe { V::splat(*from) }
    }

    #[inline(always)]
    unsafe fn load(from: *const T) -> V {
        unsafe { V::load(from) }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const T, count: usize) -> V {
        unsafe { V::load_first(from, count) }
    }

    #[inline(always)]
    unsafe fn store(value: V, to: *mut T) {
        unsafe { value.store(to) }
    }

    #[inline(always)]
    unsafe fn store_first(value: V, to: *mut T, count: usize) {
        unsafe { value.store_first(to, count) }
    }

    #[inline(always)]
    unsafe fn bypass(value: V, to: *mut T) {
        unsafe { bypass::store(value, to.cast()) }
    }
}

/// For the compiler to vectorise as it can.
impl<T: Number, const N: usize> Vector for [T; N] {
    type Number = T;
    const LANES: usize = N;

    #[inline(always)]
    unsafe fn splat(value: T) -> Self {
        [value; N]
    }

    #[inline(always)]
    unsafe fn load(from: *const T) -> Self {
        unsafe { from.cast::<Self>().read() }
    }

    #[inline(always)]
    unsafe fn load_first(from: *const T, count: usize) -> Self {
        std::array::from_fn(
            |lane| if lane < count { unsafe { *from.add(lane) } } else { T::default() },
        )
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut T) {
        unsafe { to.cast::<Self>().write(self) }
    }

    #[inline(always)]
    unsafe fn store_first(self, to: *mut T, count: usize) {
        (0..N).filter(|&lane| lane < count).for_each(|lane| unsafe { *to.add(lane) = self[lane] });
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        std::array::from_fn(|lane| self[lane].plus(other[lane]))
    }

    #[inline(always)]
    unsafe fn add_product(self, a: Self, b: Self) -> Self {
        std::array::from_fn(|lane| self[lane].plus(a[lane].times(b[lane])))
    }

    #[inline(always)]
    unsafe fn total(mut self) -> T {
        for half in (0..N.ilog2()).rev().map(|level| 1 << level) {
            (0..half).for_each(|lane| self[lane] = self[lane].plus(self[lane + half]));
        }
        self[0]
    }
}

impl<T: Number, const N: usize> Exchange for [T; N] {
    #[inline(always)]
    unsafe fn exchange<const APART: usize>(mut self, mut other: Self) -> [Self; 2] {
        for lane in (0..N).filter(|lane| lane & APART != 0) {
            std::mem::swap(&mut self[lane], &mut other[lane - APART]);
        }
        [self, other]
    }
}
