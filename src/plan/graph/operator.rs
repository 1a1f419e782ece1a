//! What a node computes, with its attributes.

use super::elementwise::float_type;
use super::shaping::reshape;
use super::value::result_type;
use super::{Elementwise, Planner, Shaping, Typing, Value, gather};
use crate::error::{At, Error, Result, error};
use crate::plan::cumulative::Cumulative;
use crate::plan::einsum::{Einsum, Equation};
use crate::plan::reduce::{Extras, Reduced, Reduction};
use crate::plan::{Elements, axis_index, check_ordered};
use crate::program::{Builder, Expr, Fold, Function, View};
use crate::tensor::{DType, Element, Layout, Scalar, Shown};

#[derive(Clone, Debug, Hash)]
pub enum Operator {
    Einsum(Einsum),
    /// Whose equation is left to the operands' ranks.
    Matmul(Einsum),
    Reduce(Reduction),
    Cumulative(Cumulative),
    Elementwise(Elementwise),
    Softmax {
        axis: i64,
        log: bool,
    },
    TopK {
        axis: i64,
        k: usize,
        largest: bool,
    },
    AsType(DType),
    Identity,
    Shaping(Shaping),
    Concatenate {
        axis: i64,
    },
    /// Without an axis, of the flattened tensor.
    Take {
        axis: Option<i64>,
    },
    TakeAlongAxis {
        axis: i64,
    },
    Arange {
        start: Scalar,
        stop: Scalar,
        step: Scalar,
        dtype: Option<DType>,
    },
}

impl Operator {
    /// With every option at its default.
    pub fn matmul() -> Self {
        Self::Matmul(Einsum::new(Equation::unlabelled(2)))
    }

    /// `None` for one or more.
    fn arity(&self) -> Option<usize> {
        match self {
            Self::Einsum(_) | Self::Concatenate { .. } => None,
            Self::Elementwise(op) => Some(op.arity),
            Self::Matmul(_) | Self::Take { .. } | Self::TakeAlongAxis { .. } => Some(2),
            Self::Arange { .. } => Some(0),
            _ => Some(1),
        }
    }

    /// `extras` are a reduction's `where` and `initial`.
    pub(in crate::plan) fn apply(
        &self,
        planner: &mut Planner,
        inputs: &[Value],
        extras: &[(&str, Value)],
    ) -> Result<Vec<Value>> {
        if self.arity().map_or(inputs.is_empty(), |arity| arity != inputs.len()) {
            let wanted = match self.arity() {
                None => "1 or more inputs".into(),
                Some(1) => "1 input".into(),
                Some(arity) => format!("{arity} inputs"),
            };
            return Err(error!(
                Invalid,
                "the op takes {wanted}, and the node has {}",
                inputs.len()
            )
            .at("inputs"));
        }
        planner.count_planned(1 + inputs.len())?;
        let mut values = self.compute(planner, inputs, extras).map_err(at_inputs)?;
        // What is computed from plain JSON alone still gives way, so that a query which is normalised
        // first does not double a `float32` matrix either.
        let has = |typing| inputs.iter().any(|input| input.typing == typing);
        if has(Typing::Untyped) && !has(Typing::Typed) && !self.names_dtype() {
            values.iter_mut().for_each(|value| value.typing = Typing::Untyped);
        }
        Ok(values)
    }

    fn names_dtype(&self) -> bool {
        match self {
            Self::Einsum(Einsum { dtype, .. })
            | Self::Matmul(Einsum { dtype, .. })
            | Self::Reduce(Reduction { dtype, .. })
            | Self::Cumulative(Cumulative { dtype, .. }) => dtype.is_some(),
            other => matches!(other, Self::AsType(_)),
        }
    }

    fn compute(
        &self,
        planner: &mut Planner,
        inputs: &[Value],
        extras: &[(&str, Value)],
    ) -> Result<Vec<Value>> {
        let axis_of =
            |axis: i64| axis_index(axis, inputs[0].shape().len(), inputs[0].shape()).at("axis");
        let program = &mut planner.program;
        let first = |program: &mut Builder| program.evaluate(&inputs[0].expr);
        let value = match *self {
            Self::Einsum(ref einsum) => contract(planner, einsum, inputs)?.into(),
            Self::Matmul(ref options) => {
                let equation =
                    matmul_equation(inputs[0].shape(), inputs[1].shape()).at("inputs")?;
                contract(planner, &Einsum { equation, ..options.clone() }, inputs)?.into()
            }
            Self::Reduce(ref reduction) => return reduce(program, reduction, &inputs[0], extras),
            Self::Cumulative(ref cumulative) => {
                first(program).and_then(|input| cumulative.emit(program, &input))?.into()
            }
            Self::Elementwise(ref op) => op.apply(program, inputs)?.into(),
            Self::Softmax { axis, log } => softmax(program, inputs, axis_of(axis)?, log)?.into(),
            Self::TopK { axis, k, largest } => {
                let input = first(program)?;
                return Ok(gather::top_k(program, &input, axis_of(axis)?, k, largest)?
                    .map(Value::from)
                    .into());
            }
            Self::AsType(dtype) => {
                let cast = inputs[0].expr.cast(dtype);
                program.bound(&cast).map(|()| cast)?.into()
            }
            Self::Identity => inputs[0].expr.clone().into(),
            Self::Shaping(ref shaping) => {
                first(program).and_then(|input| shaping.apply(program, &input))?.into()
            }
            Self::Concatenate { axis } => concatenate(program, inputs, axis_of(axis)?)?.into(),
            Self::Take { axis } => {
                let (mut data, indices) =
                    (first(program)?, gather::as_indices(program, &inputs[1].expr)?);
                if axis.is_none() {
                    data = reshape(program, &data, &[data.layout.elements()])?;
                }
                gather::take(program, &data, &indices, axis.map_or(Ok(0), axis_of)?)?.into()
            }
            Self::TakeAlongAxis { axis } => {
                let (data, indices) =
                    (first(program)?, gather::as_indices(program, &inputs[1].expr)?);
                gather::along_axis(program, &data, &indices, axis_of(axis)?)?.into()
            }
            Self::Arange { start, stop, step, dtype } => {
                arange(program, [start, stop, step], dtype)?.into()
            }
        };
        Ok(vec![value])
    }
}

/// The routes' planners point at their own tensor fields, which a node calls `inputs`.
fn at_inputs(mut error: Error) -> Error {
    error.pointer = error.pointer.map(|pointer| match pointer.strip_prefix("/operands") {
        Some(rest) => format!("/inputs{rest}"),
        None if pointer == "/input" => "/inputs/0".into(),
        None => pointer,
    });
    error
}

fn contract(planner: &mut Planner, einsum: &Einsum, inputs: &[Value]) -> Result<View> {
    let dtype = einsum.dtype.unwrap_or_else(|| result_type(inputs));
    // A contraction casts as it reads, but only towards the dtype that the typed operands decide.
    let operand = |input: &Value| {
        let own =
            if input.typing == Typing::Typed { input.expr.clone() } else { input.to(dtype)? };
        planner.program.evaluate(&own)
    };
    let operands = inputs.iter().map(operand).collect::<Result<Vec<_>>>()?;
    einsum.emit(&mut planner.program, &operands, planner.context)
}

fn matmul_equation(a: &[usize], b: &[usize]) -> Result<Equation> {
    let depth = b.len().checked_sub(1).map(|last| b[last.saturating_sub(1)]);
    if depth.is_none() || a.last().copied() != depth {
        return Err(error!(
            Invalid,
            "matrices of shapes {} and {} cannot be multiplied",
            Shown(a),
            Shown(b)
        ));
    }
    Equation::parse(match (a.len(), b.len()) {
        (1, 1) => "k,k->",
        (1, _) => "k,...kj->...j",
        (_, 1) => "...ik,k->...i",
        _ => "...ik,...kj->...ij",
    })
}

fn reduce(
    program: &mut Builder,
    reduction: &Reduction,
    input: &Value,
    extras: &[(&str, Value)],
) -> Result<Vec<Value>> {
    let dtype = reduction.result_dtype(input.dtype());
    let mut extra = |field: &str| {
        let Some((_, value)) = extras.iter().find(|(name, _)| *name == field) else {
            return Ok(None);
        };
        let own = match (field, value.typing) {
            ("initial", Typing::Number) => value.truncated(dtype).at(field)?,
            ("initial", Typing::Untyped) => value.exactly(dtype, program).at(field)?,
            _ => value.expr.clone(),
        };
        program.evaluate(&own).map(Some)
    };
    let extras = Extras { mask: extra("where")?, initial: extra("initial")? };
    let input = program.evaluate(&input.expr)?;
    let Reduced { result, valid } = reduction.emit(program, &input, &extras)?;
    Ok([result].into_iter().chain(valid).map(Value::from).collect())
}

fn softmax(program: &mut Builder, inputs: &[Value], axis: usize, log: bool) -> Result<Expr> {
    let dtype = float_type(inputs);
    check_ordered("a softmax", dtype).at("inputs")?;
    let (input, working) = (program.evaluate(&inputs[0].expr)?, dtype.promote(DType::F32));
    if input.is_empty() {
        return Ok(Expr::from(input).cast(dtype));
    }
    let reduced: Vec<_> = (0..input.shape().len()).map(|other| other == axis).collect();
    let fold = |program: &mut Builder, view: &View, fold, dtype| -> Result<Expr> {
        let mut folded = Elements::all(view, &reduced).fold_by(program, fold, dtype)?;
        folded.layout.insert(axis, 1, 0);
        Ok(folded.into())
    };
    let shifted = &Expr::from(&input).cast(working) - &fold(program, &input, Fold::Max, working)?;
    let result = if log {
        // The fold keeps a remainder that is tiny beside the peak, where the logarithm of a sum would not.
        let terms = program.evaluate(&shifted)?;
        &shifted - &fold(program, &terms, Fold::LogSumExp, working)?
    } else {
        let terms = program.evaluate(&shifted.unary(Function::Exp))?;
        &Expr::from(&terms) / &fold(program, &terms, Fold::Sum, working)?
    };
    Ok(result.cast(dtype))
}

fn concatenate(program: &mut Builder, inputs: &[Value], axis: usize) -> Result<View> {
    let first = inputs[0].shape();
    let mut shape = first.to_vec();
    shape[axis] = 0;
    for (index, own) in inputs.iter().map(Value::shape).enumerate() {
        if own.len() != first.len()
            || (0..own.len()).any(|other| other != axis && own[other] != first[other])
        {
            let (first, own) = (Shown(first), Shown(own));
            return Err(error!(
                Invalid,
                "shapes {first} and {own} differ in more than axis {axis}"
            )
            .at(index)
            .at("inputs"));
        }
        shape[axis] = shape[axis].saturating_add(own[axis]);
    }
    let (result, mut start) = (program.allocate(result_type(inputs), &shape)?, 0);
    for input in inputs {
        program.assign(&result.slice(axis, start, input.shape()[axis], 1), &input.expr)?;
        start += input.shape()[axis];
    }
    Ok(result)
}

fn arange(program: &mut Builder, bounds: [Scalar; 3], dtype: Option<DType>) -> Result<Expr> {
    let whole = bounds.iter().all(|bound| matches!(bound, Scalar::Signed(_)));
    let [start, stop, step] = bounds.map(f64::from_scalar);
    if step == 0.0 || !((stop - start) / step).is_finite() {
        return Err(error!(Invalid, "there is no range from {start} to {stop} in steps of {step}")
            .at("step"));
    }
    let count = match bounds.map(|bound| i128::from(i64::from_scalar(bound))) {
        [start, stop, step] if whole => {
            ((stop - start + step - step.signum()) / step).clamp(0, i64::MAX.into()) as usize
        }
        _ => ((stop - start) / step).ceil() as usize,
    };
    // The indices are the running sum of ones.
    let one = program.fill(DType::I64, &[], 1.0)?;
    let ones =
        one.with_layout(Layout { offset: 0, shape: [count][..].into(), strides: [0][..].into() });
    let mut counting = Cumulative::parse("sum")?;
    counting.exclusive = true;
    let working = if whole { DType::I64 } else { DType::F64 };
    let indices = Expr::from(counting.emit(program, &ones)?).cast(working);
    // As in NumPy, an integer dtype has its first two elements cast, and goes on by their difference.
    let truncated = [start.trunc(), (start + step).trunc() - start.trunc()].map(Scalar::Float);
    let ends = if !whole && dtype.is_some_and(DType::is_integer) {
        truncated
    } else {
        [bounds[0], bounds[2]]
    };
    let [start, step] = ends.map(|bound| Expr::full(working, &[], bound));
    Ok((&start + &(&indices * &step)).cast(dtype.unwrap_or(working)))
}
