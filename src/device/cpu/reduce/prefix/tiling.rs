//! How a pass is cut into tiles of lanes, and each tile into slabs along the axis.

use std::ops::Range;

use super::super::super::cut::Cut;
use super::super::super::grid::Line;
use super::super::lanes::LANES;
use crate::program::Prefix;
use crate::tensor::{Axes, Axis};

const SLAB_BYTES: usize = 32 << 10;
const TASK_ITEMS: usize = 1 << 16;
/// Each lane waits for its last result, so fewer leave the core idle.
const BUSY_LANES: usize = 32;

/// Each pair has the input, then the output. Lanes are independent, so none of this changes a bit.
pub struct Tiling {
    /// The lanes between one element of the axis and the next, if they are too few to work on where they lie.
    /// They are transposed with the axis, which makes a block of lanes of each.
    pub woven: usize,
    /// The other lanes.
    pub lanes: [Axes<1>; 2],
    /// The axis and the woven lanes.
    along: Axis<2>,
    /// Of each run of the lanes.
    tiles: Cut,
    pub slabs: Cut,
    /// Of all the tiles.
    pub tasks: Cut,
}

impl Tiling {
    /// For lanes that work on items of `size` bytes.
    pub fn new(step: &Prefix, size: usize, threads: usize) -> Self {
        let (inner, len, slab) = (step.kept.inner(), step.along.len, SLAB_BYTES / size);
        let is_woven = (2..BUSY_LANES).contains(&inner.len)
            && step.kept.len() > 1
            && inner.strides == [1; 2]
            && step.along.strides == [inner.len as isize; 2];
        let (lanes, woven, along) = match is_woven {
            true => (step.kept.outer(), inner.len, Axis { len: len * inner.len, strides: [1; 2] }),
            false => (step.kept.clone(), 1, step.along),
        };
        let tiles = if !is_woven && inner.strides[0] == 1 && inner.len >= 16 {
            let shares = threads.div_ceil(lanes.outer().count());
            Cut::into_pieces(inner.len, inner.len.div_ceil(LANES).next_multiple_of(shares), 64)
        } else {
            // Whole blocks of a transposition. Few lanes leave each a long run of memory.
            let unit = (32 / size).max(16);
            let whole_rows = (slab / along.len).min(LANES / woven) / unit * unit;
            Cut::every(lanes.count(), whole_rows.max((BUSY_LANES / woven).next_multiple_of(unit)))
        };
        let (width, count) = (tiles.step * woven, lanes.count() / tiles.total * tiles.count());
        let rows = (slab / width).max(1);
        Self {
            woven,
            lanes: [lanes.of(0), lanes.of(1)],
            along,
            tiles,
            slabs: Cut::every(len, if len < rows + rows / 2 { len } else { rows }),
            tasks: Cut::every(count, TASK_ITEMS / (width * len)),
        }
    }

    /// The most that a slab has.
    pub fn slab_items(&self) -> usize {
        self.slabs.step * self.tiles.step * self.woven
    }

    pub fn lanes_of(&self, tile: usize) -> Range<usize> {
        self.tiles.repeated_piece(tile)
    }

    /// A slab's elements of the axis and of the woven lanes, on one side.
    pub fn rows_of(&self, slab: usize, side: usize) -> Line<'static> {
        let Range { start, end } = self.slabs.piece(slab);
        Line::strided(self.along.len, self.along.strides[side])
            .slice(start * self.woven..end * self.woven)
    }

    /// From a tile to the next, on one side.
    pub fn gap_after(&self, tile: usize, side: usize) -> isize {
        let [[first], [next]] =
            [tile, tile + 1].map(|own| self.lanes[side].offsets(self.lanes_of(own).start));
        next - first
    }
}
