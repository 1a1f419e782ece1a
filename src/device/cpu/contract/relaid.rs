//! Products that are quicker once a tensor has been copied into another order.

use super::super::Tuning;
use super::kinds::{LONG_DOT, by_size, has_tiny_runs, interleaved};
use super::nest::SHORTEST_RUN;
use super::queries;
use super::slabs::Slabs;
use super::weave::{WOVEN_RUN, woven};
use crate::program::{BufferId, Contract, LHS, Map, OUT, Place, RHS};
use crate::tensor::{Axes, Axis};

/// A smaller product would gain less than the copies take to start.
const LEAST_FLOPS: f64 = 1e5;
/// A copy that is read only once has to be still in cache by then.
pub const CACHED_COPY_BYTES: usize = 4 << 20;

pub fn repays_copies(step: &Contract, tuning: Tuning) -> bool {
    step.cost().flops * tuning.repeats >= LEAST_FLOPS
}

/// A dense order for one tensor, which has three groups of axes.
#[derive(Clone, Copy)]
pub struct Order {
    pub tensor: usize,
    innermost: Group,
}

#[derive(Clone, Copy, PartialEq)]
enum Group {
    Batch,
    Depth,
    /// Rows or columns.
    Free,
}

impl Order {
    /// An order that one of the tensors lacks and the kernels want, and the product in slabs whose copies
    /// are small.
    pub fn wanted(step: &Contract, tuning: Tuning) -> Option<(Self, Slabs)> {
        let is_matrix = !step.rows.is_empty() && !step.columns.is_empty() && !step.depth.is_empty();
        if !is_matrix || !repays_copies(step, tuning) {
            return None;
        }
        let in_slabs = |order: Self| order.in_slabs(step, tuning.copy_bytes);
        Self::with_batches_outermost(step)
            .find_map(in_slabs)
            .or_else(|| Self::of_much_smaller(step, tuning).map(|order| (order, Slabs::WHOLE)))
            .or_else(|| Self::with_crossed_depth(step).and_then(in_slabs))
            .or_else(|| Self::as_result(step).and_then(in_slabs))
    }

    /// With its batches innermost, each matrix would be gathered an element at a time.
    fn with_batches_outermost(step: &Contract) -> impl Iterator<Item = Self> {
        [LHS, RHS, OUT].into_iter().filter(|&tensor| step.batch.finest_stride(tensor) == 1).map(
            |tensor| Self {
                tensor,
                innermost: if tensor == LHS { Group::Depth } else { Group::Free },
            },
        )
    }

    /// For an operand that is much the smaller, an order in which the other can be read as it lies.
    fn of_much_smaller(step: &Contract, tuning: Tuning) -> Option<Self> {
        let (rows, columns) = (step.rows.count(), step.columns.count());
        let [larger, tensor] = by_size(step);
        let order = Self { tensor, innermost: Group::Depth };
        if rows.max(columns) < 16 * rows.min(columns) || order.bytes(step) > tuning.copy_bytes {
            return None;
        }
        let relaid = order.apply(step, 0).0;
        // A few columns are a few queries, once each lies along the depth.
        let gives_queries =
            rows.max(columns) >= 256 && queries::oriented(&relaid, tuning).is_some();
        let joins_depth = step.depth.in_order_of(larger).len() > relaid.depth.len();
        (gives_queries || joins_depth).then_some(order)
    }

    /// For the smaller operand, where the two run along different summed axes that cannot be interleaved.
    fn with_crossed_depth(step: &Contract) -> Option<Self> {
        let [lhs, rhs] = [LHS, RHS].map(|own| step.depth.in_order_of(own).inner());
        let cross = lhs.strides[LHS] == 1 && rhs.strides[RHS] == 1 && lhs.strides[RHS] != 1;
        let runs = woven(&step.depth, LHS, RHS);
        let is_uncut = runs.inner().len.max(runs.outer().inner().len) > WOVEN_RUN;
        let [_, tensor] = by_size(step);
        (cross && is_uncut).then_some(Self { tensor, innermost: Group::Depth })
    }

    /// Where the result's innermost axis is not the innermost of the operand that has it, one of the two
    /// has to be transposed. The operand is the quicker, unless it is much the larger.
    fn as_result(step: &Contract) -> Option<Self> {
        let sides = [(LHS, &step.rows, &step.columns), (RHS, &step.columns, &step.rows)];
        let (tensor, own, others) =
            sides.into_iter().find(|side| side.1.finest_stride(OUT) == 1)?;
        let [its, results] = [tensor, OUT].map(|finest| own.in_order_of(finest).inner());
        // A tiny axis is slow to copy, unless the next one continues it.
        let copied = own.in_order_of(OUT).of(tensor);
        let has_run = copied.iter().any(|axis| axis.strides == [1] && axis.len >= SHORTEST_RUN);
        let crosses = its.strides[tensor] == 1
            && results.strides[tensor] != 1
            && has_run
            && results.len >= SHORTEST_RUN;
        // The product's tiles are slow to store across one too.
        let times_larger = if its.len < SHORTEST_RUN { 4 } else { 2 };
        (crosses && step.depth.count().div_ceil(times_larger) <= others.count())
            .then_some(Self { tensor, innermost: Group::Free })
    }

    /// For a product with little to reuse, the larger operand's order, if the smaller one runs across it.
    pub fn of_crossed_vectors(step: &Contract, tuning: Tuning) -> Option<(Self, Slabs)> {
        let (rows, columns) = (step.rows.count(), step.columns.count());
        let [larger, tensor] = by_size(step);
        let runs_along_batch = |own| step.batch.finest_stride(own) < step.depth.finest_stride(own);
        // An operand that runs along the depth is then transposed by the kernel, as quickly.
        if runs_along_batch(LHS) != runs_along_batch(RHS)
            && (rows == columns || runs_along_batch(larger))
        {
            return None;
        }
        let (innermost, shared) = match runs_along_batch(larger) {
            true => (Group::Batch, &step.batch),
            false => (Group::Depth, &step.depth),
        };
        let (strides, vectors) = (shared.in_order_of(larger).inner().strides, rows.min(columns));
        let crosses = strides[larger] != 0 && strides[tensor].unsigned_abs() > vectors;
        if !crosses || vectors > 2 || step.depth.is_empty() || !repays_copies(step, tuning) {
            return None;
        }
        if (has_tiny_runs(step, larger) && interleaved(step).is_none())
            || (vectors == 1 && has_tiny_runs(step, tensor))
        {
            return None;
        }
        Self { tensor, innermost }.in_slabs(step, tuning.copy_bytes.min(CACHED_COPY_BYTES))
    }

    /// For a short sum with one vector, the other operand's order, if the result runs across it.
    pub fn of_crossed_result(step: &Contract, tuning: Tuning) -> Option<(Self, Slabs)> {
        let [larger, _] = by_size(step);
        let (free, other) =
            if larger == LHS { (&step.rows, &step.columns) } else { (&step.columns, &step.rows) };
        let Axis { strides, .. } = step.outputs().in_order_of(larger).inner();
        let runs_along_batch = step.batch.finest_stride(larger) < free.finest_stride(larger);
        // Each batch's own product was measured to be quicker for a longer sum of wide numbers.
        let longest =
            if runs_along_batch && step.accumulator().size() > 4 { 4 } else { LONG_DOT - 1 };
        let suits = other.is_empty()
            && (2..=longest).contains(&step.depth.count())
            && strides[OUT] != 1
            && repays_copies(step, tuning);
        let innermost = if runs_along_batch { Group::Batch } else { Group::Free };
        let order = Self { tensor: OUT, innermost };
        suits.then(|| order.in_slabs(step, tuning.copy_bytes.min(CACHED_COPY_BYTES)))?
    }

    fn in_slabs(self, step: &Contract, most: usize) -> Option<(Self, Slabs)> {
        Some((self, Slabs::of(step, self.tensor, self.bytes(step), most)?))
    }

    /// Outermost first.
    fn groups(self, step: &mut Contract) -> [&mut Axes<3>; 3] {
        let Contract { batch, rows, columns, depth, .. } = step;
        let free = match self.tensor {
            LHS => rows,
            RHS => columns,
            _ if self.innermost == Group::Batch => return [rows, columns, batch],
            _ => return [batch, rows, columns],
        };
        match self.innermost {
            Group::Batch => [free, depth, batch],
            Group::Depth => [batch, free, depth],
            Group::Free => [batch, depth, free],
        }
    }

    pub fn bytes(self, step: &Contract) -> usize {
        let elements: usize =
            self.groups(&mut step.clone()).iter().map(|own| own.count()).product();
        elements.saturating_mul(step.places[self.tensor].dtype.size())
    }

    /// The product with its tensor in `buffer`, and the copy to there or, of the result, from there.
    pub fn apply(self, step: &Contract, buffer: BufferId) -> (Contract, Map) {
        let (mut relaid, own) = (step.clone(), self.tensor);
        // Each group follows the other tensor that has it.
        relaid.rows = step.rows.in_order_of(if own == LHS { OUT } else { LHS });
        relaid.columns = step.columns.in_order_of(if own == RHS { OUT } else { RHS });
        relaid.depth = step.depth.in_order_of(if own == LHS { RHS } else { LHS });
        if self.innermost == Group::Batch {
            let model = if own == OUT { by_size(step)[0] } else { LHS + RHS - own };
            relaid.batch = step.batch.in_order_of(model);
        }
        let (mut axes, mut unit) = (Axes::<2>::default(), 1);
        for group in self.groups(&mut relaid).into_iter().rev() {
            axes = group.map(|strides| [strides[own], 0]).with_dense(1, unit).around(&axes);
            *group = group.with_dense(own, unit);
            unit *= group.count();
        }
        let given = step.places[own];
        relaid.places[own] = Place { buffer, offset: 0, ..given };
        let copy = match own {
            OUT => Map::copy(relaid.places[own], given, &axes.map(|[given, dense]| [dense, given])),
            _ => Map::copy(given, relaid.places[own], &axes),
        };
        (relaid, copy)
    }
}
