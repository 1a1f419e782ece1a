//! Products that are quicker once a tensor has been copied into another order.

use std::ops::Range;

use super::super::Tuning;
use super::super::cut::{Cut, chunks};
use super::queries::Queries;
use crate::program::{BufferId, Contract, LHS, Map, OUT, Place, RHS};
use crate::tensor::{Axes, Axis};

/// A smaller product would gain less than the copies take to start.
const LEAST_FLOPS: f64 = 1e5;
/// Of one copy. A large request must hold little more than its inputs and result.
const MOST_BYTES: usize = 16 << 20;

/// A dense order for one tensor: its batches, and then its two other groups of axes.
#[derive(Clone, Copy)]
pub struct Order {
    pub tensor: usize,
    /// Whether an operand has the depth innermost.
    along_depth: bool,
}

impl Order {
    /// For a matrix product that lacks it, an order that suits one of its tensors.
    pub fn wanted(step: &Contract, tuning: Tuning) -> Option<Self> {
        if step.rows.is_empty() || step.columns.is_empty() || step.cost().flops < LEAST_FLOPS {
            return None;
        }
        // With its batches innermost, each matrix would be gathered an element at a time.
        let mut of_matrices = [LHS, RHS, OUT]
            .into_iter()
            .filter(|&tensor| step.batch.finest_stride(tensor) == 1 && step.depth.count() > 1)
            .map(|tensor| Self { tensor, along_depth: tensor == LHS });
        let of_matrices =
            of_matrices.find(|order| order.bytes(&order.slabs(step)[0]) <= MOST_BYTES);
        of_matrices.or_else(|| Self::of_smaller(step, tuning))
    }

    /// For an operand that is much the smaller, an order in which the other can be read as it lies.
    fn of_smaller(step: &Contract, tuning: Tuning) -> Option<Self> {
        let (rows, columns) = (step.rows.count(), step.columns.count());
        let (larger, tensor) = if rows >= columns { (LHS, RHS) } else { (RHS, LHS) };
        let order = Self { tensor, along_depth: true };
        if rows.max(columns) < 16 * rows.min(columns) || order.bytes(step) > MOST_BYTES {
            return None;
        }
        let relaid = order.apply(step, 0).0;
        // A few columns are a few queries, once each lies along the depth.
        let gives_queries = rows.max(columns) >= 256 && Queries::new(&relaid, tuning).is_some();
        let joins_depth = step.depth.in_order_of(larger).len() > relaid.depth.len();
        (gives_queries || joins_depth).then_some(order)
    }

    /// The product in parts with small copies, cut along the tensor's innermost batches if any.
    pub fn slabs(self, step: &Contract) -> Vec<Contract> {
        let Some(cut) = step.batch.iter().position(|axis| axis.strides[self.tensor] == 1) else {
            return vec![step.clone()];
        };
        let Axis { len, strides } = step.batch[cut];
        let slabs = Cut::into_pieces(len, self.bytes(step).div_ceil(MOST_BYTES / 2), 32);
        let slab = |batches: Range<usize>| {
            let (mut batch, mut places) = (step.batch.to_vec(), step.places);
            batch[cut].len = batches.len();
            (0..3).for_each(|own| places[own].offset += batches.start as isize * strides[own]);
            Contract { places, batch: batch.into_iter().collect(), ..step.clone() }
        };
        chunks(0..len, slabs.step).map(slab).collect()
    }

    fn groups(self, step: &mut Contract) -> [&mut Axes<3>; 3] {
        let Contract { batch, rows, columns, depth, .. } = step;
        match (self.tensor, self.along_depth) {
            (LHS, _) => [batch, rows, depth],
            (RHS, true) => [batch, columns, depth],
            (RHS, false) => [batch, depth, columns],
            _ => [batch, rows, columns],
        }
    }

    pub fn bytes(self, step: &Contract) -> usize {
        let elements: usize =
            self.groups(&mut step.clone()).iter().map(|own| own.count()).product();
        elements * step.places[self.tensor].dtype.size()
    }

    /// The product with its tensor in `buffer`, and the copy to there or, of the result, from there.
    pub fn apply(self, step: &Contract, buffer: BufferId) -> (Contract, Map) {
        let (mut relaid, own) = (step.clone(), self.tensor);
        if own != OUT {
            relaid.depth = step.depth.in_order_of(LHS + RHS - own);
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
