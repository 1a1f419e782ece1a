//! Reduces a sparse array by folding each value into its cell, with no copy of them. The plan needs none of its data.

use super::super::{Checked, Reduction};
use super::zeros::{Cells, Count};
use crate::error::Result;
use crate::format::sparse::{self, Absent, Packing};
use crate::plan::Context;
use crate::program::{Builder, Expr, Fold, Function, Method, Program, Scatter, Step, View};
use crate::tensor::{DType, TensorType};

/// Generous bounds on what the plan takes for each cell of the result, and for each value.
const CELL_BYTES: usize = 96;
const VALUE_BYTES: usize = 32;

impl Reduction {
    /// Whether [`Reduction::plan_scattered`] can take the array. It keeps the `inputs` in memory, which packing does not.
    pub fn scatters(&self, packing: &Packing, inputs: &[&TensorType], context: &Context) -> bool {
        let values = inputs[0];
        let Ok(checked) = self.check(&packing.shape, values.dtype, false) else { return false };
        let (fold, cells, count) =
            (checked.choose_fold().0, packing.result.elements(), values.elements());
        let is_complex = values.dtype.is_complex() || checked.dtype.is_complex();
        let own = [cells.saturating_mul(CELL_BYTES), count.saturating_mul(VALUE_BYTES)];
        let bytes = inputs.iter().map(|ty| ty.bytes()).chain(own).fold(0, usize::saturating_add);
        Scatter::has(fold)
            && !(is_complex || context.needs_gpu)
            && packing.mask.is_none()
            && count > 0
            && bytes <= context.memory / 2
    }

    /// The inputs are the values, the indices, `indptr` if it `is_csr`, and `initial` if there is one.
    pub fn plan_scattered(
        &self,
        packing: &Packing,
        is_csr: bool,
        inputs: Vec<TensorType>,
    ) -> Result<Program> {
        let initial = Some(2 + usize::from(is_csr)).filter(|&index| index < inputs.len());
        let checked = self.check(&packing.shape, inputs[0].dtype, initial.is_some())?;
        let mut builder = Builder::new(inputs);
        let program = &mut builder;
        let (values, initial) = (program.input(0), initial.map(|index| program.input(index)));
        let array = Array { checked: &checked, is_csr };

        let ones = program.evaluate(&Expr::full(DType::I64, values.shape(), 1.0.into()))?;
        let counting = Method::new(Fold::Sum, DType::I64, DType::I64);
        let counts = Expr::from(array.scatter(program, &ones, counting, None)?).cast(DType::F64);
        let positions: f64 = checked.lengths(true).iter().map(|&len| len as f64).product();
        let mut takes_zero = None;
        if packing.absent == Absent::Zero {
            // Steps that nothing needs are dropped, so the values are counted only where there is no other way.
            let has_room = match positions > values.shape()[0] as f64 {
                true => Expr::full(DType::Bool, counts.shape(), 1.0.into()),
                false => counts.less(&counts.like(positions)),
            };
            takes_zero = Some(program.evaluate(&has_room)?);
        }
        // A mean alone asks, and where zeros count it needs only how many positions there are.
        let count = match packing.absent {
            Absent::Zero => Count::All(counts.like(positions)),
            Absent::Masked => Count::Held(counts.clone()),
        };
        let fold = |program: &mut Builder, checked: &Checked, values: &View| {
            let (view, method) = checked.method(program, values)?;
            let ignores_zero =
                matches!(method.fold, Fold::Sum | Fold::Squares { .. } | Fold::Count | Fold::Any);
            array.scatter(program, &view, method, takes_zero.as_ref().filter(|_| !ignores_zero))
        };
        let folded = checked.fold_cells(program, Cells { values: &values, fold: &fold, count })?;
        let folded = program.evaluate(&folded.cast(checked.stored))?;
        let valid = counts.like(0.0).less(&counts);
        let valid =
            (packing.absent == Absent::Masked).then(|| program.evaluate(&valid)).transpose()?;
        checked.finish(program, &folded, valid, initial.as_ref())?.into_program(builder)
    }
}

struct Array<'a> {
    checked: &'a Checked,
    is_csr: bool,
}

impl Array<'_> {
    /// `takes_zero` has the shape of the kept axes, as the result does. It is row-major, or one element.
    fn scatter(
        &self,
        program: &mut Builder,
        values: &View,
        mut method: Method,
        takes_zero: Option<&View>,
    ) -> Result<View> {
        let Checked { shape, reduced, .. } = self.checked;
        let mut values = values.clone();
        if method.magnitude {
            let magnitudes = Expr::from(values).cast(method.float_item()).unary(Function::Abs);
            values = program.evaluate(&magnitudes)?;
            method = Method { input: values.dtype, magnitude: false, ..method };
        }
        let output = program.allocate(method.output, &self.checked.lengths(false))?;
        let whole =
            |index: usize| (program.input(index).place(), program.draft().inputs[index].clone());
        let stride = |view: &View| {
            let varies = view.layout.strides.iter().any(|&stride| stride != 0);
            assert!(!varies || view.layout.is_row_major());
            varies.into()
        };
        let step = Scatter {
            method,
            values: values.place(),
            value_stride: stride(&values),
            count: values.shape()[0],
            shape: shape.clone(),
            indices: whole(1),
            indptr: self.is_csr.then(|| whole(2)),
            strides: sparse::strides(shape, (0..shape.len()).rev().filter(|&axis| !reduced[axis])),
            takes_zero: takes_zero.map(|own| (own.place(), stride(own))),
            output: output.place(),
            outputs: output.shape().iter().product(),
        };
        program.push(Step::Scatter(Box::new(step)));
        Ok(output)
    }
}
