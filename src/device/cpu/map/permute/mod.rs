//! Copies a large tensor into another order, a brick at a time. Each is turned into a stage, while the next is
//! prefetched and the last is stored round the caches.

mod brick;
mod leaf;
mod turns;

use super::super::bypass::{Bypass, LEAST_RUN_BYTES};
use super::super::cut::Cut;
use super::super::grid::{Grid, Line};
use super::super::scratch::Scratch;
use super::super::simd::{CACHE_LINE, Simd};
use super::super::spans::Spans;
use super::super::traffic::Traffic;
use super::super::{Frame, Kernel};
use super::UNCACHED_BYTES;
use crate::program::{Map, Place};
use crate::tensor::{Axes, Axis};
use brick::{Brick, SOURCE, STAGE, TARGET};
use leaf::Tables;
use turns::Turns;

/// A run of this length that both sides have is better copied as it is.
const SHARED_BYTES: usize = 16;
const BRICKS_IN_TASK: usize = 8;
const ENOUGH_TASKS: usize = 16;

pub struct Permutation {
    simd: Simd,
    /// The source, and the target.
    places: [Place; 2],
    brick: Brick,
    turns: Turns,
    tasks: Cut,
}

impl Permutation {
    pub fn new(step: &Map, simd: Simd) -> Option<Self> {
        let size = step.output.dtype.size();
        if !step.is_plain_copy() || simd.bytes() < 32 {
            return None;
        }
        let axes = step.axes.map(|own| [own[0], own[Map::OUTPUT]]).in_order_of(TARGET);
        if axes.count() * size < least_bytes(&axes, size) {
            return None;
        }
        let goes_forward = axes.iter().all(|own| own.strides.iter().all(|&stride| stride > 0));
        let shared = if axes.inner().strides == [1, 1] { axes.inner().len * size } else { 0 };
        let has_long_runs = [SOURCE, TARGET].into_iter().all(|side| {
            let Axis { len, strides } = axes.of(side).in_order_of(0).inner();
            strides == [1] && len * size >= LEAST_RUN_BYTES
        });
        if !goes_forward || !has_long_runs || shared >= SHARED_BYTES {
            return None;
        }
        let brick = Brick::new(&axes, size);
        let turns = Turns::best(
            brick.axes().map(|own| [own[SOURCE], own[STAGE]].map(|stride| stride * size as isize)),
            size,
        )?;
        let tasks = Cut::every(brick.count(), BRICKS_IN_TASK.min(brick.count() / ENOUGH_TASKS));
        Some(Self { simd, places: [step.inputs[0], step.output], brick, turns, tasks })
    }

    /// A row for each run that is contiguous on all of the `axes`' sides, as it lies on one of them.
    fn runs<'a>(
        &self,
        base: *mut u8,
        axes: &Axes<2>,
        side: usize,
        table: &'a mut Vec<isize>,
    ) -> Grid<'a> {
        let (rows, len) = match axes.inner() {
            Axis { len, strides: [1, 1] } => (axes.outer().of(side), len),
            _ => (axes.of(side), 1),
        };
        let rows = Line::new(&rows, 0..rows.count(), table);
        Grid { base, dtype: self.places[TARGET].dtype, rows, columns: Line::strided(len, 1) }
    }

    /// The part of a brick that is its own, in the target and in its stage.
    fn outlet<'a>(
        &self,
        index: usize,
        [target, stage]: [*mut u8; 2],
        [a, b]: &'a mut [Vec<isize>; 2],
    ) -> [Grid<'a>; 2] {
        let (axes, first) = self.brick.own_part(index);
        let axes = axes.map(|own| [own[TARGET], own[STAGE]]);
        [
            self.runs(target, &axes, 0, a).shifted(first[TARGET]),
            self.runs(stage, &axes, 1, b).shifted(first[STAGE]),
        ]
    }
}

impl Kernel for Permutation {
    fn tasks(&self) -> usize {
        self.tasks.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let Scratch { tiles: [even, odd, halfway, ..], tables: [for_source, rooms @ ..], .. } =
            scratch;
        let [for_outlet, rooms @ ..] = rooms.as_chunks_mut::<2>().0 else {
            unreachable!("there are more tables")
        };
        let turns = self.turns.list.iter().zip(rooms);
        let turns: Vec<_> =
            turns.map(|(turn, room)| Tables::new(turn, self.turns.unit, room)).collect();
        let stages = [even, odd].map(|tile| tile.get(self.brick.stage_bytes));
        let halfway = halfway.get(self.turns.halfway_bytes);
        let [source, target] = self.places.map(|own| frame.address(own));
        let read = self.brick.axes().map(|own| [own[SOURCE]; 2]).in_order_of(0);
        let source = self.runs(source, &read, 0, for_source);
        let source = |index| source.shifted(self.brick.own_part(index).1[SOURCE]);
        let (bypass, mut drain) = (Bypass::new(self.simd, true), None);
        // SAFETY: each brick lies in the source and fits the stages, and only this task has its own part. A drain
        // ends before its stage is taken again.
        unsafe {
            for index in self.tasks.piece(task) {
                let (mut traffic, stage) = (Traffic::draining(drain), stages[index % 2]);
                traffic.ask_for(0, Some(Spans::of_rows(source((index + 1) % self.tasks.total))));
                traffic.share_out(turns.iter().map(Tables::pauses).sum());
                let mut from = source(index).at(0, 0);
                for (turn, to) in turns.iter().zip(&[halfway, stage][2 - turns.len()..]) {
                    turn.apply([std::mem::replace(&mut from, *to), *to], &mut traffic);
                }
                traffic.finish();
                let [to, from] = self.outlet(index, [target, stage], for_outlet);
                drain = bypass.drain_of_rows(to, from);
            }
            Traffic::draining(drain).finish();
        }
    }
}

/// From which bricks were measured to gain. That is the sooner, the worse the other copies take the shape.
fn least_bytes(axes: &Axes<2>, size: usize) -> usize {
    let has_long_axes =
        [SOURCE, TARGET].into_iter().all(|side| axes.in_order_of(side).inner().len >= 32);
    match size {
        4.. if has_long_axes => 4 * UNCACHED_BYTES,
        2.. if axes.len() < 4 => UNCACHED_BYTES,
        _ => UNCACHED_BYTES / 3,
    }
}

/// A pitch at which rows of so many bytes do not evict each other from the first-level cache.
fn padded(bytes: usize) -> usize {
    if bytes.is_multiple_of(512) { bytes + CACHE_LINE } else { bytes }
}
