//! A vector times a matrix that has contiguous rows, a batch of small ones, or a few vectors times a large
//! one. Nothing is packed, and everything is decided beforehand, since the step of a recurrent network
//! takes a microsecond.

use std::ops::Range;

use super::super::cast::cast;
use super::super::cut::{Cut, chunks, pieces_of};
use super::super::prefetch::{FAR, STREAM_AHEAD};
use super::super::scratch::Scratch;
use super::super::simd::CACHE_LINE;
use super::super::{Frame, Kernel, Simd, Tuning};
use super::kinds::mostly_writes;
use super::leaves::{DEEPEST_ROWS, FEW_VECTORS, Leaves, MOST_VECTORS, Row};
use super::parts_for;
use crate::program::{Contract, LHS, OUT, Place, RHS};
use crate::tensor::Axes;

/// A larger matrix is shared among threads, and read from memory a few rows at a time.
const CACHED_BYTES: usize = 1 << 19;
/// Rows that are added up in registers, from cache and from memory.
const CACHED_DEPTH: usize = 256;
const STREAMS: usize = 8;
/// How far to prefetch along long rows, if they are too many to ask for the next ones as well.
const ALONG_ROWS: isize = 256;
const TILE_BYTES: usize = 8192;
const TASK_PRODUCTS: usize = 1 << 16;

pub struct RowProduct {
    places: [Place; 3],
    leaves: Leaves,
    simd: Simd,
    /// The bytes from one turn of the depth to the next, and from one batch to the next.
    steps: [isize; 3],
    batch_steps: [isize; 3],
    /// The vectors, and the bytes from one to the next.
    vectors: (usize, [isize; 3]),
    /// Batches, parts of the depth, and columns.
    cuts: [Cut; 3],
    is_cached: bool,
    prefetch: bool,
}

impl RowProduct {
    /// The step with its vector on the left, if it is such a product.
    pub fn oriented(step: &Contract, tuning: Tuning) -> Option<Contract> {
        let step = step.with_fewer_rows();
        let most_vectors = if is_cached(&step) { 1 } else { MOST_VECTORS };
        if step.batch.len() > 1 || step.rows.len() > 1 || step.rows.count() > most_vectors {
            return None;
        }
        let (&[columns], [_]) = (&step.columns[..], &step.depth[..]) else { return None };
        let leaves = Leaves::reading(&step, tuning.simd)?;
        let least = if is_cached(&step) { leaves.lanes.min(8) } else { 8 * leaves.lanes };
        let suits = columns.strides[RHS..] == [1, 1]
            && columns.len >= least
            && !mostly_writes(&step, 1)
            && (step.batch.is_empty() || (is_cached(&step) && columns.len >= 2 * leaves.lanes));
        suits.then_some(step)
    }

    /// Parts also bound how many additions follow each other.
    pub fn parts(step: &Contract) -> Cut {
        let depth = step.depth.count();
        match is_cached(step) {
            true => Cut::every(depth, depth),
            false => Cut::every(depth, parts_for(depth, tiles(step).count(), 256).step.min(2048)),
        }
    }

    pub fn new(step: &Contract, parts: Cut, tuning: Tuning) -> Self {
        let leaves = Leaves::reading(step, tuning.simd).expect("the step was oriented");
        let bytes = |axes: &Axes<3>| {
            [LHS, RHS, OUT]
                .map(|own| axes.inner().strides[own] * step.places[own].dtype.size() as isize)
        };
        let batches = Cut::every(
            step.batch.count(),
            TASK_PRODUCTS / (step.columns.count() * step.depth.count()),
        );
        Self {
            places: step.places,
            leaves,
            simd: tuning.simd,
            steps: bytes(&step.depth),
            batch_steps: bytes(&step.batch),
            vectors: (step.rows.count(), bytes(&step.rows)),
            cuts: [batches, parts, tiles(step)],
            prefetch: tuning.prefetch,
            is_cached: is_cached(step),
        }
    }
}

fn is_cached(step: &Contract) -> bool {
    step.columns.count() * step.depth.count() * step.places[RHS].dtype.size() <= CACHED_BYTES
}

fn tiles(step: &Contract) -> Cut {
    let most = if is_cached(step) { CACHED_BYTES } else { TILE_BYTES };
    Cut::evenly(step.columns.count(), most / step.accumulator().size(), 128)
}

impl Kernel for RowProduct {
    fn tasks(&self) -> usize {
        self.cuts.iter().map(|cut| cut.count()).product()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let [batches, depth, columns] = pieces_of(self.cuts, task);
        for batch in batches {
            let at = |own: usize| {
                frame
                    .address(self.places[own])
                    .wrapping_offset(batch as isize * self.batch_steps[own])
            };
            // SAFETY: the three views lie in their buffers, and the operands have the leaves' item.
            unsafe { self.multiply([at(LHS), at(RHS), at(OUT)], &depth, &columns, scratch) };
        }
    }
}

impl RowProduct {
    #[inline(always)]
    unsafe fn multiply(
        &self,
        [vector, matrix, out]: [*mut u8; 3],
        depth: &Range<usize>,
        columns: &Range<usize>,
        scratch: &mut Scratch,
    ) {
        let (Leaves { dtype, item, .. }, (count, pitches)) = (&self.leaves, self.vectors);
        let (size, result) = (item.size(), self.places[OUT].dtype);
        let part = if depth.start == 0 { 0 } else { depth.start / self.cuts[1].step };
        let block_depth = match count {
            _ if self.is_cached => CACHED_DEPTH,
            ..=FEW_VECTORS => STREAMS,
            _ => DEEPEST_ROWS,
        };
        let rows_ahead =
            || (block_depth as isize).max(STREAM_AHEAD / (columns.len() * size) as isize);
        let out =
            out.wrapping_add((part * count * self.cuts[2].total + columns.start) * result.size());
        // Many rows of sums that are a power of two apart would push each other out of the cache.
        let (bytes, mut sums) = (columns.len() * size, (out, pitches[OUT]));
        if count > FEW_VECTORS || result != *dtype {
            let pitch =
                (columns.len() * dtype.size()).next_multiple_of(2 * CACHE_LINE) + CACHE_LINE;
            sums = (scratch.tiles[0].get(count * pitch), pitch as isize);
        }
        let is_stream = self.steps[RHS] == bytes as isize
            && self.batch_steps[RHS] == (depth.len() * bytes) as isize;
        for block in chunks(depth.clone(), block_depth) {
            let along = |base: *mut u8, operand: usize| {
                (
                    base.wrapping_offset(block.start as isize * self.steps[operand]).cast_const(),
                    self.steps[operand],
                )
            };
            let job = Row {
                vectors: along(vector, LHS),
                matrix: along(matrix.wrapping_add(columns.start * size), RHS),
                ahead: match self.is_cached {
                    true if self.prefetch && is_stream => FAR,
                    true if self.prefetch => self.batch_steps[RHS],
                    true => 0,
                    false
                        if count > FEW_VECTORS
                            && 2 * columns.len() * dtype.size() >= TILE_BYTES =>
                    {
                        ALONG_ROWS
                    }
                    false => rows_ahead() * self.steps[RHS],
                },
                out: sums.0,
                count,
                pitches: [pitches[LHS], sums.1],
                width: columns.len(),
                depth: block.len(),
                accumulate: block.start > depth.start,
            };
            // SAFETY: as the caller promises.
            unsafe { self.leaves.row[usize::from(count > 1)](&job) };
        }
        for row in (0..count as isize).filter(|_| sums.0 != out) {
            let (to, from) =
                (out.wrapping_offset(row * pitches[OUT]), sums.0.wrapping_offset(row * sums.1));
            // SAFETY: as above, and the tile has these rows.
            unsafe { cast(self.simd, (to, result), (from, *dtype), columns.len(), 0) };
        }
    }
}
