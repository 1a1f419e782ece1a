//! Goes through the bricks of a product: stages the operands, multiplies them, and stores the sums.

use std::rc::Rc;

use super::super::super::cut::{Cut, pieces_of};
use super::super::super::grid::{Grid, Line};
use super::super::super::scratch::{Scratch, Tile};
use super::super::super::transfer::Transfer;
use super::super::super::{Frame, Kernel, Simd};
use super::super::leaves::{Leaves, MOST_LANES, Squares, Staged, Wanted};
use super::layout::Layout;
use super::shape::{Lens, Shape, Work};
use crate::program::{LHS, OUT, Place, RHS};

pub struct Bricklayer {
    places: [Place; 3],
    leaves: Leaves,
    simd: Simd,
    shape: Shape,
    work: Work,
    /// The axes of the depth and of the result, each from the largest tensor's innermost on.
    order: [Vec<usize>; 2],
    /// Of the bricks along each.
    cuts: [Cut; 2],
}

struct Brick {
    bases: [*mut u8; 3],
    layout: Rc<Layout>,
    /// Of the lane axis, in all lanes.
    turns: usize,
}

impl Bricklayer {
    /// If the depth is in parts, their results follow each other.
    pub fn new(places: [Place; 3], shape: Shape, leaves: Leaves, simd: Simd) -> Self {
        let largest = (0..3).max_by_key(|&own| shape.whole_bytes(own)).unwrap_or(OUT);
        let mut order: Vec<_> = (0..shape.axes.len()).collect();
        order.sort_by_key(|&axis| shape.axes[axis].strides[largest]);
        let order = order.into_iter().partition(|&axis| shape.axes[axis].strides[OUT] == 0).into();
        let (parts, wide) = shape.tasks();
        // An operand that two bricks of a task share is staged once.
        let cuts = [parts, Cut::every(wide, (2 / parts.step).min(wide / 32))];
        Self { places, leaves, simd, work: shape.work(), shape, order, cuts }
    }

    /// By its index along the depth and across the result.
    fn brick(&self, indices: [usize; 2], frame: &Frame) -> Brick {
        let (shape, mut places) = (&self.shape, self.places);
        let outputs = shape.whole_bytes(OUT) / shape.dtype.size();
        places[OUT].offset += (indices[0] / self.cuts[0].step * outputs) as isize;
        let mut turns = Lens::from_elem(0, shape.axes.len());
        for (axes, mut index) in self.order.iter().zip(indices) {
            for &axis in axes {
                let cut = shape.cut(axis);
                let piece = cut.piece(index % cut.count());
                for (place, stride) in places.iter_mut().zip(shape.axes[axis].strides) {
                    place.offset += piece.start as isize * stride;
                }
                (index, turns[axis]) = (index / cut.count(), piece.len());
            }
        }
        let bases = places.map(|own| frame.address(own));
        Brick { bases, turns: turns[shape.lane_axis], layout: Layout::of(shape, turns) }
    }

    /// A lane with fewer turns than the others ends with the next one's first.
    fn first_turn(&self, brick: &Brick, lane: usize) -> usize {
        lane * brick.turns / self.shape.lanes
    }

    fn squares<'a>(
        &self,
        brick: &'a Brick,
        own: usize,
        [base, stage]: [*mut u8; 2],
        pace: usize,
    ) -> Squares<'a> {
        let share = &brick.layout.tensors[own];
        let lanes = std::array::from_fn(|lane| {
            base.wrapping_add(self.first_turn(brick, lane) * share.pitch)
        });
        Squares { lanes, stage, starts: &share.starts, len: share.len, pace }
    }

    /// If a tensor is cast, its share where it lies and as a copy in `room`.
    fn cast<'a>(&self, brick: &'a Brick, own: usize, room: &mut Tile) -> Option<[Grid<'a>; 2]> {
        let (&(run, ref starts), dtype) =
            (brick.layout.tensors[own].cast_runs.as_ref()?, self.shape.dtype);
        let pitch = starts.get(1).copied().unwrap_or(run as isize);
        let (rows, columns) = (Line::listed(starts, pitch), Line::strided(run, 1));
        Some([
            Grid { base: brick.bases[own], dtype: self.shape.stored[own], rows, columns },
            Grid::dense(room.get(rows.len * run * dtype.size()), dtype, rows.len, run, run),
        ])
    }

    /// Clears each term that two lanes have, in the earlier one.
    ///
    /// # Safety
    /// `stage` holds this operand's share of the brick.
    unsafe fn drop_repeats(&self, brick: &Brick, own: usize, stage: *mut u8) {
        let (lanes, words) = (self.shape.lanes, self.shape.dtype.size() / 4);
        let kept: [u32; MOST_LANES] = std::array::from_fn(|word| {
            let turns =
                self.first_turn(brick, word / words + 1) - self.first_turn(brick, word / words);
            if turns == brick.turns.div_ceil(lanes) { !0 } else { 0 }
        });
        for &at in &brick.layout.repeats[own] {
            // SAFETY: as the caller promises.
            let vector = unsafe {
                std::slice::from_raw_parts_mut(stage.offset(at).cast::<u32>(), lanes * words)
            };
            vector.iter_mut().zip(kept).for_each(|(word, kept)| *word &= kept);
        }
    }

    /// What to fetch during a brick, and how much at a time while moving and while multiplying.
    fn wanted<'a>(
        &self,
        brick: &'a Brick,
        next: &'a Brick,
        stores: bool,
    ) -> (Wanted<'a>, [usize; 2]) {
        let lines = |of: &'a Brick, own: usize, is_wanted: bool| {
            (
                of.bases[own].cast_const(),
                if is_wanted { &of.layout.tensors[own].lines[..] } else { &[] },
            )
        };
        let [lhs, rhs] =
            [LHS, RHS].map(|own| lines(next, own, next.bases[own] != brick.bases[own]));
        let all = [lines(brick, OUT, stores), lhs, rhs];
        let Work { moving, multiplying, intervals } = self.work;
        let cycles =
            moving[LHS] + moving[RHS] + multiplying + if stores { moving[OUT] } else { 0.0 };
        let rate = all.iter().map(|own| own.1.len()).sum::<usize>() as f64 / cycles;
        (Wanted(all), intervals.map(|own| (own * rate).ceil() as usize))
    }
}

impl Kernel for Bricklayer {
    fn tasks(&self) -> usize {
        self.cuts[0].count() * self.cuts[1].count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let ([depth, outputs], Self { leaves, shape, .. }) = (pieces_of(self.cuts, task), self);
        let (stages, rooms) = scratch.tiles.split_at_mut(3);
        let mut transfer = Transfer { simd: self.simd, spare: &mut scratch.spare };
        let mut brick = self.brick([depth.start, outputs.start], frame);
        // Where each operand's stage was filled from. No view overlaps itself, so that tells its shares apart.
        let mut held = [std::ptr::null_mut(); 2];
        let indices = outputs.flat_map(|output| depth.clone().map(move |turn| [turn, output]));
        for [turn, output] in indices.take_while(|_| !frame.cancel.is_set()) {
            let stores = turn + 1 == depth.end;
            // After the last, the first of the task that is likely to follow.
            let next = match stores {
                false => [turn + 1, output],
                true if output + 1 < self.cuts[1].total => [depth.start, output + 1],
                true => [turn + 1, 0],
            };
            let next = self.brick(next, frame);
            let (mut wanted, [moving, pace]) = self.wanted(&brick, &next, stores);
            let casts = [LHS, RHS, OUT].map(|own| self.cast(&brick, own, &mut rooms[own]));
            let sources = [LHS, RHS, OUT]
                .map(|own| casts[own].map_or(brick.bases[own], |[_, copy]| copy.base));
            let bases = [LHS, RHS, OUT].map(|own| match shape.is_staged(own) {
                true => stages[own].get(brick.layout.tensors[own].stage_bytes),
                false => sources[own],
            });
            let squares =
                |own: usize| self.squares(&brick, own, [sources[own], bases[own]], moving);
            // SAFETY: the views lie in their buffers, each stage holds its share, and only this task has these outputs.
            unsafe {
                for own in [LHS, RHS] {
                    if std::mem::replace(&mut held[own], brick.bases[own]) == brick.bases[own] {
                        continue;
                    }
                    if let Some([stored, copy]) = casts[own] {
                        transfer.copy(copy, stored, 0);
                    }
                    if shape.is_staged(own) {
                        (leaves.stage)(&squares(own), &mut wanted);
                        self.drop_repeats(&brick, own, bases[own]);
                    }
                }
                let job = Staged {
                    bases,
                    lists: &brick.layout.lists,
                    accumulate: turn > depth.start,
                    pace,
                };
                leaves.staged[usize::from(!shape.is_staged(LHS))](&job, &mut wanted);
                if stores {
                    leaves.unstage[usize::from(shape.adds_lanes())](&squares(OUT), &mut wanted);
                    if let Some([stored, copy]) = casts[OUT] {
                        transfer.copy(stored, copy, 0);
                    }
                }
            }
            brick = next;
        }
    }
}
