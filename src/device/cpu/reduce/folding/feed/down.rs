//! Feeds a matrix to a lane for each of its columns.

use std::ops::Range;

use super::super::super::super::Frame;
use super::super::super::super::cast::same_bits;
use super::super::super::super::cut::chunks;
use super::super::super::super::grid::{Grid, Line};
use super::super::super::super::prefetch::{FAR, STREAM_AHEAD, takes_streams};
use super::super::super::super::scratch::Scratch;
use super::super::super::super::simd::Level;
use super::super::super::block::{Block, Pace, Rows};
use super::super::super::geometry::{Geometry, stage_items, waits_for_memory};
use super::super::super::lanes::{GROUP, States};
use super::super::Reduction;
use super::{SPREAD_AHEAD, STRETCH, Stages, is_stream};
use crate::tensor::{Axes, DType};

/// Narrower rows are cheaper to mask than to copy one by one.
const WORTH_PICKING: usize = 32;
/// With more runs to an output, most are better prefetched while the one before is read.
const FEW_RUNS: usize = 4;
/// The fewest bytes in each stream of a spread block.
const SPREAD_STREAM: isize = 8 << 10;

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
    let Reduction {
        step, geometry: Geometry { width, phases, reduced: joint, .. }, reduced, ..
    } = reduction;
    let Scratch {
        tiles,
        tables: [output_table, position_table, mask_outputs, mask_positions, picked, ..],
        spare,
    } = scratch;
    let all_columns = Line::new(&reduction.kept[0], outputs.clone(), output_table);
    let mask = step.mask.map(|place| (place, Line::new(&reduction.kept[2], outputs, mask_outputs)));
    let width = all_columns.len.min(*width);
    let lanes = width * phases;
    let (inner, item) = (joint.inner(), reduction.fold.item());
    let [stride, mask_stride] = inner.strides;

    // Whole runs of the innermost reduced axis are matrices with contiguous rows.
    let is_matrix = |columns: Line, stride: isize| {
        (width == 1
            || chunks(0..columns.len, width).all(|strip| columns.slice(strip).is_contiguous()))
            && (*phases == 1 || stride == width as isize)
            && inner.len >= 2 * phases
    };
    let in_runs = is_matrix(all_columns, stride);
    // A mask that lets whole rows through is applied by leaving the others out.
    let picks_rows = mask.is_some_and(|(_, columns)| columns.is_strided() && columns.stride == 0)
        && *phases == 1
        && width == all_columns.len
        && width >= WORTH_PICKING
        && in_runs
        && !step.method.fold.gives_position();
    let in_place = in_runs && same_bits(step.input.dtype, item) && !step.method.magnitude;
    let mask_in_place = picks_rows
        || mask.is_none_or(|(_, columns)| {
            in_runs && is_matrix(columns, mask_stride) && !step.method.skip_nan
        });
    // The baseline reads as Intel's cores like, so that any machine can test that way.
    let takes_streams = takes_streams() || reduction.tuning.simd.level() == Level::Baseline;
    let may_spread = reduction.tuning.prefetch
        && takes_streams
        && in_place
        && mask_in_place
        && !picks_rows
        && !step.method.fold.gives_position();
    let pace = match !takes_streams && in_place && waits_for_memory(step, &*reduction.fold) {
        true if reduction.geometry.row_by_row => Pace::RowByRow,
        true => Pace::HeldBack,
        false => Pace::Free,
    };
    let group = GROUP * phases;
    let most = if in_place && mask_in_place {
        STRETCH / all_columns.len
    } else {
        stage_items(item) / width
    };
    let most = most.next_multiple_of(group).max(group);
    let mut stages = Stages::new(reduction, [in_place, mask_in_place], most * width, tiles, spare);

    let mut start = positions.start;
    while start < positions.end && !frame.cancel.is_set() {
        let run_end = if in_runs { (start / inner.len + 1) * inner.len } else { usize::MAX };
        let length = if in_runs { most.max(STRETCH / all_columns.len) } else { most };
        let stretch = start..positions.end.min(run_end).min(start + length);
        start = stretch.end;
        let mut rows = Line::new(&reduced[0], stretch.clone(), position_table);
        let mut all_masks = mask.map(|(place, columns)| {
            let rows = Line::new(&reduced[1], stretch.clone(), mask_positions);
            Grid { base: frame.address(place), dtype: DType::Bool, rows, columns }
        });
        if let Some(masks) = all_masks.take_if(|_| picks_rows) {
            // With no branch, which a scattered mask would often mislead.
            let mut count = 0;
            picked.resize(rows.len, 0);
            for row in 0..rows.len {
                picked[count] = rows.at(row);
                // SAFETY: the mask lies in its buffer.
                count += usize::from(unsafe { *masks.at(row, 0) } != 0);
            }
            picked.truncate(count);
            rows = Line::listed(picked, rows.stride);
        }
        for (strip, columns) in chunks(0..all_columns.len, width).enumerate() {
            let masks =
                all_masks.map(|all| Grid { columns: all.columns.slice(columns.clone()), ..all });
            let columns = all_columns.slice(columns);
            let source =
                Grid { base: frame.address(step.input), dtype: step.input.dtype, rows, columns };
            let row_bytes = source.bytes(lanes as isize);
            let is_spread = may_spread && row_bytes * (rows.len / group) as isize >= SPREAD_STREAM;
            let near = match is_spread {
                _ if !reduction.tuning.prefetch => 0,
                true => {
                    source.bytes(rows.stride) * *phases as isize * (SPREAD_AHEAD / row_bytes).max(1)
                }
                false => distance_ahead(
                    source,
                    in_runs,
                    &reduced[0],
                    if in_place { GROUP } else { most },
                ),
            };
            let is_far =
                near != 0 && in_runs && !is_spread && !picks_rows && is_stream(source, reduction);
            let ahead = if is_far { FAR } else { near };
            let lanes = Lanes { reduction, states, at: strip * lanes, width, is_spread, pace };
            if picks_rows && in_place {
                let base = Grid { rows: Line::strided(1, rows.stride), ..source };
                // SAFETY: each row that was picked is contiguous, and lies in its buffer.
                unsafe { lanes.absorb(stages.items(base, ahead), None, (rows.len, picked), 0) };
                continue;
            }
            for slab in chunks(0..rows.len, most) {
                let cut = |grid| Grid::with_rows(grid, slab.clone());
                let mask_ahead = near / source.dtype.size() as isize;
                // SAFETY: the stages hold `most` rows, and the grids lie in their buffers. Rows that
                // are read in place are contiguous, and follow each other if there are phases.
                unsafe {
                    let items = stages.items(cut(source), ahead);
                    let counted = masks.map(|masks| stages.mask(cut(masks), mask_ahead, items));
                    lanes.absorb(items, counted, (slab.len(), &[]), stretch.start + slab.start);
                }
            }
        }
    }
}

/// How far ahead of `source` the elements lie that are wanted next, when so many rows are read `at_once`.
fn distance_ahead(source: Grid, in_runs: bool, reduced: &Axes<1>, at_once: usize) -> isize {
    let Grid { rows, columns, .. } = source;
    if in_runs {
        let row_bytes = source.bytes(columns.len as isize);
        if reduced.count() < 2 * GROUP {
            // With so few rows, what comes next is their next tile.
            return row_bytes;
        }
        source.bytes(rows.stride) * (STREAM_AHEAD / row_bytes).max(at_once as isize)
    } else if (2..=FEW_RUNS).contains(&reduced.outer().count()) {
        // With so few runs, what comes next is their next tile.
        source.bytes(columns.at(columns.len - 1) - columns.at(0) + columns.stride)
    } else if let [.., outer, _] = reduced[..] {
        // The same columns of the next run.
        source.bytes(outer.strides[0])
    } else if rows.stride.abs() < columns.stride.abs() {
        // The same rows of the next tile.
        source.bytes(columns.stride * columns.len as isize)
    } else {
        source.bytes(rows.stride * rows.len as isize)
    }
}

/// The lanes of one strip.
struct Lanes<'a> {
    reduction: &'a Reduction,
    states: States,
    at: usize,
    width: usize,
    is_spread: bool,
    pace: Pace,
}

impl Lanes<'_> {
    /// Absorbs `rows` rows of `width` items, the first being at `position`.
    unsafe fn absorb(
        &self,
        items: Rows,
        mask: Option<Rows>,
        (rows, picked): (usize, &[isize]),
        position: usize,
    ) {
        let Reduction { fold, geometry, phases, .. } = self.reduction;
        let (whole, left) = (rows / geometry.phases, rows % geometry.phases);
        let joined = |rows: Rows| rows.joined(geometry.phases);
        let block = Block {
            items: joined(items),
            mask: mask.map(joined),
            rows: whole,
            picked,
            is_spread: self.is_spread,
            cuts_rows: false,
            pace: self.pace,
            width: self.width * geometry.phases,
            position: position as i64,
            spacing: geometry.phases as i64,
            phases,
        };
        // SAFETY: as the caller promises. The last few rows make one short row of lanes.
        unsafe {
            fold.absorb(self.states, self.at, &block);
            if left > 0 {
                fold.absorb(
                    self.states,
                    self.at,
                    &Block { width: self.width * left, ..block.row(whole) },
                );
            }
        }
    }
}
