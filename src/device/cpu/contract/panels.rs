//! Multiplies a block with our own kernels, packing an operand only where that pays.

use std::mem::MaybeUninit;

use smallvec::SmallVec;

use super::super::cast::same_bits;
use super::super::grid::Grid;
use super::super::scratch::Tile;
use super::super::simd::CACHE_LINE;
use super::super::transfer::Transfer;
use super::block::{Block, FEW_ROWS};
use super::leaves::{LOW_ROWS, Leaves, Panel, ROWS};
use crate::program::{LHS, OUT, RHS};

/// How much of the right operand stays in the second-level cache while the rows go by.
const RESIDENT_BYTES: usize = 400 << 10;
/// Rows no further apart than this stream through the cache as well as packed ones would.
pub const COMPACT_BYTES: isize = 256;
/// A left operand of no more depth is read where it lies, however far apart its turns are.
const FEW_STREAMS: usize = 8;
/// With so many rows, even a compact right operand is packed, to suit the quicker kernel.
const MANY_ROWS: usize = 128;
/// Of the depth. The kernel for packed operands needs so many to prefetch most of its results.
const LEAST_PACKED_BYTES: usize = 256;
/// A panel that is no deeper would end before its own results were fetched, so it asks for the next one's.
const SHALLOW: usize = 32;
/// How far to prefetch along the rows of a right operand that has no more of them.
const ALONG_ROWS: isize = 512;

/// With no more panels than this in a batch, setting them up would take as long as they do.
const FEW_PANELS: usize = 8;

/// Room for the widest panel's sums on their way to being narrowed.
#[repr(align(64))]
struct StageRow(#[expect(dead_code, reason = "only leaves touch it")] [u8; 256]);

/// A few vectors of neighbouring columns.
struct Strip {
    start: usize,
    width: usize,
    /// For up to [`LOW_ROWS`] rows, and for more.
    kernels: [unsafe fn(&Panel); 2],
    /// Where it is packed, in elements from the start of the tile.
    packed_at: usize,
    /// What each of its panels is told, in bytes. A shallow one takes no longer than working these out.
    column: isize,
    out_ahead: isize,
    rhs: (*const u8, isize),
}

/// # Safety
/// The block's grids lie in live memory, and nothing else touches its output.
pub unsafe fn multiply(
    block: &Block,
    leaves: &Leaves,
    tiles: &mut [Tile],
    transfer: &mut Transfer,
) {
    let [lhs, rhs, out] = block.grids;
    let (dtype, size) = (leaves.dtype, leaves.dtype.size());
    let (rows, columns, depth) = (out.rows.len, out.columns.len, lhs.columns.len);
    let compact = |grid: Grid, stride: isize| grid.bytes(stride).abs() <= COMPACT_BYTES;
    // What the kernels take each number for.
    let parts = 1 + usize::from(leaves.turn_rows.is_some());

    let lhs_in_place = same_bits(lhs.dtype, dtype)
        && if parts == 1 { lhs.columns.is_strided() } else { lhs.columns.is_contiguous() }
        && (compact(lhs, lhs.columns.stride) || rows * depth <= 1024 || depth <= FEW_STREAMS);
    let least_run = if rows <= FEW_ROWS { leaves.lanes } else { leaves.panel_width() };
    let rhs_in_place = same_bits(rhs.dtype, dtype)
        && parts == 1
        && rhs.rows.is_strided()
        && rhs.columns.contiguous_run() >= columns.min(least_run)
        && (block.rhs_is_packed
            || rows <= FEW_ROWS
            || rows < MANY_ROWS && compact(rhs, rhs.rows.stride));
    let is_packed = (!rhs_in_place || block.rhs_is_packed && out.columns.is_contiguous())
        && (!lhs_in_place || lhs.columns.stride == 1)
        && depth * size >= LEAST_PACKED_BYTES;

    let mut strips = SmallVec::<[Strip; 16]>::new();
    let mut packed_len = 0;
    for run in out.columns.common_runs(if rhs_in_place { rhs.columns } else { out.columns }) {
        for start in run.clone().step_by(leaves.panel_width()) {
            let width = leaves.panel_width().min(run.end - start);
            let kernels = [leaves.panel(width, false), leaves.panel(width, is_packed)];
            let (column, rhs) = (out.bytes(out.columns.at(start)), (std::ptr::null(), 0));
            strips.push(Strip {
                start,
                width,
                kernels,
                packed_at: packed_len,
                column,
                out_ahead: 0,
                rhs,
            });
            packed_len += parts * depth * width.next_multiple_of(leaves.lanes);
        }
    }
    let resident = strips.len().div_ceil((packed_len * size).div_ceil(RESIDENT_BYTES));
    let packed_rhs = tiles[1].get(if rhs_in_place { 0 } else { packed_len * size });
    let pitch = packed_pitch(depth, size);
    let packed_lhs = Grid::dense(
        tiles[0].get(if lhs_in_place { 0 } else { rows * pitch * size }),
        dtype,
        rows,
        depth,
        pitch,
    );

    let narrowing = leaves.narrowing.filter(|_| out.dtype != dtype);
    let mut stage = MaybeUninit::<[StageRow; ROWS]>::uninit();
    let stage =
        std::array::from_fn(|row| stage.as_mut_ptr().cast::<StageRow>().wrapping_add(row).cast());
    // Small batches that need no packing are all the first one, moved along.
    let replays = narrowing.is_none()
        && lhs_in_place
        && rhs_in_place
        && rows.div_ceil(ROWS) * strips.len() <= FEW_PANELS
        && block.batches[OUT].len > 1;
    let keeps_alignment = block.batches[OUT].is_strided()
        && out.bytes(block.batches[OUT].stride).unsigned_abs().is_multiple_of(CACHE_LINE);
    let bypasses = block.bypasses && (!replays || keeps_alignment);
    let mut recorded = SmallVec::<[_; FEW_PANELS]>::new();
    for batch in 0..if replays { 1 } else { block.batches[OUT].len } {
        let grid = |operand: usize| block.grid(operand, batch);
        let (mut lhs, rhs, out) = (grid(LHS), grid(RHS), grid(OUT));
        if !lhs_in_place {
            // SAFETY: the tile holds the block's rows.
            unsafe { transfer.copy(packed_lhs, lhs, ahead_for_packing(lhs)) };
            lhs = packed_lhs;
        }
        let next_batch = [LHS, RHS].map(|i| block.grids[i].bytes(block.batches[i].stride));
        let small = block.batches[OUT].len > 1;
        let next_rows = match small && lhs_in_place {
            true => 2 * next_batch[0],
            false => lhs.bytes(lhs.rows.stride * ROWS as isize),
        };
        let mut job = Panel {
            lhs: [std::ptr::null(); ROWS],
            lhs_step: if parts == 1 { lhs.bytes(lhs.columns.stride) } else { size as isize / 2 },
            lhs_ahead: 0,
            rhs: std::ptr::null(),
            rhs_step: 0,
            rhs_ahead: match rhs_in_place {
                false => 512,
                true if small => 2 * next_batch[1],
                true if compact(rhs, rhs.rows.stride) => 2048,
                true if block.has_whole_depth && depth <= 16 => ALONG_ROWS,
                true => 16 * rhs.bytes(rhs.rows.stride),
            },
            out: stage,
            out_ahead: 0,
            rows: 0,
            width: 0,
            depth: parts * depth,
            accumulate: block.accumulate,
            bypasses: false,
        };
        for strips in strips.chunks_mut(resident) {
            let first = strips[0].packed_at;
            let packed = |strip: &Strip| {
                let base = packed_rhs.wrapping_add((strip.packed_at - first) * size);
                Grid::dense(
                    base,
                    dtype,
                    depth,
                    strip.width,
                    parts * strip.width.next_multiple_of(leaves.lanes),
                )
            };
            let mut next_column = strips[0].column + out.bytes(out.rows.stride * ROWS as isize);
            for strip in strips.iter_mut().rev().filter(|_| depth <= SHALLOW) {
                (strip.out_ahead, next_column) = (next_column - strip.column, strip.column);
            }
            for strip in strips.iter_mut() {
                if rhs_in_place {
                    strip.rhs = (rhs.at(0, strip.start), rhs.bytes(rhs.rows.stride));
                    continue;
                }
                let columns = rhs.columns.slice(strip.start..strip.start + strip.width);
                let (source, packed) = (Grid { columns, ..rhs }, packed(strip));
                strip.rhs = (packed.base, packed.bytes(packed.rows.stride) / parts as isize);
                // SAFETY: the tile holds every strip.
                unsafe {
                    transfer.copy(packed, source, ahead_for_packing(source));
                    if let Some(turn_rows) = leaves.turn_rows {
                        let width = strip.width.next_multiple_of(leaves.lanes);
                        turn_rows(transfer.simd, packed.base, [depth, width]);
                    }
                }
            }
            let lhs_base = lhs.base.wrapping_offset(lhs.bytes(lhs.columns.at(0)));
            for row in (0..rows).step_by(ROWS) {
                job.rows = ROWS.min(rows - row);
                let mut out_rows = [std::ptr::null_mut(); ROWS];
                for (i, out_row) in out_rows.iter_mut().enumerate() {
                    let row = row + i.min(job.rows - 1);
                    job.lhs[i] = lhs_base.wrapping_offset(lhs.rows.at(row) * size as isize);
                    *out_row = out.base.wrapping_offset(out.bytes(out.rows.at(row)));
                }
                for (index, strip) in strips.iter().enumerate() {
                    // Asked for any sooner, the next rows would push these out of the cache.
                    job.lhs_ahead = if index + 1 == strips.len() { next_rows } else { 0 };
                    (job.width, job.rhs, job.rhs_step) =
                        (parts * strip.width, strip.rhs.0, strip.rhs.1);
                    let kernel = strip.kernels[usize::from(job.rows > LOW_ROWS)];
                    if let Some(narrow) = narrowing {
                        let ahead = out.bytes(out.rows.stride * ROWS as isize);
                        // SAFETY: as below, and the job's rows are the stage's.
                        unsafe {
                            kernel(&job);
                            narrow(&job, &out_rows, [strip.column, ahead]);
                        }
                        continue;
                    }
                    job.out = out_rows.map(|row| row.wrapping_offset(strip.column));
                    job.out_ahead = strip.out_ahead;
                    job.bypasses = bypasses
                        && job
                            .out
                            .iter()
                            .fold(strip.width * size, |all, row| all | row.addr())
                            .is_multiple_of(CACHE_LINE);
                    // SAFETY: the strip is contiguous in the output and in what `job.rhs` names.
                    unsafe { kernel(&job) };
                    if replays {
                        recorded.push((kernel, job));
                    }
                }
            }
        }
    }
    for batch in (1..block.batches[OUT].len).take_while(|_| replays) {
        let moved = |operand: usize| {
            let batches = &block.batches[operand];
            block.grids[operand].bytes(batches.at(batch) - batches.at(batch - 1))
        };
        let (lhs, rhs, out) = (moved(LHS), moved(RHS), moved(OUT));
        for (kernel, job) in &mut recorded {
            job.lhs.iter_mut().for_each(|row| *row = row.wrapping_offset(lhs));
            job.rhs = job.rhs.wrapping_offset(rhs);
            job.out.iter_mut().for_each(|row| *row = row.wrapping_offset(out));
            // SAFETY: as for the first batch.
            unsafe { kernel(job) };
        }
    }
}

/// Of rows of so many elements of `size` bytes. An extra line keeps long ones out of each other's cache sets.
pub fn packed_pitch(len: usize, size: usize) -> usize {
    let line = CACHE_LINE / size;
    len.next_multiple_of(line) + if len >= 128 { line } else { 0 }
}

/// A few lines further along whichever dimension is not the contiguous one.
pub fn ahead_for_packing(grid: Grid) -> isize {
    grid.bytes(if grid.columns.stride == 1 {
        8 * grid.rows.stride
    } else {
        16 * grid.columns.stride
    })
}
