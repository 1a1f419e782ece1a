//! Runs a [`Reduce`]: as a simpler one, by formulas if each result has few terms, or else by a fold.

mod block;
mod columns;
mod fold;
mod folding;
mod folds;
mod geometry;
mod group;
mod lanes;
mod parts;
mod passes;
mod pieces;
pub mod piecewise;
mod portable;
pub mod prefix;
mod runs;
pub mod scatter;
mod states;
mod strands;
mod totals;
mod whole;
mod widening;

use super::{Launch, Tuning, map};
use crate::device::lowering::Lowering;
use crate::program::Reduce;
use folds::Needs;
pub use totals::Totals;
use widening::RowSums;

pub fn lower(step: &Reduce, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    if portable::lower_by_quicker_fold(step, tuning, lowering) {
        return;
    }
    if let Some((dense, copy)) = passes::reordered(step, tuning, lowering) {
        lower(&dense, tuning, lowering);
        return map::lower(&copy, tuning, lowering);
    }
    let row_sums = RowSums::of(step, tuning.simd);
    if let Some(real) = parts::sum(step).filter(|_| row_sums.is_none()) {
        return lower(&real, tuning, lowering);
    }
    if let Some([real, joined]) = parts::variance(step, lowering) {
        lower(&real, tuning, lowering);
        return lower(&joined, Tuning { threads: 1, prefetch: false, ..tuning }, lowering);
    }
    if let Some(launch) = whole::of_slabs(step, tuning) {
        return lowering.push(launch, &[step.input, step.output], None);
    }
    let fold = folds::choose(&step.method, Needs::of(step), tuning.simd);
    if let Some(passes) = passes::split(step, &*fold, tuning, lowering) {
        return passes.iter().for_each(|pass| lower(pass, tuning, lowering));
    }
    folding::lower(step, fold, row_sums, tuning, lowering);
}
