//! A graph's values, and how firmly each holds its dtype.

use crate::error::{Result, error};
use crate::program::{Builder, Expr, View};
use crate::tensor::{DType, Element, Scalar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Typing {
    Typed,
    /// Plain JSON and what is computed from it alone, which give way to typed floats.
    Untyped,
    /// A Python scalar, which gives way to any tensor of its kind or a higher one.
    Number,
}

#[derive(Clone, Debug)]
pub struct Value {
    pub expr: Expr,
    pub typing: Typing,
}

impl From<Expr> for Value {
    fn from(expr: Expr) -> Self {
        Self { expr, typing: Typing::Typed }
    }
}

impl From<View> for Value {
    fn from(view: View) -> Self {
        Expr::from(view).into()
    }
}

impl Value {
    pub fn number(number: Scalar) -> Self {
        let dtype = match number {
            Scalar::Signed(_) => DType::I64,
            Scalar::Unsigned(_) => DType::U64,
            _ => DType::F64,
        };
        Self { expr: Expr::full(dtype, &[], number), typing: Typing::Number }
    }

    pub fn truth(truth: bool) -> Self {
        Self { expr: Expr::number(DType::Bool, truth.into()), typing: Typing::Number }
    }

    pub fn dtype(&self) -> DType {
        self.expr.dtype()
    }

    pub fn shape(&self) -> &[usize] {
        self.expr.shape()
    }

    /// The same data seen another way.
    pub fn seen_as(&self, view: View) -> Self {
        let typing = if self.typing == Typing::Untyped { Typing::Untyped } else { Typing::Typed };
        Self { expr: view.into(), typing }
    }

    /// As in NumPy, an integer dtype refuses a Python scalar that it cannot hold.
    pub fn to(&self, dtype: DType) -> Result<Expr> {
        let cast = self.expr.cast(dtype);
        let is_checked =
            self.typing == Typing::Number && dtype.is_integer() && self.dtype().is_integer();
        match self.expr.constant().map(exact) {
            Some(number) if is_checked && cast.constant().map(exact) != Some(number) => {
                Err(error!(Invalid, "the number {number} is out of range for {dtype}"))
            }
            _ => Ok(cast),
        }
    }

    /// As [`Value::to`], and a Python float loses its fraction but is never wrapped.
    pub fn truncated(&self, dtype: DType) -> Result<Expr> {
        let cast = self.to(dtype)?;
        let is_kept = |x: f64| x.is_finite() && cast.constant().map(exact) == Some(x as i128);
        match self.expr.constant() {
            Some(Scalar::Float(number)) if dtype.is_integer() && !is_kept(number) => {
                Err(error!(Invalid, "the number {number:?} is out of range for {dtype}"))
            }
            _ => Ok(cast),
        }
    }

    /// As [`Value::to`], and plain JSON is never wrapped or truncated either.
    pub fn exactly(&self, dtype: DType, program: &mut Builder) -> Result<Expr> {
        let cast = self.to(dtype)?;
        if self.typing == Typing::Typed || !dtype.is_integer() || dtype == self.dtype() {
            return Ok(cast);
        }
        let refusal = program.refusal(error!(
            Invalid,
            "an untyped initial value does not fit {dtype}, the dtype that it has to take"
        ));
        // The sign is compared too, since -1 comes back from `uint64` unchanged.
        let is_negative = |value: &Expr| value.less(&value.like(0.0));
        let survives = &cast.cast(self.dtype()).equals(&self.expr)
            * &is_negative(&cast).equals(&is_negative(&self.expr));
        Ok(cast.requiring(&survives, refusal))
    }
}

pub fn exact(number: Scalar) -> i128 {
    if let Scalar::Unsigned(large) = number {
        large.into()
    } else {
        i64::from_scalar(number).into()
    }
}

/// The dtypes that have a say when these values meet.
pub fn deciding(values: &[Value]) -> Vec<DType> {
    let of = |typing| values.iter().filter(move |value| value.typing == typing).map(Value::dtype);
    let mut dtypes: Vec<_> = of(Typing::Typed).collect();
    if !dtypes.iter().any(|dtype| dtype.is_inexact()) {
        dtypes.extend(of(Typing::Untyped));
    }
    let kind = |dtype: &DType| u8::from(*dtype != DType::Bool) + u8::from(dtype.is_inexact());
    let highest = dtypes.iter().map(kind).max();
    // Python's integers are one kind, whatever their size.
    let numbers = of(Typing::Number)
        .map(|dtype| if dtype == DType::U64 && highest.is_some() { DType::I64 } else { dtype });
    dtypes.extend(numbers.filter(|dtype| Some(kind(dtype)) > highest));
    dtypes
}

/// `numpy.result_type` of one or more values.
pub fn result_type(values: &[Value]) -> DType {
    DType::promote_all(deciding(values).into_iter()).expect("there is a value")
}
