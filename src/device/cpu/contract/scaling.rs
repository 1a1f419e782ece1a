//! Short rows that each have a factor of their own, such as pixels under a mask. A tile's factors are first
//! [spread](super::super::spread) along their rows, which leaves the product of two long runs.

use super::super::bypass::Bypass;
use super::super::cut::{Cut, chunks, pieces_of};
use super::super::grid::{Grid, Line};
use super::super::prefetch::STREAM_AHEAD;
use super::super::scratch::Scratch;
use super::super::simd::CACHE_LINE;
use super::super::spread;
use super::super::transfer::Transfer;
use super::super::{Frame, Kernel, Tuning};
use super::leaves::{Leaves, Stretches};
use super::nest::Nest;
use crate::program::{LHS, OUT, Place, RHS};
use crate::tensor::Axes;

const TILE_BYTES: usize = 8 << 10;
const TASK_BYTES: usize = 256 << 10;
/// That follow each other. Fewer do not repay working out the shuffles.
const LEAST_ROWS: usize = 64;
/// Factors that each serve this many rows are few enough to be spread once, beforehand.
const MUCH_REUSE: usize = 8;
/// Rows of this many bytes are as quick one at a time, unless the result is large.
const WIDE_ROW: usize = 128;
const LARGE_BYTES: usize = 2 << 20;

pub struct Scaling {
    places: [Place; 3],
    leaves: Leaves,
    /// The factors, the rows and the result.
    order: [usize; 3],
    /// Where each stretch of rows starts.
    outer: Axes<3>,
    width: usize,
    /// Of those stretches, and of the rows of one.
    cuts: [Cut; 2],
    tile_rows: usize,
    tuning: Tuning,
    bypasses: bool,
}

impl Scaling {
    pub fn new(nest: &Nest, tuning: Tuning) -> Option<Self> {
        let (axes, dtype) = (nest.axes(|_| true), nest.leaves.item);
        let (along, down, outer) = (axes.inner(), axes.outer().inner(), axes.outer().outer());
        let order = match along.strides {
            [0, 1, 1] => [LHS, RHS, OUT],
            [1, 0, 1] => [RHS, LHS, OUT],
            _ => return None,
        };
        let (width, pitch) = (along.len, along.len as isize);
        let row_bytes = width * dtype.size();
        let suits = order.map(|own| down.strides[own]) == [1, pitch, pitch]
            && down.len >= LEAST_ROWS
            && (row_bytes < WIDE_ROW || axes.count() >= LARGE_BYTES / dtype.size())
            && nest.places.iter().all(|place| place.dtype == dtype)
            && nest.elements(OUT) == axes.count()
            && nest.elements(order[0]) * width * MUCH_REUSE > axes.count()
            && spread::has_kernel(tuning.simd, [down.len, width], dtype.size());
        if !suits {
            return None;
        }
        // Tiles are whole lines, so that only a stretch has ragged ends.
        let tile_rows = (TILE_BYTES / row_bytes).next_multiple_of(CACHE_LINE / dtype.size());
        let rows = Cut::evenly(down.len, TASK_BYTES / row_bytes, tile_rows);
        Some(Self {
            places: nest.places,
            leaves: nest.leaves,
            order,
            width,
            cuts: [Cut::every(outer.count(), TASK_BYTES / (rows.step * row_bytes)), rows],
            outer,
            tile_rows,
            tuning,
            bypasses: tuning.bypasses(axes.count(), dtype),
        })
    }
}

impl Kernel for Scaling {
    fn tasks(&self) -> usize {
        self.cuts[0].count() * self.cuts[1].count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let [stretches, all_rows] = pieces_of(self.cuts, task);
        let Self { order, width, tuning: Tuning { simd, prefetch, .. }, .. } = *self;
        let (dtype, ahead) = (self.leaves.item, if prefetch { STREAM_AHEAD } else { 0 });
        let stage = scratch.tiles[0].get(self.tile_rows * width * dtype.size());
        let mut transfer = Transfer { simd, spare: &mut scratch.spare };
        let bypass = Bypass::new(simd, self.bypasses && !frame.overwrites(self.places[OUT]));
        for offsets in stretches.map(|at| self.outer.offsets(at)) {
            for rows in chunks(all_rows.clone(), self.tile_rows) {
                let start = |own: usize, pitch: usize| {
                    let skipped = offsets[own] + (rows.start * pitch) as isize;
                    frame.address(self.places[own]).wrapping_offset(skipped * dtype.size() as isize)
                };
                let factors = Grid {
                    base: start(order[0], 1),
                    dtype,
                    rows: Line::strided(rows.len(), 1),
                    columns: Line::strided(width, 0),
                };
                let job = Stretches {
                    bases: [stage, start(order[1], width), start(OUT, width)],
                    rows: [Line::strided(1, 0); 3],
                    turns: &[[0, 0]],
                    len: rows.len() * width,
                    ahead: [0, ahead, ahead],
                    accumulate: false,
                    bypasses: bypass.is_on(),
                };
                let spread = Grid::dense(stage, dtype, rows.len(), width, width);
                // SAFETY: the views lie in their buffers, the stage holds a tile, and only this task has these outputs.
                unsafe {
                    transfer.copy(spread, factors, ahead);
                    self.leaves.item_stretches[1](&job);
                }
            }
        }
    }
}
