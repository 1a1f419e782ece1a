//! Finds a product's long axis, and says whether it is worth taking in planes.

use super::super::direct::Walk;
use super::super::kinds::{LONG_DOT, direct_walk, interleaved};
use super::super::nest::SHORTEST_RUN;
use crate::program::{Contract, LHS, OUT, RHS};
use crate::tensor::{Axes, Axis};

/// Along a shorter axis, starting each transposition is much of the work.
const LONG_AXIS: usize = 128;
const LONG_AXIS_BYTES: usize = 512;
/// Bounds how many additions follow each other in the result's own precision.
const LONGEST_SUM: usize = 32;
/// Of one tensor, at each turn of the long axis.
const MOST_CELLS: usize = 256;
/// Of all three at each turn. With more, a tile would have only a few turns.
const MOST_BYTES: usize = 2048;

/// A product's axes, as they lie about one of the result's.
pub struct Split {
    pub long: Axis<3>,
    /// Those whose turns share nothing.
    pub outer: Vec<Axis<3>>,
    /// The result stays put along those that are summed.
    pub inner: Vec<Axis<3>>,
}

impl Split {
    /// About the longest axis that will do, if planes are then the quickest way.
    pub fn of(step: &Contract) -> Option<Self> {
        let least = LONG_AXIS.max(LONG_AXIS_BYTES / step.places[OUT].dtype.size());
        // The other drivers take as long to start on a small matrix and a vector.
        let has_vector = step.rows.is_empty() != step.columns.is_empty() && !step.depth.is_empty();
        let least = if has_vector { least / 4 } else { least };
        let is_long = |axis: &&Axis<3>| axis.len >= least && axis.strides[..OUT] != [0, 0];
        let outputs = step.outputs();
        let splits = outputs.iter().filter(is_long).map(|&long| Self::about(long, step));
        let longest = splits.filter(Self::has_planes).max_by_key(|own| own.long.len);
        longest.filter(|own| own.is_quicker(step))
    }

    /// With the operands exchanged.
    pub fn transposed(mut self) -> Self {
        for axis in self.outer.iter_mut().chain(&mut self.inner).chain([&mut self.long]) {
            axis.strides.swap(LHS, RHS);
        }
        self
    }

    fn about(long: Axis<3>, step: &Contract) -> Self {
        let is_outer = |axis: &Axis<3>| {
            (0..3).all(|own| {
                long.strides[own] == 0 || axis.strides[own].abs() > long.strides[own].abs()
            })
        };
        let (outer, mut inner): (Vec<_>, Vec<_>) =
            step.outputs().iter().filter(|&&own| own != long).partition(|own| is_outer(own));
        inner.extend(step.depth.iter());
        Self { long, outer, inner }
    }

    /// Of one tensor, in the order of its memory.
    pub fn cells(&self, own: usize) -> Axes<1> {
        let has = self.inner.iter().copied().filter(|axis| axis.strides[own] != 0);
        has.collect::<Axes<3>>().of(own).in_order_of(0)
    }

    /// A tensor that lacks the long axis has none.
    pub fn cells_at_each_turn(&self) -> [usize; 3] {
        [LHS, RHS, OUT]
            .map(|own| if self.long.strides[own] == 0 { 0 } else { self.cells(own).count() })
    }

    /// Whether each tensor is planes already, or is quick to transpose into them.
    fn has_planes(&self) -> bool {
        (0..3).all(|own| {
            let (cells, stride) = (self.cells(own), self.long.strides[own]);
            let lies_together =
                cells.finest_stride(0) == 1 && (2..=cells.count() as isize).contains(&stride);
            cells.count() <= MOST_CELLS && (matches!(stride, 0 | 1) || lies_together)
        })
    }

    /// Whether this beats the other drivers. Each limit is about where they were measured to be level.
    fn is_quicker(&self, step: &Contract) -> bool {
        let (Self { long, inner, .. }, dtype) = (self, step.accumulator());
        let (depth, row) = (step.depth.count(), step.outputs().in_order_of(OUT).inner());
        let has_reuse = depth > 1 && step.rows.count().min(step.columns.count()) > 2;
        let is_planar_batch = long.strides.contains(&1) && !long.strides.contains(&0);
        let suits_panels = has_reuse && !is_planar_batch;
        let most_products = match long.strides {
            // With nothing to transpose, only packing is slower.
            [0, 1, 1] | [1, 0, 1] if has_reuse => 48,
            [0 | 1, 0 | 1, 1] => 0,
            _ if !has_reuse && self.has_other_runs(step) => 0,
            // So many bytes are too few to transpose, and are moved singly.
            [_, _, 5..16] if depth == 1 && step.places[OUT].dtype.size() == 1 => 0,
            // The others would first cast it in slabs.
            _ if step.places[OUT].dtype != dtype => 1024,
            _ if dtype.is_inexact() && depth > LONGEST_SUM => 0,
            // Each plane is a stream of its own.
            [1, 1, _] if depth > 1 => 32,
            // A panel would be at least half full.
            [_, _, (2..)] if suits_panels && row.len * dtype.size() >= 16 => {
                (256 / dtype.size()).max(48)
            }
            _ if suits_panels => 128,
            _ => 512,
        };
        let products = inner.iter().fold(1usize, |all, axis| all.saturating_mul(axis.len));
        products <= most_products
            && self.cells_at_each_turn().iter().sum::<usize>() * dtype.size() <= MOST_BYTES
            && (direct_walk(step) != Some(Walk::AlongDepth) || interleaved(step).is_some())
    }

    /// Whether the largest tensor can be used where it lies, once smaller ones have been copied into its order.
    fn has_other_runs(&self, step: &Contract) -> bool {
        let cells = self.cells_at_each_turn();
        let larger = if cells[LHS] > cells[RHS] { LHS } else { RHS };
        let is_run = |axes: Axes<2>, least: usize| {
            let Axis { len, strides } = axes.in_order_of(1).inner();
            strides == [1, 1] && len >= least
        };
        let is_interleaved = self.long.strides[OUT] > 1;
        let shares_run = is_run(step.outputs().map(|own| [own[larger], own[OUT]]), SHORTEST_RUN);
        let is_outer_product = step.depth.is_empty()
            && (cells[OUT] >= SHORTEST_RUN * cells[larger]
                || step.outputs().in_order_of(OUT).inner().len >= SHORTEST_RUN);
        let is_dots = self.long.strides.contains(&0)
            && is_run(step.depth.map(|own| [own[larger]; 2]), LONG_DOT);
        is_interleaved && (shares_run || is_outer_product) || is_dots
    }
}
