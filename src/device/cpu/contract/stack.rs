//! Several rows times a stack of matrices, as in `bjk,ij->bik`. As columns, the matrices would be taken side by side, a
//! few short rows of each at a time. As batches, they are read one after another.

use super::super::Tuning;
use super::super::simd::CACHE_LINE;
use super::passing;
use crate::program::{Contract, LHS, RHS};

/// With more, packing pays.
const MOST_ROWS: usize = 48;
const LEAST_DEPTH: usize = 8;

/// The same product in batches, if it is of that kind.
pub fn as_batches(step: &Contract, tuning: Tuning) -> Option<Contract> {
    if !tuning.prefetch || !step.batch.is_empty() {
        return None;
    }
    let step = step.with_fewer_rows();
    let (columns, [depth]) = (step.columns.in_order_of(RHS), &step.depth[..]) else { return None };
    let (row, stack) = (columns.inner(), columns.outer());
    if row.strides[RHS..] != [1, 1]
        || stack.is_empty()
        // Otherwise the operand that all batches share would be the larger, and be read for each.
        || step.rows.count() > row.len
        || stack.finest_stride(RHS) <= depth.strides[RHS].unsigned_abs()
    {
        return None;
    }
    let (dtype, is_deep) = (step.accumulator(), depth.len >= LEAST_DEPTH);
    let step = Contract { batch: stack, columns: [row].into_iter().collect(), ..step };
    let suits_panels = is_deep
        && [LHS, RHS].iter().all(|&own| step.places[own].dtype == dtype)
        && (CACHE_LINE..passing::LEAST_ROW_BYTES).contains(&(row.len * dtype.size()))
        && (3..=MOST_ROWS).contains(&step.rows.count());
    (suits_panels || passing::oriented(&step, tuning).is_some()).then_some(step)
}
