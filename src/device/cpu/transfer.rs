//! Moves elements between two grids, casting on the way.

use std::mem::MaybeUninit;

use super::Simd;
use super::cast::{cast, same_bits};
use super::cut::chunks;
use super::grid::{Grid, Line};
use super::moves::{copy, reverse, splat};
use super::prefetch::{prefetch, prefetch_span};
use super::scratch::Tile;
use super::simd::CACHE_LINE;
use super::transpose::{has_kernel, transpose};

/// Shorter contiguous stretches are not worth a call each.
const WORTHWHILE_RUN: usize = 8;
/// A cast takes longer to start, so the shorter runs of a large grid are gathered and cast together.
const WORTHWHILE_CAST: usize = 48;
/// Elements cast at a time when they must be gathered first.
const CAST_TILE: usize = 2048;
/// Of the stage for a transposition whose lines lie unevenly. The spare tiles may be in use for a cast.
const STAGE_LINES: usize = 64;
const STAGE_LINE_BYTES: usize = 256;
/// How many elements ahead to prefetch, where each has a line of its own.
const SCATTERED_AHEAD: usize = 96;

pub struct Transfer<'a> {
    pub simd: Simd,
    pub spare: &'a mut [Tile; 2],
}

impl Transfer<'_> {
    /// Prefetches `ahead` bytes past what it reads, unless that is zero.
    ///
    /// # Safety
    /// The grids have one shape, lie in live memory and do not overlap.
    pub unsafe fn copy(&mut self, to: Grid, from: Grid, ahead: isize) {
        #[cfg(target_arch = "x86_64")]
        if same_bits(from.dtype, to.dtype) && super::spread::suits(self.simd, to, from) {
            // SAFETY: as the caller promises.
            return unsafe { super::spread::spread(to, from, ahead) };
        }
        let run = |to: Line, from: Line| to.contiguous_run().min(from.contiguous_run());
        let is_large_cast =
            !same_bits(from.dtype, to.dtype) && to.rows.len.min(to.columns.len) >= WORTHWHILE_RUN;
        let least = if is_large_cast { WORTHWHILE_CAST } else { WORTHWHILE_RUN };
        // SAFETY: every branch touches only elements of the two grids, or its own spare tiles.
        unsafe {
            if is_large_cast && to.is_dense() && from.is_dense() {
                let count = to.rows.len * to.columns.len;
                cast(self.simd, (to.at(0, 0), to.dtype), (from.at(0, 0), from.dtype), count, ahead);
            } else if run(to.columns, from.columns) >= least {
                self.copy_runs(to, from, ahead);
            } else if run(to.rows, from.rows) >= least {
                self.copy_runs(to.transposed(), from.transposed(), ahead);
            } else if !same_bits(from.dtype, to.dtype) {
                self.gather_and_cast(to, from, ahead);
            } else if is_reversed(to, from) {
                self.reverse_rows(to, from);
            } else if repeats_along_rows(to, from) {
                self.fill_rows(to, from);
            } else if repeats_along_rows(to.transposed(), from.transposed()) {
                self.fill_rows(to.transposed(), from.transposed());
            } else if has_narrow_patches(self.simd, to, from) {
                self.transpose_through_stage(to, from, ahead);
            } else if has_narrow_patches(self.simd, to.transposed(), from.transposed()) {
                self.transpose_through_stage(to.transposed(), from.transposed(), ahead);
            } else if can_transpose(to, from) {
                transpose(self.simd, to, from, ahead);
            } else if can_transpose(to.transposed(), from.transposed()) {
                transpose(self.simd, to.transposed(), from.transposed(), ahead);
            } else if to.columns.crosses_runs() && from.columns.is_contiguous() {
                self.transpose_within_rows(to, from);
            } else if from.rows.crosses_runs() && to.rows.is_strided() && to.columns.is_contiguous()
            {
                self.transpose_across_runs(to, from);
            } else if run(to.columns, from.columns) >= 2 && to.rows.len >= WORTHWHILE_RUN {
                self.copy_runs(to, from, ahead);
            } else if run(to.rows, from.rows) >= 2 && to.columns.len >= WORTHWHILE_RUN {
                self.copy_runs(to.transposed(), from.transposed(), ahead);
            } else if is_scattered(to, from) {
                copy_scattered(to, from);
            } else if is_scattered(to.transposed(), from.transposed()) {
                copy_scattered(to.transposed(), from.transposed());
            } else if to.columns.len >= to.rows.len.min(16) {
                copy_elements(to, from, ahead);
            } else {
                copy_elements(to.transposed(), from.transposed(), ahead);
            }
        }
    }

    unsafe fn copy_runs(&self, to: Grid, from: Grid, ahead: isize) {
        let plain = same_bits(from.dtype, to.dtype);
        for run in to.columns.common_runs(from.columns) {
            let bytes = run.len() * from.dtype.size();
            let short = match bytes {
                _ if !plain => None,
                1..=2 => Some(copy_short_rows::<1> as unsafe fn(&_, &_, _, _)),
                3..=4 => Some(copy_short_rows::<2> as _),
                5..=8 => Some(copy_short_rows::<4> as _),
                9..=16 => Some(copy_short_rows::<8> as _),
                17..=32 => Some(copy_short_rows::<16> as _),
                33..=64 => Some(copy_short_rows::<32> as _),
                65..=128 => Some(copy_short_rows::<64> as _),
                129..=256 => Some(copy_short_rows::<128> as _),
                _ => None,
            };
            if let Some(copy_rows) = short {
                // SAFETY: the run is contiguous in both grids.
                unsafe { copy_rows(&to, &from, [run.start, bytes], ahead) };
                continue;
            }
            for row in 0..to.rows.len {
                let (target, source) = (to.at(row, run.start), from.at(row, run.start));
                // SAFETY: the run is contiguous in both grids.
                unsafe {
                    if plain {
                        // A long copy does its own prefetching.
                        prefetch_span(source, bytes.min(1024), ahead);
                        copy(target, source, bytes);
                    } else {
                        cast(self.simd, (target, to.dtype), (source, from.dtype), run.len(), ahead);
                    }
                }
            }
        }
    }

    /// The side whose lines lie unevenly is copied line by line, to or from a stage that is transposed whole.
    #[inline(never)]
    unsafe fn transpose_through_stage(&mut self, to: Grid, from: Grid, ahead: isize) {
        #[repr(align(64))]
        struct Room([MaybeUninit<u8>; STAGE_LINES * STAGE_LINE_BYTES]);
        let mut room = Room([MaybeUninit::uninit(); _]);
        let (room, pitch) = (room.0.as_mut_ptr().cast(), STAGE_LINE_BYTES / to.dtype.size());
        // So that those lines are rows.
        let grids = match from.columns.run() < to.rows.run() {
            true => [to.transposed(), from.transposed()],
            false => [to, from],
        };
        for rows in chunks(0..grids[0].rows.len, STAGE_LINES) {
            for columns in chunks(0..grids[0].columns.len, pitch) {
                let [to, from] = grids.map(|own| Grid {
                    rows: own.rows.slice(rows.clone()),
                    columns: own.columns.slice(columns.clone()),
                    ..own
                });
                let stage = Grid::dense(room, to.dtype, rows.len(), columns.len(), pitch);
                // SAFETY: these are the same elements of both grids, and the room holds them.
                unsafe {
                    self.copy(stage, from, ahead);
                    self.copy(to, stage, 0);
                }
            }
        }
    }

    /// Each row is a matrix of its own, whose rows are the target's runs.
    unsafe fn transpose_within_rows(&mut self, to: Grid, from: Grid) {
        for (start, [height, width]) in to.columns.crossings() {
            let (rows, columns) =
                (Line::strided(height, 1), Line::strided(width, to.columns.stride));
            for row in 0..to.rows.len {
                let source = Grid::dense(from.at(row, start), from.dtype, height, width, width);
                // SAFETY: these are the same elements of both grids.
                unsafe {
                    self.copy(Grid { base: to.at(row, start), rows, columns, ..to }, source, 0)
                };
            }
        }
    }

    /// The same row of each of the source's runs makes a matrix with contiguous columns.
    unsafe fn transpose_across_runs(&mut self, to: Grid, from: Grid) {
        for (start, [height, width]) in from.rows.crossings() {
            for row in start..start + width {
                let every = |grid: Grid<'_>, stride| {
                    (
                        grid.base.wrapping_offset(grid.bytes(grid.rows.at(row))),
                        Line::strided(height, stride),
                    )
                };
                let ((target, target_rows), (source, source_rows)) =
                    (every(to, to.rows.stride * width as isize), every(from, 1));
                let ahead = from.bytes(2 * from.rows.stride);
                // SAFETY: these are the same elements of both grids.
                unsafe {
                    self.copy(
                        Grid { base: target, rows: target_rows, ..to },
                        Grid { base: source, rows: source_rows, ..from },
                        ahead,
                    )
                };
            }
        }
    }

    unsafe fn reverse_rows(&self, to: Grid, from: Grid) {
        let width = to.columns.len;
        for row in 0..to.rows.len {
            let [target, source] = [to, from].map(|own| own.at(row, 0).min(own.at(row, width - 1)));
            // SAFETY: both rows are contiguous from there.
            unsafe { reverse(self.simd, target, source, to.dtype, width) };
        }
    }

    unsafe fn fill_rows(&self, to: Grid, from: Grid) {
        for row in 0..to.rows.len {
            // SAFETY: the target's rows are contiguous.
            unsafe { splat(self.simd, to.at(row, 0), from.at(row, 0), to.dtype, to.columns.len) };
        }
    }

    unsafe fn gather_and_cast(&mut self, to: Grid, from: Grid, ahead: isize) {
        let width = to.columns.len;
        for rows in chunks(0..to.rows.len, (CAST_TILE / width).max(16)) {
            let count = rows.len() * width;
            let [before, after] = [(0, from.dtype), (1, to.dtype)].map(|(index, dtype)| {
                Grid::dense(
                    self.spare[index].get(count * dtype.size()),
                    dtype,
                    rows.len(),
                    width,
                    width,
                )
            });
            let [to, from] = [to, from].map(|grid| grid.with_rows(rows.clone()));
            let in_place = to.is_dense();
            let target = if in_place { to.at(0, 0) } else { after.base };
            // SAFETY: the inner copies do not cast, so they leave the spare tiles alone.
            unsafe {
                self.copy(before, from, ahead);
                cast(self.simd, (target, to.dtype), (before.base, from.dtype), count, 0);
                if !in_place {
                    self.copy(to, after, 0);
                }
            }
        }
    }
}

/// One to two times `HALF` bytes of each row from a `column` on, for which calling `memcpy` costs more than
/// the copy.
unsafe fn copy_short_rows<const HALF: usize>(
    to: &Grid,
    from: &Grid,
    [column, bytes]: [usize; 2],
    ahead: isize,
) {
    let copy = |target: *mut u8, source: *mut u8| {
        prefetch_span(source, 2 * HALF, ahead);
        for start in [0, bytes - HALF] {
            // SAFETY: as the caller promises.
            unsafe { target.add(start).copy_from_nonoverlapping(source.add(start), HALF) };
        }
    };
    let (size, rows) = (to.dtype.size() as isize, [to.rows, from.rows]);
    let [target, source] =
        [to, from].map(|own| own.base.wrapping_offset(own.columns.at(column) * size));
    if rows.iter().all(Line::is_strided) {
        let [(target, to_pitch), (source, from_pitch)] = [(target, rows[0]), (source, rows[1])]
            .map(|(base, rows)| (base.wrapping_offset(rows.at(0) * size), rows.stride * size));
        for row in 0..rows[0].len as isize {
            copy(target.wrapping_offset(row * to_pitch), source.wrapping_offset(row * from_pitch));
        }
        return;
    }
    for row in 0..rows[0].len {
        copy(
            target.wrapping_offset(rows[0].at(row) * size),
            source.wrapping_offset(rows[1].at(row) * size),
        );
    }
}

fn repeats_along_rows(to: Grid, from: Grid) -> bool {
    to.columns.len >= WORTHWHILE_RUN
        && to.columns.is_contiguous()
        && from.columns.is_strided()
        && from.columns.stride == 0
}

fn is_reversed(to: Grid, from: Grid) -> bool {
    let strides = [to, from].map(|own| own.columns.is_strided().then_some(own.columns.stride));
    to.columns.len >= WORTHWHILE_RUN && matches!(strides, [Some(1), Some(-1)] | [Some(-1), Some(1)])
}

/// Whether a transposition has too few lines at one pitch to fill a register. Only lines that are at least twice as
/// long as their number pay for a stage.
fn has_narrow_patches(simd: Simd, to: Grid, from: Grid) -> bool {
    let long = from.rows.contiguous_run().min(to.columns.contiguous_run());
    let even = from.columns.run().min(to.rows.run());
    long >= 2 * even && even * to.dtype.size() < CACHE_LINE && has_kernel(simd, to.dtype.size())
}

fn can_transpose(to: Grid, from: Grid) -> bool {
    let (height, width) = (
        from.rows.contiguous_run().min(to.rows.run()),
        to.columns.contiguous_run().min(from.columns.run()),
    );
    match to.dtype.size() {
        1 if (2..=4).contains(&width) => height >= 32 && to.rows.stride == width as isize,
        1 => (height >= 8 || height >= 2 && from.columns.stride == height as isize) && width >= 16,
        _ => height >= 2 && width >= 2 && height * width >= 16,
    }
}

/// Whether the source's rows follow its memory, and have only an element or two in a line, as diagonals do.
fn is_scattered(to: Grid, from: Grid) -> bool {
    let [down, along] =
        [from.rows, from.columns].map(|line| from.bytes(line.stride).unsigned_abs());
    (CACHE_LINE / 2..down).contains(&along)
        && to.rows.len >= 4
        && to.columns.len >= 4
        && from.columns.is_strided()
}

/// The hardware does not see these reads coming.
///
/// # Safety
/// As [`copy_elements`].
unsafe fn copy_scattered(to: Grid, from: Grid) {
    let width = from.columns.len;
    let ahead = from.bytes(from.rows.stride) * SCATTERED_AHEAD.div_ceil(width) as isize;
    // SAFETY: as the caller promises.
    unsafe { copy_elements(to, from, ahead) }
}

/// Row by row, one element at a time. Prefetches as [`Transfer::copy`] does.
///
/// # Safety
/// As [`Transfer::copy`], and the dtypes have one size.
pub unsafe fn copy_elements(to: Grid, from: Grid, ahead: isize) {
    unsafe fn rows<T: Copy>(to: Grid, from: Grid, ahead: isize) {
        let starts = |row| {
            (
                to.base.cast::<T>().wrapping_offset(to.rows.at(row)),
                from.base.cast::<T>().wrapping_offset(from.rows.at(row)),
            )
        };
        // SAFETY: both are elements of their grids.
        let copy = |target: *mut T, source: *mut T| unsafe {
            if ahead != 0 {
                prefetch(source, ahead);
            }
            target.write_unaligned(source.read_unaligned())
        };
        if to.columns.run().min(from.columns.run()) < WORTHWHILE_RUN {
            for (target, source) in (0..to.rows.len).map(starts) {
                (0..to.columns.len).for_each(|at| {
                    copy(
                        target.wrapping_offset(to.columns.at(at)),
                        source.wrapping_offset(from.columns.at(at)),
                    )
                });
            }
            return;
        }
        for run in to.columns.common_runs(from.columns) {
            for (target, source) in (0..to.rows.len).map(starts) {
                let (target, source) = (
                    target.wrapping_offset(to.columns.at(run.start)),
                    source.wrapping_offset(from.columns.at(run.start)),
                );
                for at in 0..run.len() as isize {
                    copy(
                        target.wrapping_offset(at * to.columns.stride),
                        source.wrapping_offset(at * from.columns.stride),
                    );
                }
            }
        }
    }
    // SAFETY: as the caller promises.
    unsafe {
        match to.dtype.size() {
            // A line has so many of these that a prefetch for each was measured to cost more than it saves.
            1 => rows::<u8>(to, from, 0),
            2 => rows::<u16>(to, from, 0),
            4 => rows::<u32>(to, from, ahead),
            8 => rows::<u64>(to, from, ahead),
            _ => rows::<u128>(to, from, ahead),
        }
    }
}
