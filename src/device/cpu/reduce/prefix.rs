//! Runs a [`Prefix`] on the lanes of the reductions' folds, finishing after every element.
//!
//! A long axis with too few lanes beside it is cut into segments, which become lanes. One pass folds
//! each segment, a second turns those states into what precedes each, and a third starts from them.

use std::sync::Arc;

use super::super::cast::same_bits;
use super::super::cut::{Cut, chunks};
use super::super::grid::{Grid, Line};
use super::super::scratch::Scratch;
use super::super::transfer::Transfer;
use super::super::{Frame, Kernel, Launch, Tuning};
use super::block::{Block, Rows};
use super::folds::{self, Needs};
use super::lanes::{LANES, LaneFold, STATES_BYTES, States};
use super::running::RowScan;
use super::states::Planes;
use crate::device::schedule::Lowering;
use crate::program::{BufferId, Place, Prefix};
use crate::tensor::{Axes, Axis, DType};

/// With this many, the axis is not cut.
const ENOUGH_LANES: usize = 128;
const STAGE_ITEMS: usize = 4096;
static NO_PHASES: [u16; LANES] = [0; LANES];

pub fn lower(step: &Prefix, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    let fold: Arc<dyn LaneFold> = folds::choose(&step.method, Needs::STATES, tuning.simd).into();
    let (kept, places) = (step.kept.in_order_of(0), [step.input, step.output]);
    let rows = RowScan::new(&step.method, tuning.simd)
        .filter(|_| step.along.strides.iter().all(|stride| stride.abs() <= 1));
    let pass = |lanes: Axes<2>, skipped: usize, len: usize, duty| {
        let moved = |side: usize| Place {
            offset: places[side].offset + skipped as isize * step.along.strides[side],
            ..places[side]
        };
        // Lanes that lie apart are transposed, which goes best in tiles that are nearly square.
        let (most, unit) = match rows {
            Some(scan) => ((STAGE_ITEMS / len).clamp(scan.rows, LANES / 2), scan.rows),
            None if lanes.inner().strides[0] == 1 && lanes.inner().len >= 16 => (LANES / 2, 16),
            None => (64, 16),
        };
        let tiles = Cut::evenly(lanes.count(), most, unit);
        let tasks = Cut::every(tiles.count(), (1 << 15) / (tiles.step * len));
        let (along, lanes) = (Axis { len, ..step.along }, [lanes.of(0), lanes.of(1)]);
        let kernel = Pass {
            fold: fold.clone(),
            rows,
            tuning,
            places: [moved(0), moved(1)],
            lanes,
            along,
            tiles,
            tasks,
            duty,
        };
        Launch::new(kernel, tuning)
    };
    let (width, len) = (kept.count(), step.along.len);
    if width >= ENOUGH_LANES || len < 256 {
        return lowering.push(pass(kept, 0, len, Duty::Scan(None)), &places, None);
    }

    // An odd number of cache lines, so that segments stay out of each other's cache sets.
    let segment = 16 * (((len.isqrt() / 16).max(len * width / (1 << 17))) | 1);
    let (segments, rest) = (len / segment, len % segment);
    let count = (segments + 1) * width;
    let buffer = lowering.scratch(count * 8 * step.method.state_words());
    let seeds = |first| Seeds { buffer, count, first };
    let across =
        Axis { len: segments, strides: step.along.strides.map(|stride| stride * segment as isize) };
    let lanes = Axes::from_iter([across]).around(&kept);
    let carry = Carry { fold: fold.clone(), tuning, seeds: seeds(0), width };
    let mut launches = vec![
        pass(lanes.clone(), 0, segment, Duty::Fold(seeds(0))),
        Launch::new(carry, tuning),
        pass(lanes, 0, segment, Duty::Scan(Some(seeds(0)))),
    ];
    if rest > 0 {
        launches.push(pass(kept, len - rest, rest, Duty::Scan(Some(seeds(segments * width)))));
    }
    launches.into_iter().for_each(|launch| lowering.push(launch, &places, Some(buffer)));
}

/// A state for each lane of each segment, of which a pass has those from `first` on.
#[derive(Clone, Copy)]
struct Seeds {
    buffer: BufferId,
    count: usize,
    first: usize,
}

impl Seeds {
    fn at(self, frame: &Frame, lane: usize, width: usize) -> (Planes, Line<'static>) {
        let (base, first) = (frame.addresses[self.buffer], (self.first + lane) as isize);
        (Planes { base, count: self.count, first }, Line::strided(width, 1))
    }
}

#[derive(Clone, Copy)]
enum Duty {
    Fold(Seeds),
    Scan(Option<Seeds>),
}

struct Pass {
    fold: Arc<dyn LaneFold>,
    /// If each lane runs along memory, and so needs no transposing.
    rows: Option<RowScan>,
    tuning: Tuning,
    /// The input, then the output.
    places: [Place; 2],
    lanes: [Axes<1>; 2],
    along: Axis<2>,
    tiles: Cut,
    tasks: Cut,
    duty: Duty,
}

impl Kernel for Pass {
    fn tasks(&self) -> usize {
        self.tasks.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let Scratch { tiles, tables: [input_table, output_table, ..], spare } = scratch;
        let (fold, mut transfer) = (&*self.fold, Transfer { simd: self.tuning.simd, spare });
        let states = States(tiles[0].get(STATES_BYTES));
        let stages = [1, 2].map(|tile| tiles[tile].get(STAGE_ITEMS * 16));
        for lanes in self.tasks.piece(task).map(|tile| self.tiles.piece(tile)) {
            let (first, width) = (lanes.start, lanes.len());
            let columns = [
                Line::new(&self.lanes[0], lanes.clone(), input_table),
                Line::new(&self.lanes[1], lanes, output_table),
            ];
            // SAFETY: only this task has these lanes, and the stages hold a slab of any dtype.
            unsafe {
                fold.reset(states, width);
                if let Duty::Scan(Some(seeds)) = self.duty {
                    let (planes, cells) = seeds.at(frame, first, width);
                    planes.load(cells, fold, states, &mut transfer);
                }
                for slab in chunks(0..self.along.len, STAGE_ITEMS / width)
                    .take_while(|_| !frame.cancel.is_set())
                {
                    let [source, target] = [0, 1].map(|side| Grid {
                        base: frame.address(self.places[side]),
                        dtype: self.places[side].dtype,
                        rows: Line::strided(self.along.len, self.along.strides[side])
                            .slice(slab.clone()),
                        columns: columns[side],
                    });
                    match self.rows {
                        Some(scan) => self.along_rows(
                            scan,
                            states,
                            [source, target].map(Grid::transposed),
                            stages,
                            &mut transfer,
                        ),
                        None => self.down_columns(states, [source, target], stages, &mut transfer),
                    }
                }
                if let Duty::Fold(seeds) = self.duty {
                    let (planes, cells) = seeds.at(frame, first, width);
                    planes.save(cells, fold, states, &mut transfer);
                }
            }
        }
    }
}

/// Each takes a slab of the input and of the output, and a stage for each that holds it in any dtype.
impl Pass {
    unsafe fn down_columns(
        &self,
        states: States,
        [source, target]: [Grid; 2],
        stages: [*mut u8; 2],
        transfer: &mut Transfer,
    ) {
        let (fold, rows, width) = (&*self.fold, source.rows.len, source.columns.len);
        let [items, results] = [(0, fold.item()), (1, fold.output())]
            .map(|(side, dtype)| Grid::dense(stages[side], dtype, rows, width, width));
        let block = block_of(items);
        // SAFETY: as the caller promises.
        unsafe {
            transfer.copy(items, source, 0);
            if let Duty::Fold(_) = self.duty {
                return fold.absorb(states, 0, &block);
            }
            for row in 0..rows {
                fold.absorb(states, 0, &block.row(row));
                fold.finish(states, width, results.at(row, 0));
            }
            transfer.copy(target, results, 0);
        }
    }

    unsafe fn along_rows(
        &self,
        scan: RowScan,
        states: States,
        [source, target]: [Grid; 2],
        stages: [*mut u8; 2],
        transfer: &mut Transfer,
    ) {
        let (rows, len) = (source.rows.len, source.columns.len);
        let stage = |own: Grid, side: usize, dtype: DType| {
            let can_stay =
                same_bits(own.dtype, dtype) && own.rows.is_strided() && own.columns.is_contiguous();
            (!can_stay).then(|| Grid::dense(stages[side], dtype, rows, len, len))
        };
        let is_fold = matches!(self.duty, Duty::Fold(_));
        let items = stage(source, 0, if is_fold { self.fold.item() } else { scan.dtype });
        // SAFETY: as the caller promises.
        unsafe {
            items.inspect(|&items| transfer.copy(items, source, 0));
            let items = block_of(items.unwrap_or(source));
            if is_fold {
                return self.fold.absorb_along(states, 0, &items);
            }
            let results = stage(target, 1, scan.dtype);
            (scan.leaf)(
                states,
                items.items,
                block_of(results.unwrap_or(target)).items,
                [rows, len],
            );
            results.inspect(|&results| transfer.copy(target, results, 0));
        }
    }
}

/// The grid's rows are contiguous, and a pitch apart.
fn block_of(grid: Grid) -> Block<'static> {
    Block {
        is_spread: false,
        is_paced: false,
        items: Rows { base: grid.at(0, 0), pitch: grid.bytes(grid.rows.stride), ahead: None },
        mask: None,
        rows: grid.rows.len,
        width: grid.columns.len,
        picked: &[],
        position: 0,
        spacing: 1,
        phases: &NO_PHASES,
    }
}

/// Replaces each segment's state by the merge of those before it.
struct Carry {
    fold: Arc<dyn LaneFold>,
    tuning: Tuning,
    seeds: Seeds,
    width: usize,
}

impl Kernel for Carry {
    fn tasks(&self) -> usize {
        1
    }

    unsafe fn run(&self, _: usize, frame: &Frame, scratch: &mut Scratch) {
        let [before, own] = [0, 1].map(|tile| States(scratch.tiles[tile].get(STATES_BYTES)));
        let (fold, mut transfer) =
            (&*self.fold, Transfer { simd: self.tuning.simd, spare: &mut scratch.spare });
        // SAFETY: the first pass wrote the states of every segment but the last, which is not read.
        unsafe {
            fold.reset(before, self.width);
            for first in (0..self.seeds.count).step_by(self.width) {
                let (planes, cells) = self.seeds.at(frame, first, self.width);
                if first + self.width < self.seeds.count {
                    planes.load(cells, fold, own, &mut transfer);
                } else {
                    fold.reset(own, self.width);
                }
                planes.save(cells, fold, before, &mut transfer);
                fold.merge(before, own, self.width);
            }
        }
    }
}
