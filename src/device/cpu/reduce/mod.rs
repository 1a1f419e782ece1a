//! Runs a [`Reduce`]: tiles of outputs, over parts of the reduced axes that merge in a fixed order.

mod block;
mod columns;
mod feed;
mod fold;
mod folds;
mod geometry;
mod group;
mod lanes;
pub mod prefix;
mod runs;
mod states;
mod totals;

use std::ops::Range;
use std::sync::Arc;

use super::grid::{Grid, Line};
use super::scratch::Scratch;
use super::transfer::Transfer;
use super::{Frame, Kernel, Launch, Tuning};
use crate::device::schedule::Lowering;
use crate::program::{BufferId, Reduce};
use crate::tensor::Axes;
use folds::Needs;
use geometry::Geometry;
use lanes::{LANES, LaneFold, STATES_BYTES, States};
use states::Planes;
pub use totals::Totals;

pub fn lower(step: &Reduce, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    let needs = Needs { mask: step.mask.is_some(), portable_states: step.gives_states };
    let fold = folds::choose(&step.method, needs, tuning.simd);
    let geometry = Geometry::new(
        &step.kept,
        &step.reduced,
        step.method.fold.gives_position(),
        fold.item().size(),
    );
    let (outputs, parts) = (geometry.kept.count(), geometry.parts.count());
    let state_bytes: usize = fold.field_sizes().iter().sum();
    let partials = (parts > 1).then(|| lowering.scratch(parts * outputs * state_bytes));
    let lanes = 0..geometry.width * geometry.phases;
    let reduction = Arc::new(Reduction {
        step: step.clone(),
        tuning,
        fold,
        kept: [0, 1, 2].map(|operand| geometry.kept.of(operand)),
        reduced: [0, 1].map(|operand| geometry.reduced.of(operand)),
        phases: lanes.map(|lane| (lane / geometry.width) as i64).collect(),
        geometry,
        partials,
    });
    let places = [step.input, step.mask.unwrap_or(step.input), step.output];
    lowering.push(Launch::new(Folding(reduction.clone()), tuning), &places, partials);
    if partials.is_some() {
        let tuning = Tuning {
            threads: if parts * outputs > 1 << 16 { tuning.threads } else { 1 },
            ..tuning
        };
        lowering.push(Launch::new(Merging(reduction), tuning), &places[2..], partials);
    }
}

struct Reduction {
    step: Reduce,
    tuning: Tuning,
    fold: Box<dyn LaneFold>,
    geometry: Geometry,
    /// The geometry's axes as each operand sees them.
    kept: [Axes<1>; 3],
    reduced: [Axes<1>; 2],
    /// The phase of each lane of a strip.
    phases: Vec<i64>,
    /// Unfinished states, as `[part][field][output]`.
    partials: Option<BufferId>,
}

/// The first pass, and with one part the only one.
struct Folding(Arc<Reduction>);

impl Kernel for Folding {
    fn tasks(&self) -> usize {
        self.0.geometry.tiles_per_task().count() * self.0.geometry.parts.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let Reduction { geometry, fold, .. } = &*self.0;
        let tiles = geometry.tiles_per_task();
        let part = task / tiles.count();
        let [states, others] = [0, 1].map(|tile| States(scratch.tiles[tile].get(STATES_BYTES)));
        for tile in tiles.piece(task % tiles.count()) {
            let outputs = geometry.outputs(tile);
            // SAFETY: a tile has at most `LANES` lanes, and only this task has this part of it.
            unsafe {
                fold.reset(states, outputs.len() * geometry.phases);
                feed::absorb_tile(
                    &self.0,
                    states,
                    outputs.clone(),
                    geometry.parts.piece(part),
                    frame,
                    scratch,
                );
                self.0.merge_phases(states, others, outputs.len());
                if self.0.partials.is_some() {
                    self.0.for_each_partial(
                        frame,
                        part,
                        &outputs,
                        states,
                        |partial, lanes, bytes| {
                            partial.copy_from_nonoverlapping(lanes, bytes);
                        },
                    );
                } else {
                    self.0.finish(states, outputs, frame, scratch);
                }
            }
        }
    }
}

struct Merging(Arc<Reduction>);

impl Kernel for Merging {
    fn tasks(&self) -> usize {
        self.0.geometry.kept.count().div_ceil(LANES)
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let Reduction { geometry, fold, .. } = &*self.0;
        let outputs = task * LANES..geometry.kept.count().min((task + 1) * LANES);
        let [states, others] = [0, 1].map(|tile| States(scratch.tiles[tile].get(STATES_BYTES)));
        // SAFETY: the first pass wrote every partial state, and only this task has these outputs.
        unsafe {
            for part in 0..geometry.parts.count() {
                let into = if part == 0 { states } else { others };
                self.0.for_each_partial(frame, part, &outputs, into, |partial, lanes, bytes| {
                    lanes.copy_from_nonoverlapping(partial, bytes);
                });
                if part > 0 {
                    fold.merge(states, others, outputs.len());
                }
            }
            self.0.finish(states, outputs, frame, scratch);
        }
    }
}

impl Reduction {
    /// Halves the phases until each output has one lane.
    unsafe fn merge_phases(&self, states: States, others: States, outputs: usize) {
        let Geometry { width, mut phases, .. } = self.geometry;
        while phases > 1 {
            phases /= 2;
            for (field, size) in self.fold.field_sizes().into_iter().enumerate() {
                let (planes, pairs) =
                    ([states.plane(field), others.plane(field)], outputs / width * phases);
                // SAFETY: the planes hold `2 * pairs` blocks of `width` fields.
                unsafe { unzip(self.tuning.simd, planes, pairs, width * size) };
            }
            // SAFETY: both rows now hold that many states.
            unsafe { self.fold.merge(states, others, outputs * phases) };
        }
    }

    /// Gives `visit` each field's place among the partial states, its place in `states`, and its bytes.
    fn for_each_partial(
        &self,
        frame: &Frame,
        part: usize,
        outputs: &Range<usize>,
        states: States,
        visit: impl Fn(*mut u8, *mut u8, usize),
    ) {
        let (sizes, total) = (self.fold.field_sizes(), self.geometry.kept.count());
        let buffer = frame.addresses[self.partials.expect("there are several parts")];
        let mut plane = buffer.wrapping_add(part * total * sizes.iter().sum::<usize>());
        for (field, size) in sizes.into_iter().enumerate() {
            visit(
                plane.wrapping_add(outputs.start * size),
                states.plane(field),
                outputs.len() * size,
            );
            plane = plane.wrapping_add(total * size);
        }
    }

    unsafe fn finish(
        &self,
        states: States,
        outputs: Range<usize>,
        frame: &Frame,
        scratch: &mut Scratch,
    ) {
        let (count, dtype) = (outputs.len(), self.fold.output());
        let (base, cells) = (
            frame.address(self.step.output),
            Line::new(&self.kept[1], outputs, &mut scratch.tables[0]),
        );
        let mut transfer = Transfer { simd: self.tuning.simd, spare: &mut scratch.spare };
        if self.step.gives_states {
            let planes = Planes { base, count: self.geometry.kept.count(), first: 0 };
            // SAFETY: the output has a state for every cell.
            return unsafe { planes.save(cells, &*self.fold, states, &mut transfer) };
        }
        let results =
            Grid::dense(scratch.tiles[2].get(count * dtype.size()), dtype, 1, count, count);
        // SAFETY: the tile holds `count` results.
        unsafe {
            self.fold.finish(states, count, results.base);
            transfer.copy(Grid::single_row(base, self.step.output.dtype, cells), results, 0);
        }
    }
}

/// Of `2 * pairs` blocks of `bytes` bytes at `evens`, packs the even ones there and the odd ones at
/// `odds`.
unsafe fn unzip(simd: super::Simd, [evens, odds]: [*mut u8; 2], pairs: usize, bytes: usize) {
    #[inline(always)]
    fn scalars<T: Copy>(evens: &mut [T], odds: &mut [T], pairs: &[[T; 2]]) {
        for ((even, odd), pair) in evens.iter_mut().zip(odds).zip(pairs) {
            [*even, *odd] = *pair;
        }
    }
    super::simd::multiversion!(vectors<T: Copy>(evens: &mut [T], odds: &mut [T], pairs: &[[T; 2]]) = scalars);

    // The second half of the odd row is free, and holds the even ones until their row can take them.
    unsafe fn typed<T: Copy>(simd: super::Simd, evens: *mut u8, odds: *mut u8, pairs: usize) {
        // SAFETY: the three slices are disjoint, and within planes of `2 * pairs` fields.
        unsafe {
            let (odds, held) =
                std::slice::from_raw_parts_mut(odds.cast::<T>(), 2 * pairs).split_at_mut(pairs);
            vectors(simd, held, odds, std::slice::from_raw_parts(evens.cast(), pairs));
            evens.cast::<T>().copy_from_nonoverlapping(held.as_ptr(), pairs);
        }
    }
    // SAFETY: as the caller promises.
    unsafe {
        match bytes {
            0 => {}
            1 => typed::<u8>(simd, evens, odds, pairs),
            2 => typed::<u16>(simd, evens, odds, pairs),
            4 => typed::<u32>(simd, evens, odds, pairs),
            8 => typed::<u64>(simd, evens, odds, pairs),
            _ => (0..pairs).for_each(|pair| {
                odds.add(pair * bytes)
                    .copy_from_nonoverlapping(evens.add((2 * pair + 1) * bytes), bytes);
                evens.add(pair * bytes).copy_from(evens.add(2 * pair * bytes), bytes);
            }),
        }
    }
}
