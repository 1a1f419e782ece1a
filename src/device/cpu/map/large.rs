//! Transposes a tensor that is too large to stay in cache. Its tiles have long sides, so that each of their
//! rows and columns is worth a visit to memory, and they are stored round the caches.

use super::super::cast::copy;
use super::super::cut::{Cut, pieces_of};
use super::super::grid::{Grid, Line};
use super::super::scratch::Scratch;
use super::super::simd::{CACHE_LINE, Simd};
use super::super::transfer::Transfer;
use super::super::{Frame, Kernel};
use crate::program::{Map, Place};
use crate::tensor::Axes;

const LEAST_BYTES: usize = 3 << 20;
const SIDE_BYTES: usize = 1024;
const LONGEST_SIDE: usize = 256;
/// A shorter run of the output is mostly lines that it shares with its neighbours.
const LEAST_RUN_BYTES: usize = 256;

pub struct Transposition {
    simd: Simd,
    /// The input, and the output.
    sides: [(Place, [Axes<1>; 2]); 2],
    /// Of the rows, and of the columns.
    cuts: [Cut; 2],
}

impl Transposition {
    pub fn new(step: &Map, simd: Simd) -> Option<Self> {
        let size = step.output.dtype.size();
        if !step.is_plain_copy() || step.axes.count() * size < LEAST_BYTES {
            return None;
        }
        let side = (SIDE_BYTES / size).min(LONGEST_SIDE);
        let (rows, columns) = step.rows_and_columns(side);
        let run = columns.of(Map::OUTPUT).inner();
        if rows.count() * size < CACHE_LINE
            || run.strides != [1]
            || run.len * size < LEAST_RUN_BYTES
        {
            return None;
        }
        // One side makes up for the other's being short.
        let width = side.max(side * side / rows.count()).min(columns.count());
        let cuts = [(rows.count(), side * side / width), (columns.count(), width)]
            .map(|(total, most)| Cut::evenly(total, most, CACHE_LINE / size));
        let sides = [(0, step.inputs[0]), (Map::OUTPUT, step.output)]
            .map(|(own, place)| (place, [rows.of(own), columns.of(own)]));
        Some(Self { simd, sides, cuts })
    }
}

impl Kernel for Transposition {
    fn tasks(&self) -> usize {
        self.cuts[0].count() * self.cuts[1].count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let [rows, columns] = pieces_of(self.cuts, task);
        let Scratch { tiles, tables: [a, b, c, d, ..], spare } = scratch;
        let [source, target] = [(0, a, b), (1, c, d)].map(|(side, row_table, column_table)| {
            let (place, axes) = &self.sides[side];
            Grid {
                base: frame.address(*place),
                dtype: place.dtype,
                rows: Line::new(&axes[0], rows.clone(), row_table),
                columns: Line::new(&axes[1], columns.clone(), column_table),
            }
        });
        let (size, height, width) = (source.dtype.size(), rows.len(), columns.len());
        // The extra line keeps the rows out of each other's cache sets.
        let pitch = if target.is_dense() { width } else { width + CACHE_LINE / size };
        let stage =
            Grid::dense(tiles[0].get(height * pitch * size), source.dtype, height, width, pitch);
        // The same place in the next run of columns, or a few columns on.
        let ahead = match source.columns.run() {
            run if run < width => source.bytes(source.columns.at(run) - source.columns.at(0)),
            _ => source.bytes(source.columns.stride * 16),
        };
        // SAFETY: the views lie in their buffers, the stage holds the tile, and only this task has it.
        unsafe {
            Transfer { simd: self.simd, spare }.copy(stage, source, ahead);
            store_round_caches(target, stage);
        }
    }
}

/// Writing a line that is not in cache otherwise starts by reading it, and the hardware cannot see that
/// coming when the lines are scattered.
///
/// # Safety
/// As [`Transfer::copy`], of one dtype. Both have rows of contiguous runs, and `from` is dense if `to` is.
unsafe fn store_round_caches(mut to: Grid, mut from: Grid) {
    if to.is_dense() {
        let count = to.rows.len * to.columns.len;
        [to, from] = [to, from].map(|own| Grid::dense(own.at(0, 0), own.dtype, 1, count, count));
    }
    for run in to.columns.common_runs(from.columns) {
        for row in 0..to.rows.len {
            let bytes = run.len() * to.dtype.size();
            let later = to.at((row + 8).min(to.rows.len - 1), run.start);
            // SAFETY: the run is contiguous in both grids.
            unsafe { store_run(to.at(row, run.start), from.at(row, run.start), bytes, later) };
        }
    }
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has the instruction. It orders those stores before whatever reports them done.
    unsafe {
        std::arch::x86_64::_mm_sfence()
    };
}

/// The ragged ends are stored as usual, so those of a `later` run are prefetched.
#[cfg(target_arch = "x86_64")]
unsafe fn store_run(target: *mut u8, source: *const u8, bytes: usize, later: *const u8) {
    use std::arch::x86_64::{_mm_loadu_si128, _mm_stream_si128};

    for end in [later, later.wrapping_add(bytes)] {
        if !end.addr().is_multiple_of(CACHE_LINE) {
            super::super::prefetch::prefetch(end, 0);
        }
    }
    let start = (target.addr().wrapping_neg() % CACHE_LINE).min(bytes);
    let end = bytes - (bytes - start) % CACHE_LINE;
    // SAFETY: as the caller promises, and the lines between `start` and `end` are aligned.
    unsafe {
        copy(target, source, start);
        for line in (start..end).step_by(CACHE_LINE) {
            for at in [line, line + 16, line + 32, line + 48] {
                _mm_stream_si128(target.add(at).cast(), _mm_loadu_si128(source.add(at).cast()));
            }
        }
        copy(target.add(end), source.add(end), bytes - end);
    }
}

#[cfg(not(target_arch = "x86_64"))]
unsafe fn store_run(target: *mut u8, source: *const u8, bytes: usize, _: *const u8) {
    // SAFETY: as the caller promises.
    unsafe { copy(target, source, bytes) }
}
