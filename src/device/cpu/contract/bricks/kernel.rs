//! Goes through the bricks of a product: stages the operands, multiplies them, and stores the sums.

use std::rc::Rc;

use super::super::super::cut::{Cut, pieces_of};
use super::super::super::scratch::Scratch;
use super::super::super::{Frame, Kernel};
use super::super::leaves::{Leaves, MOST_LANES, Squares, Staged, Wanted};
use super::layout::Layout;
use super::shape::{Lens, Shape, Work};
use crate::program::{LHS, OUT, Place, RHS};

pub struct Bricklayer {
    places: [Place; 3],
    leaves: Leaves,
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
    pub fn new(places: [Place; 3], shape: Shape, leaves: Leaves) -> Self {
        let largest = (0..3).max_by_key(|&own| shape.whole_bytes(own)).unwrap_or(OUT);
        let mut order: Vec<_> = (0..shape.axes.len()).collect();
        order.sort_by_key(|&axis| shape.axes[axis].strides[largest]);
        let order = order.into_iter().partition(|&axis| shape.axes[axis].strides[OUT] == 0).into();
        let (parts, wide) = shape.tasks();
        // An operand that two bricks of a task share is staged once.
        let cuts = [parts, Cut::every(wide, (2 / parts.step).min(wide / 32))];
        Self { places, leaves, work: shape.work(), shape, order, cuts }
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
        stage: *mut u8,
        pace: usize,
    ) -> Squares<'a> {
        let Shape { axes, lane_axis, dtype, .. } = &self.shape;
        let pitch = axes[*lane_axis].strides[own] as usize * dtype.size();
        let lanes = std::array::from_fn(|lane| {
            brick.bases[own].wrapping_add(self.first_turn(brick, lane) * pitch)
        });
        let share = &brick.layout.tensors[own];
        Squares { lanes, stage, starts: &share.starts, len: share.len, pace }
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
            let mut bases = brick.bases;
            // SAFETY: the views lie in their buffers, each stage holds its share, and only this task has these outputs.
            unsafe {
                for own in (0..3).filter(|&own| shape.is_staged(own)) {
                    bases[own] = scratch.tiles[own].get(brick.layout.tensors[own].stage_bytes);
                    if own != OUT
                        && std::mem::replace(&mut held[own], brick.bases[own]) != brick.bases[own]
                    {
                        (leaves.stage)(&self.squares(&brick, own, bases[own], moving), &mut wanted);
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
                    let job = self.squares(&brick, OUT, bases[OUT], moving);
                    leaves.unstage[usize::from(shape.adds_lanes())](&job, &mut wanted);
                }
            }
            brick = next;
        }
    }
}
