//! Patches of short columns that follow each other in memory, as the rows of an `n x 3` array do.

use std::arch::x86_64::*;

use super::super::simd::{for_level, prefetch_span};
use super::Patch;

for_level! { Avx512
    /// Deals the source out to the rows, a register of each at a time. Gives what is left to do.
    pub unsafe fn deal(patch: Patch, size: usize, ahead: isize) -> Patch {
        if size < 4 || patch.source_pitch != (patch.height * size) as isize {
            return patch;
        }
        // SAFETY: as the caller promises.
        unsafe {
            match patch.height {
                2 => deal_rows::<2>(patch, size, ahead),
                3 => deal_rows::<3>(patch, size, ahead),
                4 => deal_rows::<4>(patch, size, ahead),
                5 => deal_rows::<5>(patch, size, ahead),
                6 => deal_rows::<6>(patch, size, ahead),
                8 => deal_rows::<8>(patch, size, ahead),
                16 => deal_rows::<16>(patch, size, ahead),
                _ => patch,
            }
        }
    }

    unsafe fn deal_rows<const HEIGHT: usize>(mut patch: Patch, size: usize, ahead: isize) -> Patch {
        let (words, columns) = (size / 4, 64 / size);
        let every = if HEIGHT.is_power_of_two() { 2 } else { HEIGHT };
        // The 32-bit words of every so-manyth element, from the first on.
        let first: [u32; 16] = std::array::from_fn(|at| match words {
            1 => (at * every) as u32,
            _ => (at / 2 * 2 * every + at % 2) as u32,
        });
        // SAFETY: these are 64 bytes.
        let first = unsafe { _mm512_loadu_si512(first.as_ptr().cast()) };
        let mut picks = [first; HEIGHT];
        for (row, pick) in picks.iter_mut().enumerate() {
            *pick = _mm512_add_epi32(first, _mm512_set1_epi32((row * words) as i32));
        }
        while patch.width >= columns {
            prefetch_span(patch.source, 64 * HEIGHT, ahead);
            // SAFETY: these columns fill `HEIGHT` registers, and one of each row.
            unsafe {
                let lines = patch.source.cast::<[__m512i; HEIGHT]>().read_unaligned();
                let rows = if every == 2 { unzip(lines, &picks) } else { gather(lines, &picks) };
                for (row, &values) in rows.iter().enumerate() {
                    let target = patch.target.offset(row as isize * patch.target_pitch);
                    _mm512_storeu_si512(target.cast(), values);
                }
            }
            patch.source = patch.source.wrapping_add(64 * HEIGHT);
            patch.target = patch.target.wrapping_add(64);
            patch.width -= columns;
        }
        patch
    }

    /// Parts the even elements from the odd, as often as it takes.
    #[inline]
    fn unzip<const N: usize>(mut lines: [__m512i; N], picks: &[__m512i; N]) -> [__m512i; N] {
        for _ in 0..N.ilog2() {
            let before = lines;
            for pair in 0..N / 2 {
                let (a, b) = (before[2 * pair], before[2 * pair + 1]);
                lines[pair] = _mm512_permutex2var_epi32(a, picks[0], b);
                lines[N / 2 + pair] = _mm512_permutex2var_epi32(a, picks[1], b);
            }
        }
        lines
    }

    /// Takes each row's words from two lines at a time.
    #[inline]
    fn gather<const N: usize>(lines: [__m512i; N], picks: &[__m512i; N]) -> [__m512i; N] {
        let mut rows = lines;
        for (row, &pick) in rows.iter_mut().zip(picks) {
            *row = _mm512_permutex2var_epi32(lines[0], pick, lines[1]);
            for pair in 1..N.div_ceil(2) {
                let (a, b) = (lines[2 * pair], lines[(2 * pair + 1).min(N - 1)]);
                let later = _mm512_cmpge_epi32_mask(pick, _mm512_set1_epi32(32 * pair as i32));
                *row = _mm512_mask_mov_epi32(*row, later, _mm512_permutex2var_epi32(a, pick, b));
            }
        }
        rows
    }
}
