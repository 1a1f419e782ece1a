//! Plans a running sum, product, extreme or logsumexp.

use std::hash::{Hash, Hasher};

use super::reduce::Op;
use super::{RESULT, axis_index, cast_for_fold, check_ordered};
use crate::error::{At, Result, error, excerpt, nearest};
use crate::program::{Builder, Expr, Fold, Method, Prefix, Program, Step, View, nest};
use crate::tensor::{Axis, DType, Scalar, Shown, TensorType};

/// Each op's name, its name in a graph, and its fold.
pub const OPS: [(&str, &str, Fold); 5] = [
    ("sum", "cumsum", Fold::Sum),
    ("prod", "cumprod", Fold::Product),
    ("min", "cummin", Fold::Min),
    ("max", "cummax", Fold::Max),
    ("logsumexp", "logcumsumexp", Fold::LogSumExp),
];

#[derive(Clone, Debug)]
pub struct Cumulative {
    name: &'static str,
    fold: Fold,
    pub axis: Option<i64>,
    /// Whether each element is left out of its own result.
    pub exclusive: bool,
    pub reverse: bool,
    pub dtype: Option<DType>,
}

impl Hash for Cumulative {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        // The name decides the fold.
        let Self { name, fold: _, axis, exclusive, reverse, dtype } = self;
        (name, axis, exclusive, reverse, dtype).hash(hasher);
    }
}

impl Cumulative {
    /// By either of the op's names.
    pub fn parse(op: &str) -> Result<Self> {
        let Some(&(name, _, fold)) =
            OPS.iter().find(|(name, other, _)| [*name, other].contains(&op))
        else {
            let names = OPS.map(|(name, ..)| name);
            let (op, cure, names) = (excerpt(op), nearest(op, names), names.join(", "));
            return Err(error!(
                Invalid,
                "'{op}' is not a cumulative op; did you mean '{cure}'? The ops are {names}"
            ));
        };
        Ok(Self { name, fold, axis: None, exclusive: false, reverse: false, dtype: None })
    }

    pub fn plan(&self, input: TensorType) -> Result<Program> {
        let mut program = Builder::new(vec![input]);
        let input = program.input(0);
        let result = self.emit(&mut program, &input)?;
        program.output(RESULT, &result)?;
        Ok(program.finish())
    }

    pub fn emit(&self, program: &mut Builder, input: &View) -> Result<View> {
        let (axis, dtype) = self.check(input)?;
        let result = program.allocate(dtype, input.shape())?;
        if input.is_empty() {
            return Ok(result);
        }
        let (mut fold, mut source) = (self.fold, input.clone());
        if dtype == DType::Bool && matches!(fold, Fold::Sum | Fold::Product) {
            fold = if fold == Fold::Sum { Fold::Max } else { Fold::Min };
            source = program.cast(input, dtype)?;
        }
        let mut ends = [cast_for_fold(program, &source, dtype)?, result.clone()];
        ends.iter_mut().filter(|end| end.shape().is_empty()).for_each(|end| end.layout.push(1, 0));
        let mut len = ends[0].shape()[axis];
        if self.reverse {
            ends = ends.map(|end| end.slice(axis, len - 1, len, -1));
        }
        if self.exclusive {
            let identity = match fold {
                Fold::Sum | Fold::Product => f64::from(fold == Fold::Product).into(),
                _ => Scalar::limit(dtype, fold == Fold::Min),
            };
            program.assign(&ends[1].slice(axis, 0, 1, 1), &Expr::full(dtype, &[], identity))?;
            len -= 1;
            ends = [0, 1].map(|side| ends[side].slice(axis, side, len, 1));
        }
        let [from, to] = ends.each_ref().map(|end| end.layout.filter(|other| other != axis));
        if len > 0 {
            program.push(Step::Prefix(Prefix {
                method: Method::new(fold, ends[0].dtype, dtype),
                input: ends[0].place(),
                output: ends[1].place(),
                kept: nest([&from, &to]),
                along: Axis { len, strides: ends.each_ref().map(|end| end.layout.strides[axis]) },
            }));
        }
        Ok(result)
    }

    /// The axis, and the result's dtype.
    fn check(&self, input: &View) -> Result<(usize, DType)> {
        let (name, shape) = (self.name, input.shape());
        if self.dtype.is_some() && !matches!(self.fold, Fold::Sum | Fold::Product) {
            return Err(
                error!(Invalid, "'{name}' takes no 'dtype', which is for sum and prod").at("dtype")
            );
        }
        if matches!(self.fold, Fold::Min | Fold::Max) {
            check_ordered(format_args!("'{name}'"), input.dtype).at("input")?;
        }
        if self.axis.is_none() && shape.len() > 1 {
            return Err(error!(
                Invalid,
                "'axis' is needed, as shape {} has more than one",
                Shown(shape)
            )
            .at("axis"));
        }
        let axis = axis_index(self.axis.unwrap_or(0), shape.len().max(1), shape).at("axis")?;
        Ok((axis, self.dtype.unwrap_or_else(|| Op::named(name).default_dtype(input.dtype))))
    }
}
