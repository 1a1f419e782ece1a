//! Complex reductions as real ones over each part, whose numbers need no shuffling apart.

use super::super::Launch;
use super::passes::MOST_HALFWAY_BYTES;
use crate::device::lowering::Lowering;
use crate::program::{Fold, Method, Place, Prefix, Reduce};
use crate::tensor::{Axes, Axis, DType};

/// With fewer terms to a result, joining the parts would cost too much of what they save.
const MANY_TERMS: usize = 16;

/// For a plain sum or mean.
pub fn sum(step: &Reduce) -> Option<Reduce> {
    let is_sum = matches!(step.method.fold, Fold::Sum | Fold::Mean);
    (is_plain(step) && is_sum && step.method.output.is_complex())
        .then(|| of_parts(step, step.output.as_parts()))
}

/// For a variance or a deviation: those of the parts, and then their sum or their norm.
pub fn variance(step: &Reduce, lowering: &mut Lowering<Launch>) -> Option<[Reduce; 2]> {
    let Fold::Variance { ddof, root } = step.method.fold else { return None };
    let (terms, bytes) =
        (step.reduced.count(), step.kept.count().saturating_mul(DType::C128.size()));
    // With no degree of freedom, a constant part's NaN would hide the other's infinity.
    if !is_plain(step) || terms < MANY_TERMS || terms as f64 <= ddof || bytes > MOST_HALFWAY_BYTES {
        return None;
    }
    let halfway = Place { buffer: lowering.scratch(bytes), offset: 0, dtype: DType::F64 };
    let kept =
        step.kept.in_order_of(0).map(|[input, output, _]| [input, 0, output]).with_dense(1, 1);
    let real = Reduce { kept: kept.map(|[input, dense, _]| [input, dense, 0]), ..step.clone() };
    let fold = if root { Fold::Squares { root } } else { Fold::Sum };
    let joined = Reduce {
        method: Method::new(fold, DType::F64, step.method.output),
        input: halfway,
        kept: kept.map(|[_, dense, output]| [2 * dense, output, 0]),
        reduced: Axes::from_iter([Axis { len: 2, strides: [1, 0] }]),
        ..*step
    };
    Some([of_parts(&real, halfway), joined])
}

/// For a running sum.
pub fn running_sum(step: &Prefix) -> Option<Prefix> {
    let Method { fold, input, output, .. } = step.method;
    (fold == Fold::Sum && input.is_complex() && output.is_complex()).then(|| Prefix {
        method: Method::new(fold, input.real(), output.real()),
        input: step.input.as_parts(),
        output: step.output.as_parts(),
        kept: step.kept.map(doubled).around(&pair()),
        along: Axis { strides: doubled(step.along.strides), ..step.along },
    })
}

fn is_plain(step: &Reduce) -> bool {
    let Method { input, skip_nan, magnitude, .. } = step.method;
    input.is_complex() && !(skip_nan || magnitude || step.gives_states || step.mask.is_some())
}

fn doubled<const N: usize>(strides: [isize; N]) -> [isize; N] {
    strides.map(|stride| 2 * stride)
}

/// From a real part to its imaginary part.
fn pair() -> Axes<2> {
    Axes::from_iter([Axis { len: 2, strides: [1, 1] }])
}

/// With each result as a pair of real numbers at `output`.
fn of_parts(step: &Reduce, output: Place) -> Reduce {
    // The absent mask moves as the input does, and so keeps no axes from merging.
    let kept = step.kept.map(|[input, output, _]| doubled([input, output])).around(&pair());
    Reduce {
        method: Method::new(step.method.fold, step.method.input.real(), output.dtype),
        input: step.input.as_parts(),
        output,
        kept: kept.map(|[input, output]| [input, output, input]),
        reduced: step.reduced.map(doubled),
        ..*step
    }
}
