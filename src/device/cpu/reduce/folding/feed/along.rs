//! Feeds rows to lanes of their own.

use std::ops::Range;

use super::super::super::super::Frame;
use super::super::super::super::cast::same_bits;
use super::super::super::super::cut::{Cut, chunks};
use super::super::super::super::grid::{Grid, Line};
use super::super::super::super::prefetch::{FAR, STREAM_AHEAD};
use super::super::super::super::scratch::Scratch;
use super::super::super::block::{Block, Pace};
use super::super::super::geometry::stage_items;
use super::super::super::lanes::States;
use super::super::super::strands::STRANDS;
use super::super::Reduction;
use super::{SPREAD_AHEAD, STRETCH, Stages, is_stream};
use crate::tensor::{Axis, DType};

/// A row that is long enough to be several streams.
const LONG_ROW_BYTES: usize = 64 << 10;

/// # Safety
/// As [`absorb_tile`](super::absorb_tile).
pub unsafe fn absorb(
    reduction: &Reduction,
    states: States,
    outputs: Range<usize>,
    positions: Range<usize>,
    frame: &Frame,
    scratch: &mut Scratch,
) {
    let Reduction { step, geometry, fold, row_sums, kept, tuning, .. } = reduction;
    let Scratch { tiles, tables: [item_table, mask_table, ..], spare } = scratch;
    let Axis { len: along, strides } = geometry.reduced.inner();
    let items = Line::new(&kept[0], outputs.clone(), item_table);
    let masks = Line::new(&kept[2], outputs, mask_table);
    let is_item = same_bits(step.input.dtype, fold.item()) && !step.method.magnitude;
    // A mask that is constant along a row is applied by leaving the row out.
    let (picks_rows, mask) =
        (step.mask.filter(|_| strides[1] == 0), step.mask.filter(|_| strides[1] != 0));
    let in_place = [
        strides[0] == 1 && (is_item || row_sums.is_some()),
        mask.is_none() || (strides[1] == 1 && !step.method.skip_nan),
    ];
    let most = if in_place == [true; 2] { STRETCH } else { stage_items(fold.item()) };
    let mut stages = Stages::new(reduction, in_place, most, tiles, spare);

    let mut start = positions.start;
    while start < positions.end && !frame.cancel.is_set() {
        let left = positions.end.min((start / along + 1) * along) - start;
        let (stretch, offsets) =
            (Cut::evenly(left, STRETCH, 64).step, geometry.reduced.offsets(start));
        let pieces = Cut::evenly(stretch, most, 64);
        let counts = |slab: &Range<usize>| {
            let flag =
                |place| frame.address(place).wrapping_offset(masks.at(slab.start) + offsets[1]);
            // SAFETY: the mask lies in its buffer.
            picks_rows.is_none_or(|place| unsafe { *flag(place) } != 0)
        };
        // In all tiles or in none, so that equal rows have equal results.
        let cuts_rows = geometry.spreads_rows
            && geometry.tiles.step < STRANDS
            && pieces.step * fold.item().size() >= LONG_ROW_BYTES
            && !step.method.fold.gives_position();
        let at_once = if picks_rows.is_some() { 1 } else { most / pieces.step };
        let slabs = items.common_runs(masks).flat_map(|run| chunks(run, at_once)).filter(counts);
        // A row that is longer than a stage is finished before the next, so that prefetching finds what is wanted.
        for (slab, piece) in slabs.flat_map(|slab| {
            chunks(0..stretch, pieces.step).map(move |piece| (slab.clone(), piece))
        }) {
            let width = piece.len();
            let grid = |base, dtype, rows: Line<'_>, operand: usize| {
                let (first, rows) = (rows.at(slab.start), Line::strided(slab.len(), rows.stride));
                let columns = Line::strided(width, strides[operand]);
                Grid { base, dtype, rows, columns }
                    .shifted(first + offsets[operand] + piece.start as isize * strides[operand])
            };
            let source = grid(frame.address(step.input), step.input.dtype, items, 0);
            let mask = mask.map(|place| grid(frame.address(place), DType::Bool, masks, 1));
            let is_spread = cuts_rows
                || geometry.spreads_rows && is_stream(source, reduction) && slab.len() >= STRANDS;
            let ahead = |grid, in_place| match in_place {
                _ if !tuning.prefetch => 0,
                _ if is_spread => SPREAD_AHEAD,
                _ if picks_rows.is_none() && is_stream(grid, reduction) => FAR,
                true => distance_ahead(grid),
                false => {
                    Grid::bytes(&grid, (slab.len() * width) as isize).max(distance_ahead(grid))
                }
            };
            // SAFETY: the grids lie in their buffers, and have at most `most` elements.
            unsafe {
                let items = stages.items(source, ahead(source, in_place[0]));
                let block = Block {
                    items,
                    mask: mask.map(|mask| stages.mask(mask, ahead(mask, in_place[1]), items)),
                    rows: slab.len(),
                    width,
                    picked: &[],
                    is_spread,
                    cuts_rows,
                    pace: Pace::Free,
                    position: (start + piece.start) as i64,
                    spacing: 0,
                    phases: &[],
                };
                match row_sums {
                    Some(sums) => sums.absorb(states, slab.start, &block),
                    None => fold.absorb_along(states, slab.start, &block),
                }
            }
        }
        start += stretch;
    }
}

/// Further along the row, unless rows are short and lie apart.
fn distance_ahead(grid: Grid) -> isize {
    let (pitch, row_bytes) = (grid.bytes(grid.rows.stride), grid.bytes(grid.columns.len as isize));
    match grid.rows.len > 1 && pitch != row_bytes && row_bytes < STREAM_AHEAD {
        true => pitch * (STREAM_AHEAD / row_bytes),
        false => STREAM_AHEAD,
    }
}
