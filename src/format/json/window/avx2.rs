//! A window in two registers.

use std::arch::is_x86_feature_detected as has;
use std::arch::x86_64::*;

use super::{Vectorised, WINDOW, Window, opaque};

pub fn is_available() -> bool {
    has!("avx2") && has!("fma") && has!("bmi1") && has!("bmi2") && has!("lzcnt") && has!("popcnt")
}

#[inline(never)]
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
        opaque(u64::from(low) | u64::from(high) << 32)
    }
}

impl Window for Avx2 {
    const HAS_AVX2: bool = true;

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
