//! Patches of 4, 8 and 16-byte elements. Each function takes what it can, and gives what is left.

use std::arch::x86_64::*;

use super::super::bundle::avx512::{F32x16, F64x8};
use super::super::bundle::{BLOCK, four_rows};
use super::super::prefetch::{prefetch, prefetch_later, prefetch_span};
use super::super::simd::{CACHE_LINE, for_level};
use super::Patch;
use super::blocks::in_blocks;

for_level! { Avx512
    pub unsafe fn transpose(patch: Patch, size: usize, ahead: isize) -> Patch {
        let is_dense = |pitch: isize, len: usize| pitch == (len * size) as isize;
        let short_columns = is_dense(patch.source_pitch, patch.height).then_some(patch.height);
        let short_rows = is_dense(patch.target_pitch, patch.width).then_some(patch.width);
        // SAFETY: as the caller promises.
        unsafe {
            match (short_columns, short_rows) {
                _ if size == 16 && patch.height >= BLOCK => in_quarters(patch, ahead),
                _ if !matches!(size, 4 | 8) => patch,
                (Some(2), _) => deal_rows::<2>(patch, size, ahead),
                (Some(3), _) => deal_rows::<3>(patch, size, ahead),
                (Some(4), _) => deal_rows::<4>(patch, size, ahead),
                (Some(5), _) => deal_rows::<5>(patch, size, ahead),
                (Some(6), _) => deal_rows::<6>(patch, size, ahead),
                (Some(8), _) => deal_rows::<8>(patch, size, ahead),
                (Some(16), _) => deal_rows::<16>(patch, size, ahead),
                (_, Some(2)) => interleave::<2>(patch, size),
                (_, Some(3)) => interleave::<3>(patch, size),
                (_, Some(4)) => interleave::<4>(patch, size),
                (_, Some(5)) => interleave::<5>(patch, size),
                (_, Some(6)) => interleave::<6>(patch, size),
                _ if patch.height < BLOCK || patch.width * size < CACHE_LINE => patch,
                _ if size == 4 => in_blocks::<F32x16>(patch, ahead),
                _ => in_blocks::<F64x8>(patch, ahead),
            }
        }
    }

    /// As [`in_blocks`], for elements that are a quarter of a register each.
    unsafe fn in_quarters(mut patch: Patch, ahead: isize) -> Patch {
        let Patch { source_pitch, target_pitch, height, .. } = patch;
        while patch.width >= BLOCK {
            for row in (0..height).step_by(BLOCK) {
                let row = row.min(height - BLOCK);
                let columns = four_rows(patch.source.wrapping_add(16 * row), source_pitch as usize, 0);
                if ahead != 0 {
                    columns.into_iter().for_each(|start| prefetch_later(start.wrapping_offset(ahead)));
                }
                // SAFETY: the block lies in the patch.
                unsafe {
                    let [a, b, c, d] = columns.map(|start| start.cast::<__m512i>().read_unaligned());
                    let evens = [_mm512_shuffle_i64x2::<0x88>(a, b), _mm512_shuffle_i64x2::<0x88>(c, d)];
                    let odds = [_mm512_shuffle_i64x2::<0xDD>(a, b), _mm512_shuffle_i64x2::<0xDD>(c, d)];
                    let rows = [
                        _mm512_shuffle_i64x2::<0x88>(evens[0], evens[1]),
                        _mm512_shuffle_i64x2::<0x88>(odds[0], odds[1]),
                        _mm512_shuffle_i64x2::<0xDD>(evens[0], evens[1]),
                        _mm512_shuffle_i64x2::<0xDD>(odds[0], odds[1]),
                    ];
                    for (start, values) in four_rows(patch.target, target_pitch as usize, row).into_iter().zip(rows) {
                        start.cast::<__m512i>().write_unaligned(values);
                    }
                }
            }
            patch.source = patch.source.wrapping_offset(BLOCK as isize * source_pitch);
            patch.target = patch.target.wrapping_add(CACHE_LINE);
            patch.width -= BLOCK;
        }
        patch
    }

    /// For short rows that follow each other in the target.
    unsafe fn interleave<const WIDTH: usize>(mut patch: Patch, size: usize) -> Patch {
        let (words, rows) = (size / 4, 64 / size);
        let picks: [__m512i; WIDTH] = std::array::from_fn(|line| {
            bytemuck::cast::<[u32; 16], _>(std::array::from_fn(|word| {
                let element = (16 * line + word) >> (words - 1);
                (element % WIDTH * 16 + element / WIDTH * words + (word & (words - 1))) as u32
            }))
        });
        while patch.height >= rows {
            let mut lines = picks;
            // SAFETY: these rows fill a register of each column, and `WIDTH` of the target.
            unsafe {
                for (column, line) in lines.iter_mut().enumerate() {
                    let source = patch.source.offset(column as isize * patch.source_pitch);
                    prefetch(source, 1024);
                    *line = _mm512_loadu_si512(source.cast());
                }
                prefetch_span(patch.target, 64 * WIDTH, 2048);
                patch.target.cast::<[__m512i; WIDTH]>().write_unaligned(gather(lines, &picks));
            }
            patch.source = patch.source.wrapping_add(64);
            patch.target = patch.target.wrapping_add(64 * WIDTH);
            patch.height -= rows;
        }
        patch
    }

    /// For short columns that follow each other in the source, as the rows of an `n x 3` array do.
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
