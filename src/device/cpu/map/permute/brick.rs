//! A piece of every axis, such that it lies in long runs in both the source and the target.

use super::super::super::cut::Cut;
use super::padded;
use crate::tensor::{Axes, Axis};

pub const SOURCE: usize = 0;
pub const TARGET: usize = 1;
pub const STAGE: usize = 2;

/// The second-level cache holds two stages, and the lines of two bricks.
const BRICK_BYTES: usize = 80 << 10;
/// Reading gains more from long runs than storing does. Fewer of them also crowd the cache's sets less.
const SOURCE_TIMES_LONGER: usize = 3;

pub struct Brick {
    /// Each axis in bricks, with its strides, in the order of the target.
    sides: Vec<(Cut, [isize; 3])>,
    pub stage_bytes: usize,
}

impl Brick {
    /// `axes` are in the order of the target.
    pub fn new(axes: &Axes<2>, size: usize) -> Self {
        let least =
            |own: &Axis<2>| (Cut::every(own.len, 1), [own.strides[SOURCE], own.strides[TARGET], 0]);
        let mut brick = Self { sides: axes.iter().map(least).collect(), stage_bytes: 0 };
        while 2 * brick.elements() * size <= BRICK_BYTES {
            let growing = [(TARGET, SOURCE_TIMES_LONGER), (SOURCE, 1)].into_iter().filter_map(
                |(side, weight)| {
                    let (len, next) = brick.run(side);
                    Some((len * weight, next?))
                },
            );
            let Some((_, axis)) = growing.min_by_key(|own| own.0) else { break };
            let cut = &mut brick.sides[axis].0;
            *cut = Cut::every(cut.total, 2 * cut.step);
        }
        for (cut, _) in &mut brick.sides {
            *cut =
                Cut::evenly(cut.total, cut.step, (cut.step / 4).clamp(1, 32).next_power_of_two());
        }
        let (run, mut bytes) = (brick.run(TARGET).0 * size, size);
        for (cut, strides) in brick.sides.iter_mut().rev() {
            strides[STAGE] = (bytes / size) as isize;
            bytes =
                if bytes < run && bytes * cut.step == run { padded(run) } else { bytes * cut.step };
        }
        Self { stage_bytes: bytes, ..brick }
    }

    fn elements(&self) -> usize {
        self.sides.iter().map(|own| own.0.step).product()
    }

    /// The elements that follow each other on one side, but for any gaps in a view, and the finest axis of which there are more.
    fn run(&self, side: usize) -> (usize, Option<usize>) {
        let stride = |axis: usize| self.sides[axis].1[side];
        let all = 0..self.sides.len();
        let next = all
            .clone()
            .filter(|&axis| self.sides[axis].0.count() > 1)
            .min_by_key(|&axis| stride(axis));
        let finer = all.filter(|&axis| next.is_none_or(|next| stride(axis) <= stride(next)));
        (finer.map(|axis| self.sides[axis].0.step).product(), next)
    }

    pub fn count(&self) -> usize {
        self.sides.iter().map(|own| own.0.count()).product()
    }

    pub fn axes(&self) -> Axes<3> {
        self.sides.iter().map(|&(cut, strides)| Axis { len: cut.step, strides }).collect()
    }

    /// All bricks have one shape, so the last along an axis overlaps the one before. Gives the part that none before
    /// it has. Also where the whole brick starts in the source, and where that part does in the target and the stage.
    pub fn own_part(&self, mut index: usize) -> (Axes<3>, [isize; 3]) {
        let (mut first, mut axes) = ([0; 3], Vec::with_capacity(self.sides.len()));
        for &(cut, strides) in self.sides.iter().rev() {
            let turns = cut.piece(index % cut.count());
            index /= cut.count();
            for (side, turn) in
                [turns.end - cut.step, turns.start, cut.step - turns.len()].into_iter().enumerate()
            {
                first[side] += turn as isize * strides[side];
            }
            axes.push(Axis { len: turns.len(), strides });
        }
        (axes.into_iter().rev().collect(), first)
    }
}
