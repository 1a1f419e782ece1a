//! Reductions that are taken in two steps, so that the first goes through memory in order.

use super::super::{Launch, Tuning};
use super::lanes::LaneFold;
use super::pieces::FirstPass;
use crate::device::lowering::Lowering;
use crate::program::{Fold, Map, Method, Place, Reduce};
use crate::tensor::{Axes, DType};

/// Of what lies between two steps that may round otherwise than one. It does not follow the budget, since a
/// reduction's bits must not.
pub const MOST_HALFWAY_BYTES: usize = 1 << 20;
/// A smaller input would gain less than a second step takes to start.
const LEAST_ELEMENTS: usize = 1 << 16;
/// Fewer results stay in cache, however they are stored.
const LEAST_REORDERED: usize = 1 << 13;
/// With more terms to each, storing them is little of the work.
const MOST_REORDERED_TERMS: usize = 64;
/// How many times smaller than the input the partial results have to be.
const LEAST_SHRINKAGE: usize = 8;
/// With so many rows outside a short run, one step reads them as quickly.
const MANY_ROWS: usize = 32;

/// For many results that lie across the input's order, the step that writes them in that order, and their copy.
pub fn reordered(
    step: &Reduce,
    tuning: Tuning,
    lowering: &mut Lowering<Launch>,
) -> Option<(Reduce, Map)> {
    let (kept, dtype) = (step.kept.in_order_of(0), step.output.dtype);
    let never_rounds = step.method.fold.gives_position() || joining_fold(&step.method).is_some();
    let most_bytes = if never_rounds { tuning.copy_bytes } else { MOST_HALFWAY_BYTES };
    let suits = kept.inner().strides[1].abs() > 1
        && kept.finest_stride(1) == 1
        && !(step.gives_states || step.repeats_input())
        && (LEAST_REORDERED..=most_bytes / dtype.size()).contains(&kept.count())
        && step.reduced.count() <= MOST_REORDERED_TERMS;
    suits.then(|| {
        let dense =
            Place { buffer: lowering.scratch(kept.count() * dtype.size()), offset: 0, dtype };
        let both = kept.map(|[_, output, _]| [0, output]).with_dense(0, 1);
        (
            Reduce { output: dense, kept: kept.with_dense(1, 1), ..step.clone() },
            Map::copy(dense, step.output, &both),
        )
    })
}

/// For several reduced axes, the step that takes only the longest of them, and the one that takes the rest.
pub fn split(
    step: &Reduce,
    fold: &dyn LaneFold,
    tuning: Tuning,
    lowering: &mut Lowering<Launch>,
) -> Option<[Reduce; 2]> {
    let mut reduced = step.reduced.in_order_of(0).to_vec();
    let longest = (0..reduced.len()).max_by_key(|&own| reduced[own].len)?;
    let (axis, dtype) = (reduced.remove(longest), step.method.output);
    let joining = joining_fold(&step.method)?;
    let elements = step.kept.count().saturating_mul(step.reduced.count());
    let suits = !reduced.is_empty()
        && step.mask.is_none()
        && !step.gives_states
        && elements >= LEAST_ELEMENTS
        && elements / axis.len <= tuning.copy_bytes / dtype.size()
        && axis.len >= (LEAST_SHRINKAGE * dtype.size()).div_ceil(step.input.dtype.size())
        && !step.repeats_input();
    if !suits || FirstPass::of(step, fold).rows_outside_run().is_some_and(|own| own >= MANY_ROWS) {
        return None;
    }
    // Strides of the input, of the partial results and of the output.
    let later = Axes::from_iter(reduced).map(|[input, _]| [input, 0, 0]);
    let all = step.kept.map(|[input, output, _]| [input, 0, output]).around(&later);
    let all = all.in_order_of(0).with_dense(1, 1);
    let partial = Place { buffer: lowering.scratch(all.count() * dtype.size()), offset: 0, dtype };
    let (later, kept): (Vec<_>, Vec<_>) = all.iter().partition(|axis| axis.strides[2] == 0);
    let first = Reduce {
        output: partial,
        kept: all.map(|[input, partial, _]| [input, partial, 0]),
        reduced: Axes::from_iter([axis]),
        ..*step
    };
    let second = Reduce {
        method: Method { fold: joining, input: dtype, ..step.method },
        input: partial,
        kept: Axes::from_iter(kept).map(|[_, partial, output]| [partial, output, 0]),
        reduced: Axes::from_iter(later).map(|[_, partial, _]| [partial, 0]),
        ..*step
    };
    Some([first, second])
}

/// The fold of partial results that gives exactly what `method` does of the elements.
fn joining_fold(method: &Method) -> Option<Fold> {
    match method.fold {
        Fold::Min | Fold::Max if method.output == method.input => Some(method.fold),
        Fold::Any | Fold::All => Some(method.fold),
        Fold::Sum if method.is_exact() && method.output.size() == 8 => Some(Fold::Sum),
        Fold::Count if method.output == DType::I64 => Some(Fold::Sum),
        _ => None,
    }
}
