//! The step that folds a sparse array's values where they lie.

use super::{Cost, Fold, Method, Place};
use crate::tensor::{Shape, TensorType};

/// Folds each value into the output that its coordinates name. Only the CPU has it: a GPU's threads would reach an
/// output in no fixed order.
#[derive(Clone, Debug)]
pub struct Scatter {
    /// One that [`Scatter::has`], with real items and no `magnitude`.
    pub method: Method,
    pub values: Place,
    /// 1, or 0 if one value stands for all.
    pub value_stride: isize,
    pub count: usize,
    pub shape: Shape,
    /// Whole inputs, whose coordinates are known to lie in the shape.
    pub indices: (Place, TensorType),
    pub indptr: Option<(Place, TensorType)>,
    /// From coordinates to an output.
    pub strides: Vec<u64>,
    /// A `bool` for each output, or with a stride of 0 one for all: whether it also takes a zero.
    pub takes_zero: Option<(Place, isize)>,
    pub output: Place,
    pub outputs: usize,
}

impl Scatter {
    /// The folds that lose neither speed nor digits by taking an element at a time.
    pub fn has(fold: Fold) -> bool {
        use Fold::*;
        matches!(fold, Sum | Mean | Min | Max | Count | Any | All | Squares { .. })
    }

    /// What it reads, then what it writes.
    pub fn places(&self) -> impl Iterator<Item = Place> {
        let optional = [self.indptr.as_ref().map(|own| own.0), self.takes_zero.map(|own| own.0)];
        [self.values, self.indices.0]
            .into_iter()
            .chain(optional.into_iter().flatten())
            .chain([self.output])
    }

    pub fn cost(&self) -> Cost {
        let (count, outputs) = (self.count as f64, self.outputs as f64);
        let read = self.values.dtype.size() + self.indices.0.dtype.size();
        Cost { bytes: count * read as f64 + 16.0 * outputs, operations: 10.0 * count, flops: 0.0 }
    }
}
