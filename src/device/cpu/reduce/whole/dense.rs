//! Takes a dense input through its leaf, a tile at a time.

use super::super::super::bundle::{self, BLOCK, MOST_LANES};
use super::super::super::bypass::Bypass;
use super::super::super::cut::{Cut, pieces_of};
use super::super::super::grid::Grid;
use super::super::super::prefetch::FAR;
use super::super::super::scratch::Scratch;
use super::super::super::transfer::Transfer;
use super::super::super::{Frame, Kernel};
use super::walk::{Ahead, Slabs};
use super::{ROW_AHEAD, SMALL_SLAB, TASK_BYTES, TILE_BYTES, Work};

pub struct Dense {
    work: Work,
    terms: usize,
    /// The input is dense, of shape `[slabs, terms, width]`. These cut the slabs and the width into tiles.
    cuts: [Cut; 2],
    tiles_per_task: Cut,
}

impl Dense {
    pub fn new(work: Work, [slabs, terms, width]: [usize; 3]) -> Self {
        let item = work.item;
        let mut columns = (TILE_BYTES / (terms * item.size())).max(1).next_multiple_of(MOST_LANES);
        if terms * width * item.size() <= SMALL_SLAB {
            columns = columns.max(width);
        }
        let cuts = [Cut::every(slabs, columns / width), Cut::evenly(width, columns, MOST_LANES)];
        let tile_bytes = cuts[0].step * terms * cuts[1].step * item.size();
        Self {
            work,
            terms,
            cuts,
            tiles_per_task: Cut::every(cuts[0].count() * cuts[1].count(), TASK_BYTES / tile_bytes),
        }
    }
}

impl Kernel for Dense {
    fn tasks(&self) -> usize {
        self.tiles_per_task.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let Self { work, terms, cuts: [all_slabs, all_columns], .. } = *self;
        let Work { method, input, output, tuning, leaf, item, result: dtype } = work;
        let (whole_width, size) = (all_columns.total, input.dtype.size());
        let lanes = bundle::lanes(tuning.simd, item);
        let mut transfer = Transfer { simd: tuning.simd, spare: &mut scratch.spare };
        let tiles = self.tiles_per_task.piece(task);
        let [last_slabs, last_columns] = pieces_of(self.cuts, tiles.end - 1);
        let task_end = (last_slabs.end - 1) * whole_width + last_columns.end;
        let bypasses = tuning.bypasses(all_slabs.total * whole_width, output.dtype);
        let bypass = Bypass::new(tuning.simd, bypasses);
        for tile in tiles {
            let [slabs, columns] = pieces_of(self.cuts, tile);
            let (rows, width, count) =
                (slabs.len() * terms, columns.len(), slabs.len() * columns.len());
            let first = slabs.start * terms * whole_width + columns.start;
            let shape = if width == whole_width { [1, rows * width] } else { [rows, width] };
            let grid = |base, dtype, pitch| Grid::dense(base, dtype, shape[0], shape[1], pitch);
            let source =
                grid(frame.address(input), input.dtype, whole_width).shifted(first as isize);
            let first_result = slabs.start * whole_width + columns.start;
            let target = Grid::dense(frame.address(output), output.dtype, 1, count, count)
                .shifted(first_result as isize);

            // The leaves take whole bundles and blocks, and so run past the end of a ragged tile.
            let (extra_items, extra_results) = match whole_width {
                // Those for integers read a register from any item, but store only what is wanted.
                _ if !item.is_inexact() => (MOST_LANES, 0),
                1 => {
                    let extra = count.next_multiple_of(lanes) - count;
                    (extra * terms + terms.next_multiple_of(BLOCK) - terms, extra)
                }
                _ => (width.next_multiple_of(lanes) - width, width.next_multiple_of(lanes) - width),
            };
            let end = first + (rows - 1) * whole_width + width + extra_items;
            let mut items = source;
            if input.dtype != item || end > all_slabs.total * terms * whole_width {
                let stage = scratch.tiles[0].get((rows * width + extra_items) * item.size());
                items = grid(stage, item, width);
                // SAFETY: the tile lies in the input, and the stage holds it.
                unsafe { transfer.copy(items, source, 0) };
            }
            let mut results = target;
            // Extra results may land where this task has yet to write.
            if bypasses || output.dtype != dtype || first_result + count + extra_results > task_end
            {
                let stage = scratch.tiles[1].get((count + extra_results) * dtype.size());
                results = Grid::dense(stage, dtype, 1, count, count);
            }
            let is_stream = width == whole_width;
            // A whole tile is cast before the leaf asks for any more.
            let least = if input.dtype == item { 0 } else { width * size };
            let distance =
                if is_stream { FAR as usize } else { ROW_AHEAD.min(2 * width * size).max(least) };
            let ahead = tuning.prefetch.then(|| Ahead {
                base: source.at(0, 0).wrapping_add(distance),
                step: whole_width * size,
                item_size: size,
                is_stream,
            });
            let step = items.bytes(items.rows.stride) as usize;
            let tile = Slabs {
                items: items.at(0, 0),
                slabs: slabs.len(),
                terms,
                width,
                step,
                ahead,
                results: results.at(0, 0),
                dtype,
            };
            // SAFETY: there is room for the extra items and results, and only this task has these outputs.
            unsafe {
                leaf(&method, &tile);
                if results.at(0, 0) != target.at(0, 0) {
                    bypass.copy(target, results, &mut scratch.tiles[2], &mut transfer);
                }
            }
        }
    }
}
