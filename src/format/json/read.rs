//! Nested or flat lists of numbers as a tensor.

use fast_float2::FastFloat;
use half::{bf16, f16};

use super::super::source::{Content, Source};
use super::plain::{Digits, Window};
use super::{Json, Kind, number, shape, value_end};
use crate::cancel::Cancel;
use crate::error::{At, Result, error, excerpt};
use crate::tensor::{C64, C128, DType, Element, Shape, Shown, TensorType};

#[derive(Clone, Debug)]
pub struct Numbers {
    pub data: Json,
    pub untyped: bool,
    null_as: Option<Json>,
}

/// `data` is nested, or flat if there is a `shape`. Without a `dtype` the numbers choose one.
pub fn tensor(
    data: Json,
    dtype: Option<DType>,
    shape: Option<Shape>,
    null_as: Option<Json>,
    cancel: &Cancel,
) -> Result<Source> {
    if matches!(data.kind(), Kind::Object) {
        return Err(data.mismatch("a number or a list of numbers"));
    }
    if let Some(value) =
        null_as.as_ref().filter(|value| matches!(value.kind(), Kind::Array | Kind::Object))
    {
        return Err(value.mismatch("a number")).at("null_as");
    }
    let mut nesting = shape::measure(&data, cancel)?;
    let is_empty = nesting.contains(&0);
    if let Some(dtype) = dtype.filter(|dtype| dtype.is_complex() && !is_empty) {
        let written = Shown(&nesting).to_string();
        if nesting.pop() != Some(2) {
            return Err(error!(
                Invalid,
                "each {dtype} element is a pair [re, im], but the data's lists have shape {written}"
            ));
        }
    }
    let numbers = Numbers { data, untyped: dtype.is_none(), null_as };
    let dtype =
        dtype.unwrap_or_else(|| if is_empty { DType::F64 } else { numbers.natural_dtype(cancel) });
    let ty = TensorType::new(dtype, shape.as_ref().unwrap_or(&nesting))?;

    let count: usize = nesting.iter().product();
    // Lists cannot show the axes that follow an empty one.
    let same_nesting = ty.shape() == &nesting[..] || (is_empty && ty.shape().starts_with(&nesting));
    if !(same_nesting || (nesting.len() <= 1 && count == ty.elements())) {
        let (shape, wanted, nesting) = (Shown(ty.shape()), ty.elements(), Shown(&nesting));
        return Err(error!(
            Invalid,
            "shape {shape} has {wanted} elements, but the data has {count}, in lists of shape {nesting}"
        ));
    }
    Ok(Source::new(ty, Content::Numbers(numbers), false))
}

impl Numbers {
    fn tokens(&self) -> Tokens<'_> {
        Tokens { text: self.data.text(), at: 0, null_as: self.null_as.as_ref().map(Json::text) }
    }

    /// `bool`, else `int64`, else `float64`.
    fn natural_dtype(&self, cancel: &Cancel) -> DType {
        let (mut tokens, mut dtype) = (self.tokens(), DType::Bool);
        while !tokens.rest().is_empty() && !cancel.is_set() {
            if let Some(window) = tokens.window().filter(Window::has_only_short_integers) {
                (tokens.at, dtype) = (tokens.at + window.end(), DType::I64);
                continue;
            }
            match tokens.take() {
                b"true" | b"false" => {}
                long if str::from_utf8(long).is_ok_and(|long| long.parse::<i64>().is_ok()) => {
                    dtype = DType::I64
                }
                _ => return DType::F64,
            }
        }
        dtype
    }

    pub fn read(&self, ty: &TensorType, target: &mut [u8], cancel: &Cancel) -> Result<()> {
        let reader = Reader { tokens: self.tokens(), ty, untyped: self.untyped, cancel };
        match ty.dtype {
            DType::Bool => reader.integers::<u8>(target, 0, 1),
            DType::I8 => reader.integers(target, i8::MIN, i8::MAX),
            DType::I16 => reader.integers(target, i16::MIN, i16::MAX),
            DType::I32 => reader.integers(target, i32::MIN, i32::MAX),
            DType::I64 => reader.integers(target, i64::MIN, i64::MAX),
            DType::U8 => reader.integers(target, 0, u8::MAX),
            DType::U16 => reader.integers(target, 0, u16::MAX),
            DType::U32 => reader.integers(target, 0, u32::MAX),
            DType::U64 => reader.integers(target, 0, u64::MAX),
            DType::F16 => reader.floats::<f64, f16>(target),
            DType::BF16 => reader.floats::<f64, bf16>(target),
            DType::C64 if self.untyped => reader.floats::<f32, C64>(target),
            DType::C128 if self.untyped => reader.floats::<f64, C128>(target),
            DType::F32 | DType::C64 => reader.floats::<f32, f32>(target),
            DType::F64 | DType::C128 => reader.floats::<f64, f64>(target),
        }
    }
}

/// The elements of valid JSON in order, whatever the nesting.
struct Tokens<'a> {
    text: &'a [u8],
    at: usize,
    null_as: Option<&'a [u8]>,
}

impl<'a> Tokens<'a> {
    /// The text from the next element on.
    #[inline]
    fn rest(&mut self) -> &'a [u8] {
        while let Some(b'[' | b']' | b',' | ..=b' ') = self.text.get(self.at) {
            self.at += 1;
        }
        &self.text[self.at..]
    }

    /// The plain numbers from the next element on.
    #[inline(always)]
    fn window(&mut self) -> Option<Window<'a>> {
        self.rest();
        Window::scan(self.text, self.at)
    }

    /// The element at which [`Tokens::rest`] stopped.
    fn take(&mut self) -> &'a [u8] {
        let start = self.at;
        self.at = value_end(self.text, start);
        match &self.text[start..self.at] {
            b"null" => self.null_as.unwrap_or(b"null"),
            token => token,
        }
    }
}

struct Reader<'a> {
    tokens: Tokens<'a>,
    ty: &'a TensorType,
    untyped: bool,
    cancel: &'a Cancel,
}

impl Reader<'_> {
    fn floats<F: FastFloat + Element, T: Element>(self, target: &mut [u8]) -> Result<()> {
        let quick = |digits: Digits| digits.float(size_of::<F>()).map(|x| x.cast::<F>().cast());
        let careful = |token: &[u8]| {
            let problem = "is not a number; the only strings that are, are \"NaN\", \"Infinity\" and \"-Infinity\"";
            number::float::<F>(token).map(F::cast::<T>).ok_or_else(|| problem.to_owned())
        };
        self.each(target, quick, careful)
    }

    fn integers<T: Element + Into<i128> + TryFrom<i128>>(
        self,
        target: &mut [u8],
        least: T,
        most: T,
    ) -> Result<()> {
        let (dtype, truncate, range) = (self.ty.dtype, self.untyped, least.into()..=most.into());
        let fit = |value: i128| range.contains(&value).then(|| value.try_into().ok()).flatten();
        let quick = |digits: Digits| fit(digits.integer()?);
        let careful = |token: &[u8]| -> Result<T, String> {
            if let Some(value) =
                str::from_utf8(token).ok().and_then(|text| fit(text.parse().ok()?))
            {
                return Ok(value);
            }
            let digits = match token {
                b"true" => b"1",
                b"false" => b"0",
                [b'"', digits @ .., b'"'] => digits,
                digits => digits,
            };
            let value = number::decimal(digits).filter(|value| value.is_whole || truncate);
            let value = value.ok_or_else(|| format!("is not an integer, as {dtype} needs"))?;
            fit(value.truncated).ok_or_else(|| {
                format!("is outside {dtype}, which holds {} to {}", range.start(), range.end())
            })
        };
        self.each(target, quick, careful)
    }

    /// `quick` gets the digits of the usual element, and `careful` the text of any other.
    fn each<T: Element>(
        mut self,
        target: &mut [u8],
        quick: impl Fn(Digits) -> Option<T>,
        careful: impl Fn(&[u8]) -> Result<T, String>,
    ) -> Result<()> {
        let (target, ty) = (bytemuck::cast_slice_mut::<u8, T>(target), self.ty);
        let slow = |token: &[u8], index: usize| {
            careful(token).map_err(|problem| {
                let place = position(index * size_of::<T>() / ty.dtype.size(), ty.shape());
                match token {
                    b"null" => error!(Invalid, "element {place} is null, which JavaScript writes for NaN and both infinities; say which is meant with \"null_as\": \"NaN\" beside \"data\""),
                    _ => error!(Invalid, "element {place}, {}, {problem}", excerpt(token)),
                }
            })
        };
        let mut index = 0;
        while index < target.len() {
            self.cancel.check()?;
            let Some(window) = self.tokens.window() else {
                target[index] = slow(self.tokens.take(), index)?;
                index += 1;
                continue;
            };
            self.tokens.at += window.end();
            for (token, digits) in window {
                target[index] = match digits.and_then(&quick) {
                    Some(value) => value,
                    None => slow(token, index)?,
                };
                index += 1;
            }
        }
        Ok(())
    }
}

fn position(mut index: usize, shape: &[usize]) -> String {
    let mut position = shape.to_vec();
    for turn in position.iter_mut().rev() {
        (index, *turn) = (index / *turn, index % *turn);
    }
    Shown(&position).to_string()
}
