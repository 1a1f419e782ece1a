//! Reduces a sparse array that [`Packing`] has made into a few dense matrices, with a row for each cell
//! of the result. The ordinary folds then serve it, on any device.

use super::super::{Checked, Reduction};
use super::zeros::{Cells, Count};
use crate::error::Result;
use crate::format::sparse::{Absent, Packed, Packing};
use crate::plan::Elements;
use crate::plan::graph::gather;
use crate::program::{Builder, Expr, Program, View};
use crate::tensor::{DType, TensorType};

impl Reduction {
    /// The inputs are [`Packed`]'s tensors, then `initial` if there is one.
    pub fn plan_packed(
        &self,
        packing: &Packing,
        groups: &[(usize, usize)],
        inputs: Vec<TensorType>,
    ) -> Result<Program> {
        let has_initial = inputs.len() > Packed::TENSORS;
        let mut builder = Builder::new(inputs);
        let program = &mut builder;
        let [values, positions, further_zeros, rows_of_cells] =
            std::array::from_fn(|index| program.input(index));
        let initial = has_initial.then(|| program.input(Packed::TENSORS));
        let checked = self.check(&packing.shape, values.dtype, has_initial)?;
        let masked = packing.absent == Absent::Masked || packing.mask.is_some();
        if packing.shape.contains(&0) {
            return checked.finish_empty(program, masked, initial.as_ref())?.into_program(builder);
        }

        let by_row = program.allocate(checked.stored, further_zeros.shape())?;
        let (mut first_row, mut first_value) = (0, 0);
        for &(len, rows) in groups {
            let matrix = |flat: &View| {
                let mut matrix = flat.slice(0, first_value, rows, len as isize);
                matrix.layout.push(len, 1);
                matrix
            };
            let held = Expr::number(DType::F64, len as f64);
            let count = match packing.absent {
                Absent::Zero => {
                    Count::WithZeros(held, further_zeros.slice(0, first_row, rows, 1).into())
                }
                Absent::Masked => Count::Held(held),
            };
            let mut folded = match len {
                0 => Expr::number(checked.stored, 0.0),
                _ => checked.fold_cells(
                    program,
                    Cells { values: &matrix(&values), fold: &fold_rows, count },
                )?,
            };
            if packing.with_positions && len > 0 {
                let mut local = program.evaluate(&folded)?;
                local.layout.push(1, 0);
                let dense = gather::along_axis(program, &matrix(&positions), &local, 1)?;
                // A row of only NaN has the index -1, which must reach the check for it.
                folded = folded
                    .less(&folded.like(0.0))
                    .select(&folded, &dense.with_layout(dense.layout.select([0])).into());
            }
            program.assign(&by_row.slice(0, first_row, rows, 1), &folded)?;
            (first_row, first_value) = (first_row + rows, first_value + rows * len);
        }
        let folded = gather::take(program, &by_row, &rows_of_cells, 0)?;
        let empty_rows = groups.iter().find(|(len, _)| *len == 0).map_or(0, |&(_, rows)| rows);
        let valid = Expr::number(DType::I64, empty_rows as f64 - 1.0).less(&rows_of_cells.into());
        let valid = masked.then(|| program.evaluate(&valid)).transpose()?;
        checked.finish(program, &folded, valid, initial.as_ref())?.into_program(builder)
    }
}

fn fold_rows(program: &mut Builder, checked: &Checked, rows: &View) -> Result<View> {
    Ok(checked.fold(program, Elements::all(rows, &[false, true]), false)?.0)
}
