//! Eight floats, each of which belongs to a result of its own.

use super::super::floats::{Floats, Several};
use crate::tensor::Element;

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

/// At the baseline.
pub type Plain<T> = Several<T, LANES>;

impl<T: Floats<Number = T> + Element> Eight for Plain<T> {
    type Wide = Plain<f64>;

    #[inline(always)]
    unsafe fn load_across(first: *const u8, pitch: usize) -> [Self; BLOCK] {
        let mut block = [Self::splat(0.0); BLOCK];
        for lane in 0..LANES {
            // SAFETY: as the caller promises.
            let row = unsafe { first.add(lane * pitch).cast::<[T; BLOCK]>().read() };
            block.iter_mut().zip(row).for_each(|(terms, own)| terms.0[lane] = own);
        }
        block
    }

    #[inline(always)]
    fn widen(self) -> Plain<f64> {
        Several(self.0.map(T::cast))
    }
}

#[cfg(target_arch = "x86_64")]
pub mod avx2 {
    use std::arch::x86_64::*;

    use bytemuck::cast;

    pub use super::super::super::floats::avx2::F32x8;
    use super::super::super::floats::avx2::F64x4;
    use super::*;

    pub type F64x8 = Several<F64x4, 2>;

    // SAFETY, of every block below: as `load_across` requires. Only code for AVX2 names these types.

    /// Sixteen bytes from each of two rows. This does the work of a shuffle across the halves.
    #[inline(always)]
    unsafe fn halves(low: *const u8, apart: usize) -> __m256d {
        unsafe { _mm256_loadu2_m128d(low.add(apart).cast(), low.cast()) }
    }

    impl Eight for F32x8 {
        type Wide = F64x8;

        #[inline(always)]
        unsafe fn load_across(first: *const u8, pitch: usize) -> [Self; BLOCK] {
            unsafe {
                let a = _mm256_castpd_ps(halves(first, 4 * pitch));
                let b = _mm256_castpd_ps(halves(first.add(pitch), 4 * pitch));
                let c = _mm256_castpd_ps(halves(first.add(2 * pitch), 4 * pitch));
                let d = _mm256_castpd_ps(halves(first.add(3 * pitch), 4 * pitch));
                // As doubles. The compiler would merge shuffles of floats with `widen`'s, into many more.
                let [ab, cd]: [__m256d; 2] = cast([_mm256_unpacklo_ps(a, b), _mm256_unpacklo_ps(c, d)]);
                let early = [_mm256_unpacklo_pd(ab, cd), _mm256_unpackhi_pd(ab, cd)];
                let [ab, cd]: [__m256d; 2] = cast([_mm256_unpackhi_ps(a, b), _mm256_unpackhi_ps(c, d)]);
                let [a, b, c, d] = cast([early, [_mm256_unpacklo_pd(ab, cd), _mm256_unpackhi_pd(ab, cd)]]);
                [Self(a), Self(b), Self(c), Self(d)]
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

    /// Two terms of each of eight rows.
    #[inline(always)]
    unsafe fn pairs(first: *const u8, pitch: usize) -> [F64x8; 2] {
        unsafe {
            let (a, b) = (halves(first, 2 * pitch), halves(first.add(pitch), 2 * pitch));
            let c = halves(first.add(4 * pitch), 2 * pitch);
            let d = halves(first.add(5 * pitch), 2 * pitch);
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
            let ([a, b], [c, d]) = unsafe { (pairs(first, pitch), pairs(first.add(16), pitch)) };
            [a, b, c, d]
        }

        #[inline(always)]
        fn widen(self) -> Self {
            self
        }
    }
}
