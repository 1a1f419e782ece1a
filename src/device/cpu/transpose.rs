//! Transposition in registers, for a source that is contiguous down its columns and a target that
//! is contiguous along its rows.

use super::Simd;
use super::grid::Grid;
use super::transfer::copy_elements;

/// A stretch of two grids that one stride each describes. Its columns are contiguous in the source,
/// and its rows in the target.
#[derive(Clone, Copy)]
#[cfg(target_arch = "x86_64")]
struct Patch {
    source: *const u8,
    /// Between the source's columns, in bytes.
    source_pitch: isize,
    target: *mut u8,
    /// Between the target's rows, in bytes.
    target_pitch: isize,
    height: usize,
    width: usize,
}

/// # Safety
/// As [`Transfer::copy`](super::transfer::Transfer::copy). `from.rows` and `to.columns` have
/// stride 1, and both dtypes have a size of 1, 2, 4 or 8.
pub unsafe fn transpose(simd: Simd, to: Grid, from: Grid, ahead: isize) {
    #[cfg(target_arch = "x86_64")]
    if simd.level() >= super::simd::Level::Avx2 {
        let kernel = match to.dtype.size() {
            1 => avx2::transpose::<16>,
            2 => avx2::transpose::<8>,
            4 => avx2::transpose::<4>,
            _ => avx2::transpose::<2>,
        };
        for columns in to.columns.common_runs(from.columns) {
            for rows in to.rows.common_runs(from.rows) {
                let patch = Patch {
                    source: from.at(rows.start, columns.start),
                    source_pitch: from.bytes(from.columns.stride),
                    target: to.at(rows.start, columns.start),
                    target_pitch: to.bytes(to.rows.stride),
                    height: rows.len(),
                    width: columns.len(),
                };
                // SAFETY: the CPU has each level that is used, and the patch lies in both grids.
                unsafe {
                    let rest = match simd.bytes() {
                        64 => avx512::deal(patch, to.dtype.size(), ahead),
                        _ => patch,
                    };
                    kernel(rest, ahead);
                }
            }
        }
        return;
    }
    let _ = (simd, ahead);
    // SAFETY: as the caller promises.
    unsafe { copy_elements(to, from) }
}

#[cfg(target_arch = "x86_64")]
mod avx512 {
    use std::arch::x86_64::*;

    use super::super::simd::{for_level, prefetch_span};
    use super::Patch;

    for_level! { Avx512
        /// Deals out a source of short columns that follow each other, a register of each row at a
        /// time. Gives what is left to do.
        pub unsafe fn deal(patch: Patch, size: usize, ahead: isize) -> Patch {
            if size < 4 || patch.source_pitch != (patch.height * size) as isize {
                return patch;
            }
            // SAFETY: as the caller promises.
            unsafe {
                match patch.height {
                    2 => rows::<2>(patch, size, ahead),
                    3 => rows::<3>(patch, size, ahead),
                    4 => rows::<4>(patch, size, ahead),
                    5 => rows::<5>(patch, size, ahead),
                    6 => rows::<6>(patch, size, ahead),
                    8 => rows::<8>(patch, size, ahead),
                    _ => patch,
                }
            }
        }

        unsafe fn rows<const HEIGHT: usize>(mut patch: Patch, size: usize, ahead: isize) -> Patch {
            let (words, columns) = (size / 4, 64 / size);
            // The word of the source that each word of the first row takes.
            let first: [u32; 16] = std::array::from_fn(|at| match words {
                1 => (at * HEIGHT) as u32,
                _ => (at / 2 * 2 * HEIGHT + at % 2) as u32,
            });
            // SAFETY: both are 64 plain bytes.
            let first = unsafe { std::mem::transmute::<[u32; 16], __m512i>(first) };
            let picks: [__m512i; HEIGHT] = std::array::from_fn(|row| {
                _mm512_add_epi32(first, _mm512_set1_epi32((row * words) as i32))
            });
            while patch.width >= columns {
                prefetch_span(patch.source, 64 * HEIGHT, ahead);
                // SAFETY: these columns fill `HEIGHT` registers, and one of each row.
                unsafe {
                    let lines = patch.source.cast::<[__m512i; HEIGHT]>().read_unaligned();
                    let line = |at: usize| lines[at.min(HEIGHT - 1)];
                    for (row, &pick) in picks.iter().enumerate() {
                        let mut values = _mm512_permutex2var_epi32(line(0), pick, line(1));
                        for pair in 1..HEIGHT.div_ceil(2) {
                            let later = _mm512_cmpge_epi32_mask(pick, _mm512_set1_epi32(32 * pair as i32));
                            let own = _mm512_permutex2var_epi32(line(2 * pair), pick, line(2 * pair + 1));
                            values = _mm512_mask_mov_epi32(values, later, own);
                        }
                        _mm512_storeu_si512(patch.target.offset(row as isize * patch.target_pitch).cast(), values);
                    }
                }
                (patch.source, patch.target) = (patch.source.wrapping_add(64 * HEIGHT), patch.target.wrapping_add(64));
                patch.width -= columns;
            }
            patch
        }
    }
}

#[cfg(target_arch = "x86_64")]
mod avx2 {
    use std::arch::x86_64::*;

    use super::super::simd::{for_level, prefetch_span};
    use super::Patch;

    /// Takes up to 16 bytes from each of up to `2 * ROWS` columns. Loading them into register
    /// halves does the work of the shuffles that would cross the halves.
    #[inline(always)]
    unsafe fn block<const ROWS: usize>(
        patch: &Patch,
        row: usize,
        column: usize,
        height: usize,
        width: usize,
    ) {
        let size = 16 / ROWS;
        // SAFETY: the block lies in the patch. Lanes past its width repeat the last column.
        unsafe {
            let source = patch.source.offset(column as isize * patch.source_pitch).add(row * size);
            let target = patch.target.offset(row as isize * patch.target_pitch).add(column * size);
            let mut lines = [_mm256_setzero_si256(); ROWS];
            for (lane, both) in lines.iter_mut().enumerate() {
                let low = load(
                    source.offset(lane.min(width - 1) as isize * patch.source_pitch),
                    height * size,
                    size,
                );
                let high = load(
                    source.offset((lane + ROWS).min(width - 1) as isize * patch.source_pitch),
                    height * size,
                    size,
                );
                *both = _mm256_set_m128i(high, low);
            }
            for (lane, values) in shuffle(lines).into_iter().enumerate() {
                if lane < height {
                    store(target.offset(lane as isize * patch.target_pitch), values, width * size);
                }
            }
        }
    }

    for_level! { Avx2
        /// `ROWS` elements make 16 bytes. Whole blocks, and each kind of edge, get code of their own.
        pub unsafe fn transpose<const ROWS: usize>(patch: Patch, ahead: isize) {
            let Patch { source_pitch, height, width, .. } = patch;
            let (whole_rows, whole_columns) = (height - height % ROWS, width - width % (2 * ROWS));
            let size = 16 / ROWS;
            let is_compact = source_pitch > 0 && source_pitch as usize <= height * size + 64;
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
                        block::<ROWS>(&patch, group * ROWS, column, ROWS, 2 * ROWS);
                    }
                    if whole_rows < height {
                        block::<ROWS>(&patch, whole_rows, column, height - whole_rows, 2 * ROWS);
                    }
                    column += 2 * ROWS;
                }
                if whole_columns < width {
                    for group in 0..height.div_ceil(ROWS) {
                        let (row, left) = (group * ROWS, width - whole_columns);
                        block::<ROWS>(&patch, row, whole_columns, ROWS.min(height - row), left);
                    }
                }
            }
        }

        /// Transposes the square in each half of the registers, by rounds of interleaving.
        #[inline]
        fn shuffle<const ROWS: usize>(mut block: [__m256i; ROWS]) -> [__m256i; ROWS] {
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

        #[inline]
        unsafe fn store(target: *mut u8, values: __m256i, bytes: usize) {
            // SAFETY: each branch writes only `bytes` bytes.
            unsafe {
                if bytes == 32 {
                    return _mm256_storeu_si256(target.cast(), values);
                }
                if !bytes.is_multiple_of(2) {
                    return target.copy_from_nonoverlapping((&raw const values).cast(), bytes);
                }
                _mm256_maskstore_epi32(target.cast(), mask(bytes), values);
                if !bytes.is_multiple_of(4) {
                    let halves: [u16; 16] = std::mem::transmute(values);
                    target.add(bytes - 2).cast::<u16>().write_unaligned(halves[bytes / 2 - 1]);
                }
            }
        }
    }
}
