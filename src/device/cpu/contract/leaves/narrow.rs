//! Products of half floats, small integers and truths, which are widened as they are loaded from where they lie.

use std::arch::x86_64::*;

use half::{bf16, f16};

use super::super::super::simd::{Level, Simd, for_level};
use super::super::vector::x86::{F32x8, F32x16, I32x8, I32x16};
use super::super::vector::{Item, Vector};
use super::Leaves;
use super::across::{Stretches, stretches};
use super::dots::{CrossedDots, DOTS, Dots, crossed_dots, dots};
use crate::tensor::{DType, Truth};

/// If this level can widen the leaves' item to their dtype.
pub fn widening(leaves: Leaves, simd: Simd) -> Option<Leaves> {
    macro_rules! leaves {
        ($level:ident, $floats:ty, $integers:ty) => {{
            // SAFETY: as the caller of a leaf promises.
            for_level! { $level
                unsafe fn dots_of<V: Vector, T: Item<V>, const PAIRS: usize>(job: &Dots) {
                    unsafe { dots::<V, T, PAIRS>(job) }
                }
                unsafe fn crossed_dots_of<V: Vector, T: Item<V>, const COUNT: usize>(job: &CrossedDots) {
                    unsafe { crossed_dots::<V, T, COUNT>(job) }
                }
                unsafe fn stretches_of<V: Vector, T: Item<V>, const SCALED: bool>(job: &Stretches) {
                    unsafe { stretches::<V, T, SCALED>(job) }
                }
            }
            fn reading<V: Vector, T: Item<V>>(leaves: Leaves) -> Option<Leaves> {
                Some(Leaves {
                    dots: [dots_of::<V, T, 1>, dots_of::<V, T, DOTS>],
                    crossed_dots: [crossed_dots_of::<V, T, 2>, crossed_dots_of::<V, T, 3>],
                    stretches: [stretches_of::<V, T, true>, stretches_of::<V, T, false>],
                    ..leaves
                })
            }
            match (leaves.dtype, leaves.item) {
                (DType::F32, DType::F16) => reading::<$floats, f16>(leaves),
                (DType::F32, DType::BF16) => reading::<$floats, bf16>(leaves),
                (DType::F32, DType::Bool) => reading::<$floats, Truth>(leaves),
                (DType::I32, DType::I8) => reading::<$integers, i8>(leaves),
                (DType::I32, DType::U8) => reading::<$integers, u8>(leaves),
                (DType::I32, DType::I16) => reading::<$integers, i16>(leaves),
                (DType::I32, DType::U16) => reading::<$integers, u16>(leaves),
                _ => None,
            }
        }};
    }
    match simd.level() {
        Level::Baseline => None,
        Level::Avx2 => leaves!(Avx2, F32x8, I32x8),
        Level::Avx512 => leaves!(Avx512, F32x16, I32x16),
    }
}

// SAFETY, of every block below: as `Item` requires of its callers.

/// Each group names how its bits are loaded: one for all lanes, a whole vector, and only the first few.
macro_rules! items {
    ($($splat:ident, $load:ident, $load_first:ident, |$bits:ident| {
        $($item:ty => $vector:ident: $widen:expr,)+
    })+) => {$($(
        impl Item<$vector> for $item {
            #[inline(always)]
            unsafe fn splat(from: *const Self) -> $vector {
                unsafe {
                    let $bits = $splat(*from.cast());
                    $vector($widen)
                }
            }

            #[inline(always)]
            unsafe fn load(from: *const Self) -> $vector {
                unsafe {
                    let $bits = $load(from.cast());
                    $vector($widen)
                }
            }

            #[inline(always)]
            unsafe fn load_first(from: *const Self, count: usize) -> $vector {
                unsafe {
                    let $bits = $load_first(from.cast(), count);
                    $vector($widen)
                }
            }
        }
    )+)+};
}

items! {
    _mm_set1_epi8, _mm_loadu_si64, first_of_eight_bytes, |bits| {
        Truth => F32x8: _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bits)),
        i8 => I32x8: _mm256_cvtepi8_epi32(bits),
        u8 => I32x8: _mm256_cvtepu8_epi32(bits),
    }
    _mm_set1_epi8, _mm_loadu_si128, first_of_sixteen_bytes, |bits| {
        Truth => F32x16: _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(bits)),
        i8 => I32x16: _mm512_cvtepi8_epi32(bits),
        u8 => I32x16: _mm512_cvtepu8_epi32(bits),
    }
    _mm_set1_epi16, _mm_loadu_si128, first_of_eight, |bits| {
        f16 => F32x8: _mm256_cvtph_ps(bits),
        bf16 => F32x8: _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(bits))),
        i16 => I32x8: _mm256_cvtepi16_epi32(bits),
        u16 => I32x8: _mm256_cvtepu16_epi32(bits),
    }
    _mm256_set1_epi16, _mm256_loadu_si256, first_of_sixteen, |bits| {
        f16 => F32x16: _mm512_cvtph_ps(bits),
        bf16 => F32x16: _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(bits))),
        i16 => I32x16: _mm512_cvtepi16_epi32(bits),
        u16 => I32x16: _mm512_cvtepu16_epi32(bits),
    }
}

#[inline(always)]
unsafe fn first_of_eight_bytes(from: *const u8, count: usize) -> __m128i {
    unsafe { _mm_cvtsi64_si128((0..count).rfold(0, |all, at| all << 8 | i64::from(*from.add(at)))) }
}

#[inline(always)]
unsafe fn first_of_sixteen_bytes(from: *const i8, count: usize) -> __m128i {
    unsafe { _mm_maskz_loadu_epi8(((1u32 << count) - 1) as u16, from) }
}

/// AVX2 masks only pairs, so the last is loaded apart.
#[inline(always)]
unsafe fn first_of_eight(from: *const i16, count: usize) -> __m128i {
    unsafe {
        let pairs = _mm_cmpgt_epi32(_mm_set1_epi32(count as i32 / 2), _mm_setr_epi32(0, 1, 2, 3));
        let is_last =
            _mm_cmpeq_epi16(_mm_set1_epi16(count as i16), _mm_setr_epi16(1, 2, 3, 4, 5, 6, 7, 8));
        let last = _mm_and_si128(is_last, _mm_set1_epi16(*from.add(count - 1)));
        _mm_or_si128(_mm_maskload_epi32(from.cast(), pairs), last)
    }
}

#[inline(always)]
unsafe fn first_of_sixteen(from: *const i16, count: usize) -> __m256i {
    unsafe { _mm256_maskz_loadu_epi16(((1u32 << count) - 1) as u16, from) }
}
