//! Several rows times a large matrix that has contiguous rows, as when a small batch meets a layer's weights. If the
//! matrix were packed first, memory and arithmetic would each wait for the other. So it passes by a strip at a time: the
//! first panel reads a strip where it lies and holds it for the others, and all share out the asking for a later one.

use std::ops::Range;

use super::super::Tuning;
use super::super::cut::{Cut, chunks};
use super::super::grid::Grid;
use super::super::scratch::Tile;
use super::super::simd::CACHE_LINE;
use super::super::transfer::Transfer;
use super::block::Block;
use super::leaves::{FEW_VECTORS, LOW_ROWS, Leaves, Pace, Panel, ROWS};
use super::panels::{ahead_for_packing, packed_pitch};
use crate::program::{Contract, LHS, OUT, RHS};

/// Of a tile's sums along one row.
const TILE_BYTES: usize = 4096;
/// Of the result. A matrix with shorter rows is quicker to read as one stream.
pub const LEAST_ROW_BYTES: usize = 1024;
const LEAST_DEPTH: usize = 32;
const ENOUGH_TASKS: usize = 8;
/// Of the depth, for a part's sums to cost little beside it.
const LEAST_PART: usize = 384;
/// Along the matrix's rows.
const AHEAD_BYTES: usize = 512;

/// The step with the matrix on its right, if it is such a product.
pub fn oriented(step: &Contract, tuning: Tuning) -> Option<Contract> {
    if !tuning.prefetch {
        return None;
    }
    let step = step.with_fewer_rows();
    let ([columns], [depth]) = (&step.columns[..], &step.depth[..]) else { return None };
    let rows = step.rows.count();
    let suits = (FEW_VECTORS + 1..=most_rows(&step, tuning)).contains(&rows)
        && columns.strides[RHS] == 1
        && columns.len >= LEAST_ROW_BYTES / step.accumulator().size()
        && depth.len >= LEAST_DEPTH
        // Otherwise transposing the result would be much of the work.
        && (columns.strides[OUT] == 1 || depth.len >= 2 * rows)
        && Leaves::reading(&step, tuning.simd).is_some();
    suits.then_some(step)
}

/// About where packing was measured to draw level.
fn most_rows(step: &Contract, tuning: Tuning) -> usize {
    #[cfg(target_arch = "x86_64")]
    if super::pairs::suits(step, tuning.simd) {
        return 24;
    }
    match (tuning.simd.bytes(), step.accumulator().is_complex()) {
        (64, false) => 80,
        (64, true) | (32, false) => 48,
        _ => 0,
    }
}

/// Of the depth, if the tiles are too few to share. A narrower tile would be slower.
pub fn parts(step: &Contract) -> Cut {
    let (depth, width) = (step.depth.count(), TILE_BYTES / step.accumulator().size());
    let tiles = step.batch.count() * step.columns.count().div_ceil(width);
    let most = (ENOUGH_TASKS / tiles).min(depth / LEAST_PART).max(1);
    Cut::into_pieces(depth, 1 << most.ilog2(), 16)
}

/// Each turn is a stream from memory, and each block adds to the sums once.
pub fn block_depth(rows: usize, parts: Cut) -> usize {
    Cut::evenly(parts.step, if rows <= 2 * ROWS { 64 } else { 96 }, 16).step
}

/// Of the columns. They change no bits, so the threads have a say.
pub fn tiles(step: &Contract, parts: Cut, leaves: &Leaves, threads: usize) -> Cut {
    let (columns, size) = (step.columns.count(), leaves.dtype.size());
    let enough = if threads > 1 { 2 * threads } else { 1 };
    let shared =
        enough.div_ceil(parts.count() * step.batch.count()).min(columns / (AHEAD_BYTES / size));
    Cut::into_pieces(columns, columns.div_ceil(TILE_BYTES / size).max(shared), leaves.panel_width())
}

/// Whether it also beats the loops that add a few rows of the matrix at a time into the results.
pub fn beats_rows(step: &Contract, tuning: Tuning) -> bool {
    let is_narrow = step.places[RHS].dtype != step.accumulator();
    tuning.simd.bytes() == 64 && !(is_narrow && step.rows.count() <= 2 * FEW_VECTORS)
}

/// # Safety
/// The block's grids lie in live memory, and nothing else touches its output.
pub unsafe fn multiply(
    block: &Block,
    leaves: &Leaves,
    tiles: &mut [Tile],
    transfer: &mut Transfer,
) {
    let (dtype, size, width) = (leaves.dtype, leaves.dtype.size(), leaves.panel_width());
    let (rows, depth) = (block.grids[LHS].rows.len, block.grids[LHS].columns.len);
    let (pitch, panels) = (packed_pitch(depth, size), rows.div_ceil(ROWS));
    let packed = Grid::dense(tiles[0].get(rows * pitch * size), dtype, rows, depth, pitch);
    let held = tiles[1].get(depth * width * size);
    for batch in 0..block.batches[OUT].len {
        let [lhs, rhs, out] = [LHS, RHS, OUT].map(|own| block.grid(own, batch));
        // SAFETY: the tile holds the block's rows.
        unsafe { transfer.copy(packed, lhs, ahead_for_packing(lhs)) };
        let rhs_pitch = rhs.bytes(rhs.rows.stride);
        for strip in chunks(0..out.columns.len, width) {
            let is_whole = strip.len() == width;
            if !is_whole {
                let source = Grid { columns: rhs.columns.slice(strip.clone()), ..rhs };
                // SAFETY: the tile holds a strip.
                unsafe {
                    transfer.copy(Grid::dense(held, dtype, depth, strip.len(), width), source, 0)
                };
            }
            let (first, bytes) = later_strip(block, rhs, strip.start / width, width);
            let mut pace = Pace { first, pitch: rhs_pitch, bytes, turns: panels, held };
            for panel in 0..panels {
                let own = rows_of(panel, rows);
                let row = |index: usize| own.start + index.min(own.len() - 1);
                let (source, rhs_step) = match is_whole && panel == 0 {
                    true => (rhs.at(0, strip.start), rhs_pitch),
                    false => (held, (width * size) as isize),
                };
                let job = Panel {
                    lhs: std::array::from_fn(|index| packed.at(row(index), 0).cast_const()),
                    lhs_step: size as isize,
                    lhs_ahead: 0,
                    rhs: source,
                    rhs_step,
                    rhs_ahead: 0,
                    out: std::array::from_fn(|index| out.at(row(index), strip.start)),
                    out_ahead: 0,
                    rows: own.len(),
                    width: strip.len(),
                    depth,
                    accumulate: block.accumulate,
                    bypasses: false,
                };
                // SAFETY: the strip is contiguous in the matrix and in the output.
                unsafe {
                    match is_whole {
                        true => leaves.paced_panels[panel.min(1)](&job, &pace),
                        false => leaves.panel(strip.len(), false)(&job),
                    }
                }
                pace.first =
                    pace.first.wrapping_offset(depth.div_ceil(panels) as isize * rhs_pitch);
            }
        }
    }
}

/// Where the strip starts that is asked for during this one of `rhs`, and the bytes of each of its rows.
fn later_strip(block: &Block, rhs: Grid, strip: usize, width: usize) -> (*const u8, usize) {
    let (size, whole) = (rhs.dtype.size(), (rhs.columns.len / width).max(1));
    let later = strip + AHEAD_BYTES.div_ceil(width * size);
    // What follows this block is the next of the depth, the next batch's, or the next tile's.
    let (laps, later, lap) = match (block.has_whole_depth, block.batches[RHS].len) {
        (false, 1) => (later / whole, later % whole, rhs.rows.len as isize * rhs.rows.stride),
        (true, 1) => (0, later, 0),
        _ => (later / whole, later % whole, block.batches[RHS].stride),
    };
    let first = rhs.shifted(laps as isize * lap + (later * width) as isize).at(0, 0);
    // The last whole strip takes the ragged one with it, and the line in which that ends.
    match later + 1 == whole {
        true => (first, (rhs.columns.len - later * width) * size + CACHE_LINE),
        false => (first, width * size),
    }
}

/// Two low panels are quicker than a full one and a scrap.
fn rows_of(panel: usize, rows: usize) -> Range<usize> {
    let start = |panel: usize| match rows.checked_sub(panel * ROWS) {
        Some(1..=2) if panel > 0 => panel * ROWS - (ROWS - LOW_ROWS),
        _ => rows.min(panel * ROWS),
    };
    start(panel)..start(panel + 1)
}
