//! Runs a fold: tiles of outputs, over parts of the reduced axes that merge in a fixed order.

mod feed;
mod merge;

use super::super::grid::{Grid, Line};
use super::super::prefetch::prefetch_span;
use super::super::scratch::Scratch;
use super::super::transfer::Transfer;
use super::super::{Frame, Kernel, Launch, Tuning};
use super::geometry::Geometry;
use super::lanes::{LANES, LaneFold, STATES_BYTES, States};
use super::pieces::{FirstPass, Pieces};
use super::states::Planes;
use super::whole;
use super::widening::RowSums;
use crate::device::lowering::Lowering;
use crate::program::{BufferId, Method, Place, Reduce};
use crate::tensor::{Axes, Axis};
use std::iter::repeat_n;
use std::ops::Range;
use std::sync::Arc;

pub fn lower(
    given: &Reduce,
    fold: Box<dyn LaneFold>,
    row_sums: Option<RowSums>,
    tuning: Tuning,
    lowering: &mut Lowering<Launch>,
) {
    let dtype = if fold.reads_bits() { fold.item() } else { given.input.dtype };
    let method =
        Method { magnitude: given.method.magnitude && !fold.drops_signs(), ..given.method };
    let step = &Reduce { method, input: Place { dtype, ..given.input }, ..given.clone() };
    let pass = FirstPass::of(step, &*fold);
    let row_sums = row_sums.filter(|_| pass.reduced.in_order_of(0).inner().strides[0] == 1);
    let geometry = Geometry::new(&pass, step, &*fold, row_sums.is_some());
    if pass.rows_outside_run().is_none()
        && let Some(launch) = whole::of_separated(given, geometry.gathers, tuning)
    {
        return lowering.push(launch, &[given.input, given.output], None);
    }
    let [tile_pieces, pieces] = pass.pieces;
    let (outputs, parts) = (step.kept.count() * pieces.count, geometry.parts.count());
    let state_bytes = fold.state_bytes();
    let partials =
        (parts * pieces.count > 1).then(|| lowering.scratch(parts * outputs * state_bytes));
    let reduction = Arc::new(Reduction {
        step: step.clone(),
        tuning,
        fold,
        row_sums,
        kept: [geometry.kept.of(0), step.kept.in_order_of(0).of(1), geometry.kept.of(2)],
        tile_pieces,
        pieces,
        reduced: [0, 1].map(|operand| geometry.reduced.of(operand)),
        phases: (0..geometry.phases as u16)
            .flat_map(|phase| repeat_n(phase, geometry.width))
            .collect(),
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
    /// Stands in for the fold along rows.
    row_sums: Option<RowSums>,
    geometry: Geometry,
    /// The geometry's axes as each operand sees them.
    kept: [Axes<1>; 3],
    reduced: [Axes<1>; 2],
    /// Those that are merged as each tile ends, and those that are merged from partial states.
    tile_pieces: Pieces,
    pieces: Pieces,
    /// The phase of each lane of a strip.
    phases: Vec<u16>,
    /// Unfinished states, as `[field][part][output]`.
    partials: Option<BufferId>,
}

/// The first pass, and the only one unless it leaves partial states.
struct Folding(Arc<Reduction>);

impl Kernel for Folding {
    fn tasks(&self) -> usize {
        self.0.geometry.tiles_per_task().count() * self.0.geometry.parts.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let Reduction { geometry, fold, tile_pieces, .. } = &*self.0;
        let tiles = geometry.tiles_per_task();
        // Neighbouring tasks have neighbouring memory.
        let (part, own_tiles) = match geometry.along_rows && geometry.reduced.len() == 1 {
            true => (task % geometry.parts.count(), task / geometry.parts.count()),
            false => (task / tiles.count(), task % tiles.count()),
        };
        let [states, others] = [0, 1].map(|tile| States(scratch.tiles[tile].get(STATES_BYTES)));
        for tile in tiles.piece(own_tiles) {
            let lanes = geometry.outputs(tile);
            let outputs = lanes.start / tile_pieces.count..lanes.end / tile_pieces.count;
            self.0.prefetch_results(&outputs, frame);
            // SAFETY: a tile has at most `MOST_LANES` lanes, and only this task has this part of it.
            unsafe {
                fold.reset(states, lanes.len() * geometry.phases);
                feed::absorb_tile(
                    &self.0,
                    states,
                    lanes.clone(),
                    geometry.parts.piece(part),
                    frame,
                    scratch,
                );
                self.0.merge_phases(states, others, lanes.len());
                self.0.place_pieces(states, lanes.clone());
                let states = self.0.merge_pieces(states, others, lanes.len(), scratch);
                if self.0.partials.is_some() {
                    let cells = Line::strided(outputs.len(), 1);
                    let mut transfer =
                        Transfer { simd: self.0.tuning.simd, spare: &mut scratch.spare };
                    for [partial, lanes] in
                        self.0.partial(frame, part, outputs.start, cells, states)
                    {
                        transfer.copy(partial, lanes, 0);
                    }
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
        self.0.step.kept.count().div_ceil(LANES)
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let Reduction { step, geometry, fold, pieces, tuning, .. } = &*self.0;
        let outputs = task * LANES..step.kept.count().min((task + 1) * LANES);
        let [states, others] = [0, 1].map(|tile| States(scratch.tiles[tile].get(STATES_BYTES)));
        // SAFETY: the first pass wrote every partial state, and only this task has these outputs.
        unsafe {
            let cells = Line::new(&pieces.firsts, outputs.clone(), &mut scratch.tables[0]);
            for turn in 0..geometry.parts.count() * pieces.count {
                let into = if turn == 0 { states } else { others };
                let (part, first) = (turn / pieces.count, turn % pieces.count * pieces.gap);
                let mut transfer = Transfer { simd: tuning.simd, spare: &mut scratch.spare };
                for [partial, lanes] in self.0.partial(frame, part, first, cells, into) {
                    transfer.copy(lanes, partial, 0);
                }
                if turn > 0 {
                    fold.merge(states, others, outputs.len());
                }
            }
            self.0.finish(states, outputs, frame, scratch);
        }
    }
}

impl Reduction {
    /// Where there are few items to a result, storing it would otherwise wait as long as reading them.
    fn prefetch_results(&self, outputs: &Range<usize>, frame: &Frame) {
        if self.tuning.prefetch
            && self.partials.is_none()
            && matches!(self.kept[1][..], [Axis { strides: [1], .. }])
        {
            let size = self.step.output.dtype.size();
            let (start, bytes) = (
                frame.address(self.step.output).wrapping_add(outputs.start * size),
                outputs.len() * size,
            );
            prefetch_span(start, bytes, bytes as isize);
        }
    }

    /// Each field of one part's `cells` from `first` on, beside the same field of as many lanes.
    fn partial<'a>(
        &self,
        frame: &Frame,
        part: usize,
        first: usize,
        cells: Line<'a>,
        lanes: States,
    ) -> impl Iterator<Item = [Grid<'a>; 2]> {
        let (outputs, parts) =
            (self.step.kept.count() * self.pieces.count, self.geometry.parts.count());
        let mut plane = frame.addresses[self.partials.expect("there are partial states")];
        self.fold.fields().into_iter().flatten().enumerate().map(move |(field, dtype)| {
            let partial =
                Grid::single_row(plane, dtype, cells).shifted((part * outputs + first) as isize);
            plane = plane.wrapping_add(parts * outputs * dtype.size());
            [partial, Grid::dense(lanes.plane(field), dtype, 1, cells.len, cells.len)]
        })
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
            let planes = Planes { base, count: self.step.kept.count(), first: 0 };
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
