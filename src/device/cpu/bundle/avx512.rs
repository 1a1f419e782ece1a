//! One register: sixteen lanes of `float32`, or eight of `float64`.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::super::floats::Several;
pub use super::super::floats::x86::{F32x16, F64x8};
use super::{BLOCK, Bundle, four_rows};

// SAFETY, of every block below: as `load_across` requires. Only code for AVX-512 names these types.

/// Sixteen bytes from the same row of each four.
#[inline(always)]
unsafe fn quarters([a, b, c, d]: &[[*mut u8; 4]; 4], row: usize) -> __m512 {
    unsafe {
        let all = _mm512_broadcast_f32x4(_mm_loadu_ps(a[row].cast()));
        let all = _mm512_insertf32x4::<1>(all, _mm_loadu_ps(b[row].cast()));
        let all = _mm512_insertf32x4::<2>(all, _mm_loadu_ps(c[row].cast()));
        _mm512_insertf32x4::<3>(all, _mm_loadu_ps(d[row].cast()))
    }
}

/// Transposes the square in each quarter of the registers.
#[inline(always)]
unsafe fn shuffle([a, b, c, d]: [__m512; BLOCK]) -> [__m512; BLOCK] {
    unsafe {
        let [ab, cd]: [__m512d; 2] = cast([_mm512_unpacklo_ps(a, b), _mm512_unpacklo_ps(c, d)]);
        let early = [_mm512_unpacklo_pd(ab, cd), _mm512_unpackhi_pd(ab, cd)];
        let [ab, cd]: [__m512d; 2] = cast([_mm512_unpackhi_ps(a, b), _mm512_unpackhi_ps(c, d)]);
        cast([early, [_mm512_unpacklo_pd(ab, cd), _mm512_unpackhi_pd(ab, cd)]])
    }
}

#[inline(always)]
fn sixteen_rows(first: *const u8, pitch: usize) -> [[*mut u8; 4]; 4] {
    let from = |row| four_rows(first, pitch, row);
    [from(0), from(4), from(8), from(12)]
}

impl Bundle for F32x16 {
    type Wide = Several<F64x8, 2>;
    type Doubles = F64x8;

    #[inline(always)]
    unsafe fn load_across(first: *const u8, pitch: usize) -> [Self; BLOCK] {
        let rows = &sixteen_rows(first, pitch);
        let [a, b, c, d] = unsafe {
            shuffle([quarters(rows, 0), quarters(rows, 1), quarters(rows, 2), quarters(rows, 3)])
        };
        [Self(a), Self(b), Self(c), Self(d)]
    }

    #[inline(always)]
    unsafe fn store_across([a, b, c, d]: [Self; BLOCK], first: *mut u8, pitch: usize) {
        unsafe {
            let quarters: [[__m128; 4]; 4] = cast(shuffle([a.0, b.0, c.0, d.0]));
            for (quarter, rows) in sixteen_rows(first, pitch).into_iter().enumerate() {
                for (row, start) in rows.into_iter().enumerate() {
                    _mm_storeu_ps(start.cast(), quarters[row][quarter]);
                }
            }
        }
    }

    #[inline(always)]
    fn widen(self) -> Self::Wide {
        let [low, high]: [__m256; 2] = cast(self.0);
        unsafe { Several([F64x8(_mm512_cvtps_pd(low)), F64x8(_mm512_cvtps_pd(high))]) }
    }
}

#[inline(always)]
unsafe fn halves(low: *const u8, high: *const u8) -> __m512d {
    unsafe {
        let low = _mm512_broadcast_f64x4(_mm256_loadu_pd(low.cast()));
        _mm512_insertf64x4::<1>(low, _mm256_loadu_pd(high.cast()))
    }
}

impl Bundle for F64x8 {
    type Wide = Self;
    type Doubles = F64x8;

    #[inline(always)]
    unsafe fn load_across(first: *const u8, pitch: usize) -> [Self; BLOCK] {
        let (low, high) = (four_rows(first, pitch, 0), four_rows(first, pitch, 4));
        unsafe {
            let (a, b) = (halves(low[0], low[2]), halves(low[1], low[3]));
            let (c, d) = (halves(high[0], high[2]), halves(high[1], high[3]));
            let even = (_mm512_unpacklo_pd(a, b), _mm512_unpacklo_pd(c, d));
            let odd = (_mm512_unpackhi_pd(a, b), _mm512_unpackhi_pd(c, d));
            [
                Self(_mm512_shuffle_f64x2::<0x88>(even.0, even.1)),
                Self(_mm512_shuffle_f64x2::<0x88>(odd.0, odd.1)),
                Self(_mm512_shuffle_f64x2::<0xDD>(even.0, even.1)),
                Self(_mm512_shuffle_f64x2::<0xDD>(odd.0, odd.1)),
            ]
        }
    }

    #[inline(always)]
    unsafe fn store_across([a, b, c, d]: [Self; BLOCK], first: *mut u8, pitch: usize) {
        unsafe {
            let even = (_mm512_unpacklo_pd(a.0, b.0), _mm512_unpacklo_pd(c.0, d.0));
            let odd = (_mm512_unpackhi_pd(a.0, b.0), _mm512_unpackhi_pd(c.0, d.0));
            let mut picks = _mm512_setr_epi64(0, 1, 8, 9, 2, 3, 10, 11);
            for rows in [four_rows(first, pitch, 0), four_rows(first, pitch, 4)] {
                let [a, c]: [__m256d; 2] = cast(_mm512_permutex2var_pd(even.0, picks, even.1));
                let [b, d]: [__m256d; 2] = cast(_mm512_permutex2var_pd(odd.0, picks, odd.1));
                for (start, row) in rows.into_iter().zip([a, b, c, d]) {
                    _mm256_storeu_pd(start.cast(), row);
                }
                picks = _mm512_add_epi64(picks, _mm512_set1_epi64(4));
            }
        }
    }

    #[inline(always)]
    fn widen(self) -> Self {
        self
    }
}
