//! Runs one tile of a blocked product, a block of the depth at a time.

use super::super::super::bypass::Bypass;
use super::super::super::cut::{chunks, pieces_of};
use super::super::super::grid::{Grid, Line};
use super::super::super::scratch::Scratch;
use super::super::super::transfer::Transfer;
use super::super::super::{Frame, Kernel};
use super::super::block::Block;
use super::super::symmetry::upper_parts;
use super::Blocked;
use crate::program::{LHS, OUT, RHS};
use std::ops::Range;

impl Kernel for Blocked {
    fn tasks(&self) -> usize {
        self.cuts.iter().map(|cut| cut.count()).product()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let [depth, batches, rows, columns] = pieces_of(self.cuts, task);
        // SAFETY: the comparison came first. No other task has this tile, nor a part in its mirror image.
        unsafe {
            if !self.comparison.is_some_and(|own| own.found_equal(frame)) {
                return self.run_tile([depth, batches, rows, columns], 0, frame, scratch);
            }
            for ([rows, columns], above) in upper_parts(rows, columns) {
                let tile = [depth.clone(), batches.clone(), rows, columns];
                self.run_tile(tile, above, frame, scratch);
            }
        }
    }
}

impl Blocked {
    /// Its first `mirrored` rows are also written as columns.
    unsafe fn run_tile(
        &self,
        [depth, batches, rows, columns]: [Range<usize>; 4],
        mirrored: usize,
        frame: &Frame,
        scratch: &mut Scratch,
    ) {
        let Scratch { tiles: [sums, packed @ ..], tables, spare } = scratch;
        let [t0, t1, t2, t3, t4, t5, t6, t7, t8] = tables;
        let mut transfer = Transfer { simd: self.tuning.simd, spare };
        let grid = |operand: usize, rows, columns| Grid {
            base: frame.address(self.places[operand]),
            dtype: self.places[operand].dtype,
            rows,
            columns,
        };
        let lhs_rows = Line::new(&self.rows[LHS], rows.clone(), t0);
        let rhs_columns = Line::new(&self.columns[RHS], columns.clone(), t1);
        let part = depth.start / self.cuts[0].step
            * self.cuts[1].total
            * self.cuts[2].total
            * self.cuts[3].total;
        let out = grid(
            OUT,
            Line::new(&self.rows[OUT], rows.clone(), t2),
            Line::new(&self.columns[OUT], columns.clone(), t3),
        );
        let out = out.shifted(part as isize);
        let mut shifts = [(LHS, t4), (RHS, t5), (OUT, t6)]
            .map(|(operand, table)| Line::new(&self.batch[operand], batches.clone(), table));
        let out_shifts = shifts[OUT];

        let (dtype, area) = (self.leaves.dtype, rows.len() * columns.len());
        let in_place = self.in_place
            && (!self.use_library || (out.rows.is_strided() && out.columns.is_strided()));
        let mut target = out;
        if !in_place {
            target = Grid::dense(
                sums.get(batches.len() * area * dtype.size()),
                dtype,
                rows.len(),
                columns.len(),
                columns.len(),
            );
            shifts[OUT] = Line::strided(batches.len(), area as isize);
        }
        let bypasses = self.bypasses && mirrored == 0 && !frame.overwrites(self.places[OUT]);
        let bypass = Bypass::new(self.tuning.simd, bypasses);
        for block in chunks(depth.clone(), self.block_depth) {
            if frame.cancel.is_set() {
                return;
            }
            let lhs = Grid {
                rows: lhs_rows,
                columns: Line::new(&self.depth[LHS], block.clone(), t7),
                base: frame.address(self.places[LHS]),
                dtype: self.places[LHS].dtype,
            };
            let rhs = Grid {
                rows: Line::new(&self.depth[RHS], block.clone(), t8),
                columns: rhs_columns,
                base: frame.address(self.places[RHS]),
                dtype: self.places[RHS].dtype,
            };
            let block = Block {
                grids: [lhs, rhs, target],
                batches: shifts,
                accumulate: block.start > depth.start,
                has_whole_depth: block.len() == depth.len(),
                rhs_is_packed: false,
                bypasses: bypass.is_on(),
            };
            // SAFETY: the grids lie in their buffers, and only this task has this tile of the output.
            unsafe { (self.multiply)(&block, &self.leaves, packed, &mut transfer) };
        }
        let mut copy_to = |out: Grid| {
            for batch in 0..batches.len() {
                let sums = target.with_rows(0..out.rows.len).shifted(shifts[OUT].at(batch));
                // SAFETY: as above.
                unsafe { transfer.copy(out.shifted(out_shifts.at(batch)), sums, 0) };
            }
        };
        if !in_place {
            copy_to(out);
        }
        if mirrored > 0 {
            let rows = Line::new(&self.columns[OUT], rows.start..rows.start + mirrored, t7);
            copy_to(Grid { rows, columns: Line::new(&self.rows[OUT], columns, t8), ..out });
        }
    }
}
