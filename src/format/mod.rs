//! Bytes to tensors and back. Knows nothing of HTTP or of operations.
//!
//! Reading has two stages. A [`Source`] knows its dtype and shape but has taken no memory, so a
//! request can be planned, and refused, before any is spent on it.

pub mod json;
pub mod npy;
pub mod npz;
pub mod onnx;
pub mod safetensors;
mod source;
pub mod sparse;

use std::sync::LazyLock;

use base64::engine::Simd;
use base64::engine::general_purpose::PAD_INDIFFERENT;
use bytes::Bytes;
pub use source::{Source, check_raw_length, check_truths, swap_bytes};

use crate::cancel::Cancel;
use crate::error::{Result, error, excerpt};
use crate::memory::Account;
use crate::tensor::{Tensor, TensorType};

/// Writes padding, and reads text with it or without.
static BASE64: LazyLock<Simd> = LazyLock::new(|| Simd::standard(PAD_INDIFFERENT));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Json,
    Npy,
    Npz,
    Safetensors,
}

impl Format {
    pub const ALL: [Self; 4] = [Self::Json, Self::Npy, Self::Npz, Self::Safetensors];

    pub fn media_type(self) -> &'static str {
        match self {
            Self::Json => "application/json",
            Self::Npy => "application/x-npy",
            Self::Npz => "application/x-npz",
            Self::Safetensors => "application/x-safetensors",
        }
    }

    /// By the first bytes. Whatever is no other format is taken for JSON.
    pub fn detect(bytes: &[u8]) -> Self {
        match bytes {
            [0x93, ..] => Self::Npy,
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Self::Npz,
            // A little-endian length, and the JSON header that it measures.
            [_, _, _, _, 0, 0, 0, 0, b'{', ..] => Self::Safetensors,
            _ => Self::Json,
        }
    }

    /// The most bytes that [`Format::write`] will allocate. Fails if the format cannot hold these.
    pub fn size(self, tensors: &[(&str, &TensorType)], encoding: json::Encoding) -> Result<usize> {
        let holds = |ty: &TensorType| match self {
            Self::Json => true,
            Self::Npy | Self::Npz => npy::descriptor(ty.dtype).is_some(),
            Self::Safetensors => safetensors::name(ty.dtype).is_some(),
        };
        if let Some((_, ty)) = tensors.iter().find(|(_, ty)| !holds(ty)) {
            let other = if self == Self::Safetensors { Self::Npy } else { Self::Safetensors };
            let [this, other, json] = [self, other, Self::Json].map(Self::media_type);
            return Err(error!(
                NotAcceptable,
                "{this} cannot hold {}; accept {other} or {json}", ty.dtype
            ));
        }
        if self == Self::Npy && tensors.len() != 1 {
            let (count, [npy, npz, json]) =
                (tensors.len(), [self, Self::Npz, Self::Json].map(Self::media_type));
            return Err(error!(
                NotAcceptable,
                "{npy} holds one tensor, and the reply has {count}; accept {npz} or {json}"
            ));
        }
        if let Some((name, _)) = tensors.iter().find(|(name, _)| !self.holds_name(name)) {
            let (this, json) = (self.media_type(), Self::Json.media_type());
            return Err(error!(
                NotAcceptable,
                "{this} cannot hold the name '{}'; accept {json}",
                excerpt(name)
            ));
        }
        Ok(match self {
            Self::Json => json::size(tensors, encoding),
            Self::Npz => npz::size(tensors),
            Self::Npy | Self::Safetensors => 0,
        })
    }

    fn holds_name(self, name: &str) -> bool {
        match self {
            // Unpacking such an archive could write outside its folder, or under another name.
            Self::Npz => {
                !(name.contains("..") || name.starts_with('/') || name.contains(['\\', '\0']))
            }
            Self::Safetensors => name != "__metadata__",
            Self::Json | Self::Npy => true,
        }
    }

    /// All that precedes a lone tensor's bytes, in the formats that have nothing after them.
    pub fn header(self, name: &str, ty: &TensorType) -> Option<Vec<u8>> {
        match self {
            Self::Npy => Some(npy::header(ty)),
            Self::Safetensors => Some(safetensors::header(&[(name, ty)])),
            Self::Json | Self::Npz => None,
        }
    }

    /// The file in pieces, of which some may be the tensors' own memory.
    pub fn write(
        self,
        tensors: &[(&str, Tensor)],
        style: &json::Style,
        account: &Account,
        cancel: &Cancel,
    ) -> Result<Vec<Bytes>> {
        Ok(match self {
            Self::Json => vec![json::write(tensors, style, account, cancel)?],
            Self::Npy => vec![npy::header(tensors[0].1.ty()).into(), tensors[0].1.data().clone()],
            Self::Npz => vec![npz::write(tensors, account, cancel)?],
            Self::Safetensors => safetensors::write(tensors),
        })
    }
}

fn types<'a>(tensors: &'a [(&'a str, Tensor)]) -> Vec<(&'a str, &'a TensorType)> {
    tensors.iter().map(|(name, tensor)| (*name, tensor.ty())).collect()
}

/// Bytes handled between looks at the cancel token.
const STRETCH: usize = 3 << 18;
