//! A step's rows as both of its kernels take them: a band at a time, as keys.

use std::ops::Range;
use std::slice::from_raw_parts_mut;

use super::super::cut::{Cut, chunks};
use super::super::grid::{Grid, Line};
use super::super::transfer::Transfer;
use super::super::{Frame, Tuning};
use super::keys::{self, Key};
use crate::program::TopK;
use crate::tensor::Axes;

pub struct Bands {
    pub step: TopK,
    pub tuning: Tuning,
    /// The rows of each task.
    pub tasks: Cut,
    /// The rows of a band.
    pub height: usize,
    /// Of the input, then of the output.
    kept: [Axes<1>; 2],
}

impl Bands {
    pub fn new(step: &TopK, tuning: Tuning, tasks: Cut, height: usize) -> Self {
        let kept = step.kept.in_order_of(0);
        Self { step: step.clone(), tuning, tasks, height, kept: [kept.of(0), kept.of(1)] }
    }

    pub fn of_task(&self, task: usize) -> impl Iterator<Item = Range<usize>> {
        chunks(self.tasks.piece(task), self.height)
    }

    /// The band's rows in the input, and in the output.
    pub fn grids<'a>(
        &self,
        band: Range<usize>,
        frame: &Frame,
        [input_table, output_table]: [&'a mut Vec<isize>; 2],
    ) -> [Grid<'a>; 2] {
        let TopK { input, output, along, k, .. } = self.step;
        [(0, input, along.len, input_table), (1, output, k, output_table)].map(
            |(side, place, len, table)| Grid {
                base: frame.address(place),
                dtype: place.dtype,
                rows: Line::new(&self.kept[side], band.clone(), table),
                columns: Line::strided(len, along.strides[side]),
            },
        )
    }

    /// The keys of `source` in `tile`, with rows `pitch` apart. Prefetches as [`Transfer::copy`] does.
    ///
    /// # Safety
    /// `source` lies in the input, and the tile holds its rows and is the caller's alone.
    pub unsafe fn keys<'a, K: Key>(
        &self,
        (tile, pitch): (*mut u8, usize),
        source: Grid,
        ahead: isize,
        transfer: &mut Transfer,
    ) -> &'a mut [K] {
        let (number, rows) = (K::number_for(source.dtype), source.rows.len);
        // SAFETY: as the caller promises, and any bits are a key.
        let keys = unsafe {
            transfer.copy(
                Grid::dense(tile, number, rows, source.columns.len, pitch),
                source,
                ahead,
            );
            from_raw_parts_mut(tile.cast::<K>(), rows * pitch)
        };
        keys::rank(self.tuning.simd, keys, number.class(), self.step.largest);
        keys
    }
}
