//! Eight floats, each of which belongs to a result of its own.

use super::floats::{Floats, Several};
use super::simd::prefetch_far;

pub const LANES: usize = 8;
/// The terms of each lane that are loaded together.
pub const BLOCK: usize = 4;

pub trait Eight: Floats {
    /// Of `float64`, at the same SIMD level.
    type Wide: Eight<Number = f64, Wide = Self::Wide>;
    const IS_WIDE: bool = size_of::<Self::Number>() == 8;

    /// A block from each of eight rows, transposed.
    ///
    /// # Safety
    /// The rows start at `first`, `pitch` bytes apart, and each has a block of numbers.
    unsafe fn load_across(first: *const u8, pitch: usize) -> [Self; BLOCK];
    /// The reverse. Rows are written in their order, so a block may run into the next row.
    ///
    /// # Safety
    /// As [`Eight::load_across`].
    unsafe fn store_across(block: [Self; BLOCK], first: *mut u8, pitch: usize);
    fn widen(self) -> Self::Wide;

    /// # Safety
    /// There are eight numbers at `first`.
    #[inline(always)]
    unsafe fn load(first: *const u8) -> Self {
        const { assert!(size_of::<Self>() == LANES * size_of::<Self::Number>()) };
        // SAFETY: as the caller promises.
        unsafe { first.cast::<Self>().read_unaligned() }
    }

    #[inline(always)]
    fn of(numbers: [Self::Number; LANES]) -> Self {
        // SAFETY: there are eight.
        unsafe { Self::load(numbers.as_ptr().cast()) }
    }

    /// For a function with no branches, whose eight copies the compiler makes into one.
    #[inline(always)]
    fn map<T>(self, to: impl Fn(Self::Number) -> T) -> [T; LANES] {
        // SAFETY: it is eight numbers.
        let [a, b, c, d, e, f, g, h] = unsafe { std::mem::transmute_copy(&self) };
        [to(a), to(b), to(c), to(d), to(e), to(f), to(g), to(h)]
    }
}

/// [`prefetch_far`] for as many lines as a block has.
#[inline(always)]
pub fn prefetch_block<V: Eight>(address: *const u8) {
    if V::IS_WIDE { prefetch_far::<4>(address) } else { prefetch_far::<2>(address) }
}

pub mod baseline {
    use bytemuck::cast;
    use wide::{f32x4, f64x2};

    use super::*;

    pub type F32x8 = Several<f32x4, 2>;
    pub type F64x8 = Several<f64x2, 4>;

    // SAFETY, of every block below: as `load_across` requires.

    impl Eight for F32x8 {
        type Wide = F64x8;

        #[inline(always)]
        unsafe fn load_across(first: *const u8, pitch: usize) -> [Self; BLOCK] {
            let row =
                |row: usize| unsafe { first.add(row * pitch).cast::<f32x4>().read_unaligned() };
            let low = f32x4::transpose([row(0), row(1), row(2), row(3)]);
            let high = f32x4::transpose([row(4), row(5), row(6), row(7)]);
            std::array::from_fn(|term| Several([low[term], high[term]]))
        }

        #[inline(always)]
        unsafe fn store_across([a, b, c, d]: [Self; BLOCK], first: *mut u8, pitch: usize) {
            for half in 0..2 {
                let rows = f32x4::transpose([a.0[half], b.0[half], c.0[half], d.0[half]]);
                for (row, &values) in rows.iter().enumerate() {
                    unsafe {
                        first.add((4 * half + row) * pitch).cast::<f32x4>().write_unaligned(values)
                    };
                }
            }
        }

        #[inline(always)]
        fn widen(self) -> F64x8 {
            Several(cast(self.map(f64::from)))
        }
    }

    impl Eight for F64x8 {
        type Wide = Self;

        #[inline(always)]
        unsafe fn load_across(first: *const u8, pitch: usize) -> [Self; BLOCK] {
            let mut block = [[0.0; LANES]; BLOCK];
            for lane in 0..LANES {
                let row = unsafe { first.add(lane * pitch).cast::<[f64; BLOCK]>().read() };
                block.iter_mut().zip(row).for_each(|(terms, own)| terms[lane] = own);
            }
            let [a, b, c, d] = block;
            [Self::of(a), Self::of(b), Self::of(c), Self::of(d)]
        }

        #[inline(always)]
        unsafe fn store_across([a, b, c, d]: [Self; BLOCK], first: *mut u8, pitch: usize) {
            let [a, b, c, d]: [[f64; LANES]; BLOCK] = cast([a.0, b.0, c.0, d.0]);
            for lane in 0..LANES {
                unsafe {
                    first
                        .add(lane * pitch)
                        .cast::<[f64; BLOCK]>()
                        .write([a[lane], b[lane], c[lane], d[lane]])
                };
            }
        }

        #[inline(always)]
        fn widen(self) -> Self {
            self
        }
    }
}

#[cfg(target_arch = "x86_64")]
pub mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    pub use super::super::floats::avx2::F32x8;
    use super::super::floats::avx2::F64x4;
    use super::super::simd::opaque_address;
    use super::*;

    pub type F64x8 = Several<F64x4, 2>;

    // SAFETY, of every block below: as `load_across` requires. Only code for AVX2 names these types.

    /// Where each of eight rows starts.
    #[inline(always)]
    fn rows(first: *const u8, pitch: usize) -> [[*mut u8; 4]; 2] {
        let four = |first: *const u8| {
            let first = opaque_address(first).cast_mut();
            [
                first,
                first.wrapping_add(pitch),
                first.wrapping_add(2 * pitch),
                first.wrapping_add(3 * pitch),
            ]
        };
        [four(first), four(first.wrapping_add(4 * pitch))]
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

    impl Eight for F32x8 {
        type Wide = F64x8;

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
                let (low, high) =
                    (_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0));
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
            let (c, d) = (
                halves(high[0].add(at), high[2].add(at)),
                halves(high[1].add(at), high[3].add(at)),
            );
            [
                Several([F64x4(_mm256_unpacklo_pd(a, b)), F64x4(_mm256_unpacklo_pd(c, d))]),
                Several([F64x4(_mm256_unpackhi_pd(a, b)), F64x4(_mm256_unpackhi_pd(c, d))]),
            ]
        }
    }

    impl Eight for F64x8 {
        type Wide = Self;

        #[inline(always)]
        unsafe fn load_across(first: *const u8, pitch: usize) -> [Self; BLOCK] {
            let rows = rows(first, pitch);
            let ([a, b], [c, d]) = unsafe { (pairs(rows, 0), pairs(rows, 16)) };
            [a, b, c, d]
        }

        #[inline(always)]
        unsafe fn store_across(block: [Self; BLOCK], first: *mut u8, pitch: usize) {
            for (half, starts) in rows(first, pitch).into_iter().enumerate() {
                let [a, b, c, d] = block.map(|eight| eight.0[half].0);
                unsafe {
                    let even = [_mm256_unpacklo_pd(a, b), _mm256_unpacklo_pd(c, d)];
                    let odd = [_mm256_unpackhi_pd(a, b), _mm256_unpackhi_pd(c, d)];
                    let (even, odd): ([__m128d; 4], [__m128d; 4]) = (cast(even), cast(odd));
                    let rows = [
                        [even[0], even[2]],
                        [odd[0], odd[2]],
                        [even[1], even[3]],
                        [odd[1], odd[3]],
                    ];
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
}
