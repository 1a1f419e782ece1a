//! Copies, repeats and reverses contiguous elements.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use bytemuck::Pod;

use super::Simd;
use super::simd::multiversion;
use crate::memory::copy_bytes;
use crate::tensor::DType;

/// Evaluates `$body` with `$T` naming a type of the dtype's size and alignment. Moving elements needs no more.
macro_rules! with_bits {
    ($dtype:expr, $T:ident => $body:expr) => {
        with_bits!(@arms $dtype, $T, $body, (1, _) u8, (2, _) u16, (4, _) u32, (8, false) u64, (8, true) [u32; 2], _ [u64; 2])
    };
    (@arms $dtype:expr, $T:ident, $body:expr, $($kind:tt $type:ty),+) => {
        match ($dtype.size(), $dtype.is_complex()) {
            $($kind => {
                type $T = $type;
                $body
            })+
        }
    };
}
pub(super) use with_bits;

/// # Safety
/// Both addresses hold so many bytes, and do not overlap.
#[inline]
pub unsafe fn copy(target: *mut u8, source: *const u8, bytes: usize) {
    // SAFETY: as the caller promises.
    unsafe { copy_bytes(from_raw_parts_mut(target, bytes), from_raw_parts(source, bytes)) }
}

/// Writes `count` copies of one element.
///
/// # Safety
/// `target` has room for them and is aligned.
#[inline]
pub unsafe fn splat(simd: Simd, target: *mut u8, element: *const u8, dtype: DType, count: usize) {
    #[inline(always)]
    fn fill_lanes<T: Pod>(target: &mut [T], element: T) {
        target.fill(element);
    }
    multiversion!(fill<T: Pod>(target: &mut [T], element: T) = fill_lanes);
    // SAFETY: as the caller promises.
    with_bits!(dtype, T => unsafe {
        fill::<T>(simd, from_raw_parts_mut(target.cast(), count), element.cast::<T>().read_unaligned())
    })
}

/// Copies `count` elements, last first.
///
/// # Safety
/// Both addresses hold them aligned, and do not overlap.
pub unsafe fn reverse(simd: Simd, target: *mut u8, source: *const u8, dtype: DType, count: usize) {
    #[inline(always)]
    fn scalars<T: Pod>(to: &mut [T], from: &[T]) {
        for (target, source) in to.iter_mut().rev().zip(from) {
            *target = *source;
        }
    }
    multiversion!(vectors<T: Pod>(to: &mut [T], from: &[T]) = scalars);
    // SAFETY: as the caller promises.
    with_bits!(dtype, T => unsafe {
        vectors::<T>(simd, from_raw_parts_mut(target.cast(), count), from_raw_parts(source.cast(), count))
    })
}
