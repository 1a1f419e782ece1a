//! Repeats each element along a short row, as when one scale or mask serves all of a pixel's channels.

use std::arch::x86_64::*;

use super::Simd;
use super::grid::Grid;
use super::prefetch::prefetch;
use super::simd::for_level;

const REGISTER: usize = 32;
/// What one shuffle picks from.
const WINDOW: usize = 16;
/// Of a row. A longer one is as quick to fill alone.
const LONGEST: usize = 31;

/// Whether there is a kernel for so many rows of `width` elements, of `size` bytes each.
pub fn has_kernel(simd: Simd, [rows, width]: [usize; 2], size: usize) -> bool {
    simd.bytes() >= REGISTER
        && size < WINDOW
        && (2..=LONGEST).contains(&width)
        && rows * size >= REGISTER
}

/// Whether each row of a dense target repeats the next element of the source, and there is a kernel for that.
pub fn suits(simd: Simd, to: Grid, from: Grid) -> bool {
    from.columns.is_strided()
        && from.columns.stride == 0
        && from.rows.is_contiguous()
        && to.is_dense()
        && has_kernel(simd, [to.rows.len, to.columns.len], to.dtype.size())
}

for_level! { Avx2
    /// A register of the source makes as many registers of the target as a row has elements. Each of those has
    /// a shuffle of its own, which is worked out once and taken through the whole grid.
    ///
    /// # Safety
    /// The grids [suit](suits), lie in live memory and do not overlap, and their dtypes have one size.
    pub unsafe fn spread(to: Grid, from: Grid, ahead: isize) {
        let (target, source, width) = (to.at(0, 0), from.at(0, 0), to.columns.len);
        let (shift, bytes) = (to.dtype.size().ilog2(), from.bytes(from.rows.len as isize) as usize);
        for first in (0..REGISTER * width).step_by(REGISTER) {
            let (window, picks) = shuffle_from(first, width, shift);
            // SAFETY: a window lies within a register of the source, and the last of those ends where the source does.
            unsafe {
                let shuffle = |at: usize| {
                    if first == 0 {
                        prefetch(source.add(at), ahead);
                    }
                    let both = _mm256_broadcastsi128_si256(_mm_loadu_si128(source.add(at + window).cast()));
                    _mm256_storeu_si256(target.add(at * width + first).cast(), _mm256_shuffle_epi8(both, picks));
                };
                (0..bytes - REGISTER).step_by(REGISTER).for_each(shuffle);
                shuffle(bytes - REGISTER);
            }
        }
    }

    /// Where the window starts for the target's register at byte `first`, and which of its bytes go to each of those.
    /// Elements have `1 << shift` bytes.
    fn shuffle_from(first: usize, width: usize, shift: u32) -> (usize, __m256i) {
        // The high half of a product with it is the exact quotient, for all numbers below `REGISTER * LONGEST`.
        let reciprocal = (1usize << 16).div_ceil(width);
        let window = (((first >> shift) * reciprocal) >> 16 << shift).min(REGISTER - WINDOW);
        let (all, by) = (|number: usize| _mm256_set1_epi16(number as i16), _mm_cvtsi32_si128(shift as i32));
        // Packing takes eight from each half in turn.
        let places = _mm256_setr_epi16(0, 1, 2, 3, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23);
        let half = |start: usize| {
            let bytes = _mm256_add_epi16(places, all(start));
            let rows = _mm256_mulhi_epu16(_mm256_srl_epi16(bytes, by), all(reciprocal));
            let within = _mm256_and_si256(bytes, all((1 << shift) - 1));
            _mm256_sub_epi16(_mm256_or_si256(_mm256_sll_epi16(rows, by), within), all(window))
        };
        (window, _mm256_packus_epi16(half(first), half(first + 8)))
    }
}
