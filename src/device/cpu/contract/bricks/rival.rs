//! Estimates what a product would take without bricks. The other drivers see each tensor as matrices, and lose
//! time wherever it does not lie like them.
//!
//! The weights were fitted to the times of 1,500 random products, and miss by a third.

use super::super::super::simd::CACHE_LINE;
use super::super::leaves::Leaves;
use super::shape::LINE_CYCLES;
use crate::program::{Contract, LHS, OUT, RHS};
use crate::tensor::{Axis, DType};

/// For each product of two vectors, with packing and edges.
const PRODUCT_CYCLES: f64 = 0.85;
/// For each run along rows alone, columns, the depth or batches. A result that is transposed has runs of one axis.
const RUN_CYCLES: f64 = 6.0;
/// For each line that has elements of several batches' matrices.
const MINGLED_CYCLES: f64 = 24.0;
/// For each line that has to be transposed to meet another tensor: in any other product, and in one of matrices.
const CROSSED_CYCLES: [f64; 2] = [6.0, 15.0];
/// For each line's worth of a tensor that [`packs_slowly`].
const NARROW_CYCLES: f64 = 6.0;

/// Whether it is cast a short row at a time. `bfloat16` may be multiplied as it is.
pub fn packs_slowly(step: &Contract, own: usize) -> bool {
    let dtype = step.places[own].dtype;
    dtype.size() < 4 && dtype != DType::BF16
}

/// The cycles of a product that lies well, and those that this one's order adds.
pub fn cycles(step: &Contract, axes: &[Axis<3>], leaves: &Leaves) -> [f64; 2] {
    let in_a_line = (CACHE_LINE / leaves.dtype.size()) as f64;
    let of = |own: usize| axes.iter().filter(move |axis| axis.strides[own] != 0);
    let elements = [LHS, RHS, OUT].map(|own| of(own).map(|axis| axis.len as f64).product::<f64>());
    let inner = [LHS, RHS, OUT].map(|own| of(own).min_by_key(|axis| axis.strides[own]));
    let group = |axis: &Axis<3>| axis.strides.map(|stride| stride != 0);
    let is_matrix = [&step.rows, &step.columns, &step.depth].iter().all(|own| !own.is_empty());
    let lost = |own: usize| {
        let (first, lines) = (inner[own]?, elements[own] / in_a_line);
        // The elements inside the first axis that passes `test`.
        let inside = |test: &dyn Fn([bool; 3]) -> bool| {
            let strides = of(own).filter(|axis| test(group(axis))).map(|axis| axis.strides[own]);
            strides.min().map_or(f64::INFINITY, |stride| (stride / first.strides[own]) as f64)
        };
        let is_mingled = is_matrix && inside(&|other| other == [true; 3]) < in_a_line;
        let mingled = if is_mingled { lines } else { 0.0 };
        let crosses = |&other: &usize| {
            first.strides[other] != 0
                && inner[other].is_some_and(|its| its != first && its.strides[own] != 0)
        };
        let crossed =
            (0..3).filter(crosses).map(|other| elements[other] / in_a_line).fold(0.0, f64::max);
        let run = match own {
            OUT if is_matrix && crossed > 0.0 => first.len as f64,
            _ => inside(&|other| other != group(first)),
        };
        let crossing = CROSSED_CYCLES[usize::from(is_matrix)] * crossed.min(lines);
        let casting = if packs_slowly(step, own) { NARROW_CYCLES * lines } else { 0.0 };
        Some(casting + crossing + MINGLED_CYCLES * mingled + RUN_CYCLES * elements[own] / run)
    };
    let steps = if leaves.dtype.is_complex() { 2.0 } else { 1.0 };
    let products =
        axes.iter().map(|axis| axis.len as f64).product::<f64>() * steps / leaves.lanes as f64;
    let fetching = LINE_CYCLES * elements.iter().sum::<f64>() / in_a_line;
    [fetching + PRODUCT_CYCLES * products, (0..3).filter_map(lost).sum()]
}
