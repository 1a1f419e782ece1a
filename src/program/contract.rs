//! The contraction step: a batched matrix product in which each dimension may be many axes.

use super::{BufferId, Cost, Fold, Method, Place, Reduce};
use crate::tensor::{Axes, Axis, DType};

/// The operands' positions in [`Contract::places`] and in every axis' strides.
pub const LHS: usize = 0;
pub const RHS: usize = 1;
pub const OUT: usize = 2;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Precision {
    #[default]
    Highest,
    /// A GPU may round `float32` operands to ten bits of mantissa.
    Tf32,
}

/// `out[batch, row, column] = sum(lhs[batch, row, depth] * rhs[batch, depth, column])`.
///
/// Operands are cast to [`Contract::accumulator`] as they are read, and sums to the output's dtype
/// as they are written. No stride is negative, and the output stays put along the depth.
#[derive(Clone, Debug)]
pub struct Contract {
    pub places: [Place; 3],
    pub batch: Axes<3>,
    pub rows: Axes<3>,
    pub columns: Axes<3>,
    pub depth: Axes<3>,
    pub precision: Precision,
}

impl Contract {
    pub fn accumulator(&self) -> DType {
        match self.places[OUT].dtype {
            // A float sum of ones may stop growing, but unlike an integer never wraps to zero.
            DType::Bool | DType::F16 | DType::BF16 => DType::F32,
            DType::I64 | DType::U64 => DType::I64,
            integer if integer.is_integer() => DType::I32,
            other => other,
        }
    }

    /// One turn for each element of the output.
    pub fn outputs(&self) -> Axes<3> {
        self.batch.around(&self.rows).around(&self.columns)
    }

    /// Those of one batch. A step is lowered before its memory is admitted, so they may be past counting.
    pub fn products(&self) -> usize {
        (self.rows.count() * self.columns.count()).saturating_mul(self.depth.count())
    }

    /// Of the output, as the accumulator holds it.
    pub fn sum_bytes(&self) -> usize {
        self.outputs().count().saturating_mul(self.accumulator().size())
    }

    /// The same product with the operands exchanged, so that rows become columns.
    pub fn transposed(&self) -> Self {
        let swap = |axes: &Axes<3>| axes.map(|[lhs, rhs, out]| [rhs, lhs, out]);
        Self {
            places: [self.places[RHS], self.places[LHS], self.places[OUT]],
            batch: swap(&self.batch),
            rows: swap(&self.columns),
            columns: swap(&self.rows),
            depth: swap(&self.depth),
            precision: self.precision,
        }
    }

    /// The same product, transposed if it has more rows than columns.
    pub fn with_fewer_rows(&self) -> Self {
        if self.rows.count() <= self.columns.count() { self.clone() } else { self.transposed() }
    }

    /// The same product, transposed if it has fewer rows than columns.
    pub fn with_more_rows(&self) -> Self {
        if self.rows.count() >= self.columns.count() { self.clone() } else { self.transposed() }
    }

    /// The same product into a dense `[batch, row, column]` array of `dtype` in `buffer`, and the
    /// strides that lead from there to the real output.
    pub fn redirected(&self, buffer: BufferId, dtype: DType) -> (Self, Axes<2>) {
        let (rows, columns) = (self.rows.count(), self.columns.count());
        let dense = Self {
            places: [self.places[LHS], self.places[RHS], Place { buffer, dtype, offset: 0 }],
            batch: self.batch.with_dense(OUT, rows * columns),
            rows: self.rows.with_dense(OUT, columns),
            columns: self.columns.with_dense(OUT, 1),
            ..self.clone()
        };
        (dense, self.outputs().map(|[_, _, out]| [0, out]).with_dense(0, 1))
    }

    /// For a device that cuts the depth into `parts`: the product that writes the first part to
    /// `buffer`, where the others follow it, and the step that adds the parts up.
    pub fn in_parts(&self, parts: usize, buffer: BufferId) -> (Self, Reduce) {
        let (partial, kept) = self.redirected(buffer, self.accumulator());
        let (input, output) = (partial.places[OUT], self.places[OUT]);
        let total = Reduce {
            method: Method::new(Fold::Sum, input.dtype, output.dtype),
            input,
            mask: None,
            output,
            reduced: Axes::from_iter([Axis { len: parts, strides: [kept.count() as isize, 0] }]),
            kept: kept.map(|[input, output]| [input, output, 0]),
            gives_states: false,
        };
        (partial, total)
    }

    /// As [`Contract::in_parts`], with a part for each turn of one axis of the depth.
    pub fn in_slices(&self, axis: usize, buffer: BufferId) -> (Self, Reduce) {
        let mut depth = self.depth.to_vec();
        let Axis { len, strides: [lhs, rhs, _] } = depth.remove(axis);
        let (partial, total) = self.in_parts(len, buffer);
        let slices = Axis { len, strides: [lhs, rhs, total.kept.count() as isize] };
        let batch = Axes::from_iter([slices]).around(&partial.batch);
        (Self { batch, depth: depth.into_iter().collect(), ..partial }, total)
    }

    pub fn cost(&self) -> Cost {
        let [batch, rows, columns, depth] =
            [&self.batch, &self.rows, &self.columns, &self.depth].map(|axes| axes.count() as f64);
        let size = |operand: usize| self.places[operand].dtype.size() as f64;
        let per_product = if self.accumulator().is_complex() { 8.0 } else { 2.0 };
        Cost {
            bytes: batch
                * (rows * depth * size(LHS)
                    + depth * columns * size(RHS)
                    + rows * columns * size(OUT)),
            flops: per_product * batch * rows * columns * depth,
            operations: 0.0,
        }
    }
}
