//! Portable states by way of the quicker folds, whose own states are not portable.

use std::slice;

use super::super::cut::Cut;
use super::super::scratch::Scratch;
use super::super::{Frame, Kernel, Launch, Tuning, map};
use super::folds::ByteVariance;
use super::{lower, piecewise};
use crate::device::lowering::Lowering;
use crate::program::{Fold, Map, Method, Place, Reduce};
use crate::tensor::{DType, Scalar};

/// From the least `float16` to the greatest.
const HALF_BITS: u32 = 40;

/// Whether `step` gives states and has been lowered.
pub fn lower_by_quicker_fold(
    step: &Reduce,
    tuning: Tuning,
    lowering: &mut Lowering<Launch>,
) -> bool {
    if !step.gives_states || step.mask.is_some() {
        return false;
    }
    assert_eq!(step.output.offset, 0, "states have a buffer of their own");
    let (cells, terms) = (step.kept.count(), step.reduced.count());
    let serial = Tuning { threads: 1, prefetch: false, ..tuning };
    if let Some(variance) = ByteVariance::of(&step.method, terms) {
        let whole = Reduce { gives_states: false, ..step.clone() };
        piecewise::lower_part(step, &whole, tuning, lowering);
        let kernel =
            FromMoments { variance, states: step.output, cells: Cut::every(cells, 1 << 16) };
        lowering.push(Launch::new(kernel, tuning), &[step.output], None);
        return true;
    }
    let Some(Recipe { method, first, constants }) = Recipe::of(&step.method, terms) else {
        return false;
    };
    let plane = |field: usize, dtype: DType| Place {
        offset: (field * cells) as isize,
        dtype,
        ..step.output
    };
    let finished = Reduce { method, output: plane(0, first), gives_states: false, ..step.clone() };
    lower(&finished, tuning, lowering);
    for (index, (dtype, value)) in constants.into_iter().enumerate() {
        map::lower(&Map::fill(plane(1 + index, dtype), cells, value), serial, lowering);
    }
    true
}

/// A state whose first field is the unrounded result of `method`, and whose others are the same for every cell.
struct Recipe {
    method: Method,
    first: DType,
    constants: Vec<(DType, Scalar)>,
}

impl Recipe {
    /// For so many `terms` that are not masked.
    fn of(&own: &Method, terms: usize) -> Option<Self> {
        let Method { fold, input, output, magnitude, skip_nan } = own;
        let recipe = |method, first, constants: &[_]| {
            Some(Self { method, first, constants: constants.into() })
        };
        let float = |value: usize| (DType::F64, Scalar::Float(value as f64));
        let integer = |value: usize| (DType::I64, Scalar::Signed(value as i64));

        let is_narrow = input.is_inexact() && input.size().max(output.size()) <= 4;
        // Other sums need their compensation.
        let adds_exactly =
            |bits: u32| bits + terms.next_power_of_two().ilog2() <= f64::MANTISSA_DIGITS;
        let exact_sum = Method::new(Fold::Sum, input, DType::I64);
        match fold {
            _ if magnitude || (skip_nan && fold != Fold::Sum) => None,
            Fold::Sum if own.is_exact() => recipe(exact_sum, DType::I64, &[]),
            Fold::Sum | Fold::Mean
                if !input.is_inexact() && adds_exactly(8 * input.size() as u32) =>
            {
                recipe(exact_sum, DType::F64, &[float(0), float(terms)])
            }
            Fold::Sum | Fold::Mean
                if is_narrow && input == DType::F16 && adds_exactly(HALF_BITS) =>
            {
                recipe(Method { fold: Fold::Sum, ..own }, DType::F64, &[float(0), float(terms)])
            }
            Fold::Squares { .. } if is_narrow => {
                let squares = Method { fold: Fold::Squares { root: false }, ..own };
                recipe(squares, DType::F64, &[float(0), integer(0)])
            }
            Fold::Min | Fold::Max => recipe(own, input.widest(), &[integer(1)]),
            Fold::Count | Fold::Any | Fold::All => {
                recipe(Method::new(Fold::Count, input, DType::I64), DType::I64, &[integer(terms)])
            }
            _ => None,
        }
    }
}

/// Rewrites the two planes of a [`ByteVariance`] as the four of any other variance.
struct FromMoments {
    variance: ByteVariance,
    states: Place,
    cells: Cut,
}

impl Kernel for FromMoments {
    fn tasks(&self) -> usize {
        self.cells.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, _: &mut Scratch) {
        let (base, own) = (frame.address(self.states).cast::<f64>(), self.cells.piece(task));
        // SAFETY: there are four planes, and only this task has these cells.
        let [a, b, c, d] = [0, 1, 2, 3].map(|plane| unsafe {
            slice::from_raw_parts_mut(base.add(plane * self.cells.total + own.start), own.len())
        });
        for cell in 0..own.len() {
            (a[cell], b[cell], c[cell], d[cell]) = self.variance.portable((a[cell], b[cell]));
        }
    }
}
