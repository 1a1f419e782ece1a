//! The dot products of each row of a matrix with a few vectors, as in a batch of queries or the covariance of a few
//! series. Nothing is packed, and every lane is used however few the rows and vectors are.

use super::super::cut::{Cut, chunks, pieces_of};
use super::super::grid::{Grid, Line};
use super::super::scratch::Scratch;
use super::super::simd::CACHE_LINE;
use super::super::transfer::Transfer;
use super::super::{Frame, Kernel, Launch, Simd, Tuning};
use super::leaves::{CrossedDots, DOTS, LONGEST_CHAIN, Leaves};
use super::parts_for;
use super::relaid::repays_copies;
use super::stages::{lower_in_parts, lower_in_slices};
use crate::device::lowering::Lowering;
use crate::program::{Contract, LHS, OUT, Place, RHS};
use crate::tensor::{Axes, Axis};

/// Of all the vectors, if they are to stay in cache while a tall matrix goes by.
const HELD_BYTES: usize = 256 << 10;
/// Of both operands, in one block of the depth.
const BLOCK_BYTES: usize = 32 << 10;
/// The most in a block. So many also pay for packing the vectors sooner.
const MANY_ROWS: usize = 64;
const TASK_ELEMENTS: usize = 1 << 17;
/// How far along each stream of a tall matrix's rows to prefetch, at the least.
const ROWS_AHEAD: isize = 1024;
/// The same in both operands, from one small product to a later one.
const BATCHES_AHEAD: usize = 8 << 10;

struct Queries {
    places: [Place; 3],
    leaves: Leaves,
    /// As each tensor sees them.
    batch: [Axes<1>; 3],
    rows: Axis<3>,
    vectors: Axis<3>,
    /// The depth that all rows take at a time, so that they stay in cache for every vector. A tall matrix is
    /// instead read along whole rows.
    block: Option<usize>,
    /// Batches, rows and the depth.
    cuts: [Cut; 3],
    tuning: Tuning,
}

/// Lowers `step` if it is such a product.
pub fn lower(step: &Contract, tuning: Tuning, lowering: &mut Lowering<Launch>) -> bool {
    if let Some(axis) = axis_of_runs(step, tuning) {
        lower_in_slices(step, axis, tuning, lowering);
        return true;
    }
    let Some((ref step, leaves)) = oriented(step, tuning) else { return false };
    let (block, depth) = (block_of(step, &leaves), step.depth.count());
    let rows = rows_of_tasks(step, block);
    let parts = block.map_or(Cut::every(depth, depth), |block| {
        let least = TASK_ELEMENTS / (rows.step + step.columns.count());
        let shared = parts_for(depth, step.batch.count() * rows.count(), least.max(block));
        // Parts also bound how many additions follow each other.
        Cut::every(depth, shared.step.min(LONGEST_CHAIN * block))
    });
    lower_in_parts(step, parts, tuning, lowering, |step, lowering| {
        let batches = TASK_ELEMENTS / (parts.step * (rows.step + step.columns.count()));
        let kernel = Queries {
            places: step.places,
            leaves,
            batch: step.batch.of_each(),
            rows: step.rows.inner(),
            vectors: step.columns.inner(),
            block,
            cuts: [Cut::every(step.batch.count(), batches), rows, parts],
            tuning,
        };
        lowering.push(Launch::new(kernel, tuning), &step.places, None)
    });
    true
}

/// Of a sum in runs, as in `bin,bjn->ij`, the axis from one to the next, if each run's sums are small beside it.
fn axis_of_runs(step: &Contract, tuning: Tuning) -> Option<usize> {
    let is_run = |axis: &Axis<3>| axis.strides[..OUT] == [1, 1];
    let axis = 1 - step.depth.iter().position(is_run).filter(|_| step.depth.len() == 2)?;
    let sums = step.outputs().count().saturating_mul(step.depth[axis].len);
    let bytes = sums.saturating_mul(step.accumulator().size());
    let are_few = bytes <= tuning.copy_bytes && 4.0 * bytes as f64 <= step.cost().bytes;
    if !are_few || !repays_copies(step, tuning) {
        return None;
    }
    let (sliced, _) = oriented(&step.in_slices(axis, 0).0, tuning)?;
    // Within long rows, a copy of the vectors would join the runs.
    (sliced.rows.count() < MANY_ROWS
        || sliced.rows.finest_stride(LHS) < sliced.batch.finest_stride(LHS))
    .then_some(axis)
}

/// The step with its matrix on the left, and its leaves, if it is such a product.
pub fn oriented(step: &Contract, tuning: Tuning) -> Option<(Contract, Leaves)> {
    let step = step.with_more_rows();
    let ([_], [_], [Axis { strides: [1, 1, _], .. }]) =
        (&step.rows[..], &step.columns[..], &step.depth[..])
    else {
        return None;
    };
    let leaves = Leaves::reading(&step, tuning.simd)?;
    is_quicker(&step, &leaves, tuning.simd).then_some((step, leaves))
}

/// Each limit is about where the drivers were measured to be level.
fn is_quicker(step: &Contract, leaves: &Leaves, simd: Simd) -> bool {
    let (rows, vectors) = (step.rows.count(), step.columns.count());
    let casts = step.places[OUT].dtype != leaves.dtype;
    // More fill the lanes of a panel, or leave complex products too few registers.
    let most = match (simd.bytes(), leaves.dtype.is_complex()) {
        (64, _) | (32, false) if rows >= MANY_ROWS && leaves.item == leaves.dtype => 12,
        (64, _) | (32, false) => 24,
        (_, false) => 7,
        _ => 3,
    };
    // Adding across a register has to be a small part of each sum, as has starting to cast a few results.
    let least_lines = match rows {
        // Other batches lie between the rows, so each is a visit to memory.
        MANY_ROWS.. if step.batch.finest_stride(LHS) < step.rows.finest_stride(LHS) => {
            (vectors / 2).max(8)
        }
        MANY_ROWS.. => (vectors / 2).max(2),
        ..DOTS if casts => return false,
        _ if casts => 8,
        _ => (vectors / 4).max(2),
    };
    vectors <= most && step.depth.count() >= least_lines * CACHE_LINE / leaves.dtype.size()
}

fn block_of(step: &Contract, leaves: &Leaves) -> Option<usize> {
    let (rows, vectors, size) = (step.rows.count(), step.columns.count(), leaves.item.size());
    let row_bytes = step.depth.count().saturating_mul(size);
    let is_tall = rows >= 4 * DOTS
        && rows.saturating_mul(row_bytes) > 2 * BLOCK_BYTES
        && row_bytes <= HELD_BYTES / vectors;
    let fitting = BLOCK_BYTES / size / (rows + vectors);
    let most = fitting.clamp(32 * leaves.lanes, LONGEST_CHAIN * leaves.lanes);
    (!is_tall).then(|| Cut::evenly(step.depth.count(), most, leaves.lanes).step)
}

fn rows_of_tasks(step: &Contract, block: Option<usize>) -> Cut {
    let most = if block.is_some() {
        MANY_ROWS
    } else {
        (TASK_ELEMENTS / step.depth.count()).max(4 * DOTS)
    };
    Cut::evenly(step.rows.count(), most, DOTS)
}

impl Kernel for Queries {
    fn tasks(&self) -> usize {
        self.cuts.iter().map(|cut| cut.count()).product()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let [batches, rows, depth] = pieces_of(self.cuts, task);
        let Scratch { tiles, tables: [a, b, c, ..], spare } = scratch;
        let (dtype, counts) = (self.leaves.dtype, [rows.len(), self.vectors.len]);
        let (size, block) = (self.leaves.item.size(), self.block.unwrap_or(depth.len()));
        let batches_ahead = BATCHES_AHEAD.div_ceil((counts[0] + counts[1]) * block * size);
        let starts = [(LHS, a), (RHS, b), (OUT, c)].map(|(own, table)| {
            Line::new(&self.batch[own], batches.start..batches.end + batches_ahead, table)
        });
        let part = depth.start / self.cuts[2].step * self.cuts[0].total * self.rows.len * counts[1];
        let [matrix, vectors, out] = [LHS, RHS, OUT].map(|own| {
            let grid = Grid {
                base: frame.address(self.places[own]),
                dtype: self.places[own].dtype,
                rows: Line::strided(counts[0], self.rows.strides[own]),
                columns: Line::strided(counts[1], self.vectors.strides[own]),
            };
            grid.shifted(rows.start as isize * grid.rows.stride)
        });
        let out = out.shifted(part as isize);
        let stage = (out.dtype != dtype).then(|| {
            let room = tiles[0].get(counts[0] * counts[1] * dtype.size());
            match out.columns.stride {
                1 => Grid::dense(room, dtype, counts[0], counts[1], counts[1]),
                _ => Grid::dense(room, dtype, counts[1], counts[0], counts[0]).transposed(),
            }
        });
        let pitches = [matrix.bytes(matrix.rows.stride), vectors.bytes(vectors.columns.stride)];
        let rows_ahead = pitches[LHS] * (ROWS_AHEAD / pitches[LHS].abs().max(1)).max(1);
        for batch in 0..batches.len() {
            let target = out.shifted(starts[OUT].at(batch));
            let sums = stage.unwrap_or(target);
            for turns in chunks(depth.clone(), block) {
                let start = |own: usize| starts[own].at(batch) + turns.start as isize;
                let ahead = |own: usize| match self.block {
                    _ if !self.tuning.prefetch => 0,
                    None if own == LHS => rows_ahead,
                    _ if turns.end < self.cuts[2].total => (block * size) as isize,
                    _ => (starts[own].at(batch + batches_ahead) - start(own)) * size as isize,
                };
                let job = CrossedDots {
                    counts,
                    operands: [(LHS, matrix), (RHS, vectors)].map(|(own, grid)| {
                        (grid.shifted(start(own)).base.cast_const(), pitches[own])
                    }),
                    out: (sums.base, [sums.rows, sums.columns].map(|own| sums.bytes(own.stride))),
                    len: turns.len(),
                    ahead: [ahead(LHS), ahead(RHS)],
                    is_spread: self.block.is_none(),
                    accumulate: turns.start > depth.start,
                };
                // SAFETY: the views lie in their buffers, and only this task has this part of these rows.
                unsafe { (self.leaves.crossed_dots)(&job) };
            }
            if stage.is_some() {
                // SAFETY: as above, and the stage is full.
                unsafe { Transfer { simd: self.tuning.simd, spare }.copy(target, sums, 0) };
            }
        }
    }
}
