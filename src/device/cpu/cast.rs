//! Casts contiguous elements.
//!
//! Only the casts that kernels lean on have loops of their own. The rest go through the widest
//! dtype of the source's class, which loses nothing.

use half::{bf16, f16};

use super::Simd;
use super::floats::Real;
use super::moves::copy;
use super::prefetch::prefetch_span;
use super::simd::multiversion;
#[cfg(target_arch = "x86_64")]
use crate::tensor::round_to_odd;
use crate::tensor::{C64, C128, DType, Element, Truth, with_element};

/// Elements between the two halves of an indirect cast.
const CHUNK: usize = 512;
/// Prefetches that come in longer bursts stall the core.
const BURST_BYTES: usize = 512;

type Leaf = unsafe fn(Simd, *mut u8, *const u8, usize);

/// Whether the cast leaves every bit as it is.
pub fn same_bits(from: DType, to: DType) -> bool {
    from == to || (from.size() == to.size() && !from.is_inexact() && to.is_integer())
}

/// Prefetches `ahead` bytes past what it reads, unless that is zero.
///
/// # Safety
/// Both addresses hold `count` aligned elements of their dtypes, and do not overlap.
pub unsafe fn cast(
    simd: Simd,
    to: (*mut u8, DType),
    from: (*mut u8, DType),
    count: usize,
    ahead: isize,
) {
    let ((target, to), (source, from)) = (to, from);
    if same_bits(from, to) {
        // SAFETY: as the caller promises.
        return unsafe { copy(target, source, count * to.size()) };
    }
    let via = if from.is_half() { DType::F32 } else { from.widest() };
    let (first, second) = match direct(from, to) {
        Some(leaf) => (leaf, None),
        None => (direct(from, via).expect("every dtype widens"), direct(via, to)),
    };
    let mut wide = std::mem::MaybeUninit::<[C128; CHUNK]>::uninit();
    let step = match second {
        _ if ahead != 0 => BURST_BYTES / from.size(),
        Some(_) => CHUNK,
        None => count.max(1),
    };
    for start in (0..count).step_by(step) {
        let len = step.min(count - start);
        // SAFETY: the chunk lies within both arrays, and `wide` holds a chunk of any dtype.
        unsafe {
            let (target, source) = (target.add(start * to.size()), source.add(start * from.size()));
            prefetch_span(source, len * from.size(), ahead);
            match second {
                None => first(simd, target, source, len),
                Some(second) => {
                    first(simd, wide.as_mut_ptr().cast(), source, len);
                    second(simd, target, wide.as_ptr().cast(), len);
                }
            }
        }
    }
}

fn direct(from: DType, to: DType) -> Option<Leaf> {
    use DType as D;
    // Signedness matters only to a source, and only if its value is kept.
    let signed = |dtype| match dtype {
        D::Bool | D::I8 | D::U8 => Some(D::I8),
        D::I16 | D::U16 => Some(D::I16),
        D::I32 | D::U32 => Some(D::I32),
        D::I64 | D::U64 => Some(D::I64),
        _ => None,
    };
    let (from, to) = match (signed(from), signed(to)) {
        (Some(source), _) if to == D::Bool => (source, to),
        (Some(source), Some(target)) if to.size() < from.size() => (source, target),
        (_, Some(target)) if to != D::Bool => (if from == D::Bool { D::U8 } else { from }, target),
        _ => (from, to),
    };
    macro_rules! pairs {
        ($($target:ty: $($source:ty)+;)+) => {
            match (from, to) {
                $($((<$source>::DTYPE, <$target>::DTYPE) => return Some(fast::<$source, $target>),)+)+
                _ => {}
            }
        };
    }
    pairs! {
        f32: Truth i8 u8 i16 u16 i32 u32 i64 u64 bf16 f64 C64;
        f64: Truth i8 u8 i16 u16 i32 u32 i64 u64 f32 C128;
        i8: i16 i32 i64;
        i16: i8 u8 i32 i64;
        i32: i8 u8 i16 u16 i64;
        i64: i8 u8 i16 u16 i32 u32;
        Truth: i8 i16 i32 i64 f32 f64 C64 C128;
        bf16: f64;
        C64: f32 C128;
        C128: f64 C64;
    }
    Some(match (from, to) {
        (D::F16, D::F32) => from_f16,
        (D::F32, D::F16) => to_f16,
        (D::F32, D::BF16) => to_bf16,
        (D::F64, D::F16) => f64_to_f16,
        (D::F32, D::I8) => truncate::<f32, i8>,
        (D::F32, D::I16) => truncate::<f32, i16>,
        (D::F32, D::I32) => truncate::<f32, i32>,
        (D::F32, D::I64) => truncate::<f32, i64>,
        (D::F64, D::I8) => truncate::<f64, i8>,
        (D::F64, D::I16) => truncate::<f64, i16>,
        (D::F64, D::I32) => truncate::<f64, i32>,
        (D::F64, D::I64) => truncate::<f64, i64>,
        (D::I64, _) => with_element!(to, T => plain::<i64, T>),
        (D::U64, _) => with_element!(to, T => plain::<u64, T>),
        (D::F32, _) => with_element!(to, T => plain::<f32, T>),
        (D::F64, _) => with_element!(to, T => plain::<f64, T>),
        (D::C128, _) => with_element!(to, T => plain::<C128, T>),
        _ => return None,
    })
}

#[inline(always)]
fn convert<S: Element, T: Element>(to: &mut [T], from: &[S]) {
    for (target, source) in to.iter_mut().zip(from) {
        *target = source.cast();
    }
}
multiversion!(convert_simd<S: Element, T: Element>(to: &mut [T], from: &[S]) = convert);

unsafe fn slices<'a, S, T>(to: *mut u8, from: *const u8, count: usize) -> (&'a mut [T], &'a [S]) {
    // SAFETY: every leaf is called under the conditions of `cast`.
    unsafe {
        (
            std::slice::from_raw_parts_mut(to.cast(), count),
            std::slice::from_raw_parts(from.cast(), count),
        )
    }
}

unsafe fn plain<S: Element, T: Element>(_: Simd, to: *mut u8, from: *const u8, count: usize) {
    // SAFETY: see `slices`.
    let (to, from) = unsafe { slices::<S, T>(to, from, count) };
    convert(to, from);
}

unsafe fn fast<S: Element, T: Element>(simd: Simd, to: *mut u8, from: *const u8, count: usize) {
    // SAFETY: see `slices`.
    unsafe {
        let (to, from) = slices::<S, T>(to, from, count);
        convert_simd(simd, to, from);
    }
}

/// From floats to integers. The general cast saturates, which does not vectorise, and is seldom needed.
unsafe fn truncate<S: Real, T: Element>(simd: Simd, to: *mut u8, from: *const u8, count: usize) {
    #[inline(always)]
    fn scalars<S: Real, T: Element>(to: &mut [T], from: &[S]) {
        let is_long = size_of::<T>() == 8;
        let (limit, mut all_fit) = ((1u64 << if is_long { 63 } else { 31 }).cast::<S>(), true);
        for (target, &source) in to.iter_mut().zip(from) {
            let fits = source.abs() < limit;
            let safe: f64 = if fits { source } else { S::zeroed() }.cast();
            // SAFETY: it is within the range of the integer.
            *target = unsafe {
                if is_long {
                    safe.to_int_unchecked::<i64>().cast()
                } else {
                    safe.to_int_unchecked::<i32>().cast()
                }
            };
            all_fit &= fits;
        }
        if !all_fit {
            convert(to, from);
        }
    }
    multiversion!(vectors<S: Real, T: Element>(to: &mut [T], from: &[S]) = scalars);
    // SAFETY: see `slices`.
    unsafe {
        let (to, from) = slices::<S, T>(to, from, count);
        vectors(simd, to, from);
    }
}

/// The general cast would go through `float64`.
unsafe fn to_bf16(simd: Simd, to: *mut u8, from: *const u8, count: usize) {
    #[inline(always)]
    fn scalars(to: &mut [bf16], from: &[f32]) {
        for (target, source) in to.iter_mut().zip(from) {
            let bits = source.to_bits();
            let (nearest, quiet) = (bits.wrapping_add(0x7FFF + (bits >> 16 & 1)), bits | 1 << 22);
            let rounded = if source.is_nan() { quiet } else { nearest };
            *target = bf16::from_bits((rounded >> 16) as u16);
        }
    }
    multiversion!(vectors<>(to: &mut [bf16], from: &[f32]) = scalars);
    // SAFETY: see `slices`.
    unsafe {
        let (to, from) = slices(to, from, count);
        vectors(simd, to, from);
    }
}

/// Defines a leaf that converts a register at a time with F16C, where there is that.
macro_rules! f16c_leaf {
    ($name:ident, $source:ty => $target:ty, |$all:ident| $eight:expr, $sixteen:expr) => {
        unsafe fn $name(simd: Simd, to: *mut u8, from: *const u8, count: usize) {
            // SAFETY: see `slices`.
            let (to, from) = unsafe { slices::<$source, $target>(to, from, count) };
            f16c_leaf!(Avx2 eights 8, $source => $target, |$all| $eight);
            f16c_leaf!(Avx512 sixteens 16, $source => $target, |$all| $sixteen);
            let whole = if simd.bytes() > 16 { count - count % 8 } else { 0 };
            // SAFETY: every level above the baseline has F16C, and only AVX-512 has registers that wide.
            #[cfg(target_arch = "x86_64")]
            unsafe {
                let wide = if simd.bytes() == 64 { count - count % 16 } else { 0 };
                if wide > 0 {
                    sixteens(to, from);
                }
                if whole > wide {
                    eights(&mut to[wide..], &from[wide..]);
                }
            }
            convert(&mut to[whole..], &from[whole..]);
        }
    };
    ($level:ident $name:ident $lanes:literal, $source:ty => $target:ty, |$all:ident| $convert:expr) => {
        super::simd::for_level!($level fn $name(to: &mut [$target], from: &[$source]) {
            use std::arch::x86_64::*;
            for (target, &$all) in to.as_chunks_mut::<$lanes>().0.iter_mut().zip(from.as_chunks::<$lanes>().0) {
                *target = bytemuck::cast($convert);
            }
        });
    };
}

f16c_leaf!(from_f16, f16 => f32, |all| _mm256_cvtph_ps(bytemuck::cast(all)), _mm512_cvtph_ps(bytemuck::cast(all)));
f16c_leaf!(
    to_f16, f32 => f16,
    |all| _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(bytemuck::cast(all)),
    _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(bytemuck::cast(all))
);
f16c_leaf!(
    f64_to_f16, f64 => f16,
    |all| _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(bytemuck::cast(all.map(round_to_odd))),
    _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(bytemuck::cast(all.map(round_to_odd)))
);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn float32_rounds_to_bfloat16_as_the_library_has_it() {
        let endings = [0, 1, 0x7FFF, 0x8000, 0x8001, 0xFFFF];
        let all = (0..1 << 16).flat_map(|high| endings.map(|low| f32::from_bits(high << 16 | low)));
        let from: Vec<f32> = all.collect();
        for simd in Simd::available() {
            let mut to = vec![0u16; from.len()];
            // SAFETY: both have that many elements.
            unsafe { to_bf16(simd, to.as_mut_ptr().cast(), from.as_ptr().cast(), from.len()) };
            assert!(to.into_iter().eq(from.iter().map(|&x| bf16::from_f32(x).to_bits())));
        }
    }
}
