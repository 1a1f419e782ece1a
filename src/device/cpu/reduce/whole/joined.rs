//! Slabs so narrow that they would leave most lanes empty. A tile of them is transposed into one wide slab.

use super::super::super::bundle::MOST_LANES;
use super::super::super::bypass::Bypass;
use super::super::super::grid::Grid;
use super::super::super::prefetch::{FAR, IN_ORDER_AHEAD};
use super::super::super::scratch::Tile;
use super::super::super::transfer::Transfer;
use super::Whole;
use super::walk::{Ahead, Slabs};
use crate::program::Fold;
use crate::tensor::DType;

/// Each limit is about where the transposition was measured to cost as much as the empty lanes.
pub fn pays(fold: Fold, item: DType, [terms, width]: [usize; 2]) -> bool {
    let widest = if item == DType::F32 { 3 } else { 2 };
    let widest = match fold {
        Fold::Variance { .. } | Fold::LogSumExp => widest + 1,
        Fold::Min | Fold::Max | Fold::Count | Fold::Any | Fold::All if terms > 8 => 0,
        _ => widest,
    };
    (2..=widest).contains(&width)
}

impl Whole {
    /// # Safety
    /// `source` is a row of whole slabs, and `target` is a row of their results.
    pub(super) unsafe fn run_joined(
        &self,
        source: Grid,
        target: Grid,
        bypass: &Bypass,
        [cast, joined, results, room, ..]: &mut [Tile; 8],
        transfer: &mut Transfer,
    ) {
        let Self { item, result, terms, cuts: [_, all_columns], .. } = *self;
        let (width, count) = (all_columns.total, target.columns.len);
        let (slabs, cells, size) = (count / width, terms * width, source.dtype.size());
        // The leaf runs on to the end of a bundle.
        let joined = joined.get((terms * count + MOST_LANES) * item.size());
        let results = results.get((count + MOST_LANES) * result.size());
        // The transposition reads a whole tile before any of the next is asked for.
        let distance = FAR + (source.bytes((terms * count) as isize) - IN_ORDER_AHEAD).max(0);
        let ahead = self.tuning.prefetch.then(|| Ahead {
            base: source.at(0, 0).wrapping_offset(distance),
            step: count * size,
            item_size: size,
            is_stream: true,
        });
        let step = count * item.size();
        let tile = Slabs {
            items: joined,
            slabs: 1,
            terms,
            width: count,
            step,
            ahead,
            results,
            dtype: result,
        };
        let by_slab =
            |grid: Grid, cells| Grid::dense(grid.at(0, 0), grid.dtype, slabs, cells, cells);
        let by_cell =
            |base, dtype, cells| Grid::dense(base, dtype, cells, slabs, slabs).transposed();
        let mut items = by_slab(source, cells);
        // SAFETY: as the caller promises, and each stage holds what is put there.
        unsafe {
            if items.dtype != item {
                let stage = cast.get(slabs * cells * item.size());
                items = Grid::dense(stage, item, slabs, cells, cells);
                transfer.copy(items, by_slab(source, cells), 0);
            }
            transfer.copy(by_cell(joined, item, cells), items, 0);
            (self.leaf)(&self.method, &tile);
            bypass.copy(by_slab(target, width), by_cell(results, result, width), room, transfer);
        }
    }
}
