//! Tests of 64 bytes at once, and the choice of a SIMD level for the code that uses them.

use wide::u8x16;

pub const WINDOW: usize = 64;

/// The first bytes of a number, and its length.
pub type Number<'a> = (&'a [u8; 32], usize);

/// Each test gives a bit for each byte.
pub trait Window: Copy {
    fn load(text: &[u8; WINDOW]) -> Self;
    fn any_of<const N: usize>(self, wanted: [u8; N]) -> u64;
    /// Those from `least` to `most`.
    fn within(self, least: u8, most: u8) -> u64;

    #[inline(always)]
    fn equal(self, wanted: u8) -> u64 {
        self.any_of([wanted])
    }

    /// The first bytes of `text`, and zeros if it has too few.
    #[inline(always)]
    fn load_padded(text: &[u8]) -> Self {
        if let Some(window) = text.first_chunk() {
            return Self::load(window);
        }
        let mut padded = [0; WINDOW];
        padded[..text.len()].copy_from_slice(text);
        Self::load(&padded)
    }

    /// Whether this level has a way to read four plain numbers at a time, and so has read them.
    #[inline(always)]
    fn read_floats<'a, const LONG: bool>(
        _numbers: impl Iterator<Item = [Number<'a>; 4]>,
        _values: &mut [[f64; 4]],
    ) -> bool {
        false
    }
}

/// Code that is compiled for each level. `run` and what it calls must be `#[inline(always)]`.
pub trait Vectorised {
    type Output;

    fn run<W: Window>(self) -> Self::Output;

    #[inline(never)]
    fn at_best_level(self) -> Self::Output
    where
        Self: Sized,
    {
        #[cfg(target_arch = "x86_64")]
        if avx2::is_available() {
            // SAFETY: the CPU has these instructions.
            return unsafe { avx2::run(self) };
        }
        self.run::<Baseline>()
    }
}

#[derive(Clone, Copy)]
pub struct Baseline([u8x16; 4]);

impl Baseline {
    #[inline(always)]
    fn bits(self, test: impl Fn(u8x16) -> u8x16) -> u64 {
        (0..4).fold(0, |bits, i| bits | u64::from(test(self.0[i]).to_bitmask()) << (16 * i))
    }
}

impl Window for Baseline {
    #[inline(always)]
    fn load(text: &[u8; WINDOW]) -> Self {
        Self(std::array::from_fn(|i| text.as_chunks().0[i].into()))
    }

    #[inline(always)]
    fn any_of<const N: usize>(self, wanted: [u8; N]) -> u64 {
        self.bits(|bytes| {
            wanted.iter().fold(u8x16::ZERO, |any, &own| any | bytes.simd_eq(u8x16::splat(own)))
        })
    }

    #[inline(always)]
    fn within(self, least: u8, most: u8) -> u64 {
        self.bits(|bytes| {
            let above = bytes - u8x16::splat(least);
            above.min(u8x16::splat(most - least)).simd_eq(above)
        })
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::is_x86_feature_detected as has;
    use std::arch::x86_64::*;

    use super::{Number, Vectorised, WINDOW, Window};

    pub fn is_available() -> bool {
        has!("avx2")
            && has!("fma")
            && has!("bmi1")
            && has!("bmi2")
            && has!("lzcnt")
            && has!("popcnt")
    }

    #[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
    pub fn run<V: Vectorised>(work: V) -> V::Output {
        work.run::<Avx2>()
    }

    #[derive(Clone, Copy)]
    struct Avx2([__m256i; 2]);

    // SAFETY, of every block below: only `run` names the type.

    #[inline(always)]
    fn bits(low: __m256i, high: __m256i) -> u64 {
        unsafe {
            let (low, high) = (_mm256_movemask_epi8(low) as u32, _mm256_movemask_epi8(high) as u32);
            let mut bits = u64::from(low) | u64::from(high) << 32;
            // Otherwise the compiler does the arithmetic on these bits in vectors, one byte to each.
            std::arch::asm!("/* {0} */", inout(reg) bits, options(pure, nomem, nostack, preserves_flags));
            bits
        }
    }

    impl Window for Avx2 {
        #[inline(always)]
        fn read_floats<'a, const LONG: bool>(
            numbers: impl Iterator<Item = [Number<'a>; 4]>,
            values: &mut [[f64; 4]],
        ) -> bool {
            unsafe { super::super::fours::read::<LONG>(numbers, values) };
            true
        }

        #[inline(always)]
        fn load(text: &[u8; WINDOW]) -> Self {
            Self(bytemuck::cast(*text))
        }

        #[inline(always)]
        fn any_of<const N: usize>(self, wanted: [u8; N]) -> u64 {
            unsafe {
                let [mut low, mut high] = [_mm256_setzero_si256(); 2];
                for own in wanted {
                    let own = _mm256_set1_epi8(own as i8);
                    low = _mm256_or_si256(low, _mm256_cmpeq_epi8(self.0[0], own));
                    high = _mm256_or_si256(high, _mm256_cmpeq_epi8(self.0[1], own));
                }
                bits(low, high)
            }
        }

        #[inline(always)]
        fn within(self, least: u8, most: u8) -> u64 {
            unsafe {
                // Shifted so that the range ends the signed bytes.
                let shift = _mm256_set1_epi8((127 - most) as i8);
                let below = _mm256_set1_epi8((126 - (most - least)) as i8);
                let (low, high) =
                    (_mm256_add_epi8(self.0[0], shift), _mm256_add_epi8(self.0[1], shift));
                bits(_mm256_cmpgt_epi8(low, below), _mm256_cmpgt_epi8(high, below))
            }
        }
    }
}
