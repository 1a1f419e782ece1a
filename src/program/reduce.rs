//! The folds from which every reduction is made, and the two steps that run them.

use super::{Cost, Place};
use crate::tensor::{Axes, Axis, DType};

/// Each device implements a fold as `identity`, `absorb`, `merge` and `finish`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fold {
    Sum,
    Mean,
    Product,
    /// NaN wins. Of no elements, NaN or 0.
    Min,
    Max,
    /// The position among the reduced axes of the first NaN, else of the first extreme.
    ArgMin,
    ArgMax,
    /// Of non-zero elements.
    Count,
    Any,
    All,
    Variance {
        ddof: f64,
        root: bool,
    },
    /// The sum of the squares of real numbers, scaled so that its root does not overflow.
    Squares {
        root: bool,
    },
    /// `sum(x ^ power) ^ (1 / power)` of magnitudes.
    PowerNorm {
        power: f64,
    },
    LogSumExp,
}

impl Fold {
    /// Whether the order of the reduced axes shows in the result.
    pub fn gives_position(self) -> bool {
        matches!(self, Self::ArgMin | Self::ArgMax)
    }
}

/// A fold in 64-bit integers or floats, whose result is cast once to `output`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Method {
    pub fold: Fold,
    pub input: DType,
    pub output: DType,
    /// Elements load as their absolute values, which are floats.
    pub magnitude: bool,
    /// NaN elements do not count.
    pub skip_nan: bool,
}

impl Method {
    pub fn new(fold: Fold, input: DType, output: DType) -> Self {
        Self { fold, input, output, magnitude: false, skip_nan: false }
    }

    /// Whether the fold works on integers, wrapping, rather than on floats.
    pub fn is_exact(&self) -> bool {
        let integers = !self.input.is_inexact() && !self.magnitude;
        integers
            && match self.fold {
                Fold::Sum | Fold::Product | Fold::Squares { .. } => !self.output.is_inexact(),
                Fold::Min | Fold::Max | Fold::ArgMin | Fold::ArgMax => true,
                _ => false,
            }
    }

    /// The narrowest of `float32`, `float64` and the complex types that holds what is loaded.
    pub fn float_item(&self) -> DType {
        match self.input {
            complex if complex.is_complex() && self.magnitude => DType::F64,
            // Exponentials are taken in the item's precision, and these results are `float64`.
            exact if !exact.is_inexact() && self.fold == Fold::LogSumExp => DType::F64,
            other => other.promote(DType::F32),
        }
    }

    /// The 64-bit words of a state, in the form that every device writes. Its fields are those of the
    /// CPU's fold, widened, and each has a plane of its own across the outputs.
    pub fn state_words(&self) -> usize {
        let parts = if self.float_item().is_complex() { 2 } else { 1 };
        match self.fold {
            Fold::Sum | Fold::Product | Fold::Squares { .. } if self.is_exact() => 1,
            Fold::Sum | Fold::Mean => 3 * parts,
            Fold::Variance { .. } => 4 * parts,
            Fold::Product => parts + 1,
            Fold::Squares { .. } | Fold::PowerNorm { .. } | Fold::LogSumExp => 3,
            _ => 2,
        }
    }

    /// The work for each element, in additions.
    fn weight(&self) -> f64 {
        let complex = self.input.is_complex();
        match self.fold {
            Fold::PowerNorm { .. } => 100.0,
            Fold::LogSumExp if complex => 1000.0,
            _ if complex && self.magnitude => 20.0,
            Fold::LogSumExp | Fold::Product => 20.0,
            Fold::Variance { .. } => 8.0,
            _ => 3.0,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Reduce {
    pub method: Method,
    pub input: Place,
    /// Only elements where this `bool` is true count.
    pub mask: Option<Place>,
    pub output: Place,
    /// Strides of the input, of the output and of the mask.
    pub kept: Axes<3>,
    /// Strides of the input and of the mask.
    pub reduced: Axes<2>,
    /// Whether the output gets unfinished states: see [`Method::state_words`].
    pub gives_states: bool,
}

impl Reduce {
    /// Whether the input is broadcast along some axis.
    pub fn repeats_input(&self) -> bool {
        self.kept.of(0).iter().chain(self.reduced.of(0).iter()).any(|axis| axis.strides == [0])
    }

    pub fn cost(&self) -> Cost {
        let outputs = self.kept.count() as f64;
        let elements = outputs * self.reduced.count() as f64;
        let read = self.input.dtype.size() + usize::from(self.mask.is_some());
        let written = if self.gives_states {
            8 * self.method.state_words()
        } else {
            self.output.dtype.size()
        };
        Cost {
            bytes: elements * read as f64 + outputs * written as f64,
            operations: (elements + 4.0 * outputs) * self.method.weight(),
            flops: 0.0,
        }
    }
}

/// Each output is the fold of the inputs along an axis, up to and including its own.
#[derive(Clone, Debug)]
pub struct Prefix {
    /// A sum, a product, an extreme or `LogSumExp`.
    pub method: Method,
    pub input: Place,
    pub output: Place,
    /// Strides of the input, then of the output.
    pub kept: Axes<2>,
    pub along: Axis<2>,
}

impl Prefix {
    pub fn cost(&self) -> Cost {
        let elements = (self.kept.count() * self.along.len) as f64;
        Cost {
            bytes: elements * (self.input.dtype.size() + self.output.dtype.size()) as f64,
            operations: 12.0 * elements * self.method.weight(),
            flops: 0.0,
        }
    }
}
