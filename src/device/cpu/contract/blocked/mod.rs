//! Matrix products, cut into tiles of the result and blocks of the depth.

mod tile;

use super::super::bypass::LEAST_RUN_BYTES;
use super::super::cast::same_bits;
use super::super::cut::Cut;
use super::super::scratch::Tile;
use super::super::transfer::Transfer;
use super::super::{Launch, Tuning};
use super::block::{Block, FEW_ROWS};
use super::leaves::{Leaves, ROWS};
#[cfg(target_arch = "x86_64")]
use super::pairs;
use super::symmetry::Comparison;
use super::weave::{woven, woven_in_runs};
use super::{library, panels, parts_for, passing};
use crate::device::lowering::Lowering;
use crate::program::{Contract, LHS, OUT, Place, RHS};
use crate::tensor::{Axes, Axis};

/// Of a depth over which narrow or ragged panels cost more than copying the result.
const DEEP_BYTES: usize = 512;
/// Of the right operand in one tile of a shallower product.
const SHALLOW_BLOCK_BYTES: usize = 128 << 10;
/// Between rows of the result.
const FAR_BYTES: usize = 1024;
const TASK_PRODUCTS: usize = 1 << 20;

pub struct Blocked {
    places: [Place; 3],
    tuning: Tuning,
    leaves: Leaves,
    use_library: bool,
    multiply: unsafe fn(&Block, &Leaves, &mut [Tile], &mut Transfer),
    /// Each as the three operands see it.
    batch: [Axes<1>; 3],
    rows: [Axes<1>; 3],
    columns: [Axes<1>; 3],
    depth: [Axes<1>; 3],
    /// Parts of the depth, batches, rows and columns.
    cuts: [Cut; 4],
    block_depth: usize,
    /// Whether sums go straight to the output, or gather in a tile first.
    in_place: bool,
    bypasses: bool,
    /// If the result may prove to be symmetric.
    comparison: Option<Comparison>,
}

impl Blocked {
    pub fn parts(step: &Contract) -> Cut {
        let (rows, columns) = (step.rows.count(), step.columns.count());
        let tiles = step.batch.count() * rows.div_ceil(128) * columns.div_ceil(128);
        let tiles = if rows.min(columns) <= FEW_ROWS { tiles.div_ceil(8) } else { tiles };
        parts_for(step.depth.count(), tiles, (TASK_PRODUCTS / (rows * columns)).clamp(1024, 16384))
    }

    pub fn lower(step: &Contract, parts: Cut, tuning: Tuning, lowering: &mut Lowering<Launch>) {
        let mut kernel = Self::new(step, parts, tuning);
        // In a complex product or the library's, an element and its mirror image may be rounded differently.
        let mirrors_exactly = !kernel.leaves.dtype.is_complex() && !kernel.use_library;
        if mirrors_exactly && kernel.rows[LHS] == kernel.columns[RHS] {
            kernel.comparison = Comparison::lower(step, tuning, lowering);
        }
        let truths = kernel.comparison.map(|own| own.truths);
        lowering.push(Launch::new(kernel, tuning), &step.places, truths);
    }

    /// For a step that [`passing`] has oriented. A tile has all the rows.
    pub fn passing(step: &Contract, parts: Cut, tuning: Tuning) -> Self {
        let leaves = Leaves::reading(step, tuning.simd).expect("the step was oriented");
        let (batch, rows) = (step.batch.in_order_of(OUT), step.rows.count());
        let columns = passing::tiles(step, parts, &leaves, tuning.threads);
        let batches = Cut::every(batch.count(), TASK_PRODUCTS / (rows * columns.step) / parts.step);
        Self {
            places: step.places,
            tuning,
            leaves,
            use_library: false,
            multiply: passing::multiply,
            batch: batch.of_each(),
            rows: step.rows.in_order_of(LHS).of_each(),
            columns: step.columns.of_each(),
            depth: step.depth.of_each(),
            cuts: [parts, batches, Cut::every(rows, rows), columns],
            block_depth: passing::block_depth(rows, parts),
            in_place: same_bits(leaves.dtype, step.places[OUT].dtype)
                && step.columns.inner().strides[OUT] == 1,
            bypasses: false,
            comparison: None,
        }
    }

    fn new(step: &Contract, parts: Cut, tuning: Tuning) -> Self {
        let mut leaves = Leaves::new(step.accumulator(), tuning.simd);
        let sizes = [&step.rows, &step.columns, &step.depth].map(|axes| axes.count());
        let use_library = library::is_better(leaves.dtype, tuning.simd, sizes);
        if leaves.dtype.is_complex()
            && library::repays_packing(sizes)
            && !library::is_thin(sizes)
            && !use_library
        {
            leaves = leaves.with_real_panels(tuning.simd);
        }
        let step = &if wants_transposing(step, &leaves) { step.transposed() } else { step.clone() };
        let (m, n, k) = (step.rows.count(), step.columns.count(), parts.step);
        let size = leaves.dtype.size();
        if m <= FEW_ROWS / 2 && step.columns.finest_stride(RHS) == 1 {
            // So few rows do not repay packing for the real panels.
            leaves = Leaves::new(leaves.dtype, tuning.simd);
        }

        // Whichever of two operands moves more bytes decides the order of the axes that they share.
        // Gathering the right operand costs several times as much as transposing the result.
        let most_depth = if step.columns.finest_stride(RHS) == 1 { m / 4 } else { 8 * m };
        let by_out = step.columns.finest_stride(OUT) == 1 && k <= most_depth;
        let columns = if by_out {
            woven(&step.columns, OUT, RHS)
        } else {
            woven_in_runs(&step.columns, RHS, OUT, if m <= FEW_ROWS { 128 } else { 64 })
        };
        let rows_lie_apart =
            step.rows.finest_stride(LHS) >= 16 && step.rows.finest_stride(OUT) == 1;
        let rows = if n > k || rows_lie_apart {
            woven(&step.rows, OUT, LHS)
        } else {
            step.rows.in_order_of(LHS)
        };
        let depth =
            if 4 * m >= n { woven(&step.depth, LHS, RHS) } else { woven(&step.depth, RHS, LHS) };
        let batch = step.batch.in_order_of(OUT);

        let out_run = columns.of(OUT).inner();
        let is_deep = k * size >= DEEP_BYTES;
        let least_run = if is_deep && !out_run.len.is_multiple_of(leaves.panel_width()) {
            2 * leaves.panel_width()
        } else {
            leaves.lanes
        };
        // A right operand that is read once, row by row, is best read in long rows and few at a time.
        let streams = m <= FEW_ROWS && columns.of(RHS).inner().strides == [1] && n * size > 1024;
        let block_depth =
            Cut::evenly(k, if streams { 16 } else { (2048 / size).min(384) }, 16).step;
        // Sums are narrowed only once they are whole.
        if k <= block_depth {
            leaves = leaves.storing(step.places[OUT].dtype, tuning.simd);
        }
        let in_place = (same_bits(leaves.dtype, step.places[OUT].dtype)
            || leaves.narrowing.is_some())
            && out_run.strides == [1]
            && (out_run.len == n || out_run.len >= least_run);
        let (most_rows, most_columns) = match (streams, in_place) {
            (true, _) => (FEW_ROWS, 8192 / size),
            // Writing the result is then much of the work, and is quickest in long rows.
            (false, true) if !is_deep && n > 256 && !use_library => {
                (192, (SHALLOW_BLOCK_BYTES / k).min(16384) / size)
            }
            (false, true) => (528, 256),
            (false, false) if k > 256 => (264, 1024 / size),
            (false, false) => (96, 2048 / size),
        };
        let unit = if out_run.len < n && out_run.len <= most_columns && in_place {
            out_run.len
        } else if columns.of(RHS).inner().strides == [1]
            && out_run.len < n
            && 8 * out_run.len <= most_columns
        {
            // Whole runs, and enough of them to be transposed together.
            8 * out_run.len
        } else {
            leaves.panel_width()
        };
        let mut row_cut = Cut::evenly(m, most_rows, ROWS);
        let mut column_cut = Cut::evenly(n, most_columns, unit);
        // Our own kernels give the same bits however the result is tiled. The library's may not.
        let enough = if use_library {
            8
        } else if tuning.threads > 1 {
            2 * tuning.threads
        } else {
            1
        };
        let tiles = |rows: Cut, columns: Cut| {
            parts.count() * batch.count() * rows.count() * columns.count()
        };
        // Each tile packs its own columns, but rows that lie along the depth are read where they are.
        let rows_are_free = matches!(depth.of(LHS)[..], [Axis { strides: [1], .. }])
            && same_bits(step.places[LHS].dtype, leaves.dtype)
            && !use_library;
        while tiles(row_cut, column_cut) < enough {
            let (may_cut_rows, may_cut_columns) =
                (row_cut.step > 8 * ROWS, column_cut.step >= 2 * unit.max(64));
            let prefers_rows = !rows_are_free && row_cut.step * 2 >= column_cut.step;
            if may_cut_rows && (prefers_rows || !may_cut_columns) {
                row_cut = Cut::into_pieces(m, 2 * row_cut.count(), ROWS);
            } else if may_cut_columns {
                column_cut = Cut::into_pieces(n, 2 * column_cut.count(), unit);
            } else {
                break;
            }
        }
        let area = row_cut.step.max(ROWS) * column_cut.step.max(leaves.lanes);
        let batch_cut = Cut::every(batch.count(), TASK_PRODUCTS / area / k.max(16));

        // A narrow panel stores a line to each of its rows in turn. If those are far apart, and long
        // enough to be prefetched, that is quicker through the caches.
        let scatters_lines = leaves.panel_width() * size < LEAST_RUN_BYTES
            && out_run.len * size >= LEAST_RUN_BYTES
            && rows.finest_stride(OUT) >= FAR_BYTES / size;

        Self {
            places: step.places,
            tuning,
            leaves,
            use_library,
            multiply: match use_library {
                true => library::multiply,
                #[cfg(target_arch = "x86_64")]
                false if pairs::suits(step, tuning.simd) => pairs::multiply,
                false => panels::multiply,
            },
            batch: batch.of_each(),
            rows: rows.of_each(),
            columns: columns.of_each(),
            depth: depth.of_each(),
            cuts: [parts, batch_cut, row_cut, column_cut],
            block_depth,
            in_place,
            bypasses: in_place
                && leaves.narrowing.is_none()
                && k <= block_depth
                && !scatters_lines
                && tuning.bypasses(step.outputs().count(), leaves.dtype),
            comparison: None,
        }
    }
}

/// Vectors run along the columns. This weighs, in cycles, whether they had better run along the rows.
fn wants_transposing(step: &Contract, leaves: &Leaves) -> bool {
    let cycles = |rows: &Axes<3>, columns: &Axes<3>, rhs: usize| {
        let (m, n, k) = (rows.count(), columns.count(), step.depth.count() as f64);
        let vectors = n.div_ceil(leaves.lanes) as f64;
        let multiplying = m.next_multiple_of(2) as f64 * (vectors * 0.5).max(0.7) * k;
        let packing = n as f64 * k * if columns.finest_stride(rhs) == 1 { 0.1 } else { 0.6 };
        let storing = (m * n) as f64 * if columns.finest_stride(OUT) == 1 { 0.0 } else { 0.7 };
        let lhs = LHS + RHS - rhs;
        let step_bytes = step.depth.finest_stride(lhs).saturating_mul(leaves.dtype.size());
        let cross = rows.finest_stride(OUT) == 1 && rows.in_order_of(lhs).inner().strides[OUT] != 1;
        // Packing rows that do not lie along the depth. Those that cross the result are turned either way.
        let turning = match leaves.turn_rows {
            _ if cross => 0.0,
            Some(_) if step_bytes > leaves.dtype.size() => 0.6,
            None if step_bytes > panels::COMPACT_BYTES as usize => 0.3,
            _ => 0.0,
        };
        multiplying + packing + storing + m as f64 * k * turning
    };
    cycles(&step.columns, &step.rows, LHS) < cycles(&step.rows, &step.columns, RHS)
}
