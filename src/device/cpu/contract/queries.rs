//! The dot products of each row of a matrix with a few vectors, as a batch of queries has. The matrix is
//! read once and in order, and every lane is used however few the vectors are.

use super::super::cut::{Cut, pieces_of};
use super::super::scratch::Scratch;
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
    /// Strides are in bytes.
    rows: Axis<3>,
    vectors: Axis<3>,
    depth: usize,
    /// Batches and rows.
    cuts: [Cut; 2],
    prefetch: bool,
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
        let leaves = Leaves::new(step.accumulator(), tuning.simd);
        let size = leaves.dtype.size();
        let suits = step.places.iter().all(|place| place.dtype == leaves.dtype)
            && !leaves.dtype.is_complex()
            && depth.strides[..OUT] == [1, 1]
            // Adding across a register has to be a small part of each sum.
            && depth.len >= (3 * vectors.len / 2).max(8) * leaves.lanes
            && rows.len >= 4 * DOTS
            && vectors.len <= MOST_VECTORS.min(2 * leaves.lanes - 1)
            && vectors.len * depth.len * size <= MOST_BYTES;
        let in_bytes =
            |axis: Axis<3>| Axis { strides: axis.strides.map(|own| own * size as isize), ..axis };
        let task_rows = (TASK_ELEMENTS / depth.len).max(4 * DOTS);
        suits.then(|| Self {
            places: step.places,
            leaves,
            cuts: [
                Cut::every(step.batch.count(), task_rows / rows.len),
                Cut::evenly(rows.len, task_rows, DOTS),
            ],
            batch: step.batch,
            rows: in_bytes(rows),
            vectors: in_bytes(vectors),
            depth: depth.len,
            prefetch: tuning.prefetch,
        })
    }
}

impl Kernel for Queries {
    fn tasks(&self) -> usize {
        self.cuts[0].count() * self.cuts[1].count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, _: &mut Scratch) {
        let ([batches, rows], size) = (pieces_of(self.cuts, task), self.leaves.dtype.size());
        let (pitch, groups) = (self.rows.strides[LHS], self.vectors.len.div_ceil(3));
        // Each group of vectors asks for its share of a later row, so that memory is never left idle.
        let ahead = if self.prefetch { pitch * (AHEAD / pitch.abs().max(1)).max(1) } else { 0 };
        let pace = (self.leaves.lanes * size).div_ceil(groups) as isize;
        // Rows from far apart, so that each is a stream of its own. The last may be repeated.
        let gap = rows.len().div_ceil(DOTS);
        for offsets in batches.map(|batch| self.batch.offsets(batch)) {
            let at = |own: usize, row: usize, vector: usize| {
                let within = row as isize * self.rows.strides[own]
                    + vector as isize * self.vectors.strides[own];
                frame
                    .address(self.places[own])
                    .wrapping_offset(offsets[own] * size as isize + within)
            };
            for first in rows.start..rows.start + gap {
                let four: [_; DOTS] = std::array::from_fn(|i| (first + i * gap).min(rows.end - 1));
                let mut vector = 0;
                for group in 0..groups {
                    let count = (self.vectors.len - vector).div_ceil(groups - group);
                    let job = CrossedDots {
                        rows: four.map(|row| at(LHS, row, 0).cast_const()),
                        vectors: (at(RHS, 0, vector), self.vectors.strides[RHS]),
                        len: self.depth,
                        ahead: (ahead + (group * self.depth * size / groups) as isize, pace),
                        out: (four.map(|row| at(OUT, row, vector)), self.vectors.strides[OUT]),
                    };
                    // SAFETY: the views lie in their buffers, and only this task has these rows.
                    unsafe { self.leaves.crossed_dots[count - 2](&job) };
                    vector += count;
                }
            }
        }
    }
}
