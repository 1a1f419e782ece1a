//! Estimates what a product would take without bricks. The other drivers see each tensor as matrices, and lose
//! time wherever it does not lie like them.
//!
//! The weights were fitted to the times of 3,000 random products, and miss by a third.

use super::super::super::simd::CACHE_LINE;
use super::super::leaves::Leaves;
use super::shape::LINE_CYCLES;
use crate::program::{Contract, LHS, OUT, RHS};
use crate::tensor::Axis;

/// For each product of two vectors.
const PRODUCT_CYCLES: f64 = 0.75;
/// For each run along rows alone, columns, the depth or batches.
const RUN_CYCLES: f64 = 4.0;
/// For each line of a matrix that is mingled with other batches.
const MINGLED_CYCLES: f64 = 24.0;
/// For each line that has to be transposed to meet another tensor.
const CROSSED_CYCLES: f64 = 7.0;

/// The cycles that no driver could save, and those that the others lose.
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
        let runs = elements[own] / inside(&|other| other != group(first));
        let mingled = (in_a_line / inside(&|other| is_matrix && other == [true; 3])).min(1.0);
        let crosses = |&other: &usize| {
            first.strides[other] != 0
                && inner[other].is_some_and(|its| its != first && its.strides[own] != 0)
        };
        let crossed =
            (0..3).filter(crosses).map(|other| elements[other] / in_a_line).fold(0.0, f64::max);
        Some(
            RUN_CYCLES * runs
                + MINGLED_CYCLES * mingled * lines
                + CROSSED_CYCLES * crossed.min(lines),
        )
    };
    let steps = if leaves.dtype.is_complex() { 2.0 } else { 1.0 };
    let products =
        axes.iter().map(|axis| axis.len as f64).product::<f64>() * steps / leaves.lanes as f64;
    let least = LINE_CYCLES * elements.iter().sum::<f64>() / in_a_line;
    [
        least + products / 2.0,
        (0..3).filter_map(lost).sum::<f64>() + (PRODUCT_CYCLES - 0.5) * products,
    ]
}
