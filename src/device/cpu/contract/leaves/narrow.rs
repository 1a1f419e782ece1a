//! Dot products of half floats, which are widened as they are loaded from where they lie.

use std::arch::x86_64::*;

use half::{bf16, f16};

use super::super::super::simd::{Level, Simd, for_level};
use super::super::vector::x86::{F32x8, F32x16};
use super::Leaves;
use super::dots::{CrossedDots, DOTS, Dots, Item, crossed_dots, dots};
use crate::tensor::DType;

/// If `dtype` is a half float that this level can widen.
pub fn with_half_dots(leaves: Leaves, dtype: DType, simd: Simd) -> Option<Leaves> {
    macro_rules! leaves {
        ($level:ident, $vector:ty) => {{
            // SAFETY: as the caller of a leaf promises.
            for_level! { $level
                unsafe fn dots_of<T: Item<$vector>, const PAIRS: usize>(job: &Dots) {
                    unsafe { dots::<$vector, T, PAIRS>(job) }
                }
                unsafe fn crossed_dots_of<T: Item<$vector>, const COUNT: usize>(job: &CrossedDots) {
                    unsafe { crossed_dots::<$vector, T, COUNT>(job) }
                }
            }
            fn reading<T: Item<$vector>>(leaves: Leaves) -> Leaves {
                Leaves {
                    dots: [dots_of::<T, 1>, dots_of::<T, DOTS>],
                    crossed_dots: [crossed_dots_of::<T, 2>, crossed_dots_of::<T, 3>],
                    ..leaves
                }
            }
            match dtype {
                DType::F16 => Some(reading::<f16>(leaves)),
                DType::BF16 => Some(reading::<bf16>(leaves)),
                _ => None,
            }
        }};
    }
    match simd.level() {
        Level::Baseline => None,
        Level::Avx2 => leaves!(Avx2, F32x8),
        Level::Avx512 => leaves!(Avx512, F32x16),
    }
}

// SAFETY, of every block below: as `Item` requires of its callers.
macro_rules! items {
    ($($half:ty => $vector:ident, $load:ident, $load_first:ident, |$bits:ident| $widen:expr;)+) => {$(
        impl Item<$vector> for $half {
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
    )+};
}

items! {
    f16 => F32x8, _mm_loadu_si128, first_of_eight, |bits| _mm256_cvtph_ps(bits);
    f16 => F32x16, _mm256_loadu_si256, first_of_sixteen, |bits| _mm512_cvtph_ps(bits);
    bf16 => F32x8, _mm_loadu_si128, first_of_eight,
        |bits| _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(bits)));
    bf16 => F32x16, _mm256_loadu_si256, first_of_sixteen,
        |bits| _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(bits)));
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
