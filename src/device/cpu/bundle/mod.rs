//! A register or two of floats, with the same operations at every SIMD width.

#[cfg(target_arch = "x86_64")]
pub mod avx2;
#[cfg(target_arch = "x86_64")]
pub mod avx512;
pub mod baseline;

use super::floats::Floats;
use super::prefetch::prefetch_far;
use super::simd::{CACHE_LINE, Simd, opaque_address};
use crate::tensor::DType;

/// Of any bundle.
pub const MOST_LANES: usize = 16;
/// The terms of each lane that are loaded together.
pub const BLOCK: usize = 4;

pub trait Bundle: Floats {
    /// As many lanes of `float64`, at the same SIMD level.
    type Wide: Floats<Number = f64>;
    /// The bundle of `float64` at this level, of which that is one or two.
    type Doubles: Bundle<Number = f64>;
    const IS_WIDE: bool = size_of::<Self::Number>() == 8;
    const IS_ONE_REGISTER: bool = size_of::<Self>() == align_of::<Self>();

    /// A block from a row for each lane, transposed.
    ///
    /// # Safety
    /// The rows start at `first`, `pitch` bytes apart as for [`row_at`], and each has a block of numbers.
    unsafe fn load_across(first: *const u8, pitch: usize) -> [Self; BLOCK];
    /// The reverse. Rows are written in their order, so a block may run into the next row.
    ///
    /// # Safety
    /// As [`Bundle::load_across`].
    unsafe fn store_across(block: [Self; BLOCK], first: *mut u8, pitch: usize);
    fn widen(self) -> Self::Wide;
}

/// `[$generic::<float32 bundle, ..>, $generic::<float64 bundle, ..>]`, compiled for the level of `$simd`.
/// `$generic` is given as a function, whose first type parameter is the bundle.
macro_rules! for_bundles {
    ($simd:expr, $generic:ident$(::<$($argument:tt),+>)? = $function:item) => {{
        use $crate::device::cpu::bundle::baseline;
        #[cfg(target_arch = "x86_64")]
        use $crate::device::cpu::bundle::{avx2, avx512};
        $crate::device::cpu::simd::by_level!($simd, $function [
            [$generic::<baseline::F32x8 $($(, $argument)+)?> as _, $generic::<baseline::F64x8 $($(, $argument)+)?> as _],
            [$generic::<avx2::F32x8 $($(, $argument)+)?> as _, $generic::<avx2::F64x8 $($(, $argument)+)?> as _],
            [$generic::<avx512::F32x16 $($(, $argument)+)?> as _, $generic::<avx512::F64x8 $($(, $argument)+)?> as _]
        ])
    }};
}
pub(super) use for_bundles;

/// Of the bundle that [`for_bundles`] chooses.
pub fn lanes(simd: Simd, number: DType) -> usize {
    let counts: [unsafe fn() -> usize; 2] =
        for_bundles!(simd, count = unsafe fn count<V: Bundle>() -> usize { V::LANES });
    // SAFETY: a `Simd` proves that the CPU has its level.
    unsafe { counts[usize::from(number == DType::F64)]() }
}

/// As `array::map`. Code within a closure would not be compiled for the caller's SIMD level.
macro_rules! each {
    ($block:expr, |$x:ident| $value:expr) => {{
        let [a, b, c, d] = $block;
        [
            {
                let $x = a;
                $value
            },
            {
                let $x = b;
                $value
            },
            {
                let $x = c;
                $value
            },
            {
                let $x = d;
                $value
            },
        ]
    }};
}
pub(super) use each;

#[inline(always)]
pub fn sum_of<V: Floats>([a, b, c, d]: [V; BLOCK]) -> V {
    (a + b) + (c + d)
}

/// [`prefetch_far`] for as many lines as a block has.
#[inline(always)]
pub fn prefetch_block<V: Bundle>(address: *const u8) {
    if size_of::<V>() == CACHE_LINE {
        prefetch_far::<4>(address)
    } else {
        prefetch_far::<2>(address)
    }
}

/// Where a row starts. A pitch may be negative, in two's complement.
#[inline(always)]
pub fn row_at(first: *const u8, pitch: usize, row: usize) -> *mut u8 {
    first.wrapping_add(row.wrapping_mul(pitch)).cast_mut()
}

/// The same for each of four rows, from `row` on.
#[inline(always)]
pub fn four_rows(first: *const u8, pitch: usize, row: usize) -> [*mut u8; 4] {
    let first = opaque_address(row_at(first, pitch, row));
    [
        row_at(first, pitch, 0),
        row_at(first, pitch, 1),
        row_at(first, pitch, 2),
        row_at(first, pitch, 3),
    ]
}
