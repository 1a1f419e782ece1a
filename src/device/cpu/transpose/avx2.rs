//! Any patch, in blocks of 16 bytes of each column by 32 of each row.

use std::arch::x86_64::*;

use super::super::prefetch::prefetch_span;
use super::super::simd::{for_level, store_bytes};
use super::Patch;

/// Takes up to 16 `bytes` from each of up to `2 * ROWS` columns. Loading them into register
/// halves does the work of the shuffles that would cross the halves.
#[inline(always)]
unsafe fn block<const ROWS: usize>(
    patch: &Patch,
    row: usize,
    column: usize,
    height: usize,
    width: usize,
    bytes: usize,
) {
    let size = 16 / ROWS;
    // SAFETY: the block lies in the patch. Lanes past its width repeat the last column.
    unsafe {
        let source = patch.source.offset(column as isize * patch.source_pitch).add(row * size);
        let target = patch.target.offset(row as isize * patch.target_pitch).add(column * size);
        let mut lines = [_mm256_setzero_si256(); ROWS];
        for (lane, both) in lines.iter_mut().enumerate() {
            let low =
                load(source.offset(lane.min(width - 1) as isize * patch.source_pitch), bytes, size);
            let high = load(
                source.offset((lane + ROWS).min(width - 1) as isize * patch.source_pitch),
                bytes,
                size,
            );
            *both = _mm256_set_m128i(high, low);
        }
        for (lane, values) in transpose_halves(lines).into_iter().enumerate() {
            if lane < height {
                store_bytes(
                    target.offset(lane as isize * patch.target_pitch),
                    values,
                    width * size,
                );
            }
        }
    }
}

for_level! { Avx2
    /// `ROWS` elements make 16 bytes. Whole blocks, and each kind of edge, get code of their own.
    pub unsafe fn transpose<const ROWS: usize>(patch: Patch, ahead: isize) {
        let Patch { source_pitch, height, width, .. } = patch;
        let (whole_rows, whole_columns) = (height - height % ROWS, width - width % (2 * ROWS));
        let (size, left) = (16 / ROWS, height - whole_rows);
        let is_compact = source_pitch > 0 && source_pitch as usize <= height * size + 64;
        // The ragged end of one of these is loaded whole, with bytes that come before the patch's last.
        let followed_columns = match left > 0 && is_compact {
            true => width.saturating_sub(((ROWS - left) * size).div_ceil(source_pitch as usize)),
            false => 0,
        };
        // SAFETY: every block named lies in the patch.
        unsafe {
            let mut column = 0;
            while column < whole_columns {
                let first = patch.source.offset(column as isize * source_pitch);
                if is_compact {
                    prefetch_span(first, 2 * ROWS * source_pitch as usize, ahead);
                } else if ahead != 0 {
                    for line in 0..2 * ROWS {
                        prefetch_span(first.offset(line as isize * source_pitch), height * size, ahead);
                    }
                }
                for group in 0..height / ROWS {
                    block::<ROWS>(&patch, group * ROWS, column, ROWS, 2 * ROWS, 16);
                }
                if column + 2 * ROWS <= followed_columns {
                    block::<ROWS>(&patch, whole_rows, column, left, 2 * ROWS, 16);
                } else if left > 0 {
                    block::<ROWS>(&patch, whole_rows, column, left, 2 * ROWS, left * size);
                }
                column += 2 * ROWS;
            }
            if whole_columns < width {
                for group in 0..height.div_ceil(ROWS) {
                    let rows = ROWS.min(height - group * ROWS);
                    block::<ROWS>(&patch, group * ROWS, whole_columns, rows, width - whole_columns, rows * size);
                }
            }
        }
    }

    /// Transposes the square in each half of the registers, by rounds of interleaving.
    #[inline]
    pub fn transpose_halves<const ROWS: usize>(mut block: [__m256i; ROWS]) -> [__m256i; ROWS] {
        for _ in 0..ROWS.ilog2() {
            let before = block;
            for pair in 0..ROWS / 2 {
                let (a, b) = (before[pair], before[pair + ROWS / 2]);
                (block[2 * pair], block[2 * pair + 1]) = match ROWS {
                    16 => (_mm256_unpacklo_epi8(a, b), _mm256_unpackhi_epi8(a, b)),
                    8 => (_mm256_unpacklo_epi16(a, b), _mm256_unpackhi_epi16(a, b)),
                    4 => (_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)),
                    _ => (_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)),
                };
            }
        }
        block
    }

    /// All ones in the 32-bit lanes that lie within `bytes`.
    #[inline]
    fn mask(bytes: usize) -> __m256i {
        let last_bytes = _mm256_setr_epi32(3, 7, 11, 15, 19, 23, 27, 31);
        _mm256_cmpgt_epi32(_mm256_set1_epi32(bytes as i32), last_bytes)
    }

    #[inline]
    unsafe fn load(source: *const u8, bytes: usize, size: usize) -> __m128i {
        // SAFETY: each branch reads only `bytes` bytes.
        unsafe {
            if bytes == 16 {
                _mm_loadu_si128(source.cast())
            } else if size >= 4 || bytes.is_multiple_of(4) {
                _mm_maskload_epi32(source.cast(), _mm256_castsi256_si128(mask(bytes)))
            } else if size == 1 {
                let mut padded = [0u8; 16];
                source.copy_to_nonoverlapping(padded.as_mut_ptr(), bytes);
                bytemuck::cast(padded)
            } else {
                let whole = _mm256_castsi256_si128(mask(bytes));
                let last = _mm_set1_epi16(source.add(bytes - 2).cast::<i16>().read_unaligned());
                _mm_blendv_epi8(last, _mm_maskload_epi32(source.cast(), whole), whole)
            }
        }
    }
}
