//! Takes absolute values in a stage.

use std::slice::from_raw_parts_mut;

use super::super::super::super::elementary::complex_abs;
use super::super::super::super::floats::Real;
use super::super::super::super::simd::{Simd, multiversion};
use crate::tensor::{C64, C128, DType, Element};

/// Complex magnitudes are made aside so many at a time, since they overwrite their items.
const CHUNK: usize = 128;

/// Replaces `count` elements of `from` at `stage` by their absolute values. `float32` stays so, and `float64` and
/// the complex types give `float64`.
///
/// # Safety
/// `stage` holds them, aligned.
pub unsafe fn take_magnitudes(simd: Simd, stage: *mut u8, from: DType, count: usize) {
    // SAFETY: as the caller promises.
    unsafe {
        match from {
            DType::F32 => reals::<f32>(simd, from_raw_parts_mut(stage.cast(), count)),
            DType::F64 => reals::<f64>(simd, from_raw_parts_mut(stage.cast(), count)),
            DType::C64 => in_chunks::<C64, f32>(simd, stage, count),
            _ => in_chunks::<C128, f64>(simd, stage, count),
        }
    }
}

#[inline(always)]
fn each_real<T: Real>(items: &mut [T]) {
    items.iter_mut().for_each(|item| *item = item.abs());
}
multiversion!(reals<T: Real>(items: &mut [T]) = each_real);

#[inline(always)]
fn each_complex<Z: Element, Part: Real>(sizes: &mut [f64], items: &[Z]) {
    for (size, item) in sizes.iter_mut().zip(items) {
        *size = complex_abs::<Part>(item.cast());
    }
}
multiversion!(complexes<Z: Element, Part: Real>(sizes: &mut [f64], items: &[Z]) = each_complex);

unsafe fn in_chunks<Z: Element, Part: Real>(simd: Simd, stage: *mut u8, count: usize) {
    let mut sizes = [0.0; CHUNK];
    for start in (0..count).step_by(CHUNK) {
        let len = CHUNK.min(count - start);
        // SAFETY: as the caller promises. No magnitude is larger than its item, so none overwrites a later one.
        unsafe {
            complexes::<Z, Part>(
                simd,
                &mut sizes[..len],
                from_raw_parts_mut(stage.cast::<Z>().add(start), len),
            );
            stage.cast::<f64>().add(start).copy_from_nonoverlapping(sizes.as_ptr(), len);
        }
    }
}
