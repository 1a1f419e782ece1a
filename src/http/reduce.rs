//! The fields of `POST /reduce`.

use std::hash::Hash;
use std::sync::LazyLock;

use super::chunked;
use super::compute::Route;
use super::fields::{Fields, Vocabulary};
use super::inputs::{Given, adopt_typed_floats};
use super::members::Members;
use super::request::Request;
use super::schema::{ReduceRequest, field_names};
use super::sparse::Sparse;
use crate::error::{At, Error, Result, error};
use crate::format::Source;
use crate::format::json::{Json, Kind};
use crate::limits;
use crate::plan::reduce::{AxisChoice, Chunked, Extras, Op, Reduction};
use crate::plan::{Context, Planning};
use crate::pool::Input;
use crate::program::Plan;
use crate::tensor::{DType, TensorType};

pub struct ReduceRoute {
    reduction: Reduction,
    /// Its tensors are the first inputs.
    array: Array,
    extras: Extras<usize>,
}

enum Array {
    Dense,
    Sparse(Box<Sparse>),
    Chunked(Chunked),
}

impl Route for ReduceRoute {
    const TAKES_STREAMS: bool = true;

    fn vocabulary() -> &'static Vocabulary {
        static VOCABULARY: LazyLock<Vocabulary> = LazyLock::new(|| Vocabulary {
            known: field_names::<ReduceRequest>(),
            tensors: &["input", "initial", "where"],
        });
        &VOCABULARY
    }

    fn decode(fields: &mut Fields) -> Result<(Self, Vec<(String, Given)>)> {
        let op = fields.word("op", Op::parse)?.ok_or_else(|| fields.missing("op"))?;
        let reduction = reduction(op, fields)?;
        let mut inputs = Vec::new();
        let forms = (fields.tensor("input")?, fields.json("sparse")?, fields.json("chunked")?);
        let array = match forms {
            (Some(input), None, None) => {
                inputs.push(("/input".into(), input));
                Array::Dense
            }
            (None, Some(json), None) => {
                Array::Sparse(Box::new(Sparse::decode(&json, fields, &mut inputs).at("sparse")?))
            }
            (None, None, Some(json)) => {
                Array::Chunked(chunked::decode(&json, fields, &mut inputs).at("chunked")?)
            }
            (None, None, None) => return Err(fields.missing("input")),
            (.., last) => {
                let detail = error!(Invalid, "give only one of 'input', 'sparse' and 'chunked'");
                return Err(detail.at(if last.is_some() { "chunked" } else { "sparse" }));
            }
        };
        let mut extra = |name: &str| -> Result<_> {
            Ok(fields.tensor(name)?.map(|given| {
                inputs.push((format!("/{name}"), given));
                inputs.len() - 1
            }))
        };
        let extras = Extras { mask: extra("where")?, initial: extra("initial")? };
        Ok((Self { reduction, array, extras }, inputs))
    }

    fn may_stream(&self, input: usize, ty: Option<&TensorType>, memory: usize) -> bool {
        match &self.array {
            Array::Dense => {
                input == 0 && ty.is_none_or(|ty| self.reduction.gains_by_streaming(ty, memory))
            }
            Array::Sparse(_) => false,
            Array::Chunked(array) => input < array.chunks.len(),
        }
    }

    async fn prepare(
        &mut self,
        inputs: &mut Vec<Input>,
        context: &Context,
        request: &Request<'_>,
    ) -> Result<()> {
        let count = if let Array::Chunked(array) = &self.array { array.chunks.len() } else { 1 };
        let elements = &mut inputs[..count];
        adopt_typed_floats(elements)?;
        // An empty list has no numbers to show a dtype by.
        let is_blank =
            |input: &Input| input.source.is_untyped() && input.source.ty().elements() == 0;
        let dtypes =
            elements.iter().filter(|input| !is_blank(input)).map(|input| input.source.ty().dtype);
        let dtype = DType::promote_all(dtypes).unwrap_or(DType::F64);
        elements
            .iter_mut()
            .filter(|input| is_blank(input))
            .try_for_each(|input| input.source.adopt(dtype))?;
        if let Some(mask) = self.extras.mask.filter(|&mask| is_blank(&inputs[mask])) {
            inputs[mask].source.adopt(DType::Bool)?;
        }
        let result = self.reduction.result_dtype(dtype);
        // Any number is a fine truth value, so for `bool` it is left to be cast.
        if let Some(initial) = self.extras.initial.filter(|_| result != DType::Bool) {
            inputs[initial].source.adopt(result)?;
        }
        let Array::Sparse(sparse) = &mut self.array else { return Ok(()) };
        sparse
            .read(&self.reduction, self.extras, inputs, context, request)
            .await
            .map_err(|error| at_array(error, "sparse"))
    }

    fn planning(&self, inputs: &[Input]) -> Planning {
        match &self.array {
            Array::Dense if !inputs[0].source.is_streamed() => Planning::Microseconds,
            Array::Sparse(sparse) if sparse.options().is_some() => Planning::Microseconds,
            Array::Chunked(array)
                if array.chunks.len() > 16 || array.chunks.iter().any(|own| own.step.is_some()) =>
            {
                Planning::Seconds
            }
            _ => Planning::Milliseconds,
        }
    }

    fn options(&self) -> Option<impl Hash> {
        let sparse = match &self.array {
            Array::Dense => None,
            Array::Sparse(sparse) => Some(sparse.options()?),
            Array::Chunked(_) => return None,
        };
        Some((&self.reduction, self.extras, sparse))
    }

    fn plan(&self, inputs: &[Source], context: &Context) -> Result<Plan> {
        let types: Vec<_> = inputs.iter().map(|input| input.ty().clone()).collect();
        let in_pieces = |array: &Chunked| {
            let block_bytes: Vec<_> = inputs.iter().map(Source::block_bytes).collect();
            self.reduction
                .plan_chunked(array, &types, &block_bytes, self.extras, context)
                .map(Box::new)
                .map(Plan::Pieces)
        };
        match &self.array {
            Array::Dense if inputs[0].is_streamed() => in_pieces(&Chunked::whole(types[0].shape())),
            Array::Dense => self.reduction.plan(types, self.extras).map(Plan::Whole),
            Array::Sparse(sparse) => {
                sparse.plan(&self.reduction, types).map_err(|error| at_array(error, "sparse"))
            }
            Array::Chunked(array) => in_pieces(array).map_err(|error| at_array(error, "chunked")),
        }
    }
}

/// The planner calls the array `input`, whatever its form.
fn at_array(mut error: Error, field: &str) -> Error {
    if error.pointer.as_deref() == Some("/input") {
        error.pointer = Some(format!("/{field}"));
    }
    error
}

/// The options that the route shares with a graph's node.
pub fn reduction(op: Op, members: &mut impl Members) -> Result<Reduction> {
    Ok(Reduction {
        op,
        axis: members.optional("axis", axis)?.unwrap_or_default(),
        keepdims: members.optional("keepdims", Json::bool)?.unwrap_or(false),
        dtype: members.word("dtype", DType::parse)?,
        ddof: members.optional("ddof", Json::float)?,
        ord: members.optional("ord", Json::float)?,
    })
}

fn axis(json: &Json) -> Result<AxisChoice> {
    match json.kind() {
        Kind::Array => axes(json).map(AxisChoice::Several),
        _ => json.integer("an integer or a list of integers").map(AxisChoice::One),
    }
}

/// One integer, or a list of them.
pub fn axes(json: &Json) -> Result<Vec<i64>> {
    match json.kind() {
        Kind::Array => {
            json.list("axes (the rank)", limits::RANK, |axis| axis.integer("an integer"))
        }
        _ => json.integer("an integer or a list of integers").map(|only| vec![only]),
    }
}
