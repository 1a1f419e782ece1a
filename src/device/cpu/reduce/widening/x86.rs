//! The lanes in two registers of AVX2, or in one of AVX-512.

use std::arch::x86_64::*;

use super::super::super::bundle::Bundle;
use super::super::super::floats::Floats;
use super::super::super::floats::x86::F32x8;
use super::{HALF_STEPS, Lanes, MASKED, NUMBERS, ROWS, Row, SQUARES, STEP, UNCOUNTED};
use crate::tensor::{DType, Element};

/// A sum that starts here exceeds any `float16` before each of its steps, and stays under 2^21. So what each
/// rounds off can be had exactly and is at most 2^-4, and the sum of those fits a `float32`.
const HALF_OFFSET: f64 = (HALF_STEPS << 16) as f64;
const _: () = assert!(HALF_STEPS <= 16);

impl Lanes for [__m256d; 2] {
    const SPLITS_HALVES: bool = true;

    #[inline(always)]
    unsafe fn add_halves(lanes: &mut [Self; ROWS], rows: [*const u8; ROWS]) {
        let (mut sums, mut lost) = ([F32x8::splat(HALF_OFFSET); ROWS], [F32x8::splat(0.0); ROWS]);
        for step in 0..HALF_STEPS {
            for row in 0..ROWS {
                // SAFETY: the rows have so many steps, and the caller has AVX2.
                let items = F32x8(unsafe {
                    _mm256_cvtph_ps(_mm_loadu_si128(rows[row].cast::<__m128i>().add(step)))
                });
                let sum = sums[row] + items;
                let rest = (sums[row] - sum).add_on_multiplier(items);
                (sums[row], lost[row]) = (sum, lost[row].add_on_multiplier(rest));
            }
        }
        for row in 0..ROWS {
            // An infinite sum has left NaN there.
            let lost = lost[row].without(lost[row].where_nan());
            let more = (sums[row].widen() - Floats::splat(HALF_OFFSET)) + lost.widen();
            for (own, more) in lanes[row].iter_mut().zip(more.0) {
                // SAFETY: the caller has AVX2.
                *own = unsafe { _mm256_add_pd(*own, more.0) };
            }
        }
    }

    #[inline(always)]
    unsafe fn add<T: Element, const TERMS: u8>(
        &mut self,
        (items, mask): Row,
        at: usize,
        taken: usize,
    ) -> usize {
        // A byte for each item, as a mask has.
        let mut wanted = u64::from_le_bytes([1; STEP]) << (8 * taken);
        // SAFETY: the row has a step of items there, and the caller has AVX2.
        unsafe {
            let (from, zero) = (items.add(at * size_of::<T>()), _mm_setzero_si128());
            let first = _mm_loadu_si128(from.cast());
            let mut halves: [__m128; 2] = match T::DTYPE {
                DType::F32 => bytemuck::cast([first, _mm_loadu_si128(from.add(16).cast())]),
                DType::F16 => bytemuck::cast(_mm256_cvtph_ps(first)),
                _ => bytemuck::cast([
                    _mm_unpacklo_epi16(zero, first),
                    _mm_unpackhi_epi16(zero, first),
                ]),
            };
            if TERMS == MASKED {
                wanted &= mask.add(at).cast::<u64>().read_unaligned();
            }
            if TERMS == MASKED || taken > 0 {
                let flags = _mm256_cvtepu8_epi32(_mm_cvtsi64_si128(wanted as i64));
                let keep: [__m128; 2] =
                    bytemuck::cast(_mm256_sub_epi32(_mm256_setzero_si256(), flags));
                halves = [_mm_and_ps(halves[0], keep[0]), _mm_and_ps(halves[1], keep[1])];
            }
            let mut count = wanted.count_ones();
            if matches!(TERMS, NUMBERS | UNCOUNTED) {
                let all = _mm256_set_m128(halves[1], halves[0]);
                let is_nan = _mm256_cmp_ps::<_CMP_UNORD_Q>(all, all);
                count -= _mm256_movemask_ps(is_nan).count_ones();
                halves = bytemuck::cast(_mm256_andnot_ps(is_nan, all));
            }
            for (lanes, half) in self.iter_mut().zip(halves) {
                // The square of a `float32` is exact, so fusing changes no bit.
                let wide = _mm256_cvtps_pd(half);
                *lanes = if TERMS == SQUARES {
                    _mm256_fmadd_pd(wide, wide, *lanes)
                } else {
                    _mm256_add_pd(*lanes, wide)
                };
            }
            count as usize
        }
    }

    #[inline(always)]
    unsafe fn totals(rows: [Self; ROWS]) -> [f64; ROWS] {
        // SAFETY: the caller has AVX2.
        unsafe {
            let [a, b, c, d] = rows;
            let first = _mm256_hadd_pd(_mm256_add_pd(a[0], a[1]), _mm256_add_pd(b[0], b[1]));
            let second = _mm256_hadd_pd(_mm256_add_pd(c[0], c[1]), _mm256_add_pd(d[0], d[1]));
            bytemuck::cast(_mm256_add_pd(
                _mm256_permute2f128_pd::<0x20>(first, second),
                _mm256_permute2f128_pd::<0x31>(first, second),
            ))
        }
    }
}

impl Lanes for __m512d {
    #[inline(always)]
    unsafe fn add<T: Element, const TERMS: u8>(
        &mut self,
        (items, mask): Row,
        at: usize,
        taken: usize,
    ) -> usize {
        // SAFETY: the row has a step of items there, and the caller has AVX-512.
        unsafe {
            let from = items.add(at * size_of::<T>());
            let narrow = match T::DTYPE {
                DType::F32 => _mm256_loadu_ps(from.cast()),
                DType::F16 => _mm256_cvtph_ps(_mm_loadu_si128(from.cast())),
                _ => {
                    let words = _mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()));
                    _mm256_castsi256_ps(_mm256_slli_epi32::<16>(words))
                }
            };
            let (wide, mut wanted) = (_mm512_cvtps_pd(narrow), u8::MAX << taken);
            if TERMS == MASKED {
                let flags = _mm_loadl_epi64(mask.add(at).cast());
                wanted &= _mm_test_epi8_mask(flags, _mm_set1_epi8(1)) as u8;
            }
            if matches!(TERMS, NUMBERS | UNCOUNTED) {
                wanted &= _mm512_cmp_pd_mask::<_CMP_ORD_Q>(wide, wide);
            }
            *self = match TERMS {
                SQUARES => _mm512_mask3_fmadd_pd(wide, wide, *self, wanted),
                _ => _mm512_mask_add_pd(*self, wanted, *self, wide),
            };
            wanted.count_ones() as usize
        }
    }

    #[inline(always)]
    unsafe fn totals(rows: [Self; ROWS]) -> [f64; ROWS] {
        // SAFETY: the caller has AVX2 too.
        unsafe { <[__m256d; 2]>::totals(bytemuck::cast(rows)) }
    }
}
