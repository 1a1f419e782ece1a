//! Nested or flat lists of numbers as a tensor.

use fast_float2::FastFloat;
use half::{bf16, f16};
use memchr::memchr2_iter;

use super::super::source::{Content, Source};
use super::elements::{Elements, Fit, Value};
use super::{Json, Kind, is_worth_counting, number, shape};
use crate::cancel::Cancel;
use crate::error::{At, Result, error, excerpt};
use crate::offload::bulk_effort;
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
    /// Of reading them. One with an exponent goes alone, and a rare one takes microseconds.
    pub fn effort(&self) -> usize {
        let text = self.data.text();
        if !is_worth_counting(text) {
            return text.len();
        }
        text.len().min(bulk_effort(text.len()) + 32 * memchr2_iter(b'e', b'E', text).count())
    }

    /// What an element stands for.
    fn meant<'a>(&'a self, token: &'a [u8]) -> &'a [u8] {
        self.null_as.as_ref().filter(|_| token == b"null").map_or(token, Json::text)
    }

    /// `bool`, else `int64`, else `float64`.
    fn natural_dtype(&self, cancel: &Cancel) -> DType {
        let (mut elements, mut widest) = (Elements::<Fit>::new(self.data.text()), Fit::Bool);
        while let Some(count) = elements.advance().filter(|_| !cancel.is_set()) {
            for (index, &fit) in elements.values()[..count].iter().enumerate() {
                widest = widest.max(match fit {
                    Fit::Unknown => match self.meant(elements.text(index)) {
                        word if truth(word).is_some() => Fit::Bool,
                        long if str::from_utf8(long)
                            .is_ok_and(|long| long.parse::<i64>().is_ok()) =>
                        {
                            Fit::Int64
                        }
                        _ => return DType::F64,
                    },
                    known => known,
                });
            }
        }
        if widest == Fit::Bool { DType::Bool } else { DType::I64 }
    }

    pub fn read(&self, ty: &TensorType, target: &mut [u8], cancel: &Cancel) -> Result<()> {
        let reader = Reader { numbers: self, ty, cancel };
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

struct Reader<'a> {
    numbers: &'a Numbers,
    ty: &'a TensorType,
    cancel: &'a Cancel,
}

impl Reader<'_> {
    fn floats<F: FastFloat + Element, T: Element>(self, target: &mut [u8]) -> Result<()> {
        let quick = |wide: f64| {
            // Rounding again could break a tie that the first rounding made. A subnormal's ties are at other bits.
            let is_subnormal = (wide.abs() < f32::MIN_POSITIVE.into()) & (wide != 0.0);
            let is_tie = (size_of::<F>() == 4)
                & ((wide.to_bits() as u32 % (1 << 29) == 1 << 28) | is_subnormal);
            (wide.cast::<F>().cast(), !(wide.is_nan() | is_tie))
        };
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
        let (dtype, truncate, range) =
            (self.ty.dtype, self.numbers.untyped, least.into()..=most.into());
        let fit = |value: i128| range.contains(&value).then(|| value.try_into().ok()).flatten();
        let quick =
            |value: i64| (value.cast(), value != i64::UNKNOWN && range.contains(&value.into()));
        let careful = |token: &[u8]| -> Result<T, String> {
            let plain =
                truth(token).map(i128::from).or_else(|| str::from_utf8(token).ok()?.parse().ok());
            if let Some(value) = plain.and_then(fit) {
                return Ok(value);
            }
            let digits = match token {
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

    /// `quick` gives the usual element from its value, and whether that is right. `careful` gets the
    /// text of any other.
    fn each<V: Value, T: Element>(
        self,
        target: &mut [u8],
        quick: impl Fn(V) -> (T, bool),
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
        let (mut elements, mut done) = (Elements::<V>::new(self.numbers.data.text()), 0);
        while let Some(count) = elements.advance() {
            self.cancel.check()?;
            let (values, mut all_right) = (&elements.values()[..count], true);
            for (own, &value) in target[done..].iter_mut().zip(values) {
                let is_right;
                (*own, is_right) = quick(value);
                all_right &= is_right;
            }
            for index in
                (0..if all_right { 0 } else { count }).filter(|&index| !quick(values[index]).1)
            {
                target[done + index] =
                    slow(self.numbers.meant(elements.text(index)), done + index)?;
            }
            done += count;
        }
        Ok(())
    }
}

/// Of a valid value. It takes no branch on which of the two it is, since masks are often random.
fn truth(token: &[u8]) -> Option<bool> {
    let is_true = token[0] == b't';
    (token[0] == [b'f', b't'][usize::from(is_true)]).then_some(is_true)
}

fn position(mut index: usize, shape: &[usize]) -> String {
    let mut position = shape.to_vec();
    for turn in position.iter_mut().rev() {
        (index, *turn) = (index / *turn, index % *turn);
    }
    Shown(&position).to_string()
}
