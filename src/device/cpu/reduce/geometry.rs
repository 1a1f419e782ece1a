//! How a reduction is laid onto lanes and cut into tasks: a pure function of its shape and the kind of CPU.
//!
//! Rows that are long enough are reduced along memory. Every other shape becomes "reduce a matrix down
//! its columns".

use super::super::cast::same_bits;
use super::super::cut::Cut;
use super::super::prefetch::{Reading, reading};
use super::block::turn;
use super::lanes::{GROUP, LANES, LaneFold, MOST_LANES};
use super::pieces::FirstPass;
use super::strands::STRANDS;
use super::widening;
use crate::program::{Fold, Reduce};
use crate::tensor::{Axes, Axis, DType};

/// Fewer lanes than this do not fill the vector loops.
pub const WIDE: usize = 64;
/// Shorter rows are cheaper to transpose than to join across a vector.
pub const LONG_ROW: usize = 80;
/// The same, for a row that has to be wrapped into a matrix and merged across.
const WRAPPED_ROW: usize = 256;
/// The bytes of states that stay in the first-level cache while rows go by.
const CACHED_STATES: usize = 12 << 10;
/// Down so many rows, reading longer stretches of each gains more than keeping the states there.
const TALL: usize = 512;
/// Elements in a task, unless a single tile has more.
const TASK_ELEMENTS: usize = 1 << 16;
/// Reduced axes are cut until there are about this many tasks.
const ENOUGH_TASKS: usize = 64;
/// Past this many tasks, a part has to pay for the states that it leaves, which are slow to store and merge.
const FEW_TASKS: usize = 16;
/// It then reads at least this multiple of their bytes.
const PART_PER_STATE: usize = 256;
/// A fold with no larger a state outruns memory.
const LIGHT_STATE: usize = 16;
/// A tensor of this size comes from there.
const UNCACHED_BYTES: usize = 8 << 20;
/// Most of a smaller tensor is still in the cache that the cores share.
const SHARED_CACHE_BYTES: usize = 30 << 20;
/// With shorter rows, joining across a vector takes longer than reading them. By hand, a quarter of this does.
const SPREAD_ROW_BYTES: usize = 2048;
/// A group of shorter rows stays in the first-level cache from when it is prefetched.
const SINGLE_ROW_BYTES: usize = 1024;

/// The lanes of a tile are `[strip][phase][column]`. A strip is `width` neighbouring outputs, and
/// its lanes take `phases` consecutive positions of the reduced axes at a time.
#[derive(Clone, Debug)]
pub struct Geometry {
    /// In the order of memory.
    pub kept: Axes<3>,
    pub reduced: Axes<2>,
    /// Whether each output has one lane, which takes whole runs of the innermost reduced axis.
    pub along_rows: bool,
    /// Whether several of those runs are read in turn.
    pub spreads_rows: bool,
    /// Whether a tile's rows are whole and follow each other, and are best taken singly.
    pub row_by_row: bool,
    /// Whether items are gathered, so that outputs lie side by side.
    pub gathers: bool,
    pub width: usize,
    /// A power of two.
    pub phases: usize,
    /// Outputs come in this many equal bands, and no tile spans two.
    pub bands: usize,
    /// The tiles of one band.
    pub tiles: Cut,
    pub parts: Cut,
}

impl Geometry {
    /// `sums_rows` says that `RowSums` can take the innermost reduced axis.
    pub fn new(pass: &FirstPass, step: &Reduce, fold: &dyn LaneFold, sums_rows: bool) -> Self {
        let FirstPass { kept, reduced, pieces: [pieces, _] } = pass;
        let ordered = step.method.fold.gives_position();
        let is_plain = same_bits(step.input.dtype, fold.item())
            && step.mask.is_none()
            && !step.method.magnitude;
        let kept = kept.in_order_of(0);
        let reduced = if ordered { reduced.clone() } else { reduced.in_order_of(0) };
        let (outputs, length) = (kept.count(), reduced.count());
        let Axis { len: across, strides: [kept_stride, ..] } = kept.inner();
        let Axis { len: along, strides: [reduced_stride, _] } = reduced.inner();
        let turn = turn(fold.item().size());

        let rows_are_finer = outputs == 1 || reduced_stride.abs() < kept_stride.abs();
        let cached_lanes = LANES.min((CACHED_STATES / fold.state_bytes()).next_multiple_of(WIDE));
        let (mut bands, mut row_by_row, mut gathers) = (1, false, false);
        let (width, phases, strips);
        let long_row = if sums_rows { widening::STEP + 1 } else { LONG_ROW.max(2 * turn) };
        let along_rows = rows_are_finer
            && (sums_rows || fold.takes_runs(step.mask.is_some()))
            && along >= long_row
            && (along >= LONG_ROW || outputs >= WIDE);
        let phases_for = |width| phases_for(width, turn);
        // As many as leave a short slab two groups of rows. One too long for a formula gets enough not to be gathered.
        let most_phases =
            (along / (2 * GROUP)).max(if along >= WRAPPED_ROW { WIDE / 2 } else { 1 });
        let slab_phases = phases_for(across.min(WIDE)).min(1 << most_phases.ilog2());
        if along_rows {
            (width, phases, strips) = (1, 1, LANES);
        } else if rows_are_finer && along >= WRAPPED_ROW {
            // Long rows, each wrapped into a matrix.
            (width, phases, strips) = (1, WIDE / 2, 2 * LANES / WIDE);
        } else if kept_stride == 1 && across >= WIDE {
            // Wide columns.
            bands = outputs / across;
            // Each part of a `logsumexp` starts with peaks that keep moving, so it is better cut into tiles.
            let is_tall = is_plain
                && step.method.fold != Fold::LogSumExp
                && !is_in_shared_cache(step, fold)
                && length >= TALL
                && outputs * length >= TALL * MOST_LANES;
            // Whole rows make longer streams, but leave the tasks to the parts alone.
            let takes_whole_rows =
                across <= MOST_LANES && length >= 4 * TALL && reading() == Reading::LoadedStreams;
            row_by_row = is_plain
                && reduced_stride == across as isize
                && along >= 2 * GROUP
                && (is_tall || bands >= FEW_TASKS)
                && gains_from_single_rows(step, fold, across);
            let most = match is_tall {
                _ if row_by_row => MOST_LANES,
                false => cached_lanes,
                true if takes_whole_rows => MOST_LANES,
                true => cached_lanes * (MOST_LANES / LANES),
            };
            (width, phases, strips) = (tile_width(across, most, pieces.run()), 1, 1);
        } else if kept_stride == 1
            && reduced_stride == across as isize
            && along >= 2 * GROUP
            && across * slab_phases >= (2 * turn).min(WIDE)
        {
            // Narrow columns, whose rows follow each other in memory.
            (width, phases) = (across, slab_phases);
            strips = LANES / (width * phases);
        } else {
            // Short rows and separated axes.
            gathers = true;
            let span = if rows_are_finer { along } else { length.min(16) };
            width = (stage_items(fold.item()) / span)
                .next_multiple_of(turn.max(32))
                .clamp(32, cached_lanes)
                .min(outputs);
            let phased =
                width == outputs && width < WIDE && length >= 2 * GROUP * phases_for(width);
            (phases, strips) = (if phased { phases_for(width) } else { 1 }, 1);
        }

        // Tiles of long strips are kept small, so that there are enough of them to share.
        let span = if along_rows { along } else { length };
        // Narrow items, NaN and exponentials keep the loop behind memory. Row sums have a loop of their own.
        let spreads_rows = along_rows
            && reading() == Reading::LoadedStreams
            && is_plain
            && !(sums_rows || step.method.skip_nan)
            && fold.item().size() >= 4
            && step.method.fold != Fold::LogSumExp
            && is_uncached(step, fold)
            && match along * fold.item().size() {
                bytes if fold.runs_by_hand() => bytes >= SPREAD_ROW_BYTES / 4,
                bytes => bytes >= SPREAD_ROW_BYTES && fold.state_bytes() <= LIGHT_STATE,
            };
        let most_strips = match spreads_rows {
            // A task's worth for each stream.
            true => TASK_ELEMENTS / span * STRANDS,
            false => TASK_ELEMENTS.div_ceil(width * span),
        };
        let strips = strips.min(most_strips).max(1);
        let tiles = Cut::every(outputs / bands, width * strips);
        let tile_elements = tiles.step * length;
        let wanted = ENOUGH_TASKS.div_ceil(bands * tiles.count());
        let parts = wanted.min(tile_elements / TASK_ELEMENTS).min(length / (16 * GROUP * phases));
        let cheap_parts = length * step.input.dtype.size() / (PART_PER_STATE * fold.state_bytes());
        let parts = parts.min(cheap_parts.max(FEW_TASKS.div_ceil(bands * tiles.count())));
        let unit = match along_rows {
            true if along <= TASK_ELEMENTS => along,
            true => 1024,
            false => GROUP * phases,
        };
        let parts = Cut::into_pieces(length, parts, unit);
        Self {
            kept,
            reduced,
            along_rows,
            spreads_rows,
            row_by_row,
            gathers,
            width,
            phases,
            bands,
            tiles,
            parts,
        }
    }

    pub fn tile_count(&self) -> usize {
        self.bands * self.tiles.count()
    }

    /// Tiles that one task takes.
    pub fn tiles_per_task(&self) -> Cut {
        Cut::every(self.tile_count(), TASK_ELEMENTS / (self.tiles.step * self.parts.step))
    }

    /// The outputs of a tile, as turns of `kept`.
    pub fn outputs(&self, tile: usize) -> std::ops::Range<usize> {
        self.tiles.repeated_piece(tile)
    }
}

/// On a CPU that reads one stream best, whether the fold is quicker than its items can be read.
pub fn waits_for_memory(step: &Reduce, fold: &dyn LaneFold) -> bool {
    fold.state_bytes() <= LIGHT_STATE && !is_in_shared_cache(step, fold)
}

/// On a CPU that reads one stream best, for dense rows of so many columns. Products and narrower items have too much
/// work for each state, and the positions of integers have a loop that takes whole groups.
fn gains_from_single_rows(step: &Reduce, fold: &dyn LaneFold, across: usize) -> bool {
    let size = fold.item().size();
    reading() == Reading::InOrder
        && waits_for_memory(step, fold)
        && !(step.method.skip_nan || step.method.fold == Fold::Product)
        && (fold.item().is_inexact() || !step.method.fold.gives_position())
        && size >= 4
        && (SINGLE_ROW_BYTES / size..=MOST_LANES).contains(&across)
}

fn is_uncached(step: &Reduce, fold: &dyn LaneFold) -> bool {
    step.kept.count() * step.reduced.count() >= UNCACHED_BYTES / fold.item().size()
}

/// On a CPU that reads one stream best. What saves it a tenth from memory costs it a quarter from there.
fn is_in_shared_cache(step: &Reduce, fold: &dyn LaneFold) -> bool {
    reading() == Reading::InOrder
        && step.kept.count() * step.reduced.count() < SHARED_CACHE_BYTES / fold.item().size()
}

/// Items in the tile through which elements pass when they cannot be folded where they lie.
pub fn stage_items(item: DType) -> usize {
    (16 << 10) / item.size().min(4)
}

/// For so many columns `across`, in even tiles of at most `most`. Each holds whole runs, and is as near to whole
/// vectors as that allows.
fn tile_width(across: usize, most: usize, run: usize) -> usize {
    let runs_to_vectors = WIDE >> run.trailing_zeros().min(WIDE.ilog2());
    let unit = run * runs_to_vectors.min(1 << (most / 2 / run).max(1).ilog2());
    let most = if across <= most { most } else { most.max(unit) / unit * unit };
    Cut::evenly(across, most, unit).step
}

/// The least power of two that makes `width` columns a whole number of vectors, and wide.
fn phases_for(width: usize, turn: usize) -> usize {
    let whole = turn >> width.trailing_zeros().min(turn.ilog2());
    WIDE.div_ceil(width).next_power_of_two().max(whole).min(1 << (LANES / width).ilog2())
}
