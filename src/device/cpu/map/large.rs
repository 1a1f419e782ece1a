//! Transposes a tensor that is too large to stay in cache, and does not go in bricks. Its tiles have long sides, so
//! that each of their rows and columns is worth a visit to memory, and they are stored round the caches.

use super::super::bypass::{Bypass, LEAST_RUN_BYTES};
use super::super::cut::{Cut, pieces_of};
use super::super::grid::{Grid, Line};
use super::super::scratch::Scratch;
use super::super::simd::{CACHE_LINE, Simd};
use super::super::transfer::Transfer;
use super::super::{Frame, Kernel};
use super::{SHORT_RUN_BYTES, UNCACHED_BYTES};
use crate::program::{Map, Place};
use crate::tensor::Axes;

const SIDE_BYTES: usize = 1024;
const LONGEST_SIDE: usize = 256;

pub struct Transposition {
    simd: Simd,
    /// The input, and the output.
    sides: [(Place, [Axes<1>; 2]); 2],
    /// Of the rows, and of the columns.
    cuts: [Cut; 2],
}

impl Transposition {
    pub fn new(step: &Map, simd: Simd) -> Option<Self> {
        let size = step.output.dtype.size();
        if !step.is_plain_copy() || step.axes.count() * size < UNCACHED_BYTES {
            return None;
        }
        let side = (SIDE_BYTES / size).min(LONGEST_SIDE);
        let (rows, columns) = step.rows_and_columns(side, SHORT_RUN_BYTES);
        let run = columns.of(Map::OUTPUT).inner();
        if rows.count() * size < CACHE_LINE
            || run.strides != [1]
            || run.len * size < LEAST_RUN_BYTES
        {
            return None;
        }
        // One side makes up for the other's being short.
        let width = side.max(side * side / rows.count()).min(columns.count());
        let cuts = [(rows.count(), side * side / width), (columns.count(), width)]
            .map(|(total, most)| Cut::evenly(total, most, CACHE_LINE / size));
        let sides = [(0, step.inputs[0]), (Map::OUTPUT, step.output)]
            .map(|(own, place)| (place, [rows.of(own), columns.of(own)]));
        Some(Self { simd, sides, cuts })
    }
}

impl Kernel for Transposition {
    fn tasks(&self) -> usize {
        self.cuts[0].count() * self.cuts[1].count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let [rows, columns] = pieces_of(self.cuts, task);
        let Scratch { tiles, tables: [a, b, c, d, ..], spare } = scratch;
        let [source, target] = [(0, a, b), (1, c, d)].map(|(side, row_table, column_table)| {
            let (place, axes) = &self.sides[side];
            Grid {
                base: frame.address(*place),
                dtype: place.dtype,
                rows: Line::new(&axes[0], rows.clone(), row_table),
                columns: Line::new(&axes[1], columns.clone(), column_table),
            }
        });
        // The same place in the next run of columns, or a few columns on.
        let ahead = match source.columns.run() {
            run if run < columns.len() => {
                source.bytes(source.columns.at(run) - source.columns.at(0))
            }
            _ => source.bytes(source.columns.stride * 16),
        };
        let (bypass, mut transfer) =
            (Bypass::new(self.simd, true), Transfer { simd: self.simd, spare });
        // SAFETY: the views lie in their buffers, and only this task has this tile.
        unsafe { bypass.fill(target, &mut tiles[0], |stage| transfer.copy(stage, source, ahead)) };
    }
}
