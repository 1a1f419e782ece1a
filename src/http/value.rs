//! One field's value, and the ways of reading it that every route shares.

use bytes::Bytes;

use crate::error::{Result, error, excerpt};
use crate::format::Source;
use crate::format::json::{Json, Kind};
use crate::limits;

pub enum Value {
    Json(Json),
    /// From a query or a form: JSON, a plain word, or for a tensor field a file.
    Text(Bytes),
    /// From an archive.
    Tensor(Source),
}

/// Without the byte order mark and line ending that a value read from a file may have.
pub fn plain_text(text: &[u8]) -> Result<&str> {
    let text =
        str::from_utf8(text).map_err(|_| error!(Malformed, "'{}' is not UTF-8", excerpt(text)))?;
    Ok(text.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']))
}

/// The JSON for a value as Python's HTTP clients write it. Any other word stays as it is.
pub fn python_literal(word: &str) -> &str {
    match word {
        "True" => "true",
        "False" => "false",
        "inf" => "Infinity",
        "-inf" => "-Infinity",
        "nan" => "NaN",
        other => other,
    }
}

impl Value {
    /// Clients write an absent option as `null` or, in a query, as nothing at all.
    pub fn is_absent(&self, name: &str) -> bool {
        match self {
            Self::Json(json) => json.kind() == Kind::Null,
            // For these, both are real values.
            Self::Text(_)
                if ["subscripts", "shape", "prefix", "after", "operands"].contains(&name) =>
            {
                false
            }
            Self::Text(text) => text.is_empty() || text == "null",
            Self::Tensor(_) => false,
        }
    }

    /// Text that is not JSON is a word, or a list written without its brackets.
    pub fn into_json(self) -> Result<Json> {
        let text = match self {
            Self::Json(json) => return Ok(json),
            Self::Text(text) => text,
            Self::Tensor(_) => unreachable!("only tensor fields hold tensors"),
        };
        Json::parse(text.clone()).or_else(|cause| match plain_text(&text)?.trim() {
            word if word.starts_with(['[', '{', '"']) || word.len() > limits::NAME_BYTES => {
                Err(cause)
            }
            word if python_literal(word) != word => {
                Json::parse(python_literal(word).to_owned().into())
            }
            word => {
                let list = word
                    .contains(',')
                    .then(|| Json::parse(format!("[{word}]").into()).ok())
                    .flatten();
                Ok(list.unwrap_or_else(|| Json::from_string(word)))
            }
        })
    }
}
