//! Tensors as JSON, written straight into one buffer whose size is known beforehand.

use std::sync::Arc;

use base64::Engine;
use bytes::Bytes;

use super::super::{STRETCH, types};
use super::lists::Lists;
use crate::cancel::Cancel;
use crate::error::Result;
use crate::memory::{Account, Buffer};
use crate::tensor::{Class, DType, Tensor, TensorType};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    #[default]
    Nested,
    Flat,
    Base64,
}

/// What is around the tensors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Wrapping {
    /// Nothing, for a lone tensor.
    Bare,
    Object,
    /// That object as the member `outputs` of another.
    Outputs,
}

#[derive(Clone, Debug)]
pub struct Style {
    pub encoding: Encoding,
    pub wrapping: Wrapping,
    /// Short members that are not tensors: each one's place among all, its name and its JSON.
    pub others: Vec<(usize, Arc<str>, String)>,
}

/// The longest text of one element, with its comma.
fn element_bytes(dtype: DType) -> usize {
    match (dtype.class(), dtype.size()) {
        (Class::Bool, _) => 6,
        (Class::Signed | Class::Unsigned, size) => size * 5 / 2 + 3,
        (Class::Float, 8) => 25,
        (Class::Float, _) => 20,
        (Class::Complex, _) => 2 * element_bytes(dtype.real()) + 2,
    }
}

/// The most bytes that one of a name's becomes.
const ESCAPED: usize = 6;

/// The most that [`write`] can take, apart from the `others`. An empty tensor may still have a great many brackets.
pub fn size(tensors: &[(&str, &TensorType)], encoding: Encoding) -> usize {
    let tensor = |(name, ty): &(&str, &TensorType)| {
        let numbers = ty.elements() as u128 * element_bytes(ty.dtype) as u128;
        let lists = ty
            .shape()
            .iter()
            .scan(1, |lists, &len| Some(std::mem::replace(lists, *lists * len as u128)));
        let data = match encoding {
            Encoding::Nested => numbers + 3 * lists.sum::<u128>(),
            Encoding::Flat => numbers,
            Encoding::Base64 => ty.bytes().div_ceil(3) as u128 * 4,
        };
        data + (80 + ESCAPED * name.len() + 21 * ty.shape().len()) as u128
    };
    tensors.iter().map(tensor).sum::<u128>().try_into().unwrap_or(usize::MAX)
}

/// What [`write`] takes for a member that is not a tensor, if its JSON has at most `bytes`.
pub fn other_size(name: &str, bytes: usize) -> usize {
    32 + ESCAPED * name.len() + bytes
}

pub fn write(
    tensors: &[(&str, Tensor)],
    style: &Style,
    account: &Account,
    cancel: &Cancel,
) -> Result<Bytes> {
    let (encoding, mut others) = (style.encoding, style.others.iter().peekable());
    let further: usize =
        style.others.iter().map(|(_, name, json)| other_size(name, json.len())).sum();
    let mut buffer = Buffer::new(account, size(&types(tensors), encoding) + further)?;
    let mut text = Text { bytes: &mut buffer, at: 0, checked_at: 0, cancel };
    let (opening, closing) = match style.wrapping {
        Wrapping::Bare => ("", ""),
        Wrapping::Object => ("{", "}"),
        Wrapping::Outputs => ("{\"outputs\":{", "}}"),
    };
    text.push(opening);
    let mut remaining = tensors.iter();
    for place in 0..tensors.len() + style.others.len() {
        if let Some((_, name, json)) = others.next_if(|(own, ..)| *own == place) {
            text.name(name);
            [json, ","].iter().for_each(|piece| text.push(piece));
            continue;
        }
        let (name, tensor) = remaining.next().expect("it has the other places");
        if style.wrapping != Wrapping::Bare {
            text.name(name);
        }
        let ty = tensor.ty();
        ["{\"dtype\":\"", ty.dtype.name(), "\",\"shape\":["]
            .iter()
            .for_each(|piece| text.push(piece));
        for &len in ty.shape() {
            text.push(itoa::Buffer::new().format(len));
            text.push(",");
        }
        text.close("],");
        text.push(if encoding == Encoding::Base64 { "\"base64\":\"" } else { "\"data\":" });
        match encoding {
            Encoding::Base64 => text.base64(tensor.data())?,
            Encoding::Flat => text.lists(tensor, &[ty.elements()])?,
            Encoding::Nested => text.lists(tensor, ty.shape())?,
        }
        text.close("},");
    }
    text.close(closing);
    let length = text.at;
    buffer.truncate(length);
    Ok(buffer.freeze())
}

/// Every value is written with a comma after it, which closing its list takes back.
struct Text<'a> {
    bytes: &'a mut [u8],
    at: usize,
    checked_at: usize,
    cancel: &'a Cancel,
}

impl Text<'_> {
    #[inline]
    fn push(&mut self, piece: &str) {
        self.bytes[self.at..self.at + piece.len()].copy_from_slice(piece.as_bytes());
        self.at += piece.len();
    }

    fn name(&mut self, name: &str) {
        let mut rest = &mut self.bytes[self.at..];
        let room = rest.len();
        serde_json::to_writer(&mut rest, name).expect("sized beforehand");
        self.at += room - rest.len();
        self.push(":");
    }

    #[inline]
    fn close(&mut self, ending: &str) {
        self.at -= usize::from(self.bytes[self.at - 1] == b',');
        self.push(ending);
    }

    #[inline]
    fn check_cancel(&mut self) -> Result<()> {
        if self.at - self.checked_at < STRETCH {
            return Ok(());
        }
        self.checked_at = self.at;
        self.cancel.check()
    }

    fn base64(&mut self, data: &[u8]) -> Result<()> {
        for stretch in data.chunks(STRETCH) {
            self.check_cancel()?;
            self.at += super::super::BASE64
                .encode_slice(stretch, &mut self.bytes[self.at..])
                .expect("sized beforehand");
        }
        self.push("\"");
        Ok(())
    }

    fn lists(&mut self, tensor: &Tensor, shape: &[usize]) -> Result<()> {
        let dtype = tensor.ty().dtype;
        if shape.contains(&0) {
            return self.empty_lists(shape);
        }
        let lengths = shape.iter().copied().chain(dtype.is_complex().then_some(2)).collect();
        let mut lists = Lists::open(&mut self.bytes[self.at..], lengths);
        // One byte can become over a hundred, with the brackets of a high rank.
        for stretch in tensor.data().chunks(STRETCH / 16) {
            self.cancel.check()?;
            lists.extend(stretch, dtype.real());
        }
        self.at += lists.written();
        Ok(())
    }

    fn empty_lists(&mut self, shape: &[usize]) -> Result<()> {
        self.push("[");
        for _ in 0..shape[0] {
            self.check_cancel()?;
            self.empty_lists(&shape[1..])?;
        }
        self.close("],");
        Ok(())
    }
}
