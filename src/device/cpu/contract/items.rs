//! Half floats, small integers and truths, which are widened as they are loaded and narrowed as they are stored.

use std::arch::x86_64::*;
use std::mem::MaybeUninit;

use half::{bf16, f16};

use super::super::bypass;
use super::super::simd::store_bytes;
use super::vector::x86::{F32x8, F32x16, I32x8, I32x16};
use super::vector::{Item, Vector};
use crate::tensor::Truth;

// SAFETY, of every block below: as `Item` requires of its callers.

/// Each group names how its bits move: one for all lanes, a whole vector both ways, and only the first few.
macro_rules! items {
    ($($splat:ident, $load:ident, $store:ident, $load_first:ident, $store_first:ident, |$bits:ident, $wide:ident| {
        $($item:ty => $vector:ident: $widen:expr, $narrow:expr;)+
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

            #[inline(always)]
            unsafe fn store($vector($wide): $vector, to: *mut Self) {
                unsafe { $store(to.cast(), $narrow) }
            }

            #[inline(always)]
            unsafe fn store_first($vector($wide): $vector, to: *mut Self, count: usize) {
                unsafe { $store_first(to.cast(), $narrow, count * size_of::<Self>()) }
            }

            #[inline(always)]
            unsafe fn bypass(value: $vector, to: *mut Self) {
                let mut items = MaybeUninit::<[Self; $vector::LANES]>::uninit();
                unsafe {
                    <Self as Item<$vector>>::store(value, items.as_mut_ptr().cast());
                    bypass::store(items.assume_init(), to.cast());
                }
            }
        }
    )+)+};
}

items! {
    _mm_set1_epi8, _mm_loadu_si64, _mm_storeu_si64, first_of_eight_bytes, store_piecemeal, |bits, wide| {
        Truth => F32x8: _mm256_cvtepi32_ps(_mm256_cvtepu8_epi32(bits)),
            low_bytes(_mm256_cvttps_epi32(_mm256_min_ps(wide, _mm256_set1_ps(1.0))));
        i8 => I32x8: _mm256_cvtepi8_epi32(bits), low_bytes(wide);
        u8 => I32x8: _mm256_cvtepu8_epi32(bits), low_bytes(wide);
    }
    _mm_set1_epi8, _mm_loadu_si128, _mm_storeu_si128, first_of_sixteen_bytes, store_of_sixteen_bytes, |bits, wide| {
        Truth => F32x16: _mm512_cvtepi32_ps(_mm512_cvtepu8_epi32(bits)),
            _mm_maskz_set1_epi8(_mm512_cmpneq_ps_mask(wide, _mm512_setzero_ps()), 1);
        i8 => I32x16: _mm512_cvtepi8_epi32(bits), _mm512_cvtepi32_epi8(wide);
        u8 => I32x16: _mm512_cvtepu8_epi32(bits), _mm512_cvtepi32_epi8(wide);
    }
    _mm_set1_epi16, _mm_loadu_si128, _mm_storeu_si128, first_of_eight, store_piecemeal, |bits, wide| {
        f16 => F32x8: _mm256_cvtph_ps(bits), _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(wide);
        bf16 => F32x8: _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(bits))),
            low_halves(eight_bfloat16(wide));
        i16 => I32x8: _mm256_cvtepi16_epi32(bits), low_halves(wide);
        u16 => I32x8: _mm256_cvtepu16_epi32(bits), low_halves(wide);
    }
    _mm256_set1_epi16, _mm256_loadu_si256, _mm256_storeu_si256, first_of_sixteen, store_of_sixteen, |bits, wide| {
        f16 => F32x16: _mm512_cvtph_ps(bits), _mm512_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(wide);
        bf16 => F32x16: _mm512_castsi512_ps(_mm512_slli_epi32::<16>(_mm512_cvtepu16_epi32(bits))),
            _mm512_cvtepi32_epi16(sixteen_bfloat16(wide));
        i16 => I32x16: _mm512_cvtepi16_epi32(bits), _mm512_cvtepi32_epi16(wide);
        u16 => I32x16: _mm512_cvtepu16_epi32(bits), _mm512_cvtepi32_epi16(wide);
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

#[inline(always)]
unsafe fn store_piecemeal(to: *mut u8, bits: __m128i, bytes: usize) {
    unsafe { store_bytes(to, _mm256_castsi128_si256(bits), bytes) }
}

#[inline(always)]
unsafe fn store_of_sixteen_bytes(to: *mut i8, bits: __m128i, bytes: usize) {
    unsafe { _mm_mask_storeu_epi8(to, ((1u32 << bytes) - 1) as u16, bits) }
}

#[inline(always)]
unsafe fn store_of_sixteen(to: *mut i8, bits: __m256i, bytes: usize) {
    unsafe { _mm256_mask_storeu_epi8(to, ((1u64 << bytes) - 1) as u32, bits) }
}

#[inline(always)]
unsafe fn low_bytes(wide: __m256i) -> __m128i {
    unsafe {
        let fours = _mm256_shuffle_epi8(wide, _mm256_set1_epi32(0x0C08_0400));
        _mm_unpacklo_epi32(_mm256_castsi256_si128(fours), _mm256_extracti128_si256::<1>(fours))
    }
}

#[inline(always)]
unsafe fn low_halves(wide: __m256i) -> __m128i {
    unsafe {
        let fours = _mm256_shuffle_epi8(wide, _mm256_set1_epi64x(0x0D0C_0908_0504_0100));
        _mm256_castsi256_si128(_mm256_permute4x64_epi64::<0b1000>(fours))
    }
}

// Both round to the nearest, and ties to even. A NaN that was made from `bfloat16` is quiet and has no low bits
// to carry, so it needs no case of its own.

#[inline(always)]
unsafe fn eight_bfloat16(wide: __m256) -> __m256i {
    unsafe {
        let bits = _mm256_castps_si256(wide);
        let odd = _mm256_and_si256(_mm256_srli_epi32::<16>(bits), _mm256_set1_epi32(1));
        _mm256_srli_epi32::<16>(_mm256_add_epi32(
            _mm256_add_epi32(bits, _mm256_set1_epi32(0x7FFF)),
            odd,
        ))
    }
}

#[inline(always)]
unsafe fn sixteen_bfloat16(wide: __m512) -> __m512i {
    unsafe {
        let bits = _mm512_castps_si512(wide);
        let odd = _mm512_and_si512(_mm512_srli_epi32::<16>(bits), _mm512_set1_epi32(1));
        _mm512_srli_epi32::<16>(_mm512_add_epi32(
            _mm512_add_epi32(bits, _mm512_set1_epi32(0x7FFF)),
            odd,
        ))
    }
}
