//! Runs a [`Gather`].

use std::sync::atomic::Ordering::Relaxed;

use super::cut::{Cut, chunks, pieces_of};
use super::grid::{Grid, Line};
use super::moves::{copy, with_bits};
use super::prefetch::{prefetch, prefetch_bytes};
use super::scratch::Scratch;
use super::simd::CACHE_LINE;
use super::{Frame, Kernel, Launch, Tuning};
use crate::device::lowering::Lowering;
use crate::program::Gather;
use crate::tensor::{Axes, Axis};

const TASK: usize = 1 << 15;
const MOST_COLUMNS: usize = 4096;
/// A shorter row does not repay a table of its offsets.
const SHORT_ROW: usize = 16;
/// Data of more bytes along the indexed axis is not expected to stay in the core's cache.
const SCATTERED_BYTES: usize = 256 << 10;
/// How many lines ahead such data is asked for.
const LINES_AHEAD: usize = 64;

pub fn lower(step: &Gather, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    let (outer, width) = (step.axes.outer(), step.axes.inner().len);
    let kernel = Gathering {
        step: step.clone(),
        rows: [0, 1, 2].map(|side| outer.of(side)),
        cuts: [
            Cut::every(outer.count(), TASK / width.clamp(8, MOST_COLUMNS)),
            Cut::evenly(width, MOST_COLUMNS, 1),
        ],
    };
    lowering.push(Launch::new(kernel, tuning), &step.places, None);
}

struct Gathering {
    step: Gather,
    /// All but the innermost axis, for each of the step's places.
    rows: [Axes<1>; 3],
    cuts: [Cut; 2],
}

impl Kernel for Gathering {
    fn tasks(&self) -> usize {
        self.cuts[0].count() * self.cuts[1].count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let ([rows, columns], [a, b, c, offsets, ..]) =
            (pieces_of(self.cuts, task), &mut scratch.tables);
        let Gather { places, ref axes, along, refusal } = self.step;
        let [data, indices, output] = [(0, a), (1, b), (2, c)].map(|(side, table)| Grid {
            base: frame.address(places[side]),
            dtype: places[side].dtype,
            rows: Line::new(&self.rows[side], rows.clone(), table),
            columns: Line::strided(axes.inner().len, axes.inner().strides[side])
                .slice(columns.clone()),
        });
        let mut part = Part { data, indices, output, along, is_in_range: true };
        // SAFETY: the views lie in their buffers.
        unsafe {
            match axes.inner().strides {
                [1, 0, 1] => part.move_rows(),
                _ if columns.len() < SHORT_ROW && rows.len() >= SHORT_ROW => {
                    with_bits!(data.dtype, T => part.move_short_rows::<T>())
                }
                _ => with_bits!(data.dtype, T => part.move_elements::<T>(offsets)),
            }
        }
        if !part.is_in_range {
            frame.refusal.fetch_min(refusal, Relaxed);
        }
    }
}

/// One task's part. Its methods need the grids to lie in live memory.
struct Part<'a> {
    data: Grid<'a>,
    indices: Grid<'a>,
    output: Grid<'a>,
    along: Axis<1>,
    is_in_range: bool,
}

impl Part<'_> {
    /// Of the element that an index names, or of the first if it is out of range.
    #[inline(always)]
    fn offset_of(&mut self, index: i64) -> isize {
        let from_start = index.wrapping_add((index >> 63) & self.along.len as i64);
        let is_in_range = (from_start as u64) < self.along.len as u64;
        self.is_in_range &= is_in_range;
        self.along.strides[0] * if is_in_range { from_start as isize } else { 0 }
    }

    /// Each row is contiguous, and has one index.
    unsafe fn move_rows(&mut self) {
        let Self { data, indices, output, .. } = *self;
        let (height, bytes) = (output.rows.len, output.columns.len * output.dtype.size());
        let ahead = LINES_AHEAD.div_ceil(bytes.div_ceil(CACHE_LINE));
        // SAFETY: as the caller promises, and every index is checked.
        unsafe {
            let mut source =
                |row| data.shifted(self.offset_of(*indices.at(row, 0).cast())).at(row, 0);
            for row in 0..height {
                if row + ahead < height {
                    // The hardware follows a longer row by itself.
                    prefetch_bytes(source(row + ahead), bytes.min(4 * CACHE_LINE));
                }
                copy(output.at(row, 0), source(row), bytes);
            }
        }
    }

    /// Down the columns, a few rows at a time.
    unsafe fn move_short_rows<T: Copy>(&mut self) {
        let Self { data, indices, output, .. } = *self;
        for rows in chunks(0..output.rows.len, 4 * SHORT_ROW) {
            for column in 0..output.columns.len {
                let first = |grid: Grid, size: usize| {
                    grid.base.wrapping_offset(grid.columns.at(column) * size as isize)
                };
                let from = first(data, size_of::<T>()).cast::<T>();
                let at = first(indices, size_of::<i64>()).cast::<i64>();
                let to = first(output, size_of::<T>()).cast::<T>();
                for row in rows.clone() {
                    // SAFETY: as the caller promises, and every index is checked.
                    unsafe {
                        let offset = self.offset_of(*at.offset(indices.rows.at(row)));
                        *to.offset(output.rows.at(row)) = *from.offset(data.rows.at(row) + offset);
                    }
                }
            }
        }
    }

    /// `offsets` is only room to work in.
    unsafe fn move_elements<T: Copy>(&mut self, offsets: &mut Vec<isize>) {
        let Self { data, indices, output, along, .. } = *self;
        let (height, width, step) = (output.rows.len, output.columns.len, output.columns.stride);
        let span = along.len * along.strides[0].unsigned_abs() * size_of::<T>();
        offsets.resize(width, 0);
        for row in 0..height {
            let (from, to) = (data.at(row, 0).cast::<T>(), output.at(row, 0).cast::<T>());
            if row == 0 || indices.rows.at(row) != indices.rows.at(row - 1) {
                let first = indices.at(row, 0).cast::<i64>();
                for (column, offset) in (0..).zip(offsets.iter_mut()) {
                    // SAFETY: as the caller promises.
                    let index = unsafe { *first.offset(column * indices.columns.stride) };
                    *offset = self.offset_of(index) + column * data.columns.stride;
                }
            }
            // SAFETY: as the caller promises, and every index has been checked.
            let take = |column: usize, offset| unsafe {
                *to.offset(column as isize * step) = *from.offset(offset)
            };
            if span > SCATTERED_BYTES {
                for (column, &offset) in offsets.iter().enumerate() {
                    prefetch(
                        from.wrapping_offset(offsets[(column + LINES_AHEAD).min(width - 1)]),
                        0,
                    );
                    take(column, offset);
                }
                continue;
            }
            if span <= width * CACHE_LINE && row + 1 < height {
                // The next row's indices will reach most of its lines, in no order.
                prefetch_bytes(data.at(row + 1, 0), span);
            }
            offsets.iter().enumerate().for_each(|(column, &offset)| take(column, offset));
        }
    }
}
