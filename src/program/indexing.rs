//! The steps that read by indices, and that find them.

use super::{Cost, Place};
use crate::tensor::{Axes, Axis};

/// `output[turn] = data[turn, indices[turn]]`. Indices are `int64`, and negative ones count from
/// the end.
#[derive(Clone, Debug)]
pub struct Gather {
    /// The data, the indices and the output.
    pub places: [Place; 3],
    pub axes: Axes<3>,
    /// The axis of the data that the indices run along.
    pub along: Axis<1>,
    /// Raised by an index out of range, which then reads the first element.
    pub refusal: usize,
}

impl Gather {
    pub fn cost(&self) -> Cost {
        let elements = self.axes.count() as f64;
        let bytes = elements * (2 * self.places[0].dtype.size()) as f64;
        Cost { bytes, operations: 40.0 * elements, flops: 0.0 }
    }
}

/// The `int64` indices of the first `k` real elements along an axis, in sorted order. Ties go to the
/// lower index, and NaN comes last in either direction.
#[derive(Clone, Debug)]
pub struct TopK {
    pub input: Place,
    pub output: Place,
    /// Strides of the input, then of the output.
    pub kept: Axes<2>,
    pub along: Axis<2>,
    pub k: usize,
    pub largest: bool,
}

impl TopK {
    /// Whether rows are nearer to each other in memory than their elements are.
    pub fn is_across(&self) -> bool {
        self.kept.finest_stride(0) < self.along.strides[0].unsigned_abs()
    }

    pub fn cost(&self) -> Cost {
        let (rows, len, k) = (self.kept.count() as f64, self.along.len as f64, self.k as f64);
        Cost {
            bytes: rows * len * self.input.dtype.size() as f64,
            operations: rows * (20.0 * len + 100.0 * k * (1.0 + len.log2())),
            flops: 0.0,
        }
    }
}
