//! ONNX's elementwise ops and products. Their results keep their inputs' dtype.

use super::{Call, Translate};
use crate::error::{Result, error};
use crate::format::onnx::{Attribute, dtype_numbered};
use crate::plan::einsum::{Einsum, Equation};
use crate::plan::graph::{Operator, Shaping, Value};
use crate::tensor::{DType, Shown};

pub const OPS: &[(&str, Translate)] = &[
    ("Add", |call| same(call, "add")),
    ("Sub", |call| same(call, "subtract")),
    ("Mul", |call| same(call, "multiply")),
    ("Div", divide),
    ("Pow", power),
    ("Max", |call| joined(call, "maximum")),
    ("Min", |call| joined(call, "minimum")),
    ("Sum", |call| joined(call, "add")),
    ("Mean", mean),
    ("Neg", |call| same(call, "negative")),
    ("Abs", |call| same(call, "abs")),
    ("Sqrt", |call| same(call, "sqrt")),
    ("Reciprocal", |call| same(call, "reciprocal")),
    ("Exp", |call| same(call, "exp")),
    ("Log", |call| same(call, "log")),
    ("Log1p", |call| same(call, "log1p")),
    ("Sin", |call| same(call, "sin")),
    ("Cos", |call| same(call, "cos")),
    ("Tanh", |call| same(call, "tanh")),
    ("Sigmoid", |call| same(call, "sigmoid")),
    ("Relu", |call| same(call, "relu")),
    ("Clip", clip),
    ("Equal", |call| same(call, "equal")),
    ("Less", |call| same(call, "less")),
    ("LessOrEqual", |call| same(call, "less_equal")),
    ("Greater", |call| same(call, "greater")),
    ("GreaterOrEqual", |call| same(call, "greater_equal")),
    ("And", |call| same(call, "logical_and")),
    ("Or", |call| same(call, "logical_or")),
    ("Xor", |call| same(call, "not_equal")),
    ("Not", |call| same(call, "logical_not")),
    ("IsNaN", |call| same(call, "isnan")),
    ("IsInf", is_infinite),
    ("Where", |call| same(call, "where")),
    ("Cast", |call| cast(&call.input(0)?, dtype_numbered(call.integer("to", None)?)?)),
    ("CastLike", |call| cast(&call.input(0)?, call.input(1)?.dtype())),
    ("MatMul", |call| call.apply_to_all(Operator::matmul())),
    ("Gemm", gemm),
    ("Einsum", einsum),
];

fn same(call: &mut Call, name: &str) -> Result<Vec<Value>> {
    Ok(vec![call.elementwise(name, &call.all_inputs()?)?])
}

pub fn cast(value: &Value, dtype: DType) -> Result<Vec<Value>> {
    Ok(vec![value.expr.cast(dtype).into()])
}

fn joined(call: &mut Call, name: &str) -> Result<Vec<Value>> {
    let inputs = call.all_inputs()?;
    Ok(vec![
        inputs[1..].iter().try_fold(inputs[0].clone(), |all, next| {
            call.elementwise(name, &[all, next.clone()])
        })?,
    ])
}

fn mean(call: &mut Call) -> Result<Vec<Value>> {
    let (sum, count) =
        (joined(call, "add")?.remove(0), Value::number((call.inputs.len() as f64).into()));
    Ok(vec![call.elementwise("divide", &[sum, count])?])
}

fn divide(call: &mut Call) -> Result<Vec<Value>> {
    let (a, b) = (call.input(0)?, call.input(1)?);
    // This also checks the shapes.
    let quotient = call.elementwise("divide", &[a.clone(), b.clone()])?;
    Ok(vec![if a.dtype().is_integer() {
        (&a.expr / &b.expr.cast(a.dtype())).into()
    } else {
        quotient
    }])
}

fn power(call: &mut Call) -> Result<Vec<Value>> {
    cast(&same(call, "power")?[0], call.input(0)?.dtype())
}

fn clip(call: &mut Call) -> Result<Vec<Value>> {
    let mut value = call.input(0)?;
    for (index, name, op) in [(1, "min", "maximum"), (2, "max", "minimum")] {
        if let Some(bound) =
            call.optional(index).or(call.float(name)?.map(|bound| Value::number(bound.into())))
        {
            value = call.elementwise(op, &[value, bound])?;
        }
    }
    Ok(vec![value])
}

fn is_infinite(call: &mut Call) -> Result<Vec<Value>> {
    let mut found = same(call, "isinf")?.remove(0);
    for (name, op) in [("detect_negative", "greater"), ("detect_positive", "less")] {
        if !call.flag(name, true)? {
            let other_sign = call.elementwise(op, &[call.input(0)?, Value::number(0.0.into())])?;
            found = call.elementwise("logical_and", &[found, other_sign])?;
        }
    }
    Ok(vec![found])
}

fn gemm(call: &mut Call) -> Result<Vec<Value>> {
    let mut factors = [call.input(0)?, call.input(1)?];
    if factors[1].shape().len() != 2 {
        return Err(error!(
            Invalid,
            "its second input must be a matrix, not of shape {}",
            Shown(factors[1].shape())
        ));
    }
    for (factor, name) in factors.iter_mut().zip(["transA", "transB"]) {
        let rank = factor.shape().len() as i64;
        if call.flag(name, false)? && rank >= 2 {
            *factor = call.shaped(
                factor,
                Shaping::Transpose(Some((0..rank - 2).chain([-1, -2]).collect())),
            )?;
        }
    }
    let scaled = |call: &mut Call, value: Value, name| match call.float(name)? {
        None | Some(1.0) => Ok(value),
        Some(scale) => call.elementwise("multiply", &[value, Value::number(scale.into())]),
    };
    let product = call.apply(Operator::matmul(), &factors)?;
    let mut result = scaled(call, product, "alpha")?;
    // As in BLAS, a `beta` of 0 means that the term is not read.
    if let Some(term) = call.optional(2).filter(|_| !matches!(call.float("beta"), Ok(Some(0.0)))) {
        let term = scaled(call, term, "beta")?;
        call.shaped(&term, Shaping::BroadcastTo(result.shape().into()))?;
        result = call.elementwise("add", &[result, term])?;
    }
    cast(&result, factors[0].dtype())
}

fn einsum(call: &mut Call) -> Result<Vec<Value>> {
    let Some(Attribute::Text(equation)) = call.attribute("equation") else {
        return Err(Call::lacks("equation"));
    };
    call.apply_to_all(Operator::Einsum(Einsum::new(Equation::parse(equation)?)))
}
