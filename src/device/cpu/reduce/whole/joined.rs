//! Terms that a formula cannot take where they lie, since their slabs would leave most lanes empty or their axes
//! are separated. Each lane takes one turn of a kept axis, and a tile of them is transposed into one wide slab.

use super::super::super::bundle::MOST_LANES;
use super::super::super::bypass::Bypass;
use super::super::super::cut::Cut;
use super::super::super::grid::{Grid, Line};
use super::super::super::prefetch::{FAR, IN_ORDER_AHEAD};
use super::super::super::scratch::Scratch;
use super::super::super::transfer::Transfer;
use super::super::super::{Frame, Kernel, Tuning};
use super::walk::{Ahead, Slabs};
use super::{TASK_BYTES, TILE_BYTES, Work};
use crate::program::{Fold, Reduce};
use crate::tensor::{Axes, Axis, DType};

/// Of a layer's share of a tile. A shorter stretch is not worth a transposition of its own.
const LEAST_STRETCH_BYTES: usize = 2048;
/// Of a tile that has many terms, which has to stay in the second-level cache.
const MOST_TILE_BYTES: usize = 256 << 10;
/// With more, a formula's variance of 16-bit integers would not be exact.
const MOST_TERMS: usize = 1024;

/// For dense slabs. Each limit is about where the transposition was measured to cost as much as the empty lanes.
pub fn beats_empty_lanes(fold: Fold, item: DType, [terms, width]: [usize; 2]) -> bool {
    let widest = if item == DType::F32 { 3 } else { 2 };
    let widest = match fold {
        Fold::Variance { .. } | Fold::LogSumExp => widest + 1,
        Fold::Min | Fold::Max | Fold::Count | Fold::Any | Fold::All if terms > 8 => 0,
        _ => widest,
    };
    (2..=widest).contains(&width)
}

/// A fold starts anew on each patch of the finest kept and reduced axes. Each limit is about where the two were
/// measured to be level.
pub fn beats_fold(step: &Reduce, gathers: bool) -> bool {
    let patch = step
        .kept
        .in_order_of(0)
        .inner()
        .len
        .saturating_mul(step.reduced.in_order_of(0).inner().len);
    match step.method.input.is_inexact() {
        true => patch <= 512 || gathers && step.reduced.count() <= 128,
        // The folds take integers in their own width.
        false => patch <= 64,
    }
}

pub struct Joined {
    work: Work,
    /// The kept axes that lie outside the lanes' axis, that axis, and those within it. Strides are the input's and
    /// the output's.
    outer: Axes<2>,
    lanes: Axis<2>,
    inner: Axes<1>,
    /// The reduced axes outside it, with the input's strides and the joined slab's.
    layers: Axes<2>,
    /// All axes within it, which are dense in the input, with the joined slab's strides.
    cells: Axes<1>,
    /// Of the lanes' axis.
    tiles: Cut,
    tiles_per_task: Cut,
}

impl Joined {
    /// With the lanes along the finest kept axis that suits.
    pub fn new(step: &Reduce, item: DType, tuning: Tuning) -> Option<Self> {
        let kept = step.kept.map(|[input, output, _]| [input, output]).in_order_of(0);
        if step.reduced.count() > MOST_TERMS {
            return None;
        }
        (0..kept.len()).rev().find_map(|axis| Self::along(step, &kept, axis, item, tuning))
    }

    fn along(
        step: &Reduce,
        kept: &[Axis<2>],
        axis: usize,
        item: DType,
        tuning: Tuning,
    ) -> Option<Self> {
        let (lanes, inner) = (kept[axis], Axes::from_iter(kept[axis + 1..].iter().copied()));
        let (pitch, terms) =
            (usize::try_from(lanes.strides[0]).ok().filter(|&own| own > 0)?, step.reduced.count());
        let (lane_bytes, cell_bytes) = (terms * inner.count() * item.size(), pitch * item.size());
        if lanes.len < MOST_LANES
            || lanes.len * cell_bytes < LEAST_STRETCH_BYTES
            || MOST_LANES * lane_bytes > MOST_TILE_BYTES
        {
            return None;
        }
        let wanted = (TILE_BYTES / lane_bytes).max(LEAST_STRETCH_BYTES / cell_bytes);
        let most = MOST_TILE_BYTES / (MOST_LANES * lane_bytes) * MOST_LANES;
        let tiles =
            Cut::evenly(lanes.len, wanted.next_multiple_of(MOST_LANES).min(most), MOST_LANES);

        let reduced = match step.method.fold.gives_position() {
            true => step.reduced.clone(),
            false => step.reduced.in_order_of(0),
        };
        let reduced = reduced.with_dense(1, inner.count() * tiles.step);
        let (within, layers): (Vec<_>, Vec<_>) =
            reduced.iter().partition(|own| (1..pitch as isize).contains(&own.strides[0]));
        let cells = Axes::from_iter(within).around(&inner.with_dense(1, tiles.step)).in_order_of(0);
        if cells.count() != pitch || cells.with_dense(0, 1) != cells {
            return None;
        }
        let outer = Axes::from_iter(kept[..axis].iter().copied());
        Some(Self {
            work: Work::by_formula(step, item, false, tuning)?,
            tiles_per_task: Cut::every(
                outer.count() * tiles.count(),
                TASK_BYTES / (tiles.step * lane_bytes),
            ),
            outer,
            lanes,
            inner: inner.of(1),
            layers: Axes::from_iter(layers),
            cells: cells.of(1),
            tiles,
        })
    }

    /// A tile's lanes, and where it starts in the input and in the output.
    fn tile(&self, index: usize) -> (usize, [isize; 2]) {
        let outer = self.outer.offsets(index / self.tiles.count());
        let lanes = self.tiles.piece(index % self.tiles.count());
        (lanes.len(), [0, 1].map(|own| outer[own] + lanes.start as isize * self.lanes.strides[own]))
    }
}

impl Kernel for Joined {
    fn tasks(&self) -> usize {
        self.tiles_per_task.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let Work { method, input, output, tuning, leaf, item, result: dtype } = self.work;
        let Scratch { tiles: [cast, joined, results, room, ..], tables: [a, b, ..], spare } =
            scratch;
        let cells = Line::new(&self.cells, 0..self.cells.count(), a);
        let columns = Line::new(&self.inner, 0..self.inner.count(), b);
        let (terms, count) =
            (self.layers.count() * cells.len / columns.len, columns.len * self.tiles.step);
        let size = input.dtype.size();
        // The leaf runs on to the end of a bundle.
        let joined = joined.get((terms * count + MOST_LANES) * item.size());
        let results = results.get((count + MOST_LANES) * dtype.size());
        let all_results = self.outer.count() * self.lanes.len * columns.len;
        let bypass = Bypass::new(tuning.simd, tuning.bypasses(all_results, output.dtype));
        let mut transfer = Transfer { simd: tuning.simd, spare };

        for tile in self.tiles_per_task.piece(task) {
            let ((lanes, [first, first_result]), (_, [next, _])) =
                (self.tile(tile), self.tile(tile + 1));
            let by_lane = |base, dtype| Grid::dense(base, dtype, lanes, cells.len, cells.len);
            let source = by_lane(frame.address(input), input.dtype).shifted(first);
            let is_stream = self.layers.is_empty();
            let ahead = if tuning.prefetch && !is_stream { source.bytes(next - first) } else { 0 };
            for [from, to] in (0..self.layers.count()).map(|layer| self.layers.offsets(layer)) {
                let slab = Grid {
                    base: joined,
                    dtype: item,
                    rows: Line::strided(lanes, 1),
                    columns: cells,
                };
                let (mut items, mut ahead) = (source.shifted(from), ahead);
                // SAFETY: the tile lies in the input, and each stage holds what is put there.
                unsafe {
                    if items.dtype != item && cells.len > 1 {
                        let stage = by_lane(cast.get(lanes * cells.len * item.size()), item);
                        let flat = |own: Grid| {
                            Grid::dense(own.at(0, 0), own.dtype, 1, lanes * cells.len, 0)
                        };
                        transfer.copy(flat(stage), flat(items), ahead);
                        (items, ahead) = (stage, 0);
                    }
                    transfer.copy(slab.shifted(to), items, ahead);
                }
            }
            // The transposition reads a whole tile before any of the next is asked for.
            let distance = FAR + (source.bytes((terms * count) as isize) - IN_ORDER_AHEAD).max(0);
            let ahead = (tuning.prefetch && is_stream).then(|| Ahead {
                base: source.at(0, 0).wrapping_offset(distance),
                step: count * size,
                item_size: size,
                is_stream,
            });
            let step = count * item.size();
            let slab =
                Slabs { items: joined, slabs: 1, terms, width: count, step, ahead, results, dtype };
            let made =
                Grid::dense(results, dtype, columns.len, lanes, self.tiles.step).transposed();
            let rows = Line::strided(lanes, self.lanes.strides[1]);
            let target = Grid { base: frame.address(output), dtype: output.dtype, rows, columns };
            // SAFETY: the stages have room for whole bundles, and only this task has these outputs.
            unsafe {
                leaf(&method, &slab);
                bypass.copy(target.shifted(first_result), made, room, &mut transfer);
            }
        }
    }
}
