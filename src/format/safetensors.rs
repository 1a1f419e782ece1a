//! Safetensors: the length of a JSON header, that header, and the tensors end to end.
//!
//! The `safetensors` crate lets a repeated name replace the first silently, so the header is read
//! with our own JSON view.

use std::cmp::Reverse;

use bytes::Bytes;
use serde::Deserialize;
use serde_json::json;

use super::json::{Json, Kind};
use super::source::Source;
use crate::error::{Result, error, excerpt};
use crate::limits;
use crate::tensor::{DType, Tensor, TensorType};

/// Far more than a description of the highest rank takes.
const DESCRIPTION_BYTES: usize = 8 << 10;

#[derive(Deserialize)]
struct Description {
    dtype: String,
    shape: Vec<usize>,
    data_offsets: (usize, usize),
}

/// The format's name for the dtype, if it has one.
pub fn name(dtype: DType) -> Option<&'static str> {
    let names = [
        "BOOL", "I8", "I16", "I32", "I64", "U8", "U16", "U32", "U64", "F16", "BF16", "F32", "F64",
        "C64",
    ];
    names.get(dtype as usize).copied()
}

pub fn read(file: &Bytes) -> Result<Vec<(String, Source)>> {
    let length = file.first_chunk().map(|&length| u64::from_le_bytes(length));
    let Some(length) = length.filter(|&length| length <= file.len() as u64 - 8) else {
        return Err(error!(
            Malformed,
            "the safetensors file is truncated: it ends inside its header, after {} bytes",
            file.len()
        ));
    };
    let data = file.slice(8 + length as usize..);
    let header = Json::parse(file.slice(8..8 + length as usize));
    let header = header.map_err(|error| error.within("the safetensors header"))?;
    if header.kind() != Kind::Object {
        return Err(error!(Malformed, "the safetensors header is not an object"));
    }
    let (mut sources, mut spans) = (Vec::new(), Vec::new());
    for member in header.members() {
        let (name, description) = member?;
        if name != "__metadata__" {
            limits::check_items("tensors in the file", sources.len() + 1)?;
            limits::check_name(&name)?;
            let tensor = read_tensor(&description, &data);
            let (source, span) = tensor
                .map_err(|error| error.within(format!("safetensors entry '{}'", excerpt(&name))))?;
            sources.push((name, source));
            spans.push(span);
        }
    }
    spans.sort_unstable();
    if spans.iter().try_fold(0, |end, span| (span.0 == end).then_some(span.1)) != Some(data.len()) {
        return Err(error!(
            Malformed,
            "the safetensors file's tensors overlap, or leave some of its {} bytes of data unused",
            data.len()
        ));
    }
    Ok(sources)
}

fn read_tensor(description: &Json, data: &Bytes) -> Result<(Source, (usize, usize))> {
    limits::check("its description's length", description.text().len(), DESCRIPTION_BYTES)?;
    let description = serde_json::from_slice(description.text());
    let Description { dtype, shape, data_offsets: (start, end) } =
        description.map_err(|cause| error!(Malformed, "{}", excerpt(&cause.to_string())))?;
    let Some(dtype) = DType::ALL.into_iter().find(|&known| name(known) == Some(&dtype)) else {
        return Err(error!(
            Unsupported,
            "dtype '{}' is not one that tensord computes in",
            excerpt(&dtype)
        ));
    };
    let ty = TensorType::new(dtype, &shape)?;
    if end.checked_sub(start) != Some(ty.bytes()) {
        return Err(error!(
            Malformed,
            "{ty} takes {} bytes, but its offsets are {start} and {end}",
            ty.bytes()
        ));
    }
    if end > data.len() {
        return Err(error!(
            Malformed,
            "the file is truncated: the tensor ends at byte {end} of {}",
            data.len()
        ));
    }
    Ok((Source::raw(ty, data.slice(start..end))?, (start, end)))
}

pub(super) fn write(tensors: &[(&str, Tensor)]) -> Vec<Bytes> {
    // Widest first, which keeps every tensor aligned.
    let mut tensors = tensors.to_vec();
    tensors.sort_by_key(|(_, tensor)| Reverse(tensor.ty().dtype.size()));
    let data = tensors.iter().map(|(_, tensor)| tensor.data().clone());
    [header(&super::types(&tensors)).into()].into_iter().chain(data).collect()
}

/// For tensors that follow in this order.
pub(super) fn header(tensors: &[(&str, &TensorType)]) -> Vec<u8> {
    let (mut header, mut end) = (serde_json::Map::new(), 0);
    for (key, ty) in tensors {
        let offsets = [end, end + ty.bytes()];
        let description =
            json!({"dtype": name(ty.dtype), "shape": ty.shape(), "data_offsets": offsets});
        header.insert((*key).to_owned(), description);
        end += ty.bytes();
    }
    head(&header.into(), 8)
}

/// All that precedes the data, padded to a multiple of `alignment`.
pub fn head(header: &serde_json::Value, alignment: usize) -> Vec<u8> {
    let mut header = header.to_string().into_bytes();
    header.resize((8 + header.len()).next_multiple_of(alignment) - 8, b' ');
    [&(header.len() as u64).to_le_bytes()[..], &header].concat()
}
