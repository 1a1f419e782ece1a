//! Takes account of the absent zeros that a fold has not seen.

use super::super::{Base, Checked};
use crate::error::Result;
use crate::program::{Builder, Expr, Function, View};
use crate::tensor::DType;

/// The values of some cells of the result.
pub struct Cells<'a> {
    pub values: &'a View,
    /// Reduces those, or others of their shape, to one for each cell.
    pub fold: &'a dyn Fn(&mut Builder, &Checked, &View) -> Result<View>,
    pub count: Count,
}

/// How many elements each cell has, as `float64`.
pub enum Count {
    /// The fold sees them all.
    Held(Expr),
    /// So many that it sees, and so many more zeros.
    WithZeros(Expr, Expr),
    /// Both together, which is enough for a mean.
    All(Expr),
}

impl Checked {
    fn as_op(&self, base: Base, dtype: DType, stored: DType) -> Self {
        let mut other = Self { dtype, stored, ..self.clone() };
        (other.request.op.base, other.request.ddof) = (base, None);
        other
    }

    pub(super) fn fold_cells(&self, program: &mut Builder, cells: Cells) -> Result<Expr> {
        let Cells { values, fold, count } = cells;
        let (base, wide) = (self.request.op.base, self.input.promote(DType::F64));
        let fold_as = |program: &mut Builder, base, dtype, stored| -> Result<Expr> {
            Ok(fold(program, &self.as_op(base, dtype, stored), values)?.into())
        };
        let has_unseen = matches!(count, Count::All(_));
        let (mut held, zeros) = match (count, base) {
            (
                Count::WithZeros(held, zeros),
                Base::Mean | Base::Var | Base::Std | Base::LogSumExp,
            ) => (held, zeros),
            (Count::Held(all) | Count::All(all), Base::Mean)
                if has_unseen || self.divides_late() =>
            {
                (all, Expr::number(DType::F64, 0.0))
            }
            (Count::All(_), Base::Var | Base::Std | Base::LogSumExp) => {
                unreachable!("none of them is scattered")
            }
            _ => return Ok(fold(program, self, values)?.into()),
        };
        let skips_nan = self.request.skips_nan(self.input);
        if skips_nan {
            let nans = program.evaluate(&Expr::from(values).is_number().is_zero())?;
            let counting = self.as_op(Base::CountNonzero, DType::F64, DType::F64);
            held = &held - &fold(program, &counting, &nans)?.into();
        }
        let (count, zero) = (&held + &zeros, zeros.like(0.0));
        Ok(match base {
            Base::Mean => {
                let stored = if self.divides_late() { self.dtype } else { self.dtype.widest() };
                let sum = fold_as(program, Base::Sum, self.dtype, stored)?
                    .cast(stored.promote(DType::F64));
                &sum / &count.cast(sum.dtype())
            }
            Base::LogSumExp => {
                let (own, others) =
                    (fold_as(program, base, wide, wide)?, zeros.unary(Function::Log));
                if !wide.is_complex() {
                    return Ok(own.binary(Function::LogAddExp, &others));
                }
                let peak = own.cast(DType::F64).binary(Function::Maximum, &others).cast(wide);
                let relative = |term: &Expr| (&term.cast(wide) - &peak).unary(Function::Exp);
                zeros.is_zero().select(
                    &own,
                    &(&(&relative(&own) + &relative(&others)).unary(Function::Log) + &peak),
                )
            }
            _ => {
                // Chan's merge of the row with the zeros, in which no term is negative.
                let mean = fold_as(program, Base::Mean, wide, wide)?.abs();
                let own = &fold_as(program, Base::Var, DType::F64, DType::F64)? * &held;
                let between = &(&mean * &(&held * &(&zeros / &count))) * &mean;
                let squares =
                    &held.is_zero().select(&zero, &own) + &zeros.is_zero().select(&zero, &between);
                let freedom = &count - &count.like(self.request.ddof.unwrap_or(0.0));
                let no_freedom = zero.like(if skips_nan { f64::NAN } else { 0.0 });
                let variance = &squares / &zero.less(&freedom).select(&freedom, &no_freedom);
                if base == Base::Std { variance.unary(Function::Sqrt) } else { variance }
            }
        })
    }
}
