//! Eight lanes, in one register of `float32` or two of `float64`.

use std::arch::x86_64::*;

use bytemuck::cast;

use super::super::floats::Several;
pub use super::super::floats::x86::F32x8;
use super::super::floats::x86::F64x4;
use super::{BLOCK, Bundle, four_rows};

pub type F64x8 = Several<F64x4, 2>;

// SAFETY, of every block below: as `load_across` requires. Only code for AVX2 names these types.

/// Where each of eight rows starts.
#[inline(always)]
fn rows(first: *const u8, pitch: usize) -> [[*mut u8; 4]; 2] {
    [four_rows(first, pitch, 0), four_rows(first, pitch, 4)]
}

/// Sixteen bytes from each of two rows. This does the work of a shuffle across the halves.
#[inline(always)]
unsafe fn halves(low: *const u8, high: *const u8) -> __m256d {
    unsafe { _mm256_loadu2_m128d(high.cast(), low.cast()) }
}

/// Transposes the square in each half of the registers.
#[inline(always)]
unsafe fn shuffle([a, b, c, d]: [__m256; BLOCK]) -> [__m256; BLOCK] {
    unsafe {
        // As doubles. The compiler would merge shuffles of floats with `widen`'s, into many more.
        let [ab, cd]: [__m256d; 2] = cast([_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d)]);
        let early = [_mm256_unpacklo_pd(ab, cd), _mm256_unpackhi_pd(ab, cd)];
        let [ab, cd]: [__m256d; 2] = cast([_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d)]);
        cast([early, [_mm256_unpacklo_pd(ab, cd), _mm256_unpackhi_pd(ab, cd)]])
    }
}

impl Bundle for F32x8 {
    type Wide = F64x8;
    type Doubles = F64x8;

    #[inline(always)]
    unsafe fn load_across(first: *const u8, pitch: usize) -> [Self; BLOCK] {
        unsafe {
            let [low, high] = rows(first, pitch);
            let (a, b) = (halves(low[0], high[0]), halves(low[1], high[1]));
            let (c, d) = (halves(low[2], high[2]), halves(low[3], high[3]));
            let [a, b, c, d] = shuffle(cast([a, b, c, d]));
            [Self(a), Self(b), Self(c), Self(d)]
        }
    }

    #[inline(always)]
    unsafe fn store_across([a, b, c, d]: [Self; BLOCK], first: *mut u8, pitch: usize) {
        unsafe {
            let ([low, high], pairs) = (rows(first, pitch), shuffle([a.0, b.0, c.0, d.0]));
            for row in 0..4 {
                _mm_storeu_ps(low[row].cast(), _mm256_castps256_ps128(pairs[row]));
            }
            for row in 0..4 {
                _mm_storeu_ps(high[row].cast(), _mm256_extractf128_ps::<1>(pairs[row]));
            }
        }
    }

    #[inline(always)]
    fn widen(self) -> F64x8 {
        unsafe {
            let (low, high) = (_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
            Several([F64x4(_mm256_cvtps_pd(low)), F64x4(_mm256_cvtps_pd(high))])
        }
    }
}

/// Two terms of each of eight rows, from so many bytes on.
#[inline(always)]
unsafe fn pairs([low, high]: [[*mut u8; 4]; 2], at: usize) -> [F64x8; 2] {
    unsafe {
        let (a, b) =
            (halves(low[0].add(at), low[2].add(at)), halves(low[1].add(at), low[3].add(at)));
        let (c, d) =
            (halves(high[0].add(at), high[2].add(at)), halves(high[1].add(at), high[3].add(at)));
        [
            Several([F64x4(_mm256_unpacklo_pd(a, b)), F64x4(_mm256_unpacklo_pd(c, d))]),
            Several([F64x4(_mm256_unpackhi_pd(a, b)), F64x4(_mm256_unpackhi_pd(c, d))]),
        ]
    }
}

impl Bundle for F64x8 {
    type Wide = Self;
    type Doubles = F64x8;

    #[inline(always)]
    unsafe fn load_across(first: *const u8, pitch: usize) -> [Self; BLOCK] {
        let rows = rows(first, pitch);
        let ([a, b], [c, d]) = unsafe { (pairs(rows, 0), pairs(rows, 16)) };
        [a, b, c, d]
    }

    #[inline(always)]
    unsafe fn store_across(block: [Self; BLOCK], first: *mut u8, pitch: usize) {
        for (half, starts) in rows(first, pitch).into_iter().enumerate() {
            let [a, b, c, d] = block.map(|bundle| bundle.0[half].0);
            unsafe {
                let even = [_mm256_unpacklo_pd(a, b), _mm256_unpacklo_pd(c, d)];
                let odd = [_mm256_unpackhi_pd(a, b), _mm256_unpackhi_pd(c, d)];
                let (even, odd): ([__m128d; 4], [__m128d; 4]) = (cast(even), cast(odd));
                let rows =
                    [[even[0], even[2]], [odd[0], odd[2]], [even[1], even[3]], [odd[1], odd[3]]];
                for (row, [early, late]) in rows.into_iter().enumerate() {
                    let to = starts[row].cast::<f64>();
                    _mm_storeu_pd(to, early);
                    _mm_storeu_pd(to.add(2), late);
                }
            }
        }
    }

    #[inline(always)]
    fn widen(self) -> Self {
        self
    }
}
