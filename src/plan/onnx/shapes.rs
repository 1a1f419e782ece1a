//! The ops that exporters put around the arithmetic: constants, shapes, views and joins.

use super::{Call, Translate};
use crate::error::{Result, error};
use crate::format::onnx::Attribute;
use crate::plan::axis_index;
use crate::plan::graph::{Operator, Shaping, Value};
use crate::program::Expr;
use crate::tensor::{DType, Scalar, Shape, Shown, TensorType, broadcast_shapes};

pub const OPS: &[(&str, Translate)] = &[
    ("Constant", |call| Ok(vec![constant(call)?.ok_or_else(|| Call::lacks("value"))?])),
    ("ConstantOfShape", constant_of_shape),
    ("Shape", shape),
    ("Size", |call| Ok(vec![length(call.input(0)?.shape().iter().product()).into()])),
    ("Range", range),
    ("Identity", |call| Ok(vec![call.input(0)?])),
    ("Reshape", reshape),
    ("Flatten", flatten),
    ("Transpose", |call| {
        call.integers("perm", 1).and_then(|axes| shaped(call, Shaping::Transpose(axes)))
    }),
    ("Squeeze", |call| {
        call.integers("axes", 1).and_then(|axes| shaped(call, Shaping::Squeeze(axes)))
    }),
    ("Unsqueeze", |call| {
        call.required_integers("axes", 1).and_then(|axes| shaped(call, Shaping::ExpandDims(axes)))
    }),
    ("Expand", expand),
    ("Concat", |call| {
        call.apply_to_all(Operator::Concatenate { axis: call.integer("axis", None)? })
    }),
    ("Split", split),
    ("Slice", slice),
    ("Gather", |call| {
        call.apply_to_all(Operator::Take { axis: Some(call.integer("axis", Some(0))?) })
    }),
    ("GatherElements", gather_elements),
];

fn shaped(call: &mut Call, shaping: Shaping) -> Result<Vec<Value>> {
    Ok(vec![call.shaped(&call.input(0)?, shaping)?])
}

fn length(len: usize) -> Expr {
    Expr::full(DType::I64, &[], Scalar::Signed(len as i64))
}

fn lengths(call: &mut Call, name: &str, index: usize) -> Result<Shape> {
    let given = call.required_integers(name, index)?;
    let negative =
        |_| error!(Invalid, "'{name}' is {}, and no length can be negative", Shown(&given));
    given.iter().map(|&len| usize::try_from(len).map_err(negative)).collect()
}

/// The node's one attribute that is a tensor.
fn constant(call: &mut Call) -> Result<Option<Value>> {
    let tensor = |(_, attribute): &(String, Attribute)| {
        if let Attribute::Tensor(index) = attribute { Some(index.clone()) } else { None }
    };
    Ok(call
        .node
        .attributes
        .iter()
        .find_map(tensor)
        .transpose()?
        .map(|index| call.planner.program.input(index).into()))
}

fn constant_of_shape(call: &mut Call) -> Result<Vec<Value>> {
    let (dtype, value) = match constant(call)? {
        Some(given) if given.dtype().is_complex() => {
            return Err(error!(Invalid, "'value' cannot be complex"));
        }
        Some(given) => (given.dtype(), call.number("value", &given)?),
        None => (DType::F32, 0.0.into()),
    };
    Ok(vec![
        Expr::full(dtype, TensorType::new(dtype, &lengths(call, "shape", 0)?)?.shape(), value)
            .into(),
    ])
}

fn shape(call: &mut Call) -> Result<Vec<Value>> {
    let input = call.input(0)?;
    let all = call.planner.program.allocate(DType::I64, &[input.shape().len()])?;
    for (axis, &len) in input.shape().iter().enumerate() {
        call.planner.program.assign(&all.slice(0, axis, 1, 1), &length(len))?;
    }
    let (start, stop) =
        (Some(call.integer("start", Some(0))?), Some(call.integer("end", Some(i64::MAX))?));
    Ok(vec![call.shaped(&all.into(), Shaping::Slice { axis: 0, start, stop, step: 1 })?])
}

fn range(call: &mut Call) -> Result<Vec<Value>> {
    let mut bound = |name, index| call.number(name, &call.input(index)?);
    let (start, stop, step) = (bound("start", 0)?, bound("limit", 1)?, bound("delta", 2)?);
    Ok(vec![
        call.apply(
            Operator::Arange { start, stop, step, dtype: Some(call.input(0)?.dtype()) },
            &[],
        )?,
    ])
}

fn reshape(call: &mut Call) -> Result<Vec<Value>> {
    let (input, mut wanted) = (call.input(0)?, call.required_integers("shape", 1)?);
    if !call.flag("allowzero", false)? {
        wanted
            .iter_mut()
            .zip(input.shape())
            .filter(|(len, _)| **len == 0)
            .for_each(|(len, &own)| *len = own as i64);
    }
    shaped(call, Shaping::Reshape(wanted))
}

/// With the axes before `axis` as rows.
pub fn as_matrix(call: &mut Call, value: &Value, axis: usize) -> Result<Value> {
    let sides = <[_; 2]>::from(value.shape().split_at(axis))
        .map(|side| side.iter().product::<usize>() as i64);
    call.shaped(value, Shaping::Reshape(sides.into()))
}

fn flatten(call: &mut Call) -> Result<Vec<Value>> {
    let (input, axis) = (call.input(0)?, call.integer("axis", Some(1))?);
    let axis = axis_index(axis, input.shape().len() + usize::from(axis >= 0), input.shape())?;
    Ok(vec![as_matrix(call, &input, axis)?])
}

fn expand(call: &mut Call) -> Result<Vec<Value>> {
    let (input, wanted) = (call.input(0)?, lengths(call, "shape", 1)?);
    shaped(call, Shaping::BroadcastTo(broadcast_shapes([input.shape(), &wanted]).unwrap_or(wanted)))
}

fn split(call: &mut Call) -> Result<Vec<Value>> {
    let (input, count) = (call.input(0)?, call.node.outputs.len().max(1));
    let axis = axis_index(call.integer("axis", Some(0))?, input.shape().len(), input.shape())?;
    let announced = call.integer("num_outputs", Some(count as i64))?;
    if announced != count as i64 {
        return Err(error!(Invalid, "'num_outputs' is {announced}, but it names {count} outputs"));
    }
    let (len, each) = (input.shape()[axis], input.shape()[axis].div_ceil(count));
    let parts = match call.attribute("split").is_some() || call.optional(1).is_some() {
        true => lengths(call, "split", 1)?,
        false => (0..count).map(|part| len.saturating_sub(part * each).min(each)).collect(),
    };
    if parts.iter().copied().fold(0, usize::saturating_add) != len {
        return Err(error!(
            Invalid,
            "the parts {} do not add up to the {len} elements of axis {axis}",
            Shown(&parts)
        ));
    }
    let (whole, mut end) = (call.planner.view(&input)?, 0);
    let part = |&len: &usize| {
        end += len;
        whole.slice(axis, end - len, len, 1).into()
    };
    Ok(parts.iter().map(part).collect())
}

fn slice(call: &mut Call) -> Result<Vec<Value>> {
    let (starts, ends) = (call.required_integers("starts", 1)?, call.required_integers("ends", 2)?);
    let axes = call.integers("axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = call.integers("steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    if [&ends, &axes, &steps].iter().any(|list| list.len() != starts.len()) {
        return Err(error!(Invalid, "'starts', 'ends', 'axes' and 'steps' must have one length"));
    }
    let mut value = call.input(0)?;
    for (index, axis) in axes.into_iter().enumerate() {
        // Unlike Python, ONNX never lets a start fall before the first element.
        let len = value.shape()[axis_index(axis, value.shape().len(), value.shape())?];
        let start = Some(starts[index].max(-(len as i64)));
        value = call.shaped(
            &value,
            Shaping::Slice { axis, start, stop: Some(ends[index]), step: steps[index] },
        )?;
    }
    Ok(vec![value])
}

fn gather_elements(call: &mut Call) -> Result<Vec<Value>> {
    let (mut data, indices, axis) =
        (call.input(0)?, call.input(1)?, call.integer("axis", Some(0))?);
    let along = axis_index(axis, data.shape().len(), data.shape())?;
    // The indices may be shorter than the data on the other axes.
    for (other, &len) in indices.shape().iter().enumerate().filter(|&(other, _)| other != along) {
        data = call.shaped(
            &data,
            Shaping::Slice { axis: other as i64, start: None, stop: Some(len as i64), step: 1 },
        )?;
    }
    Ok(vec![call.apply(Operator::TakeAlongAxis { axis }, &[data, indices])?])
}
