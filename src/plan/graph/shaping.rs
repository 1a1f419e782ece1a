//! The ops that only look at a tensor another way. All but an awkward `reshape` copy nothing.

use crate::error::{At, Result, error};
use crate::limits;
use crate::plan::{axis_index, axis_set};
use crate::program::{Builder, View, nest};
use crate::tensor::{Layout, Shape, Shown, TensorType};

#[derive(Clone, Debug, Hash)]
pub enum Shaping {
    /// One length may be -1.
    Reshape(Vec<i64>),
    BroadcastTo(Shape),
    /// Without axes, they are reversed.
    Transpose(Option<Vec<i64>>),
    ExpandDims(Vec<i64>),
    /// Without axes, all of length 1 go.
    Squeeze(Option<Vec<i64>>),
    Slice {
        axis: i64,
        start: Option<i64>,
        stop: Option<i64>,
        step: i64,
    },
}

impl Shaping {
    pub fn apply(&self, program: &mut Builder, input: &View) -> Result<View> {
        let (shape, rank, own) = (input.shape(), input.shape().len(), &input.layout);
        let layout = match self {
            Self::Reshape(lengths) => {
                return reshape(program, input, &resolve(lengths, shape).at("shape")?);
            }
            Self::BroadcastTo(wanted) => {
                TensorType::new(input.dtype, wanted).at("shape")?;
                let mismatch = || {
                    error!(
                        Invalid,
                        "shape {} does not broadcast to {}",
                        Shown(shape),
                        Shown(wanted)
                    )
                };
                own.broadcast_to(wanted).ok_or_else(mismatch).at("shape")?
            }
            Self::Transpose(None) => own.select((0..rank).rev()),
            Self::Transpose(Some(axes)) => {
                if axis_set(axes, rank, shape).at("axes")?.contains(&false) {
                    return Err(error!(
                        Invalid,
                        "{} does not name every axis of shape {}",
                        Shown(axes),
                        Shown(shape)
                    )
                    .at("axes"));
                }
                own.select(axes.iter().map(|axis| axis.rem_euclid(rank as i64) as usize))
            }
            Self::ExpandDims(axes) => {
                limits::check("the rank", rank + axes.len(), limits::RANK).at("axis")?;
                let (added, mut layout) =
                    (axis_set(axes, rank + axes.len(), shape).at("axis")?, own.clone());
                (0..added.len())
                    .filter(|&axis| added[axis])
                    .for_each(|axis| layout.insert(axis, 1, 0));
                layout
            }
            Self::Squeeze(None) => own.filter(|axis| shape[axis] != 1),
            Self::Squeeze(Some(axes)) => {
                let gone = axis_set(axes, rank, shape).at("axis")?;
                if let Some(axis) = (0..rank).find(|&axis| gone[axis] && shape[axis] != 1) {
                    return Err(error!(
                        Invalid,
                        "axis {axis} of shape {} cannot be squeezed, as its length is not 1",
                        Shown(shape)
                    )
                    .at("axis"));
                }
                own.filter(|axis| !gone[axis])
            }
            &Self::Slice { axis, start, stop, step } => {
                slice(own, axis_index(axis, rank, shape).at("axis")?, start, stop, step)?
            }
        };
        Ok(input.with_layout(layout))
    }
}

/// By Python's rules.
fn slice(
    layout: &Layout,
    axis: usize,
    start: Option<i64>,
    stop: Option<i64>,
    step: i64,
) -> Result<Layout> {
    if step == 0 {
        return Err(error!(Invalid, "a slice's step cannot be 0").at("step"));
    }
    let len = layout.shape[axis] as i64;
    let (first, last) = if step > 0 { (0, len) } else { (len - 1, -1) };
    let within =
        |at: i64| if at < 0 { at + len } else { at }.clamp(first.min(last), first.max(last));
    let (start, stop) = (start.map_or(first, within), stop.map_or(last, within));
    let count = (((stop - start) * step.signum()).max(0) as u64).div_ceil(step.unsigned_abs());
    Ok(layout.slice(axis, start.max(0) as usize, count as usize, step as isize))
}

fn resolve(lengths: &[i64], from: &[usize]) -> Result<Shape> {
    let elements: usize = from.iter().product();
    let known = lengths
        .iter()
        .filter(|&&len| len != -1)
        .try_fold(1usize, |all, &len| all.checked_mul(len.try_into().ok()?));
    let unknown = match (known, lengths.iter().filter(|&&len| len == -1).count()) {
        (Some(known), 0) if known == elements => 0,
        (Some(known @ 1..), 1) if elements.is_multiple_of(known) => elements / known,
        _ => {
            return Err(error!(
                Invalid,
                "shape {}, of {elements} elements, cannot become {}",
                Shown(from),
                Shown(lengths)
            ));
        }
    };
    Ok(lengths.iter().map(|&len| len.try_into().unwrap_or(unknown)).collect())
}

/// `shape` has as many elements as `input`.
pub fn reshape(program: &mut Builder, input: &View, shape: &[usize]) -> Result<View> {
    let dense = TensorType::new(input.dtype, shape)?.layout();
    let mut layout = Layout { offset: input.layout.offset, ..dense.clone() };
    // Each new axis has to lie within one of the old ones, once those are merged as far as they go.
    let mut old = nest([&input.layout]).to_vec();
    for axis in (0..shape.len()).rev().filter(|&axis| shape[axis] != 1 && !input.is_empty()) {
        let Some(inner) = old.last_mut().filter(|inner| inner.len.is_multiple_of(shape[axis]))
        else {
            return Ok(program.copy(&input.into())?.with_layout(dense));
        };
        layout.strides[axis] = inner.strides[0];
        (inner.len, inner.strides[0]) =
            (inner.len / shape[axis], inner.strides[0] * shape[axis] as isize);
        old.pop_if(|inner| inner.len == 1);
    }
    Ok(input.with_layout(layout))
}
