//! A window in one register, on CPUs that can also compress its bytes.

use std::arch::is_x86_feature_detected as has;
use std::arch::x86_64::*;

use bytemuck::cast;

use super::{Vectorised, WINDOW, Window, avx2, opaque};

pub fn is_available() -> bool {
    avx2::is_available()
        && has!("avx512f")
        && has!("avx512bw")
        && has!("avx512dq")
        && has!("avx512vl")
        && has!("avx512vbmi2")
}

#[inline(never)]
#[target_feature(enable = "avx2,fma,bmi1,bmi2,lzcnt,popcnt")]
#[target_feature(enable = "avx512f,avx512bw,avx512dq,avx512vl,avx512vbmi2")]
pub fn run<V: Vectorised>(work: V) -> V::Output {
    work.run::<Avx512>()
}

#[derive(Clone, Copy)]
struct Avx512(__m512i);

// SAFETY, of every block below: only `run` names the type.

impl Window for Avx512 {
    const HAS_AVX2: bool = true;

    #[inline(always)]
    fn load(text: &[u8; WINDOW]) -> Self {
        Self(cast(*text))
    }

    #[inline(always)]
    fn any_of<const N: usize>(self, wanted: [u8; N]) -> u64 {
        let mut bits = 0;
        for own in wanted {
            bits |= unsafe { _mm512_cmpeq_epi8_mask(self.0, _mm512_set1_epi8(own as i8)) };
        }
        opaque(bits)
    }

    #[inline(always)]
    fn within(self, least: u8, most: u8) -> u64 {
        unsafe {
            let above = _mm512_sub_epi8(self.0, _mm512_set1_epi8(least as i8));
            opaque(_mm512_cmple_epu8_mask(above, _mm512_set1_epi8((most - least) as i8)))
        }
    }

    #[inline(always)]
    fn list_places(bits: u64, first: u16, places: &mut [u16; WINDOW / 2]) {
        let all: [u8; WINDOW] = std::array::from_fn(|place| place as u8);
        unsafe {
            let picked = _mm512_castsi512_si256(_mm512_maskz_compress_epi8(bits, cast(all)));
            *places = cast(_mm512_add_epi16(
                _mm512_cvtepu8_epi16(picked),
                _mm512_set1_epi16(first as i16),
            ));
        }
    }
}
