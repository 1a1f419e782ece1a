//! Copies, repeats and reverses contiguous elements.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use bytemuck::Pod;

use super::Simd;
use super::simd::multiversion;
use crate::memory::copy_bytes;
use crate::tensor::{C64, C128, DType};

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
    unsafe fn typed<T: Pod>(simd: Simd, target: *mut u8, element: *const u8, count: usize) {
        // SAFETY: as the caller promises.
        unsafe {
            fill::<T>(
                simd,
                from_raw_parts_mut(target.cast(), count),
                element.cast::<T>().read_unaligned(),
            )
        }
    }
    // SAFETY: as the caller promises.
    unsafe {
        match dtype.size() {
            1 => typed::<u8>(simd, target, element, count),
            2 => typed::<u16>(simd, target, element, count),
            4 => typed::<u32>(simd, target, element, count),
            8 => typed::<[u32; 2]>(simd, target, element, count),
            _ => typed::<[u64; 2]>(simd, target, element, count),
        }
    }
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
    unsafe fn typed<T: Pod>(simd: Simd, to: *mut u8, from: *const u8, count: usize) {
        // SAFETY: as the caller promises.
        unsafe {
            vectors::<T>(
                simd,
                from_raw_parts_mut(to.cast(), count),
                from_raw_parts(from.cast(), count),
            )
        }
    }
    let leaf: unsafe fn(Simd, *mut u8, *const u8, usize) = match (dtype.size(), dtype.is_complex())
    {
        (1, _) => typed::<u8>,
        (2, _) => typed::<u16>,
        (4, _) => typed::<u32>,
        (8, false) => typed::<u64>,
        (8, true) => typed::<C64>,
        _ => typed::<C128>,
    };
    // SAFETY: as the caller promises.
    unsafe { leaf(simd, target, source, count) }
}
