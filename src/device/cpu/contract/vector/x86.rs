//! The vectors of AVX2 and AVX-512.

use std::arch::x86_64::*;

use bytemuck::{Pod, cast};

use super::super::super::simd::store_bytes;
use super::{C64, C128, Exchange, Vector};

macro_rules! vector {
    ($name:ident($register:ty): [$number:ty; $lanes:literal], $splat:ident, $add:ident,
     |$c:ident, $a:ident, $b:ident| $add_product:expr,
     |$from:ident, $count:ident| $load_first:expr,
     |$to:ident, $value:ident| $store_first:expr) => {
        #[derive(Clone, Copy)]
        pub struct $name(pub $register);

        impl Vector for $name {
            type Number = $number;
            const LANES: usize = $lanes;

            #[inline(always)]
            unsafe fn splat(value: $number) -> Self {
                Self(unsafe { $splat(value) })
            }

            #[inline(always)]
            unsafe fn load(from: *const $number) -> Self {
                Self(unsafe { from.cast::<$register>().read_unaligned() })
            }

            #[inline(always)]
            unsafe fn load_first($from: *const $number, $count: usize) -> Self {
                Self(unsafe { $load_first })
            }

            #[inline(always)]
            unsafe fn store(self, to: *mut $number) {
                unsafe { to.cast::<$register>().write_unaligned(self.0) }
            }

            #[inline(always)]
            unsafe fn store_first(self, $to: *mut $number, $count: usize) {
                let $value = self.0;
                unsafe { $store_first }
            }

            #[inline(always)]
            unsafe fn add(self, other: Self) -> Self {
                Self(unsafe { $add(self.0, other.0) })
            }

            #[inline(always)]
            unsafe fn add_product(self, a: Self, b: Self) -> Self {
                let ($c, $a, $b) = (self.0, a.0, b.0);
                Self(unsafe { $add_product })
            }

            #[inline(always)]
            unsafe fn total(self) -> $number {
                unsafe { std::mem::transmute::<$register, [$number; $lanes]>(self.0).total() }
            }
        }

        impl Exchange for $name {
            #[inline(always)]
            unsafe fn exchange<const APART: usize>(self, other: Self) -> [Self; 2] {
                let [a, b] = unsafe { exchange([self.0, other.0], APART * size_of::<$number>()) };
                [Self(a), Self(b)]
            }
        }
    };
}

/// As [`Exchange::exchange`], for groups of so many `bytes`.
#[inline(always)]
unsafe fn exchange<R: Pod>(pair: [R; 2], bytes: usize) -> [R; 2] {
    unsafe {
        if size_of::<R>() == 32 {
            let [a, b] = cast::<_, [__m256; 2]>(pair);
            let [c, d] = cast::<_, [__m256d; 2]>(pair);
            return match bytes {
                4 => cast([
                    _mm256_blend_ps::<0xAA>(a, _mm256_moveldup_ps(b)),
                    _mm256_blend_ps::<0xAA>(_mm256_movehdup_ps(a), b),
                ]),
                8 => cast([_mm256_unpacklo_pd(c, d), _mm256_unpackhi_pd(c, d)]),
                _ => cast([
                    _mm256_permute2f128_ps::<0x20>(a, b),
                    _mm256_permute2f128_ps::<0x31>(a, b),
                ]),
            };
        }
        let [a, b] = cast::<_, [__m512; 2]>(pair);
        let [c, d] = cast::<_, [__m512d; 2]>(pair);
        match bytes {
            4 => {
                cast([_mm512_mask_moveldup_ps(a, 0xAAAA, b), _mm512_mask_movehdup_ps(b, 0x5555, a)])
            }
            8 => cast([_mm512_unpacklo_pd(c, d), _mm512_unpackhi_pd(c, d)]),
            16 => cast([
                _mm512_mask_permutex_pd::<0x4E>(c, 0xCC, d),
                _mm512_mask_permutex_pd::<0x4E>(d, 0x33, c),
            ]),
            _ => cast([_mm512_shuffle_f64x2::<0x44>(c, d), _mm512_shuffle_f64x2::<0xEE>(c, d)]),
        }
    }
}

/// A bit for each of the first `count` lanes.
#[inline(always)]
fn bits(count: usize) -> u32 {
    (1 << count) - 1
}

/// All ones in each of the first `count` 32-bit lanes.
#[inline(always)]
unsafe fn words(count: usize) -> __m256i {
    unsafe {
        _mm256_cmpgt_epi32(
            _mm256_set1_epi32(count as i32),
            _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7),
        )
    }
}

vector!(F32x16(__m512): [f32; 16], _mm512_set1_ps, _mm512_add_ps,
    |c, a, b| _mm512_fmadd_ps(a, b, c),
    |from, count| _mm512_maskz_loadu_ps(bits(count) as u16, from),
    |to, value| _mm512_mask_storeu_ps(to, bits(count) as u16, value));
vector!(F64x8(__m512d): [f64; 8], _mm512_set1_pd, _mm512_add_pd,
    |c, a, b| _mm512_fmadd_pd(a, b, c),
    |from, count| _mm512_maskz_loadu_pd(bits(count) as u8, from),
    |to, value| _mm512_mask_storeu_pd(to, bits(count) as u8, value));
vector!(I32x16(__m512i): [i32; 16], _mm512_set1_epi32, _mm512_add_epi32,
    |c, a, b| _mm512_add_epi32(c, _mm512_mullo_epi32(a, b)),
    |from, count| _mm512_maskz_loadu_epi32(bits(count) as u16, from),
    |to, value| _mm512_mask_storeu_epi32(to, bits(count) as u16, value));
vector!(I64x8(__m512i): [i64; 8], _mm512_set1_epi64, _mm512_add_epi64,
    |c, a, b| _mm512_add_epi64(c, _mm512_mullo_epi64(a, b)),
    |from, count| _mm512_maskz_loadu_epi64(bits(count) as u8, from),
    |to, value| _mm512_mask_storeu_epi64(to, bits(count) as u8, value));
vector!(F32x8(__m256): [f32; 8], _mm256_set1_ps, _mm256_add_ps,
    |c, a, b| _mm256_fmadd_ps(a, b, c),
    |from, count| _mm256_maskload_ps(from, words(count)),
    |to, value| store_bytes(to.cast(), _mm256_castps_si256(value), 4 * count));
vector!(F64x4(__m256d): [f64; 4], _mm256_set1_pd, _mm256_add_pd,
    |c, a, b| _mm256_fmadd_pd(a, b, c),
    |from, count| _mm256_maskload_pd(from, words(2 * count)),
    |to, value| store_bytes(to.cast(), _mm256_castpd_si256(value), 8 * count));
vector!(I32x8(__m256i): [i32; 8], _mm256_set1_epi32, _mm256_add_epi32,
    |c, a, b| _mm256_add_epi32(c, _mm256_mullo_epi32(a, b)),
    |from, count| _mm256_maskload_epi32(from, words(count)),
    |to, value| store_bytes(to.cast(), value, 4 * count));

#[inline(always)]
unsafe fn repeated<T: Pod, R: Pod>(value: T) -> R {
    let mut register = R::zeroed();
    bytemuck::cast_slice_mut::<R, T>(std::slice::from_mut(&mut register)).fill(value);
    register
}

// Of complex numbers, each fused step subtracts in the real lanes and adds in the imaginary ones.
vector!(C64x8(__m512): [C64; 8], repeated, _mm512_add_ps,
    |c, a, b| _mm512_fmaddsub_ps(_mm512_moveldup_ps(a), b,
        _mm512_fmaddsub_ps(_mm512_movehdup_ps(a), _mm512_permute_ps::<0xB1>(b), c)),
    |from, count| F32x16::load_first(from.cast(), 2 * count).0,
    |to, value| F32x16(value).store_first(to.cast(), 2 * count));
vector!(C128x4(__m512d): [C128; 4], repeated, _mm512_add_pd,
    |c, a, b| _mm512_fmaddsub_pd(_mm512_movedup_pd(a), b,
        _mm512_fmaddsub_pd(_mm512_permute_pd::<0xFF>(a), _mm512_permute_pd::<0x55>(b), c)),
    |from, count| F64x8::load_first(from.cast(), 2 * count).0,
    |to, value| F64x8(value).store_first(to.cast(), 2 * count));
vector!(C64x4(__m256): [C64; 4], repeated, _mm256_add_ps,
    |c, a, b| _mm256_fmaddsub_ps(_mm256_moveldup_ps(a), b,
        _mm256_fmaddsub_ps(_mm256_movehdup_ps(a), _mm256_permute_ps::<0xB1>(b), c)),
    |from, count| F32x8::load_first(from.cast(), 2 * count).0,
    |to, value| F32x8(value).store_first(to.cast(), 2 * count));
vector!(C128x2(__m256d): [C128; 2], repeated, _mm256_add_pd,
    |c, a, b| _mm256_fmaddsub_pd(_mm256_movedup_pd(a), b,
        _mm256_fmaddsub_pd(_mm256_permute_pd::<0xF>(a), _mm256_permute_pd::<0x5>(b), c)),
    |from, count| F64x4::load_first(from.cast(), 2 * count).0,
    |to, value| F64x4(value).store_first(to.cast(), 2 * count));
