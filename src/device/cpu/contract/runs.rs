//! Products whose largest tensor runs along the result: elementwise and outer ones, scalings, and sums
//! across memory. All three tensors are used where they lie, in the order of the largest.

use super::super::bypass::Bypass;
use super::super::cut::{Cut, chunks, pieces_of};
use super::super::grid::{Grid, Line};
use super::super::scratch::Scratch;
use super::super::transfer::Transfer;
use super::super::{Frame, Kernel, Simd, Tuning};
use super::leaves::Stretches;
use super::nest::{Nest, SHORTEST_RUN};
use super::parts_for;
use crate::program::{LHS, OUT, Place, RHS};
use crate::tensor::{Axes, Axis, DType};

/// Of the results that stay in the first-level cache while the depth goes by.
const TILE_BYTES: usize = 8 << 10;
/// Of all three tensors in a task, if each is used several times over.
const REUSED_BYTES: usize = 64 << 10;
/// The turns of the depth that are added up in registers: if each is a stream of its own, and at most.
const STREAMS: usize = 8;
const DEEPEST_BLOCK: usize = 64;
/// In one part, which bounds how many additions follow each other.
const MOST_BLOCKS: usize = 512;
const TASK_PRODUCTS: usize = 1 << 16;
/// Of the sums of a narrow result, which are made in a stage and then cast.
const MOST_STAGED: usize = 1 << 16;
const AHEAD: isize = 1024;

pub struct Runs {
    places: [Place; 3],
    leaf: unsafe fn(&Stretches),
    /// What the leaf writes.
    sums: DType,
    /// Which operand may be constant along a run, and which is not.
    operands: [usize; 2],
    strides: [isize; 3],
    /// As each tensor sees them.
    rows: [Axes<1>; 3],
    depth: [Axes<1>; 2],
    /// Parts of the depth, rows, and each run.
    cuts: [Cut; 3],
    tile_rows: usize,
    block_depth: usize,
    ahead: [isize; 3],
    simd: Simd,
    bypasses: bool,
}

impl Runs {
    pub fn new(nest: &Nest, tuning: Tuning) -> Option<Self> {
        let Axis { len, strides } = nest.run().filter(|run| run.len >= SHORTEST_RUN)?;
        let operands = match strides {
            [_, 1, 1] => [LHS, RHS],
            [1, 0, 1] => [RHS, LHS],
            _ => return None,
        };
        let (leaves, lead) = (nest.leaves, nest.lead);
        let (depth, (rows, repeats)) = (nest.axes(|[.., out]| out == 0), rows_of(nest, len));
        // Whatever the blocks are, such a depth is one of them.
        let is_narrowed = nest.places[OUT].dtype == leaves.item && depth.count() <= STREAMS / 2;
        let is_staged = nest.places[OUT].dtype != leaves.dtype && !is_narrowed;
        let tile = TILE_BYTES / leaves.dtype.size();
        let has_reuse =
            strides == [1; 3] && nest.elements(lead) / len < rows.count() * depth.count();
        let in_a_lane: usize = (0..3).map(|own| nest.elements(own) / len).sum();
        let longest = match depth.is_empty() {
            true if is_staged => tile,
            true => TASK_PRODUCTS,
            false if has_reuse => tile.min(REUSED_BYTES / leaves.dtype.size() / in_a_lane),
            false => tile,
        };
        let columns = Cut::evenly(len, longest, 64);
        let tile_rows = (tile / columns.step).max(1).next_multiple_of(repeats);
        if is_staged && tile_rows * columns.step > MOST_STAGED {
            return None;
        }
        let tiles = rows.count().div_ceil(tile_rows) * columns.count();
        let depth_follows = depth.inner().strides[lead] == len as isize;
        let is_large = |own: usize| 4 * nest.elements(own) > nest.elements(lead);
        let streams = STREAMS / (1 + usize::from(is_large(LHS) && is_large(RHS)));
        let block_depth =
            if depth_follows { (tile / len).clamp(streams, DEEPEST_BLOCK) } else { streams };
        let least = (TASK_PRODUCTS / (tile_rows.min(rows.count()) * columns.step)).max(256);
        let parts = Cut::every(
            depth.count(),
            parts_for(depth.count(), tiles, least).step.min(MOST_BLOCKS * block_depth.min(STREAMS)),
        );
        let products = if has_reuse { 16 * TASK_PRODUCTS } else { TASK_PRODUCTS };
        let task_rows = (products / (parts.step * columns.step)).max(1).next_multiple_of(tile_rows);
        Some(Self {
            places: nest.places,
            sums: if is_narrowed { leaves.item } else { leaves.dtype },
            leaf: if is_narrowed { leaves.item_stretches } else { leaves.stretches }
                [strides[operands[0]] as usize],
            operands,
            strides,
            cuts: [parts, Cut::every(rows.count(), task_rows), columns],
            rows: rows.of_each(),
            depth: [LHS, RHS].map(|own| depth.of(own)),
            tile_rows,
            block_depth,
            simd: tuning.simd,
            bypasses: depth.count() <= block_depth
                && tuning.bypasses(nest.elements(OUT), nest.places[OUT].dtype),
            ahead: [LHS, RHS, OUT].map(|own| match tuning.prefetch && is_large(own) {
                true if depth_follows && len <= tile / STREAMS => TILE_BYTES as isize,
                true => AHEAD,
                false => 0,
            }),
        })
    }

    pub fn parts(&self) -> usize {
        self.cuts[0].count()
    }

    /// With the first part's result where `partial` has it, and the others after it.
    pub fn into_parts(mut self, partial: &Nest) -> Self {
        (self.places, self.rows[OUT]) =
            (partial.places, rows_of(partial, self.cuts[2].total).0.of(OUT));
        self
    }
}

/// Where each run of `len` starts, and how many that follow each other use the same run of the lead.
fn rows_of(nest: &Nest, len: usize) -> (Axes<3>, usize) {
    let outputs = |has_lead: bool| {
        nest.axes(|strides| strides[OUT] != 0 && (strides[nest.lead] != 0) == has_lead)
    };
    let (mut own, repeats) = (outputs(true).to_vec(), outputs(false));
    if let Some(inner) = own.last_mut() {
        [*inner, _] = inner.split(len);
    }
    (Axes::from_iter(own).around(&repeats), repeats.count())
}

impl Kernel for Runs {
    fn tasks(&self) -> usize {
        self.cuts.iter().map(|cut| cut.count()).product()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let ([depth, rows, columns], [first, second]) = (pieces_of(self.cuts, task), self.operands);
        let (dtype, order) = (self.sums, [first, second, OUT]);
        let part = depth.start / self.cuts[0].step * self.cuts[1].total * self.cuts[2].total;
        let mut bases = order.map(|own| {
            let skipped = columns.start as isize * self.strides[own]
                + if own == OUT { part as isize } else { 0 };
            frame
                .address(self.places[own])
                .wrapping_offset(skipped * self.places[own].dtype.size() as isize)
        });
        let Scratch { tiles: [stage, room, ..], tables: [a, b, c, d, e, ..], spare } = scratch;
        let (out, is_staged) = (bases[2], self.places[OUT].dtype != dtype);
        let bypass = Bypass::new(self.simd, self.bypasses && !frame.overwrites(self.places[OUT]));
        let mut turns = [[0; 2]; DEEPEST_BLOCK];
        for tile in chunks(rows, self.tile_rows) {
            let mut rows = [(first, &mut *a), (second, &mut *b), (OUT, &mut *c)]
                .map(|(own, table)| Line::new(&self.rows[own], tile.clone(), table));
            let mut sums = None;
            if is_staged {
                bases[2] = stage.get(tile.len() * columns.len() * dtype.size());
                let own = Grid::dense(bases[2], dtype, tile.len(), columns.len(), columns.len());
                let rows = std::mem::replace(&mut rows[2], own.rows);
                let results = Grid { base: out, dtype: self.places[OUT].dtype, rows, ..own };
                sums = Some((own, results));
            }
            for block in
                chunks(depth.clone(), self.block_depth).take_while(|_| !frame.cancel.is_set())
            {
                let lines = [(first, &mut *d), (second, &mut *e)]
                    .map(|(own, table)| Line::new(&self.depth[own], block.clone(), table));
                for (index, turn) in turns[..block.len()].iter_mut().enumerate() {
                    *turn = [lines[0].at(index), lines[1].at(index)];
                }
                let job = Stretches {
                    bases,
                    rows,
                    turns: &turns[..block.len()],
                    len: columns.len(),
                    ahead: order.map(|own| self.ahead[own]),
                    accumulate: block.start > depth.start,
                    bypasses: bypass.is_on() && !is_staged,
                };
                // SAFETY: the views lie in their buffers, and only this task has these outputs.
                unsafe { (self.leaf)(&job) };
            }
            if let Some((sums, results)) = sums {
                // SAFETY: as above.
                unsafe {
                    bypass.copy(results, sums, room, &mut Transfer { simd: self.simd, spare })
                };
            }
        }
    }
}
