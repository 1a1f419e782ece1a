//! A register of unsigned 32-bit lanes.

use std::arch::x86_64::*;

use bytemuck::{Pod, cast_slice_mut};

/// Each method needs the CPU to have the type's instructions.
pub trait Words: Pod {
    const LANES: usize = size_of::<Self>() / size_of::<u32>();

    /// A lane's worth of unsigned integers of `SIZE` bytes, which is 1 or 2.
    unsafe fn load<const SIZE: usize>(first: *const u8) -> Self;
    unsafe fn plus(self, other: Self) -> Self;
    unsafe fn min(self, other: Self) -> Self;
    unsafe fn max(self, other: Self) -> Self;
    unsafe fn and(self, other: Self) -> Self;
    unsafe fn xor(self, other: Self) -> Self;
    /// Of lanes below 2^15.
    unsafe fn squared(self) -> Self;
    /// Moved into the upper 16 bits.
    unsafe fn raised(self) -> Self;
    /// Each lane takes the one that it names in `sources`, modulo their number.
    unsafe fn permuted(self, sources: Self) -> Self;

    #[inline(always)]
    fn from_lanes(value: impl Fn(usize) -> usize) -> Self {
        let mut all = [Self::zeroed()];
        for (lane, own) in cast_slice_mut::<_, u32>(&mut all).iter_mut().enumerate() {
            *own = value(lane) as u32;
        }
        all[0]
    }
}

macro_rules! words {
    ($type:ty: $bytes:ident, $pairs:ident, $square:ident, $shift:ident, |$all:ident, $sources:ident| $permuted:expr;
     $($method:ident $instruction:ident),+) => {
        // SAFETY, of every block: as the trait requires, and `load` is given so many integers.
        impl Words for $type {
            #[inline(always)]
            unsafe fn load<const SIZE: usize>(first: *const u8) -> Self {
                let mut read = [0; 32];
                unsafe {
                    first.copy_to_nonoverlapping(read.as_mut_ptr(), SIZE * Self::LANES);
                    match SIZE {
                        1 => $bytes(std::mem::transmute_copy(&read)),
                        _ => $pairs(std::mem::transmute_copy(&read)),
                    }
                }
            }

            $(#[inline(always)]
            unsafe fn $method(self, other: Self) -> Self {
                unsafe { $instruction(self, other) }
            })+

            #[inline(always)]
            unsafe fn squared(self) -> Self {
                unsafe { $square(self, self) }
            }

            #[inline(always)]
            unsafe fn raised(self) -> Self {
                unsafe { $shift::<16>(self) }
            }

            #[inline(always)]
            unsafe fn permuted(self, $sources: Self) -> Self {
                let $all = self;
                unsafe { $permuted }
            }
        }
    };
}

words! {
    __m256i: _mm256_cvtepu8_epi32, _mm256_cvtepu16_epi32, _mm256_madd_epi16, _mm256_slli_epi32,
    |all, sources| _mm256_permutevar8x32_epi32(all, sources);
    plus _mm256_add_epi32, min _mm256_min_epu32, max _mm256_max_epu32, and _mm256_and_si256, xor _mm256_xor_si256
}

words! {
    __m512i: _mm512_cvtepu8_epi32, _mm512_cvtepu16_epi32, _mm512_madd_epi16, _mm512_slli_epi32,
    |all, sources| _mm512_permutexvar_epi32(sources, all);
    plus _mm512_add_epi32, min _mm512_min_epu32, max _mm512_max_epu32, and _mm512_and_si512, xor _mm512_xor_si512
}
