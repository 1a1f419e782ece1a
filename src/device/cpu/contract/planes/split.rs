//! Finds a product's long axis, and says whether it is worth taking in planes.

use super::super::direct::Walk;
use super::super::kinds::direct_walk;
use super::super::nest::SHORTEST_RUN;
use crate::program::{Contract, LHS, OUT, RHS};
use crate::tensor::{Axes, Axis};

const LONG_AXIS: usize = 64;
/// Of one tensor, at each turn of that.
const MOST_CELLS: usize = 256;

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
        let is_long = |axis: &&Axis<3>| axis.len >= LONG_AXIS && axis.strides[..OUT] != [0, 0];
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
        inner.extend(step.depth.map(|[lhs, rhs, _]| [lhs, rhs, 0]).iter());
        Self { long, outer, inner }
    }

    /// Of one tensor, in the order of its memory.
    pub fn cells(&self, own: usize) -> Axes<1> {
        let has = self.inner.iter().copied().filter(|axis| axis.strides[own] != 0);
        has.collect::<Axes<3>>().of(own).in_order_of(0)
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
        let (sums, row) = (!step.depth.is_empty(), step.outputs().in_order_of(OUT).inner());
        let has_reuse = sums && step.rows.count().min(step.columns.count()) > 2;
        let runs_as_result = |own: usize| {
            let mut run =
                inner.iter().chain([long]).filter(|axis| axis.strides[OUT] <= long.strides[OUT]);
            run.all(|axis| axis.strides[own] == axis.strides[OUT])
        };
        let is_planar_batch = long.strides.contains(&1) && !long.strides.contains(&0);
        let suits_panels = has_reuse && !is_planar_batch;
        let has_long_row = row != *long && row.len >= SHORTEST_RUN;
        let is_rows = has_long_row && row.strides.iter().all(|own| matches!(own, 0 | 1));
        let is_copied_in_runs = has_long_row || runs_as_result(LHS) || runs_as_result(RHS);
        let most_products = match long.strides {
            // With nothing to transpose, only packing is slower.
            [0, 1, 1] | [1, 0, 1] if has_reuse => 48,
            [0 | 1, 0 | 1, 1] => 0,
            [_, _, (2..)] if !sums && is_copied_in_runs => 0,
            // So many bytes are too few to transpose, and are moved singly.
            [_, _, 5..16] if !sums && step.places[OUT].dtype.size() == 1 => 0,
            // The others would first cast it in slabs.
            _ if step.places[OUT].dtype != dtype => 1024,
            _ if is_rows && !has_reuse => 0,
            // Each plane is a stream of its own.
            [1, 1, _] if sums => 32,
            // A panel would be at least half full.
            [_, _, (2..)] if suits_panels && row.len * dtype.size() >= 16 => {
                (256 / dtype.size()).max(48)
            }
            _ if suits_panels => 128,
            _ => 512,
        };
        let products = inner.iter().fold(1usize, |all, axis| all.saturating_mul(axis.len));
        products <= most_products && direct_walk(step) != Some(Walk::AlongDepth)
    }
}
