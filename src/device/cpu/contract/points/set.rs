//! Finds the axis along which a product's left operand has its points, and lays those onto a register's lanes.

use super::super::super::Simd;
use super::leaves::{Lanes, MOST_SUMS, MOST_TERMS, Picks};
use crate::program::{Contract, LHS, OUT, RHS};
use crate::tensor::{Axes, Axis};

pub struct Set {
    /// Along the points.
    pub long: Axis<3>,
    /// From one set to the next.
    pub outer: Axes<3>,
    /// The tensor that stays put along the points. If that is the result, they are summed.
    pub staged: usize,
    /// What a point has a lane for: its results or, if it is summed, its own coordinates.
    pub cells: Axes<3>,
    /// What a lane goes through at each point: the terms of its result, or its several sums.
    pub turns: Axes<3>,
    pub per_register: usize,
    /// Of the two tensors that move.
    pub point_bytes: usize,
}

impl Set {
    /// If it fills at least so many `registers`, and this then beats the other drivers.
    pub fn of(step: &Contract, registers: usize, simd: Simd) -> Option<Self> {
        let dtype = step.accumulator();
        let set = |(long, staged, [outer, cells, turns]): Parted| {
            let pitches = long.strides.map(isize::unsigned_abs);
            let per_register = simd.bytes() / dtype.size() / pitches.into_iter().max()?;
            let point_bytes = pitches.iter().sum::<usize>() * dtype.size();
            let outer = outer.in_order_of(if pitches[LHS] > pitches[OUT] { LHS } else { OUT });
            let set = Self { long, outer, staged, cells, turns, per_register, point_bytes };
            let moves = |own: usize| step.places[own].dtype == dtype && set.fills_pitch(own);
            let suits = (0..3).all(|own| own == staged || moves(own));
            (suits
                && per_register > 0
                && long.len.div_ceil(per_register) >= registers
                && set.is_quicker())
            .then_some(set)
        };
        summed(step).into_iter().chain(mapped(step, simd.bytes() / dtype.size())).find_map(set)
    }

    /// Whether a point's cells reach from its start to that of the next.
    fn fills_pitch(&self, own: usize) -> bool {
        let all = || self.cells.iter().chain(self.turns.iter());
        let last: isize = all().map(|axis| (axis.len as isize - 1) * axis.strides[own]).sum();
        all().all(|axis| axis.strides[own] >= 0) && last + 1 == self.long.strides[own]
    }

    /// Each limit is about where the drivers were measured to be level.
    fn is_quicker(&self) -> bool {
        let (turns, sums) = (self.turns.count(), self.staged == OUT);
        // The other drivers would use what they load for several sets.
        let is_shared = |own: usize| self.outer.iter().any(|axis| axis.strides[own] == 0);
        let has_reuse = match sums {
            true => is_shared(LHS) || turns > 1 && is_shared(RHS),
            false => turns > 1 && is_shared(LHS),
        };
        // With a point to a register, the others fill their lanes as well.
        let least_bytes_a_turn = match self.per_register {
            1 if sums && self.long.len < 64 => return false,
            1 if sums => 24,
            1 => 12,
            _ => 8,
        };
        !has_reuse
            && self.long.strides.iter().any(|&pitch| pitch > 1)
            && self.per_register * self.point_bytes >= least_bytes_a_turn * turns
    }

    /// The staged tensor's numbers for one set, in the order that a leaf has them.
    pub fn stage(&self) -> Axes<1> {
        self.turns.around(&self.cells).of(self.staged)
    }

    /// For numbers of so many bytes.
    pub fn lanes(&self, size: usize) -> Lanes {
        let (width, pitches) = (self.cells.count(), self.long.strides.map(isize::unsigned_abs));
        let permuted = if self.staged == OUT { RHS } else { LHS };
        let used = self.per_register * width;
        let picks = |turn: usize| {
            let offset =
                |cell| self.cells.offsets(cell)[permuted] + self.turns.offsets(turn)[permuted];
            Picks::new(size, |lane| {
                (lane < used)
                    .then(|| lane / width * pitches[permuted] + offset(lane % width) as usize)
            })
        };
        let halvings = (0..self.per_register.next_power_of_two().ilog2()).rev();
        let upper =
            |lane: usize, level: u32| Some(lane + (width << level)).filter(|&own| own < used);
        Lanes {
            per_register: self.per_register,
            width,
            pitches,
            turns: (0..self.turns.count()).map(picks).collect(),
            repeated: Picks::new(size, |lane| Some(lane % width)),
            halvings: halvings.map(|level| Picks::new(size, |lane| upper(lane, level))).collect(),
        }
    }
}

/// The long axis, the staged tensor, and the outer axes, the cells and the turns.
type Parted = (Axis<3>, usize, [Axes<3>; 3]);

/// If the points lie along the depth, and the right operand has no more cells at each.
fn summed(step: &Contract) -> Option<Parted> {
    let [Axis { len, strides: [pitch, other, _] }] = step.depth[..] else { return None };
    let (mut outer, mut cells, mut turns) = (Vec::new(), Vec::new(), Vec::new());
    for &axis in step.outputs().in_order_of(LHS).iter() {
        match axis.strides {
            [own, ..] if (1..pitch).contains(&own) => cells.push(axis),
            [0, own, _] if (1..other).contains(&own) => turns.push(axis),
            _ => outer.push(axis),
        }
    }
    let parted @ [_, cells, turns] = &[outer, cells, turns].map(Axes::from_iter);
    let is_dense = cells.with_dense(LHS, 1) == *cells;
    (is_dense && (1..=pitch).contains(&other) && turns.count() <= MOST_SUMS)
        .then(|| (Axis { len, strides: [pitch, other, 0] }, OUT, parted.clone()))
}

/// Each way in which the points could lie along an axis of the result.
fn mapped(step: &Contract, lanes: usize) -> impl Iterator<Item = Parted> {
    let outputs = step.outputs().in_order_of(OUT);
    let turns = step.depth.clone();
    let parted = move |at: usize| {
        let [outer, cells] =
            [&outputs[..at], &outputs[at + 1..]].map(|own| Axes::from_iter(own.iter().copied()));
        let suits = matches!(outputs[at].strides, [(1..), 0, (1..)])
            && cells.count() <= lanes
            && cells.with_dense(OUT, 1) == cells
            && turns.count() <= MOST_TERMS;
        suits.then(|| (outputs[at], RHS, [outer, cells, turns.clone()]))
    };
    (0..step.outputs().in_order_of(OUT).len()).filter_map(parted)
}
