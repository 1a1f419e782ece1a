//! Takes tiles of lanes along the axis, a slab at a time.
//!
//! Lanes that are neighbours in memory are worked on where they lie. Others are transposed into a stage, and back.

use std::ops::Range;
use std::sync::Arc;

use super::super::super::bypass::Bypass;
use super::super::super::cast::same_bits;
use super::super::super::cut::chunks;
use super::super::super::grid::{Grid, Line};
use super::super::super::scratch::Scratch;
use super::super::super::spans::Spans;
use super::super::super::traffic::Traffic;
use super::super::super::transfer::Transfer;
use super::super::super::{Frame, Kernel, Tuning};
use super::super::block::Rows;
use super::super::folds::Running;
use super::super::lanes::{LaneFold, STATES_BYTES, States};
use super::carry::Seeds;
use super::reversed;
use super::tiling::Tiling;
use crate::program::{Place, Prefix};

/// The items between one share of the traffic and the next.
const PIECE_BYTES: usize = 512;

pub struct Pass {
    fold: Arc<dyn LaneFold>,
    running: Running,
    seeds: Option<Seeds>,
    tuning: Tuning,
    bypasses: bool,
    /// The input and the output, both in the order of the output's memory.
    places: [Place; 2],
    is_backward: bool,
    tiling: Tiling,
}

impl Pass {
    pub fn new(
        step: &Prefix,
        seeds: Option<Seeds>,
        fold: Arc<dyn LaneFold>,
        tuning: Tuning,
    ) -> Self {
        let (running, is_backward) =
            (Running::new(&step.method, fold.item()), step.along.strides[1] < 0);
        let step = if is_backward { &reversed(step) } else { step };
        Self {
            fold,
            running,
            seeds,
            tuning,
            bypasses: tuning.bypasses(step.kept.count() * step.along.len, step.output.dtype),
            places: [step.input, step.output],
            is_backward,
            tiling: Tiling::new(step, running.dtype.size(), tuning.threads),
        }
    }

    /// The rows that a side has at a turn of each tile.
    fn rows(&self, turn: usize, side: usize) -> Line<'static> {
        let slab = if self.is_backward { self.tiling.slabs.count() - 1 - turn } else { turn };
        self.tiling.rows_of(slab, side)
    }

    /// Where the slab that follows a side's `own` is likely to be.
    fn after<'a>(&self, own: Grid<'a>, side: usize, [tile, turn]: [usize; 2]) -> Grid<'a> {
        match turn + 1 < self.tiling.slabs.count() {
            true => Grid { rows: self.rows(turn + 1, side), ..own },
            false => {
                Grid { rows: self.rows(0, side), ..own }.shifted(self.tiling.gap_after(tile, side))
            }
        }
    }

    /// None if the lanes can use the slab where it lies.
    fn stage_for(&self, slab: Grid, room: *mut u8) -> Option<Grid<'static>> {
        let (dtype, width) = (self.running.dtype, slab.columns.len);
        let can_stay =
            self.tiling.woven == 1 && same_bits(slab.dtype, dtype) && slab.columns.is_contiguous();
        (!can_stay).then(|| Grid::dense(room, dtype, slab.rows.len, width, width))
    }

    /// # Safety
    /// The states are valid, and any seeds have been written.
    unsafe fn start(
        &self,
        states: States,
        lanes: Range<usize>,
        frame: &Frame,
        table: &mut Vec<isize>,
        transfer: &mut Transfer,
    ) {
        let (fold, woven) = (&*self.fold, self.tiling.woven);
        let Some(seeds) = &self.seeds else {
            // SAFETY: as the caller promises.
            return unsafe { fold.reset(states, lanes.len() * woven) };
        };
        table.clear();
        for block in 0..woven {
            table.extend(lanes.clone().flat_map(|lane| seeds.cells.offsets(lane * woven + block)));
        }
        // SAFETY: as the caller promises.
        unsafe { seeds.planes(frame).load(Line::listed(table, 0), fold, states, transfer) }
    }

    /// # Safety
    /// The items and the results are each a stage or a slab that needs none, and the traffic's drain is full.
    unsafe fn advance(&self, states: States, slabs: [Grid; 2], traffic: &mut Traffic) {
        let (woven, size) = (self.tiling.woven, self.running.dtype.size());
        let (height, width) = (slabs[0].rows.len / woven, slabs[0].columns.len * woven);
        let [items, results] = slabs.map(|own| {
            let pitch = own.bytes(own.rows.stride) * woven as isize;
            let rows = Rows { base: own.at(0, 0), pitch, ahead: None };
            if self.is_backward { Rows { pitch: -pitch, ..rows.below(height - 1) } } else { rows }
        });
        let most_lanes = PIECE_BYTES / size;
        let most_rows = (most_lanes / width).max(1);
        traffic.share_out(height.div_ceil(most_rows) * width.div_ceil(most_lanes));
        for rows in chunks(0..height, most_rows) {
            for lanes in chunks(0..width, most_lanes) {
                let piece = [items, results].map(|own| Rows {
                    base: own.below(rows.start).base.wrapping_add(lanes.start * size),
                    ..own
                });
                // SAFETY: as the caller promises.
                unsafe {
                    traffic.move_a_share();
                    (self.running.leaf)(self.tuning.simd, states, lanes, piece, rows.len());
                }
            }
        }
    }
}

impl Kernel for Pass {
    fn tasks(&self) -> usize {
        self.tiling.tasks.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let Scratch { tiles, tables: [input_table, output_table, seed_table, ..], spare } = scratch;
        let (tiling, mut transfer) = (&self.tiling, Transfer { simd: self.tuning.simd, spare });
        let states = States(tiles[0].get(STATES_BYTES));
        let rooms =
            [1, 2].map(|own| tiles[own].get(tiling.slab_items() * self.running.dtype.size()));
        let (bypass, mut drain) = (Bypass::new(self.tuning.simd, self.bypasses), None);
        // SAFETY: only this task has these lanes, each room holds a slab, and a drain ends before its stage is
        // taken again.
        unsafe {
            for tile in tiling.tasks.piece(task) {
                let lanes = tiling.lanes_of(tile);
                let columns = [
                    Line::new(&tiling.lanes[0], lanes.clone(), input_table),
                    Line::new(&tiling.lanes[1], lanes.clone(), output_table),
                ];
                self.start(states, lanes, frame, seed_table, &mut transfer);
                for turn in (0..tiling.slabs.count()).take_while(|_| !frame.cancel.is_set()) {
                    let [source, target] = [0, 1].map(|side| Grid {
                        base: frame.address(self.places[side]),
                        dtype: self.places[side].dtype,
                        rows: self.rows(turn, side),
                        columns: columns[side],
                    });
                    // The last slab is still draining from one of these.
                    tiles.swap(3, 4);
                    let (outlet, next) = bypass.drained(target, &mut tiles[3]).unzip();
                    let mut traffic = Traffic::draining(std::mem::replace(&mut drain, next));
                    if self.tuning.prefetch {
                        traffic.ask_for(0, Spans::of(self.after(source, 0, [tile, turn])));
                        if outlet.is_none() {
                            traffic.ask_for(1, Spans::of(self.after(target, 1, [tile, turn])));
                        }
                    }
                    let target = outlet.unwrap_or(target);
                    let (items, results) =
                        (self.stage_for(source, rooms[0]), self.stage_for(target, rooms[1]));
                    items.inspect(|&items| transfer.copy(items, source, 0));
                    self.advance(
                        states,
                        [items.unwrap_or(source), results.unwrap_or(target)],
                        &mut traffic,
                    );
                    results.inspect(|&results| transfer.copy(target, results, 0));
                }
            }
            Traffic::draining(drain).finish();
        }
    }
}
