//! Tells kinds of product apart by their shapes and strides.

use super::super::{Simd, Tuning, WORTH_BYPASSING};
use super::direct::Walk;
use super::relaid::repays_copies;
use crate::memory::is_amd;
use crate::program::{Contract, LHS, OUT, RHS};
use crate::tensor::{Axes, Axis};

/// A shorter sum does not pay for adding across a vector.
pub const LONG_DOT: usize = 16;
/// A run of a sum that is worth a visit to memory.
const AMPLE_DOT: usize = 256;
/// A shorter sum across two orders is quicker to gather than to take in two passes.
const CROSSED_DOT: usize = 1024;
/// With more outputs side by side, vectors run across them.
pub const MOST_INTERLEAVED: usize = 7;
/// Enough to fill the lanes with one element of each.
pub const MANY_BATCHES: usize = 32;

/// Of a dot product whose operands run along different summed axes, as in `ij,ji->`, one of those.
/// Summing it last lets an operand be transposed tile by tile.
pub fn crossing_axis(step: &Contract) -> Option<usize> {
    let along = |operand: usize| step.depth.iter().position(|axis| axis.strides[operand] == 1);
    let (left, right) = (along(LHS)?, along(RHS)?);
    let is_dot = step.rows.is_empty() && step.columns.is_empty();
    // The right operand's is the quicker, unless it leaves many partial sums.
    let last = if step.depth[left].len < step.depth[right].len.min(64) { left } else { right };
    (is_dot && left != right && step.depth.count() >= CROSSED_DOT).then_some(last)
}

/// Of dots, or a matrix times a few vectors, whose sum is in short runs, as in `bca,ba->c`, the summed axis that
/// lies outside the matrix's rows or batches. Summing that one last lets the matrix be read in order.
pub fn outlying_axis(step: &Contract, tuning: Tuning) -> Option<usize> {
    let [matrix, _] = by_size(step);
    let [rows, vectors] =
        if matrix == LHS { [&step.rows, &step.columns] } else { [&step.columns, &step.rows] };
    let is_run =
        |axis: &Axis<3>| axis.strides[..OUT] == [1, 1] && (LONG_DOT..AMPLE_DOT).contains(&axis.len);
    let other = 1 - step.depth.iter().position(is_run).filter(|_| step.depth.len() == 2)?;
    // The partial sums have to be small beside the matrix.
    let run_bytes = step.depth[1 - other].len * step.places[matrix].dtype.size();
    // Two vectors would otherwise have their runs gathered, as one has.
    let sums = if vectors.count() == 2 { 1 } else { vectors.count() };
    let are_few = run_bytes / 16 >= sums.saturating_mul(step.accumulator().size())
        && step.batch.around(rows).iter().all(|axis| axis.strides[matrix] != 0);
    let partial_sums = step.outputs().count().saturating_mul(step.depth[other].len);
    let fit = partial_sums <= tuning.copy_bytes / step.accumulator().size();
    let lies_outside = |axes: &Axes<3>, own: usize| {
        step.depth[other].strides[own].unsigned_abs() > axes.finest_stride(own)
    };
    let pays = match lies_outside(rows, matrix) {
        true => fit || vectors.is_empty(),
        false => {
            fit && repays_copies(step, tuning)
                && (lies_outside(&step.batch, matrix)
                    || rows.is_empty() && lies_outside(&step.batch, LHS + RHS - matrix))
        }
    };
    (are_few && pays).then_some(other)
}

/// How to walk a product in which blocking would find too little to reuse.
pub fn direct_walk(step: &Contract) -> Option<Walk> {
    let (rows, columns, depth) = (step.rows.count(), step.columns.count(), step.depth.count());
    let outputs = step.batch.count() * rows * columns;
    let along_memory = |operand: usize| {
        step.depth.iter().any(|axis| axis.strides[operand] == 1 && axis.len >= LONG_DOT)
    };
    let [larger, smaller] = by_size(step);
    let few = rows.min(columns) <= 2 || rows * columns <= 9;
    if few && along_memory(larger) && (along_memory(smaller) || rows.max(columns) >= 8) {
        return Some(Walk::AlongDepth);
    }
    if (outputs < 8
        && depth >= LONG_DOT
        && (rows.min(columns) == 1 || along_memory(LHS) || along_memory(RHS)))
        || interleaved(step).is_some_and(|(own, _)| along_memory(LHS + RHS - own))
    {
        return Some(Walk::AlongDepth);
    }
    let batch_is_finest =
        step.batch.finest_stride(OUT) == 1 || step.batch.finest_stride(larger) == 1;
    // Setting a block up costs as much as gathering this many products.
    let tiny = step.products() <= 48 && step.batch.count() >= MANY_BATCHES;
    let nothing_to_reuse = rows * columns <= 3 || tiny || (batch_is_finest && (few || depth == 1));
    nothing_to_reuse.then_some(Walk::AcrossOutputs)
}

/// The operands, with the larger first.
pub fn by_size(step: &Contract) -> [usize; 2] {
    if step.rows.count() >= step.columns.count() { [LHS, RHS] } else { [RHS, LHS] }
}

/// Of dots whose terms lie among those of a few others, as in `nc,n->c`, that operand and how many they are.
pub fn interleaved(step: &Contract) -> Option<(usize, usize)> {
    let [larger, smaller] = by_size(step);
    let outputs = step.outputs();
    let of = |own: usize| {
        let len =
            outputs.iter().find(|axis| axis.strides[own] == 1 && axis.len <= MOST_INTERLEAVED)?.len;
        let follows = |axis: &Axis<3>| axis.strides[own] == len as isize && axis.len > 2 * LONG_DOT;
        let is_read_once = outputs.iter().all(|axis| axis.strides[own] != 0);
        (is_read_once && step.depth.iter().any(follows)).then_some((own, len))
    };
    of(larger).or_else(|| of(smaller))
}

/// Whether `operand` lies along outputs too few to transpose, and is gathered an element at a time.
pub fn has_tiny_runs(step: &Contract, operand: usize) -> bool {
    step.outputs().iter().any(|axis| axis.strides[operand] == 1 && axis.len < 4)
}

/// Whether one or two vectors meet matrices whose rows are so short that a panel, which keeps their sums in
/// registers, beats adding row after row.
pub fn has_short_rows(step: &Contract, simd: Simd) -> bool {
    let (step, dtype) = (step.with_fewer_rows(), step.accumulator());
    let ([columns], [depth]) = (&step.columns[..], &step.depth[..]) else { return false };
    let (most_registers, least_depth) = match (step.rows.count(), simd.bytes()) {
        (1, 64) if !step.batch.is_empty() => (2, 64),
        (2, 64) => (4, 8),
        (2, 32) if !dtype.is_complex() => (4, 8),
        _ => return false,
    };
    columns.strides[RHS..] == [1, 1]
        && (MOST_INTERLEAVED + 1..=most_registers * simd.bytes() / dtype.size())
            .contains(&columns.len)
        && depth.len >= least_depth
        && step.places.iter().all(|own| own.dtype == dtype)
}

/// Whether the result is so large, and so many `times` the larger operand, that it is best written once,
/// by panels or planes. The gain has been measured only on AMD's cores.
pub fn mostly_writes(step: &Contract, times: usize) -> bool {
    is_amd()
        && step.places[OUT].dtype == step.accumulator()
        && step.sum_bytes() >= WORTH_BYPASSING
        && step.rows.count().min(step.columns.count()) / times > step.depth.count()
}
