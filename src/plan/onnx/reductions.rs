//! ONNX's ops along axes. Unlike NumPy's they keep reduced axes and the input's dtype, and an empty list
//! of axes means all of them.

use super::arithmetic::cast;
use super::{Call, Translate};
use crate::error::{Result, error};
use crate::plan::axis_index;
use crate::plan::cumulative::Cumulative;
use crate::plan::graph::{Operator, Shaping, Value};
use crate::plan::reduce::{AxisChoice, Op, Reduction};
use crate::program::Expr;
use crate::tensor::{DType, Element, Scalar};

pub const OPS: &[(&str, Translate)] = &[
    ("ReduceSum", |call| reduce(call, "sum", &call.input(0)?)),
    ("ReduceProd", |call| reduce(call, "prod", &call.input(0)?)),
    ("ReduceMin", |call| reduce(call, "min", &call.input(0)?)),
    ("ReduceMax", |call| reduce(call, "max", &call.input(0)?)),
    ("ReduceMean", |call| reduce(call, "mean", &call.input(0)?)),
    ("ReduceSumSquare", |call| reduce(call, "sum_square", &call.input(0)?)),
    ("ReduceL1", |call| reduce(call, "sum", &call.input(0)?.expr.abs().into())),
    ("ReduceL2", |call| reduce(call, "norm", &call.input(0)?)),
    ("ReduceLogSumExp", |call| reduce(call, "logsumexp", &call.input(0)?)),
    ("ReduceLogSum", log_sum),
    ("ArgMin", |call| position(call, "argmin")),
    ("ArgMax", |call| position(call, "argmax")),
    ("CumSum", |call| cumulative(call, "sum")),
    ("CumProd", |call| cumulative(call, "prod")),
    ("LogCumSumExp", running_logsumexp),
    ("Softmax", |call| softmax(call, false)),
    ("LogSoftmax", |call| softmax(call, true)),
    ("TopK", top_k),
];

fn reduce(call: &mut Call, op: &str, input: &Value) -> Result<Vec<Value>> {
    let axes = call.integers("axes", 1)?.unwrap_or_default();
    let all = axes.is_empty() && !call.flag("noop_with_empty_axes", false)?;
    let mut reduction = Reduction::new(
        Op::named(op),
        if all { AxisChoice::All } else { AxisChoice::Several(axes) },
    );
    reduction.keepdims = call.flag("keepdims", true)?;
    // The extreme of no elements is the dtype's far end.
    let far_end = || {
        (
            "initial",
            Expr::full(input.dtype(), &[], Scalar::limit(input.dtype(), op == "min")).into(),
        )
    };
    let initial = (matches!(op, "min" | "max") && input.shape().contains(&0)).then(far_end);
    let results = Operator::Reduce(reduction).apply(
        call.planner,
        std::slice::from_ref(input),
        initial.as_slice(),
    )?;
    cast(&results[0], input.dtype())
}

fn log_sum(call: &mut Call) -> Result<Vec<Value>> {
    let sum = reduce(call, "sum", &call.input(0)?)?;
    cast(&call.elementwise("log", &sum)?, sum[0].dtype())
}

fn position(call: &mut Call, op: &str) -> Result<Vec<Value>> {
    let (mut input, axis, last) =
        (call.input(0)?, call.integer("axis", Some(0))?, call.flag("select_last_index", false)?);
    let len = input.shape()[axis_index(axis, input.shape().len(), input.shape())?];
    if last {
        input = call.shaped(&input, Shaping::Slice { axis, start: None, stop: None, step: -1 })?;
    }
    let mut reduction = Reduction::new(Op::named(op), AxisChoice::One(axis));
    reduction.keepdims = call.flag("keepdims", true)?;
    let found = call.apply(Operator::Reduce(reduction), &[input])?;
    Ok(vec![if last {
        (&Expr::full(DType::I64, &[], Scalar::Signed(len as i64 - 1)) - &found.expr).into()
    } else {
        found
    }])
}

fn cumulative(call: &mut Call, op: &str) -> Result<Vec<Value>> {
    let (input, mut cumulative) = (call.input(0)?, Cumulative::parse(op)?);
    cumulative.axis = Some(i64::from_scalar(call.number("axis", &call.input(1)?)?));
    (cumulative.exclusive, cumulative.reverse) =
        (call.flag("exclusive", false)?, call.flag("reverse", false)?);
    cumulative.dtype = Some(input.dtype());
    Ok(vec![call.apply(Operator::Cumulative(cumulative), &[input])?])
}

fn running_logsumexp(call: &mut Call) -> Result<Vec<Value>> {
    let mut cumulative = Cumulative::parse("logsumexp")?;
    cumulative.axis = Some(call.integer("axis", Some(0))?);
    call.apply_to_all(Operator::Cumulative(cumulative))
}

fn softmax(call: &mut Call, log: bool) -> Result<Vec<Value>> {
    let input = call.input(0)?;
    if call.importer.opset >= 13 {
        return Ok(vec![
            call.apply(Operator::Softmax { axis: call.integer("axis", Some(-1))?, log }, &[input])?,
        ]);
    }
    // Before opset 13 it runs over all the axes from `axis` on.
    let axis = axis_index(call.integer("axis", Some(1))?, input.shape().len(), input.shape())?;
    let matrix = super::shapes::as_matrix(call, &input, axis)?;
    let result = call.apply(Operator::Softmax { axis: 1, log }, &[matrix])?;
    Ok(vec![call.shaped(
        &result,
        Shaping::Reshape(input.shape().iter().map(|&len| len as i64).collect()),
    )?])
}

fn top_k(call: &mut Call) -> Result<Vec<Value>> {
    let [k @ 0..=i64::MAX] = call.required_integers("k", 1)?[..] else {
        return Err(error!(Invalid, "'k' must be one number of 0 or more"));
    };
    let operator = Operator::TopK {
        axis: call.integer("axis", Some(-1))?,
        k: k as usize,
        largest: call.flag("largest", true)?,
    };
    let input = call.input(0)?;
    operator.apply(call.planner, &[input], &[])
}
