//! A tensor whose type is known and whose elements are still in the form in which they came.

use std::sync::Arc;

use base64::Engine;
use bytes::Bytes;

use super::json::{Json, Numbers};
use super::{STRETCH, npz, onnx};
use crate::cancel::Cancel;
use crate::error::{Result, error};
use crate::memory::{Account, Buffer, copy_bytes};
use crate::offload::bulk_effort;
use crate::tensor::{ContentKey, DType, Tensor, TensorType};

#[derive(Clone, Debug)]
pub struct Source {
    ty: TensorType,
    /// Shared by the clones of a part that is named several times.
    content: Arc<Content>,
    big_endian: bool,
    /// Whether raw bytes are copied although they could be used where they lie.
    realigns: bool,
}

#[derive(Debug)]
pub(super) enum Content {
    Raw(Bytes),
    Base64 {
        text: Json,
        has_escapes: bool,
    },
    Numbers(Numbers),
    Zipped(npz::Entry),
    Protobuf(onnx::Repeated),
    Loaded(Tensor),
    /// Never in memory whole.
    Streamed {
        block_bytes: usize,
    },
}

impl From<Tensor> for Source {
    fn from(tensor: Tensor) -> Self {
        Self::new(tensor.ty().clone(), Content::Loaded(tensor), false)
    }
}

impl Source {
    pub(super) fn new(ty: TensorType, content: Content, big_endian: bool) -> Self {
        Self { ty, content: Arc::new(content), big_endian, realigns: false }
    }

    /// Little-endian, row-major bytes.
    pub fn raw(ty: TensorType, bytes: Bytes) -> Result<Self> {
        check_raw_length(&ty, bytes.len())?;
        Ok(Self::new(ty, Content::Raw(bytes), false))
    }

    /// For weights, which a loop may read from cache again and again. Vectors that straddle cache lines
    /// would halve that speed.
    pub(super) fn on_cache_lines(self) -> Self {
        Self { realigns: self.ty.bytes() <= 1 << 20, ..self }
    }

    /// Only the type of a tensor whose bytes come another way, and best in blocks of that size.
    pub fn streamed(ty: TensorType, block_bytes: usize) -> Self {
        Self::new(ty, Content::Streamed { block_bytes }, false)
    }

    /// If it is streamed.
    pub fn block_bytes(&self) -> Option<usize> {
        if let Content::Streamed { block_bytes } = *self.content { Some(block_bytes) } else { None }
    }

    pub fn is_streamed(&self) -> bool {
        self.block_bytes().is_some()
    }

    /// `text` is a JSON string.
    pub fn base64(ty: TensorType, text: Json) -> Result<Self> {
        let most = (text.text().len() - 2) * 3 / 4;
        if most < ty.bytes() {
            let padding =
                text.text().iter().rev().skip(1).take_while(|&&byte| byte == b'=').count();
            return Err(wrong_length(&ty, most.saturating_sub(padding)));
        }
        Ok(Self::new(ty, Content::Base64 { has_escapes: text.has_escapes(), text }, false))
    }

    pub fn ty(&self) -> &TensorType {
        &self.ty
    }

    /// Equal for sources that load the same tensor from the same bytes.
    pub fn identity(&self) -> (usize, DType) {
        (Arc::as_ptr(&self.content).addr(), self.ty.dtype)
    }

    /// Of a stored tensor.
    pub fn key(&self) -> Option<ContentKey> {
        if let Content::Loaded(tensor) = &*self.content { tensor.key() } else { None }
    }

    /// Whether the dtype is only a guess from how the numbers were written.
    pub fn is_untyped(&self) -> bool {
        matches!(&*self.content, Content::Numbers(numbers) if numbers.untyped)
    }

    /// Has an untyped tensor read as `dtype`, as NumPy converts a Python number: an integer dtype
    /// drops a fraction, but refuses what is out of its range.
    pub fn adopt(&mut self, dtype: DType) -> Result<()> {
        if self.is_untyped() {
            self.ty = TensorType::new(dtype, self.ty.shape())?;
        }
        Ok(())
    }

    /// Has an untyped tensor read as if it had named `dtype`, which refuses a fraction for an integer.
    pub fn declare(&mut self, dtype: DType) -> Result<()> {
        self.adopt(dtype)?;
        if let Content::Numbers(numbers) = &*self.content
            && !dtype.is_complex()
        {
            let mut typed = numbers.clone();
            typed.untyped = false;
            self.content = Arc::new(Content::Numbers(typed));
        }
        Ok(())
    }

    /// What [`Source::load`] will spend from its account.
    pub fn memory_needed(&self) -> usize {
        match &*self.content {
            Content::Raw(bytes)
                if !self.big_endian && !self.realigns && self.ty.dtype.is_aligned(bytes) =>
            {
                0
            }
            Content::Loaded(_) | Content::Streamed { .. } => 0,
            // Escapes are undone in a copy.
            Content::Base64 { text, has_escapes: true } => self.ty.bytes() + text.text().len(),
            _ => self.ty.bytes(),
        }
    }

    /// About how many bytes [`Source::load`] will have to go through.
    pub fn effort(&self) -> usize {
        match &*self.content {
            Content::Numbers(numbers) => numbers.effort(),
            Content::Base64 { text, .. } => bulk_effort(text.text().len()),
            Content::Zipped(_) => self.ty.bytes() + (32 << 10),
            Content::Raw(_) if self.ty.dtype == DType::Bool => bulk_effort(self.ty.bytes()),
            Content::Protobuf(_) => 4 * self.ty.bytes(),
            Content::Raw(_) | Content::Loaded(_) | Content::Streamed { .. } => {
                bulk_effort(self.memory_needed())
            }
        }
    }

    pub fn load(self, account: &Account, cancel: &Cancel) -> Result<Tensor> {
        let data = match &*self.content {
            Content::Loaded(tensor) => return Ok(tensor.clone()),
            Content::Raw(bytes) if self.memory_needed() == 0 => bytes.clone(),
            _ => {
                let mut buffer = Buffer::new(account, self.ty.bytes())?;
                self.fill(&mut buffer, cancel)?;
                buffer.freeze()
            }
        };
        if self.ty.dtype == DType::Bool {
            check_truths(&data, 0)?;
        }
        Ok(Tensor::new(self.ty, data))
    }

    fn fill(&self, target: &mut [u8], cancel: &Cancel) -> Result<()> {
        match &*self.content {
            Content::Raw(bytes) => {
                for (to, from) in target.chunks_mut(STRETCH).zip(bytes.chunks(STRETCH)) {
                    cancel.check()?;
                    copy_bytes(to, from);
                }
            }
            Content::Base64 { text, .. } => self.decode_base64(text, target, cancel)?,
            Content::Numbers(numbers) => numbers.read(&self.ty, target, cancel)?,
            Content::Zipped(entry) => entry.inflate(target, cancel)?,
            Content::Protobuf(numbers) => numbers.read(&self.ty, target, cancel)?,
            Content::Loaded(_) | Content::Streamed { .. } => unreachable!("it needs no filling"),
        }
        if self.big_endian {
            swap_bytes(self.ty.dtype, target);
        }
        Ok(())
    }

    fn decode_base64(&self, text: &Json, target: &mut [u8], cancel: &Cancel) -> Result<()> {
        let mut text = text.string()?;
        if let std::borrow::Cow::Owned(unescaped) = &mut text {
            // Encoders made for mail wrap their lines.
            unescaped.retain(|letter| !matches!(letter, '\r' | '\n'));
        }
        let decoded = text.trim_end_matches('=').len() * 3 / 4;
        if decoded != target.len() {
            return Err(wrong_length(&self.ty, decoded));
        }
        // The last stretch takes what is left of the text, which includes the padding.
        let mut rest = text.as_bytes();
        for (index, stretch) in target.chunks_mut(STRETCH).enumerate() {
            cancel.check()?;
            let is_last = (index + 1) * STRETCH >= decoded;
            let letters;
            (letters, rest) = rest.split_at(if is_last { rest.len() } else { STRETCH / 3 * 4 });
            let problem = match super::BASE64.decode_slice(letters, stretch) {
                Ok(written) if written == stretch.len() => continue,
                Ok(_) => "it has padding in the middle".to_owned(),
                Err(cause) => cause.to_string(),
            };
            return Err(error!(Malformed, "'base64' is not standard base64: {problem}"));
        }
        Ok(())
    }
}

fn wrong_length(ty: &TensorType, given: usize) -> crate::error::Error {
    error!(Invalid, "{ty} takes {} bytes, but {given} were given", ty.bytes())
}

pub fn check_raw_length(ty: &TensorType, given: usize) -> Result<()> {
    if given == ty.bytes() { Ok(()) } else { Err(wrong_length(ty, given)) }
}

/// `bytes` are the elements of a `bool` tensor from `start` on.
pub fn check_truths(bytes: &[u8], start: usize) -> Result<()> {
    if bytes.iter().fold(0, |seen, byte| seen | byte) <= 1 {
        return Ok(());
    }
    let at = bytes.iter().position(|&byte| byte > 1).unwrap_or_default();
    Err(error!(
        Malformed,
        "a bool is the byte 0 or 1, but byte {} of the data is {}",
        start + at,
        bytes[at]
    ))
}

/// Between the two byte orders.
pub fn swap_bytes(dtype: DType, bytes: &mut [u8]) {
    fn swap<const SIZE: usize>(bytes: &mut [u8]) {
        bytes.as_chunks_mut::<SIZE>().0.iter_mut().for_each(|part| part.reverse());
    }
    match dtype.real().size() {
        2 => swap::<2>(bytes),
        4 => swap::<4>(bytes),
        8 => swap::<8>(bytes),
        _ => {}
    }
}
