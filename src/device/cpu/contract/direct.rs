//! Products with little to reuse, in which each output is computed straight from the operands.

use std::ops::{Range, RangeInclusive};

use super::super::cast::same_bits;
use super::super::cut::{Cut, chunks, pieces_of};
use super::super::grid::{Grid, Line};
use super::super::prefetch::{FAR, Reading, STREAM_AHEAD, reading};
use super::super::scratch::Scratch;
use super::super::transfer::Transfer;
use super::super::{Frame, Kernel, Tuning};
use super::kinds::{MANY_BATCHES, MOST_INTERLEAVED, by_size, has_tiny_runs, interleaved};
use super::leaves::{DOTS, Dots, Lanewise, Leaves};
use super::parts_for;
use super::weave::woven;
use crate::program::{Contract, LHS, OUT, Place, RHS};
use crate::tensor::{Axes, Axis};

const _: () = assert!(DOTS <= MOST_INTERLEAVED, "a stage has a slot for each vector of any group");

const TILE: usize = 512;
/// Elements of one operand that are staged at a time.
const STAGE: usize = 2048;
/// No longer than this, a dot takes about as long as listing where it starts. A tile then goes through one
/// vector at a time, which needs no list.
const SHORT_DOT: usize = 512;
const TASK_PRODUCTS: usize = 1 << 16;
/// Of a row that pays for adding across a register by itself, and whose vector stays in the first-level cache.
const LONE_DOT_BYTES: RangeInclusive<usize> = 512..=16 << 10;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Walk {
    /// Vectors run along the summed axes.
    AlongDepth,
    /// Each lane has an output of its own.
    AcrossOutputs,
}

pub struct Direct {
    places: [Place; 3],
    walk: Walk,
    tuning: Tuning,
    leaves: Leaves,
    /// An operand whose vectors are interleaved, so many at a time, and are dealt out together.
    dealt: Option<(usize, usize)>,
    /// Whether the rows of a matrix go whole and one at a time, so that memory is read in order.
    is_in_order: bool,
    /// As each operand sees them.
    outputs: [Axes<1>; 3],
    /// Further outputs, which each tile goes through while its operands are in cache.
    repeats: Axes<3>,
    depth: [Axes<1>; 2],
    cuts: [Cut; 2],
}

impl Direct {
    /// Parts also bound how many additions follow each other in the accumulator's precision.
    pub fn parts(step: &Contract, walk: Walk) -> Cut {
        let (outputs, depth) = (step.outputs().count(), step.depth.count());
        let (tile, longest) =
            if walk == Walk::AlongDepth { (DOTS, 1 << 17) } else { (TILE, 1 << 12) };
        let shared =
            parts_for(depth, outputs.div_ceil(tile), (TASK_PRODUCTS / outputs.min(tile)).max(256));
        Cut::every(depth, shared.step.min(longest))
    }

    pub fn new(step: &Contract, walk: Walk, parts: Cut, tuning: Tuning) -> Self {
        let [larger, smaller] = by_size(step);
        // Where one operand of many dots runs across them, the other is transposed a tile at a time.
        let across = [LHS, RHS].map(|operand| step.batch.finest_stride(operand) == 1);
        let is_dots = step.rows.is_empty() && step.columns.is_empty();
        let (by_outputs, by_depth) = match across {
            [true, false] if is_dots && !has_tiny_runs(step, LHS) => (LHS, Some(RHS)),
            [false, true] if is_dots && !has_tiny_runs(step, RHS) => (RHS, Some(LHS)),
            _ => (larger, None),
        };
        // Small matrices that each lie together are taken an element of many batches at a time.
        let matrix = step.rows.around(&step.columns);
        let by_element = walk == Walk::AcrossOutputs
            && matrix.count() <= 48
            && step.batch.count() >= MANY_BATCHES
            && matrix.finest_stride(OUT) < step.batch.finest_stride(OUT);
        let dealt = interleaved(step).filter(|_| walk == Walk::AlongDepth);
        let [larger, smaller] = dealt.map_or([larger, smaller], |(own, _)| [own, LHS + RHS - own]);
        let [rows, vectors] =
            [larger, smaller].map(|own| if own == LHS { &step.rows } else { &step.columns });
        let (outputs, repeats) = match walk {
            _ if by_element => (step.batch.in_order_of(larger), matrix),
            // The larger operand is read once, and the other stays in cache.
            Walk::AlongDepth => {
                let own = step.batch.around(rows).in_order_of(larger);
                match step.depth.count() <= SHORT_DOT && rows.count() >= MANY_BATCHES {
                    true => (own, vectors.clone()),
                    false => (own.around(vectors), Axes::default()),
                }
            }
            Walk::AcrossOutputs => {
                let order = if step.depth.count() > 2 { by_outputs } else { OUT };
                (step.outputs().in_order_of(order), Axes::default())
            }
        };
        let depth = match by_depth.filter(|_| walk == Walk::AcrossOutputs) {
            Some(operand) => step.depth.in_order_of(operand),
            None => woven(&step.depth, larger, smaller),
        };
        let unit = if walk == Walk::AlongDepth { dealt.map_or(DOTS, |own| own.1) } else { TILE };
        let per_task =
            (TASK_PRODUCTS / (parts.step * repeats.count())).max(1).next_multiple_of(unit);
        let leaves = Leaves::for_staging(step, tuning.simd);
        let (len, apart) = (depth.count(), outputs.inner().strides);
        let gains_from_order = match reading() {
            Reading::InOrder => true,
            // Widening is slower than memory, and is quickest along whole rows.
            Reading::LoadedStreams => leaves.item != leaves.dtype,
            Reading::AnyStreams => false,
        };
        let is_in_order = walk == Walk::AlongDepth
            && tuning.prefetch
            && gains_from_order
            && vectors.is_empty()
            && parts.count() == 1
            && step.places[..OUT].iter().all(|own| own.dtype == leaves.item)
            && matches!(depth[..], [Axis { strides: [1, 1, _], .. }])
            && [apart[larger], apart[smaller]] == [len as isize, 0]
            && LONE_DOT_BYTES.contains(&(len * leaves.item.size()))
            // Alone, a dot has `DOTS` times as many chains of additions.
            && len <= DOTS * STAGE;
        Self {
            places: step.places,
            is_in_order,
            walk,
            tuning,
            leaves,
            dealt,
            cuts: [parts, Cut::every(outputs.count(), per_task)],
            outputs: outputs.of_each(),
            repeats,
            depth: [LHS, RHS].map(|operand| depth.of(operand)),
        }
    }
}

impl Kernel for Direct {
    fn tasks(&self) -> usize {
        self.cuts[0].count() * self.cuts[1].count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let [depth, all_outputs] = pieces_of(self.cuts, task);
        let (dtype, out) = (self.leaves.dtype, self.places[OUT]);
        let part = depth.start / self.cuts[0].step * self.cuts[1].total * self.repeats.count();
        let repeated = |tile: Range<usize>| {
            (0..self.repeats.count()).map(move |turn| (tile.clone(), self.repeats.offsets(turn)))
        };
        for (outputs, shifts) in chunks(all_outputs, TILE).flat_map(repeated) {
            let count = outputs.len();
            let mut table = std::mem::take(&mut scratch.tables[4]);
            let line = Line::new(&self.outputs[OUT], outputs.clone(), &mut table);
            let target = Grid::single_row(frame.address(out), out.dtype, line)
                .shifted(part as isize + shifts[OUT]);
            let in_place = line.is_contiguous() && same_bits(dtype, out.dtype);
            let sums =
                if in_place { target.at(0, 0) } else { scratch.tiles[2].get(count * dtype.size()) };
            // SAFETY: `sums` holds `count` numbers, and only this task has these outputs.
            unsafe {
                self.sum_products(sums, outputs, shifts, depth.clone(), frame, scratch);
                if !in_place {
                    let mut transfer =
                        Transfer { simd: self.tuning.simd, spare: &mut scratch.spare };
                    transfer.copy(target, Grid::dense(sums, dtype, 1, count, count), 0);
                }
            }
            scratch.tables[4] = table;
        }
    }
}

impl Direct {
    unsafe fn sum_products(
        &self,
        sums: *mut u8,
        outputs: Range<usize>,
        shifts: [isize; 3],
        depth: Range<usize>,
        frame: &Frame,
        scratch: &mut Scratch,
    ) {
        let Scratch { tiles, tables: [lhs_outputs, rhs_outputs, lhs_depth, rhs_depth, ..], spare } =
            scratch;
        let mut transfer = Transfer { simd: self.tuning.simd, spare };
        let lines = [(LHS, lhs_outputs), (RHS, rhs_outputs)]
            .map(|(operand, table)| Line::new(&self.outputs[operand], outputs.clone(), table));
        let (slab, vectors) = match (self.walk, self.dealt) {
            (_, Some((_, count))) => ((STAGE / count).next_multiple_of(64), count),
            (Walk::AlongDepth, _) if self.is_in_order => (DOTS * STAGE, 0),
            (Walk::AlongDepth, _) => (STAGE, DOTS),
            (Walk::AcrossOutputs, _) => ((STAGE / outputs.len()).clamp(8, 64), outputs.len()),
        };
        let stage_bytes = slab.min(depth.len()) * vectors;
        let stages =
            [LHS, RHS].map(|operand| tiles[operand].get(stage_bytes * self.leaves.dtype.size()));
        let mut start = depth.start;
        while start < depth.end && !frame.cancel.is_set() {
            let mut end = depth.end.min(start + slab);
            for inner in self.depth.iter().map(Axes::inner).filter(|inner| inner.len >= 64) {
                // A slab that stays within a long run needs no gathering.
                end = end.min((start / inner.len + 1) * inner.len);
            }
            let grids =
                [(LHS, &mut *lhs_depth), (RHS, &mut *rhs_depth)].map(|(operand, table)| Grid {
                    base: frame.address(Place {
                        offset: self.places[operand].offset + shifts[operand],
                        ..self.places[operand]
                    }),
                    dtype: self.places[operand].dtype,
                    rows: Line::new(&self.depth[operand], start..end, table),
                    columns: lines[operand],
                });
            let first = start == depth.start;
            // SAFETY: the grids lie in the operands, and each stage holds a slab.
            unsafe {
                match self.walk {
                    Walk::AlongDepth => self.dots(grids, sums, first, stages, &mut transfer),
                    Walk::AcrossOutputs => self.lanewise(grids, sums, first, stages, &mut transfer),
                }
            }
            start = end;
        }
    }

    /// Each grid has a row for each summed position and a column for each output.
    unsafe fn dots(
        &self,
        grids: [Grid; 2],
        sums: *mut u8,
        first: bool,
        stages: [*mut u8; 2],
        transfer: &mut Transfer,
    ) {
        let (dtype, len, count) = (self.leaves.item, grids[0].rows.len, grids[0].columns.len);
        let sum_size = self.leaves.dtype.size();
        let in_place = grids.map(|grid| grid.rows.is_contiguous() && same_bits(grid.dtype, dtype));
        let is_spread = self.tuning.prefetch && in_place == [true; 2];
        let ahead = grids.map(|grid| match grid.bytes(grid.columns.stride).abs() {
            _ if !self.tuning.prefetch => 0,
            0 if self.is_in_order => 0,
            _ if self.is_in_order || count < DOTS || self.dealt.is_some() => FAR,
            apart if apart > STREAM_AHEAD => STREAM_AHEAD / 2,
            apart => {
                let rows = if is_spread {
                    STREAM_AHEAD / DOTS as isize / apart.max(1)
                } else {
                    (DOTS as isize).max(STREAM_AHEAD / apart.max(1))
                };
                grid.bytes(grid.columns.stride) * rows.max(1)
            }
        });
        // The offset of the vector that each slot of each stage holds.
        let mut staged = [[isize::MIN; MOST_INTERLEAVED]; 2];
        // SAFETY: as the caller promises.
        unsafe {
            if first {
                sums.write_bytes(0, count * sum_size);
            }
            // Staged vectors go a group at a time. Those that are left over go singly.
            let grouped = count - count % DOTS;
            let at_once = if in_place == [true; 2] { count } else { DOTS };
            let mut groups = chunks(0..grouped, at_once).chain(chunks(grouped..count, DOTS));
            let mut runs = self.dealt.map(|(side, most)| {
                let line = grids[side].columns;
                line.common_runs(line).flat_map(move |run| chunks(run, most))
            });
            while let Some(outputs) = runs.as_mut().map_or_else(|| groups.next(), Iterator::next) {
                let operands = [0, 1].map(|side| {
                    let (grid, starts) = (grids[side], grids[side].columns.slice(outputs.clone()));
                    if in_place[side] {
                        return (
                            grid.base.wrapping_offset(grid.bytes(grid.rows.at(0))).cast_const(),
                            starts,
                        );
                    }
                    let slots =
                        (stages[side].cast_const(), Line::strided(starts.len, len as isize));
                    if self.dealt.is_some_and(|(dealt, _)| dealt == side) {
                        let to = Grid::dense(stages[side], dtype, starts.len, len, len);
                        let ahead = if self.tuning.prefetch { 2 * STREAM_AHEAD } else { 0 };
                        transfer.copy(to.transposed(), Grid { columns: starts, ..grid }, ahead);
                        return slots;
                    }
                    for (slot, held) in staged[side].iter_mut().enumerate().take(starts.len) {
                        if std::mem::replace(held, starts.at(slot)) != starts.at(slot) {
                            let from =
                                Grid::single_row(grid.base, grid.dtype, grid.rows).shifted(*held);
                            let stage = stages[side].add(slot * len * dtype.size());
                            transfer.copy(
                                Grid::dense(stage, dtype, 1, len, len),
                                from,
                                ahead[side],
                            );
                        }
                    }
                    slots
                });
                let ahead = [0, 1].map(|side| if in_place[side] { ahead[side] } else { 0 });
                let job = Dots {
                    operands,
                    len,
                    ahead,
                    sums: sums.add(outputs.start * sum_size),
                    is_spread,
                };
                let is_grouped = outputs.len().is_multiple_of(DOTS) && !self.is_in_order;
                self.leaves.dots[usize::from(is_grouped)](&job);
            }
        }
    }

    unsafe fn lanewise(
        &self,
        grids: [Grid; 2],
        sums: *mut u8,
        first: bool,
        stages: [*mut u8; 2],
        transfer: &mut Transfer,
    ) {
        let (dtype, depth, width) = (self.leaves.dtype, grids[0].rows.len, grids[0].columns.len);
        let mut ahead =
            [0, 0, if self.tuning.prefetch { (TILE * dtype.size()) as isize } else { 0 }];
        let operands = [0, 1].map(|side| {
            let grid = grids[side];
            let next = match self.depth[side].count() > depth {
                _ if !self.tuning.prefetch => 0,
                true if grid.columns.is_contiguous() || self.cuts[0].step > 8 * depth => {
                    grid.bytes(grid.rows.stride * depth as isize)
                }
                _ => grid.bytes(grid.columns.stride * width as isize),
            };
            if grid.columns.is_contiguous()
                && grid.rows.is_strided()
                && same_bits(grid.dtype, dtype)
            {
                ahead[side] = next;
                return (grid.at(0, 0).cast_const(), grid.bytes(grid.rows.stride));
            }
            // SAFETY: as the caller promises.
            unsafe {
                transfer.copy(Grid::dense(stages[side], dtype, depth, width, width), grid, next)
            };
            (stages[side].cast_const(), (width * dtype.size()) as isize)
        });
        // SAFETY: both operands now have `depth` contiguous rows of `width` numbers.
        unsafe {
            (self.leaves.lanewise)(&Lanewise {
                operands,
                ahead,
                depth,
                width,
                sums,
                accumulate: !first,
            })
        };
    }
}
