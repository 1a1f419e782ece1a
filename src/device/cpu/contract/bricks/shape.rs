//! The size of a brick and the axis that its lanes share out, chosen by an estimate of the cycles.

use smallvec::SmallVec;

use super::super::super::cut::Cut;
use super::super::super::simd::CACHE_LINE;
use super::super::leaves::{Leaves, PACED_TURNS, STAGED_ROWS, staged_columns};
use crate::program::{LHS, OUT, RHS};
use crate::tensor::{Axis, DType};

/// Of a product. Its bricks may have two lengths along each.
pub const MOST_AXES: usize = 8;
/// Of the three stages. The second-level cache also holds the lines of this brick and the next.
const BRICK_BYTES: usize = 224 << 10;
/// How much slower a brick of twice that size runs. Only cores with AVX-512 are taken to have the cache for one.
const CROWDING: f64 = 0.1;
/// A tensor that is smaller stays in that cache.
const CACHED_BYTES: usize = 128 << 10;
const ENOUGH_TASKS: usize = 32;
/// Of the bricks in a part, if there is room for so many parts. It bounds how many additions follow each other.
const DEEPEST_PART: usize = 512;

// These were fitted to the times of 3,000 random products, and miss by a sixth.
/// To read or write a line of memory.
pub const LINE_CYCLES: f64 = 11.0;
/// What starting on a run costs, as more of it.
const RUN_START_BYTES: usize = 96;
const BLOCK_CYCLES: f64 = 6.0;
const TOTAL_CYCLES: f64 = 12.0;
const BRICK_CYCLES: f64 = 400.0;
/// To cast a run, and each vector of it.
const CAST_CYCLES: [f64; 2] = [20.0, 2.0];

/// One for each axis.
pub type Lens = SmallVec<[usize; MOST_AXES]>;

#[derive(Clone, PartialEq)]
pub struct Shape {
    /// A tensor stays put along those that it lacks.
    pub axes: SmallVec<[Axis<3>; MOST_AXES]>,
    /// The axis of which each lane has a piece. The right operand has it.
    pub lane_axis: usize,
    /// The turns of each axis in one lane of a brick.
    pub lens: Lens,
    pub lanes: usize,
    pub dtype: DType,
    /// Of each tensor in memory. If that differs, its share of a brick is cast to or from a dense copy.
    pub stored: [DType; 3],
    /// Of the depth, whose partial results take room.
    pub most_parts: usize,
}

/// The cycles of a brick that is in cache.
#[derive(Clone, Copy)]
pub struct Work {
    /// Of each tensor, to or from its stage.
    pub moving: [f64; 3],
    pub multiplying: f64,
    /// Between two requests for lines, while moving and while multiplying.
    pub intervals: [f64; 2],
}

impl Shape {
    /// With its cycles. Partial results may take `room` bytes.
    pub fn best(
        axes: &[Axis<3>],
        stored: [DType; 3],
        leaves: &Leaves,
        room: usize,
    ) -> Option<(Self, f64)> {
        let (lens, lanes, dtype) = (axes.iter().map(|_| 1).collect(), leaves.lanes, leaves.dtype);
        let mut least =
            Self { axes: axes.into(), lane_axis: 0, lens, lanes, dtype, stored, most_parts: 1 };
        let [lhs, rhs, out] = [LHS, RHS, OUT].map(|own| least.whole_bytes(own));
        least.most_parts = room.min(lhs.max(rhs) / 32) / out;
        let fills_lanes = |&own: &usize| 2 * axes[own].len > lanes && axes[own].strides[RHS] != 0;
        let grown = |lane_axis| Self { lane_axis, ..least.clone() }.grown();
        (0..axes.len()).filter(fills_lanes).map(grown).min_by(|a, b| a.1.total_cmp(&b.1))
    }

    /// Doubles whichever side gains the most for its room, until none fits or gains.
    fn grown(mut self) -> (Self, f64) {
        let room = BRICK_BYTES * (self.lanes * self.dtype.size() / 32);
        let mut cycles = self.cycles();
        loop {
            let (mut best, mut most, bytes) = (None, 0.0, self.bytes() as f64);
            for axis in 0..self.axes.len() {
                let whole = self.axes[axis].len.div_ceil(self.lanes_along(axis));
                let (len, longer) =
                    (self.lens[axis], Cut::evenly(whole, 2 * self.lens[axis], 1).step);
                self.lens[axis] = longer;
                if longer > len && self.bytes() <= room {
                    let less = self.cycles();
                    let gain = (cycles / less - 1.0) / (1.0 - bytes / self.bytes() as f64);
                    if gain > most {
                        (best, most) = (Some((axis, longer, less)), gain);
                    }
                }
                self.lens[axis] = len;
            }
            let Some((axis, longer, less)) = best else { return (self, cycles) };
            (self.lens[axis], cycles) = (longer, less);
        }
    }

    pub fn lanes_along(&self, axis: usize) -> usize {
        if axis == self.lane_axis { self.lanes } else { 1 }
    }

    /// An axis in bricks.
    pub fn cut(&self, axis: usize) -> Cut {
        Cut::every(self.axes[axis].len, self.lens[axis] * self.lanes_along(axis))
    }

    /// The bricks along the depth in parts, and how many there are across the result.
    pub fn tasks(&self) -> (Cut, usize) {
        let [deep, wide] = [true, false]
            .map(|sums| self.product(|own| (own[OUT] == 0) == sums, |axis| self.cut(axis).count()));
        let parts = (ENOUGH_TASKS / wide).max(deep.div_ceil(DEEPEST_PART));
        (Cut::into_pieces(deep, parts.min(self.most_parts), 1), wide)
    }

    /// Only a left operand that is the same for all lanes is read where it lies.
    pub fn is_staged(&self, own: usize) -> bool {
        own != LHS || self.axes[self.lane_axis].strides[LHS] != 0
    }

    /// Whether the lanes have terms of the same sums.
    pub fn adds_lanes(&self) -> bool {
        self.axes[self.lane_axis].strides[OUT] == 0
    }

    pub fn whole_bytes(&self, own: usize) -> usize {
        self.product(|strides| strides[own] != 0, |axis| self.axes[axis].len) * self.dtype.size()
    }

    /// Over the axes whose strides pass `test`.
    fn product(&self, test: impl Fn([isize; 3]) -> bool, of: impl Fn(usize) -> usize) -> usize {
        (0..self.axes.len()).filter(|&axis| test(self.axes[axis].strides)).map(of).product()
    }

    /// Of a tensor, in one lane.
    fn elements(&self, own: usize) -> usize {
        self.product(|strides| strides[own] != 0, |axis| self.lens[axis])
    }

    fn bytes(&self) -> usize {
        let width = |own| if self.is_staged(own) { self.lanes } else { 1 };
        (0..3).map(|own| self.elements(own) * width(own) * self.dtype.size()).sum()
    }

    /// The contiguous elements of a tensor, if each axis has so many `turns`.
    fn run(&self, own: usize, turns: impl Fn(usize) -> usize) -> usize {
        let longer = |&run: &usize| {
            let next = self.axes.iter().position(|axis| axis.strides[own] == run as isize)?;
            Some(run * turns(next)).filter(|&longer| longer > run)
        };
        std::iter::successors(Some(1), longer).last().unwrap_or(1)
    }

    pub fn work(&self) -> Work {
        let lacking =
            |own: usize| self.product(|strides| strides[own] == 0, |axis| self.lens[axis]);
        let (rows, columns, depth) = (lacking(RHS), lacking(LHS), lacking(OUT));
        let batches = self.elements(OUT) / rows / columns;
        let (width, bands) =
            (staged_columns(self.lanes * self.dtype.size()), rows.div_ceil(STAGED_ROWS));
        let (blocks, sums) = match columns {
            1 => ((batches * rows).div_ceil(STAGED_ROWS), STAGED_ROWS as f64),
            _ => (batches * bands * columns.div_ceil(width), (rows * width) as f64 / bands as f64),
        };
        // Two fused steps start in a cycle, and each takes four.
        let turn = (sums / 2.0).max(4.0) * if self.dtype.is_complex() { 2.0 } else { 1.0 };
        let block = BLOCK_CYCLES + sums + depth as f64 * turn;
        let square = (self.lanes * (2 + self.lanes.ilog2() as usize) / 2 + 4) as f64;
        let moving = [LHS, RHS, OUT].map(|own| match self.run(own, |axis| self.lens[axis]) {
            _ if !self.is_staged(own) => 0.0,
            _ if own == OUT && self.adds_lanes() => self.elements(own) as f64 * TOTAL_CYCLES,
            run => (self.elements(own) / run * run.div_ceil(self.lanes)) as f64 * square,
        });
        let intervals = [square, block / depth.div_ceil(PACED_TURNS) as f64];
        Work { moving, multiplying: blocks as f64 * block, intervals }
    }

    /// To bring a tensor's share of a brick into cache, and into the product's dtype.
    fn fetching(&self, own: usize) -> f64 {
        let (size, turns) = (self.stored[own].size(), |axis| self.cut(axis).step);
        let run = self.run(own, turns);
        let (runs, bytes) = (self.product(|strides| strides[own] != 0, turns) / run, run * size);
        let line = if self.whole_bytes(own) < CACHED_BYTES { 1.0 } else { LINE_CYCLES };
        let casting = match self.stored[own] == self.dtype {
            true => 0.0,
            false => CAST_CYCLES[0] + CAST_CYCLES[1] * run.div_ceil(self.lanes) as f64,
        };
        runs as f64 * (line * (bytes + RUN_START_BYTES) as f64 / CACHE_LINE as f64 + casting)
    }

    fn cycles(&self) -> f64 {
        let (work, (parts, wide)) = (self.work(), self.tasks());
        let [lhs, rhs, out] = [LHS, RHS, OUT].map(|own| work.moving[own] + self.fetching(own));
        let brick = BRICK_CYCLES + work.multiplying + lhs + rhs;
        let tasks = (parts.count() * wide) as f64;
        let excess = self.bytes().saturating_sub(BRICK_BYTES) as f64 / BRICK_BYTES as f64;
        // The last task leaves the other threads waiting.
        let slowing = 1.0 + 1.0 / tasks + CROWDING * excess;
        (brick * parts.total as f64 * wide as f64 + out * tasks) * slowing
    }
}
