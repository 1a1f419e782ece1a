//! Tensors as JSON, written straight into one buffer whose size is known beforehand.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use bytes::Bytes;
use half::{bf16, f16};

use super::super::{STRETCH, types};
use super::print::{BATCH, Batch, ROOM};
use super::window::{Vectorised, WINDOW, Window, prefetch};
use crate::cancel::Cancel;
use crate::error::Result;
use crate::memory::{Account, Buffer};
use crate::tensor::{Class, DType, Element, Scalar, Tensor, TensorType, with_element};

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
        ty.shape().iter().for_each(|&len| text.element(len as u64));
        text.close("],");
        text.push(if encoding == Encoding::Base64 { "\"base64\":\"" } else { "\"data\":" });
        match encoding {
            Encoding::Base64 => text.base64(tensor.data())?,
            Encoding::Flat => {
                with_element!(ty.dtype, T => text.lists::<T>(tensor.elements(), &[ty.elements()])?)
            }
            Encoding::Nested => {
                with_element!(ty.dtype, T => text.lists::<T>(tensor.elements(), ty.shape())?)
            }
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
            self.at += STANDARD
                .encode_slice(stretch, &mut self.bytes[self.at..])
                .expect("sized beforehand");
        }
        self.push("\"");
        Ok(())
    }

    fn lists<T: Element>(&mut self, elements: &[T], shape: &[usize]) -> Result<()> {
        let Some((&len, inner)) = shape.split_first() else {
            self.element(elements[0]);
            return Ok(());
        };
        self.push("[");
        let step = elements.len() / len.max(1);
        let done = match inner {
            [] if T::DTYPE == DType::F32 && len >= BATCH / 2 => {
                Batches(self, bytemuck::cast_slice(elements)).at_best_level()?
            }
            _ => 0,
        };
        for index in done..len {
            self.check_cancel()?;
            match inner {
                [] => self.element(elements[index]),
                _ => self.lists(&elements[index * step..][..step], inner)?,
            }
        }
        self.close("],");
        Ok(())
    }

    #[inline]
    fn element<T: Element>(&mut self, element: T) {
        match element.to_scalar() {
            Scalar::Unsigned(x) if T::DTYPE == DType::Bool => {
                self.push(if x == 0 { "false" } else { "true" })
            }
            Scalar::Unsigned(x) => self.push(itoa::Buffer::new().format(x)),
            Scalar::Signed(x) => self.push(itoa::Buffer::new().format(x)),
            Scalar::Float(x) => self.float(x, T::DTYPE),
            Scalar::Complex(re, im) => {
                self.push("[");
                self.float(re, T::DTYPE.real());
                self.push(",");
                self.float(im, T::DTYPE.real());
                self.push("]");
            }
        }
        self.push(",");
    }

    /// The shortest text that reads back to the same bits of `dtype`.
    #[inline]
    fn float(&mut self, value: f64, dtype: DType) {
        static SHORTEST: [[AtomicU32; 1 << 16]; 2] =
            [const { [const { AtomicU32::new(0) }; 1 << 16] }; 2];
        let mut digits = zmij::Buffer::new();
        self.push(match dtype {
            _ if value.is_nan() => "\"NaN\"",
            _ if value == f64::INFINITY => "\"Infinity\"",
            _ if value == f64::NEG_INFINITY => "\"-Infinity\"",
            DType::F16 => digits.format_finite(shortest_half(value.cast::<f16>(), &SHORTEST[0])),
            DType::BF16 => digits.format_finite(shortest_half(value.cast::<bf16>(), &SHORTEST[1])),
            DType::F32 => digits.format_finite(value as f32),
            _ => digits.format_finite(value),
        });
    }
}

/// Writes a row, but for a few that would leave a batch mostly empty, and says how many it wrote.
struct Batches<'a, 'b>(&'a mut Text<'b>, &'a [f32]);

impl Vectorised for Batches<'_, '_> {
    type Output = Result<usize>;

    #[inline(always)]
    fn run<W: Window>(self) -> Result<usize> {
        let (Self(text, row), mut done) = (self, 0);
        for values in row.chunks(BATCH).filter(|values| values.len() >= BATCH / 2) {
            text.check_cancel()?;
            (0..6).for_each(|line| prefetch(text.bytes, text.at + line * WINDOW));
            let padded = values.first_chunk().copied().unwrap_or_else(|| {
                std::array::from_fn(|index| values.get(index).copied().unwrap_or(0.0))
            });
            let (batch, mut index) = (Batch::new(&padded), 0);
            while index < values.len() {
                // Apart from `text`, these stay in registers.
                let (bytes, mut at) = (&mut *text.bytes, text.at);
                while index < values.len()
                    && let Some(room) = bytes[at..].first_chunk_mut()
                    && let Some(length) = batch.print(index, values[index] < 0.0, room)
                {
                    room[length % ROOM] = b',';
                    (at, index) = (at + length + 1, index + 1);
                }
                text.at = at;
                if let Some(&unusual) = values.get(index) {
                    text.element(unusual);
                    index += 1;
                }
            }
            done += values.len();
        }
        Ok(done)
    }
}

/// The decimal of fewest digits that rounds to `half`, as the `f32` that prints as that decimal.
fn shortest_half<H: Element>(half: H, known: &[AtomicU32; 1 << 16]) -> f32 {
    let memo = &known[usize::from(bytemuck::cast::<H, u16>(half))];
    let exact: f64 = half.cast();
    if memo.load(Relaxed) == 0 && exact != 0.0 {
        let candidates = (0..5).flat_map(|decimals| {
            let nearest = format!("{exact:.decimals$e}");
            let (mantissa, exponent) = nearest.split_once('e').expect("scientific notation");
            // Above a power of two the gaps are wider, so the next decimal out may also do.
            let outward = mantissa.parse::<f64>().expect("a number")
                + exact.signum() / 10f64.powi(decimals as i32);
            let outward = format!("{outward:.decimals$}e{exponent}");
            [nearest, outward].map(|text| text.parse::<f64>().expect("a number"))
        });
        let shortest = candidates.into_iter().find(|&decimal| decimal.cast::<H>() == half);
        memo.store((shortest.unwrap_or(exact) as f32).to_bits(), Relaxed);
    }
    if exact == 0.0 { exact as f32 } else { f32::from_bits(memo.load(Relaxed)) }
}
