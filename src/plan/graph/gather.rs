//! The ops that read by indices, and the one that finds them.

use crate::error::{At, Result, error};
use crate::plan::check_ordered;
use crate::program::{Builder, Expr, Function, Gather, Step, TopK, View, nest};
use crate::tensor::{Axis, DType, Layout, Scalar, Shown, broadcast_shapes};

/// `numpy.take`.
pub fn take(program: &mut Builder, data: &View, indices: &View, axis: usize) -> Result<View> {
    let (mut from, mut at) = (data.layout.filter(|other| other != axis), indices.layout.clone());
    for (own, &len) in indices.shape().iter().enumerate() {
        from.insert(axis + own, len, 0);
    }
    data.shape()[..axis].iter().enumerate().for_each(|(before, &len)| at.insert(before, len, 0));
    data.shape()[axis + 1..].iter().for_each(|&len| at.push(len, 0));
    gather(program, data, axis, indices, [from, at])
}

/// `numpy.take_along_axis`.
pub fn along_axis(program: &mut Builder, data: &View, indices: &View, axis: usize) -> Result<View> {
    let mut from = data.layout.clone();
    from.shape[axis] = 1;
    let shape = broadcast_shapes([&from.shape[..], indices.shape()])
        .filter(|_| from.shape.len() == indices.shape().len());
    let Some(shape) = shape else {
        let (data, indices) = (Shown(data.shape()), Shown(indices.shape()));
        return Err(error!(
            Invalid,
            "indices of shape {indices} do not match shape {data} on the axes other than {axis}"
        )
        .at("inputs"));
    };
    let spread = |layout: &Layout| layout.broadcast_to(&shape).expect("just checked");
    gather(program, data, axis, indices, [spread(&from), spread(&indices.layout)])
}

/// `indices` as `int64`, which an empty list also stands for.
pub fn as_indices(program: &mut Builder, indices: &Expr) -> Result<View> {
    let dtype = indices.dtype();
    if !dtype.is_integer() && !indices.shape().contains(&0) {
        return Err(error!(Invalid, "indices are integers, not {dtype}").at(1).at("inputs"));
    }
    // One that is too large must not wrap into range.
    let most = Expr::full(dtype, &[], Scalar::Signed(i64::MAX));
    let bounded = if dtype == DType::U64 {
        indices.binary(Function::Minimum, &most)
    } else {
        indices.clone()
    };
    program.evaluate(&bounded.cast(DType::I64))
}

/// `from` and `at` are the layouts of the data and of the indices over the result's shape.
fn gather(
    program: &mut Builder,
    data: &View,
    axis: usize,
    indices: &View,
    [from, at]: [Layout; 2],
) -> Result<View> {
    let (len, output) = (data.shape()[axis], program.allocate(data.dtype, &from.shape)?);
    let out_of_range = error!(
        Invalid,
        "an index is out of range for axis {axis} of shape {}, which has {len} elements",
        Shown(data.shape())
    );
    if output.is_empty() {
        return Ok(output);
    }
    if len == 0 {
        return Err(out_of_range);
    }
    let refusal = program.refusal(out_of_range);
    program.push(Step::Gather(Gather {
        places: [data, indices, &output].map(View::place),
        axes: nest([&from, &at, &output.layout]),
        along: Axis { len, strides: [data.layout.strides[axis]] },
        refusal,
    }));
    Ok(output)
}

/// The values, then their indices.
pub fn top_k(
    program: &mut Builder,
    input: &View,
    axis: usize,
    k: usize,
    largest: bool,
) -> Result<[View; 2]> {
    let (len, mut shape) = (input.shape()[axis], input.layout.shape.clone());
    check_ordered("'topk'", input.dtype).at("inputs")?;
    if k > len {
        return Err(error!(
            Invalid,
            "'k' is {k}, but axis {axis} of shape {} has only {len} elements",
            Shown(&shape)
        ))
        .at("k");
    }
    shape[axis] = k;
    let indices = program.allocate(DType::I64, &shape)?;
    if !indices.is_empty() {
        let [from, to] = [input, &indices].map(|view| view.layout.filter(|other| other != axis));
        let along = Axis { len, strides: [input, &indices].map(|view| view.layout.strides[axis]) };
        let (input, output, kept) = (input.place(), indices.place(), nest([&from, &to]));
        program.push(Step::TopK(TopK { input, output, kept, along, k, largest }));
    }
    Ok([along_axis(program, input, &indices, axis)?, indices])
}
