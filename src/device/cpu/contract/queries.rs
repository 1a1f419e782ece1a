//! The dot products of each row of a matrix with a few vectors, as a batch of queries has. The matrix is
//! read once and in order, and every lane is used however few the vectors are.

use super::super::cut::{Cut, pieces_of};
use super::super::grid::{Grid, Line};
use super::super::scratch::Scratch;
use super::super::transfer::Transfer;
use super::super::{Frame, Kernel, Tuning};
use super::leaves::{CrossedDots, DOTS, Leaves};
use crate::program::{Contract, LHS, OUT, Place, RHS};
use crate::tensor::{Axes, Axis};

/// With more, they fill the lanes of a panel.
const MOST_VECTORS: usize = 12;
/// Of all the vectors, which have to stay in cache.
const MOST_BYTES: usize = 256 << 10;
const TASK_ELEMENTS: usize = 1 << 17;
/// How far along each stream of rows to prefetch, at the least.
const AHEAD: isize = 1024;

pub struct Queries {
    places: [Place; 3],
    leaves: Leaves,
    batch: Axes<3>,
    rows: Axis<3>,
    vectors: Axis<3>,
    depth: usize,
    /// Batches and rows.
    cuts: [Cut; 2],
    tuning: Tuning,
}

impl Queries {
    pub fn new(step: &Contract, tuning: Tuning) -> Option<Self> {
        let step = if step.rows.count() >= step.columns.count() {
            step.clone()
        } else {
            step.transposed()
        };
        let (&[rows], &[vectors], &[depth]) = (&step.rows[..], &step.columns[..], &step.depth[..])
        else {
            return None;
        };
        let (leaves, size) = (Leaves::reading(&step, tuning.simd)?, step.places[RHS].dtype.size());
        let suits = !leaves.dtype.is_complex()
            && depth.strides[..OUT] == [1, 1]
            // Adding across a register has to be a small part of each sum.
            && depth.len >= (3 * vectors.len / 2).max(8) * leaves.lanes
            && rows.len >= 4 * DOTS
            && vectors.len <= MOST_VECTORS.min(2 * leaves.lanes - 1)
            && vectors.len * depth.len * size <= MOST_BYTES;
        let task_rows = (TASK_ELEMENTS / depth.len).max(4 * DOTS);
        suits.then(|| Self {
            places: step.places,
            leaves,
            cuts: [
                Cut::every(step.batch.count(), task_rows / rows.len),
                Cut::evenly(rows.len, task_rows, DOTS),
            ],
            batch: step.batch,
            rows,
            vectors,
            depth: depth.len,
            tuning,
        })
    }
}

impl Kernel for Queries {
    fn tasks(&self) -> usize {
        self.cuts[0].count() * self.cuts[1].count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let [batches, rows] = pieces_of(self.cuts, task);
        let (dtype, count) = (self.leaves.dtype, self.vectors.len);
        for offsets in batches.map(|batch| self.batch.offsets(batch)) {
            let [matrix, vectors, out] = [LHS, RHS, OUT].map(|own| {
                let grid = Grid {
                    base: frame.address(self.places[own]),
                    dtype: self.places[own].dtype,
                    rows: Line::strided(count, self.vectors.strides[own]),
                    columns: Line::strided(rows.len(), self.rows.strides[own]),
                };
                grid.shifted(offsets[own] + rows.start as isize * self.rows.strides[own])
            });
            // SAFETY: the views lie in their buffers, and only this task has these rows.
            unsafe {
                if out.dtype == dtype {
                    self.multiply(matrix, vectors, out);
                    continue;
                }
                let tile = scratch.tiles[0].get(count * rows.len() * dtype.size());
                let sums = Grid::dense(tile, dtype, count, rows.len(), rows.len());
                self.multiply(matrix, vectors, sums);
                Transfer { simd: self.tuning.simd, spare: &mut scratch.spare }.copy(out, sums, 0);
            }
        }
    }
}

impl Queries {
    /// Each grid has a row for each vector and a column for each row of the matrix. Those of the operands
    /// say where the dots start.
    unsafe fn multiply(&self, matrix: Grid, vectors: Grid, out: Grid) {
        let (rows, size) = (matrix.columns.len, matrix.dtype.size());
        let (pitch, groups) = (matrix.bytes(matrix.columns.stride), self.vectors.len.div_ceil(3));
        // Each group of vectors asks for its share of a later row, so that memory is never left idle.
        let ahead =
            if self.tuning.prefetch { pitch * (AHEAD / pitch.abs().max(1)).max(1) } else { 0 };
        let pace = (self.leaves.lanes * size).div_ceil(groups) as isize;
        let [matrix, vectors, out] = [matrix, vectors, out]
            .map(|own| (own.at(0, 0), [own.rows, own.columns].map(|line| own.bytes(line.stride))));
        let at = |(first, steps): (*mut u8, [isize; 2]), vector: usize, row: usize| {
            first.wrapping_offset(vector as isize * steps[0] + row as isize * steps[1])
        };
        // Rows from far apart, so that each is a stream of its own. The last may be repeated.
        let gap = rows.div_ceil(DOTS);
        for first in 0..gap {
            let four: [_; DOTS] = std::array::from_fn(|i| (first + i * gap).min(rows - 1));
            let mut vector = 0;
            for group in 0..groups {
                let count = (self.vectors.len - vector).div_ceil(groups - group);
                let job = CrossedDots {
                    rows: four.map(|row| at(matrix, 0, row).cast_const()),
                    vectors: (at(vectors, vector, 0), vectors.1[0]),
                    len: self.depth,
                    ahead: (ahead + (group * self.depth * size / groups) as isize, pace),
                    out: (four.map(|row| at(out, vector, row)), out.1[0]),
                };
                // SAFETY: as the caller promises.
                unsafe { self.leaves.crossed_dots[count - 2](&job) };
                vector += count;
            }
        }
    }
}
