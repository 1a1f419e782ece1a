//! The `chunked` field of `POST /reduce`.

use super::fields::Fields;
use super::inputs::Given;
use super::members::{members, needed, one_of};
use super::tensors::read_shape;
use crate::error::{At, Result};
use crate::format::json::Json;
use crate::limits;
use crate::plan::reduce::{Chunk, Chunked, Overlap};

pub const OVERLAPS: [(&str, Overlap); 5] = [
    ("replica", Overlap::Replica),
    ("sum", Overlap::Sum),
    ("prod", Overlap::Prod),
    ("min", Overlap::Min),
    ("max", Overlap::Max),
];

/// `inputs` is empty, and gets each chunk's tensor.
pub fn decode(
    json: &Json,
    fields: &mut Fields,
    inputs: &mut Vec<(String, Given)>,
) -> Result<Chunked> {
    let [shape, overlap, chunks] = members(json, ["shape", "overlap", "chunks"])?;
    let overlap = overlap
        .map(|word| one_of(&word.string()?, &OVERLAPS))
        .transpose()
        .at("overlap")?
        .unwrap_or_default();
    let shape = read_shape(&needed("shape", shape)?).at("shape")?;
    let chunks = needed("chunks", chunks)?.list("chunks", limits::ITEMS, |chunk| {
        let [start, step, tensor] = members(&chunk, ["start", "step", "tensor"])?;
        let start = read_shape(&needed("start", start)?).at("start")?;
        let step = step.map(|step| read_shape(&step)).transpose().at("step")?;
        let tensor = fields.json_tensor(needed("tensor", tensor)?).at("tensor")?;
        inputs.push((format!("/chunked/chunks/{}/tensor", inputs.len()), tensor));
        Ok(Chunk { start, step })
    });
    Ok(Chunked { shape, overlap, chunks: chunks.at("chunks")? })
}
