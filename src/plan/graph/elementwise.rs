//! The elementwise ops by name: each one's dtype rule, as in NumPy, and its expression.

use std::hash::{Hash, Hasher};

use super::value::{Typing, Value, deciding, exact, result_type};
use crate::error::{At, Result, error};
use crate::plan::check_ordered;
use crate::program::Function::{self, *};
use crate::program::{Builder, Expr};
use crate::tensor::{Class, DType, Scalar, Shown, TensorType, broadcast_shapes};

/// The dtype that operands are cast to, given the one that they promote to.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Rule {
    Same,
    /// `bool` becomes `int8`.
    Number,
    /// `bool` is refused.
    Signed,
    /// The narrowest float that holds each operand.
    Float,
    /// Integers become `float64`.
    Quotient,
    Truth,
    /// Integers compare exactly, whatever their dtypes.
    Comparison,
}

#[derive(Clone, Copy, Debug)]
pub struct Elementwise {
    pub name: &'static str,
    pub arity: usize,
    rule: Rule,
    needs_order: bool,
    build: fn(&[Expr]) -> Expr,
}

impl Hash for Elementwise {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        self.name.hash(hasher);
    }
}

macro_rules! ops {
    ($($name:literal $rule:ident $($ordered:ident)?, |$($operand:ident),+| $value:expr;)+) => {
        [$(Elementwise {
            name: $name,
            arity: [$(stringify!($operand)),+].len(),
            rule: Rule::$rule,
            needs_order: !stringify!($($ordered)?).is_empty(),
            build: |operands| {
                let [$($operand),+] = operands else { unreachable!("the arity is checked") };
                $value
            },
        }),+]
    };
}

impl Elementwise {
    pub const ALL: [Self; 36] = ops![
        "add" Same, |a, b| a + b;
        "subtract" Signed, |a, b| a - b;
        "multiply" Same, |a, b| a * b;
        "divide" Quotient, |a, b| a / b;
        "power" Number, |a, b| power(a, b);
        "maximum" Same ordered, |a, b| a.binary(Maximum, b);
        "minimum" Same ordered, |a, b| a.binary(Minimum, b);
        "logaddexp" Float ordered, |a, b| a.binary(LogAddExp, b);
        "negative" Signed, |x| x.unary(Negative);
        "abs" Same, |x| x.abs();
        "sqrt" Float, |x| x.unary(Sqrt);
        "square" Number, |x| x * x;
        "reciprocal" Number, |x| &x.like(1.0) / x;
        "exp" Float, |x| x.unary(Exp);
        "log" Float, |x| x.unary(Log);
        "log1p" Float, |x| x.unary(Log1p);
        "sin" Float, |x| x.unary(Sin);
        "cos" Float, |x| x.unary(Cos);
        "tanh" Float, |x| x.unary(Tanh);
        "sigmoid" Float, |x| sigmoid(x);
        "relu" Same ordered, |x| if x.dtype() == DType::Bool { x.cast(DType::I64) } else { x.binary(Maximum, &x.like(0.0)) };
        "conj" Number, |x| if x.dtype().is_complex() { x.unary(Conjugate) } else { x.clone() };
        "real" Same, |x| x.cast(x.dtype().real());
        "imag" Same, |x| imaginary(x);
        "equal" Comparison, |a, b| compare(Equal, a, b);
        "not_equal" Comparison, |a, b| compare(Equal, a, b).is_zero();
        "less" Comparison ordered, |a, b| compare(Less, a, b);
        "less_equal" Comparison ordered, |a, b| compare(LessEqual, a, b);
        "greater" Comparison ordered, |a, b| compare(Less, b, a);
        "greater_equal" Comparison ordered, |a, b| compare(LessEqual, b, a);
        "logical_and" Truth, |a, b| a * b;
        "logical_or" Truth, |a, b| a + b;
        "logical_not" Truth, |x| x.is_zero();
        "isnan" Same, |x| is_nan(x);
        "isinf" Same, |x| is_infinite(x);
        "where" Same, |condition, a, b| condition.select(a, b);
    ];

    pub fn find(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|op| op.name == name)
    }

    /// There are as many `inputs` as the op takes.
    pub fn apply(&self, program: &mut Builder, inputs: &[Value]) -> Result<Expr> {
        let Some(shape) = broadcast_shapes(inputs.iter().map(Value::shape)) else {
            let shapes: Vec<_> =
                inputs.iter().map(|input| Shown(input.shape()).to_string()).collect();
            return Err(error!(
                Invalid,
                "the shapes {} do not broadcast together",
                shapes.join(" and ")
            )
            .at("inputs"));
        };
        let elements = TensorType::new(DType::Bool, &shape)?.elements();
        // Only `where` has three operands, and the first is its condition.
        let conditions = usize::from(self.arity == 3);
        let dtype = self.dtype(&inputs[conditions..]).at("inputs")?;
        let mut operands = Vec::new();
        for (index, input) in inputs.iter().enumerate() {
            if input.expr.constant().is_none() && input.shape().iter().product::<usize>() < elements
            {
                // Otherwise it would be computed again for each element that it is broadcast to.
                program.evaluate(&input.expr)?;
            }
            let own = if index < conditions { Some(DType::Bool) } else { dtype };
            operands.push(input.to(own.unwrap_or(input.dtype())).at(index).at("inputs")?);
        }
        if self.name == "power" && operands[1].dtype().class() == Class::Signed {
            let exponent = &operands[1];
            let detail = error!(
                Invalid,
                "an integer cannot be raised to a negative integer power; cast it to a float"
            );
            match exponent.constant() {
                Some(Scalar::Signed(..0)) => return Err(detail.at(1).at("inputs")),
                Some(_) => {}
                None => {
                    operands[1] = exponent
                        .requiring(&exponent.like(-1.0).less(exponent), program.refusal(detail))
                }
            }
        }
        let result = (self.build)(&operands);
        program.bound(&result).map(|()| result)
    }

    /// `None` if each operand keeps its own.
    fn dtype(&self, inputs: &[Value]) -> Result<Option<DType>> {
        let (name, promoted) = (self.name, result_type(inputs));
        if self.needs_order {
            check_ordered(format_args!("'{name}'"), promoted)?;
        }
        Ok(Some(match self.rule {
            Rule::Signed if promoted == DType::Bool => {
                return Err(error!(
                    Invalid,
                    "'{name}' does not take bool; use a logical op, or 'astype' first"
                ));
            }
            Rule::Number if promoted == DType::Bool => DType::I8,
            Rule::Float => float_type(inputs),
            Rule::Quotient if !promoted.is_inexact() => DType::F64,
            Rule::Truth => DType::Bool,
            Rule::Comparison if inputs.iter().all(|input| input.dtype().is_integer()) => {
                return Ok(None);
            }
            _ => promoted,
        }))
    }
}

/// The dtype of `numpy.exp` and its like.
pub fn float_type(inputs: &[Value]) -> DType {
    let mut dtypes = deciding(inputs);
    if !dtypes.iter().any(|dtype| dtype.is_inexact()) {
        let only_numbers = inputs
            .iter()
            .all(|input| input.typing == Typing::Number && input.dtype() != DType::Bool);
        dtypes.push(if only_numbers { DType::F64 } else { DType::F16 });
    }
    DType::promote_all(dtypes.into_iter()).expect("there is a float")
}

/// The operands have one dtype, or are both integers.
fn compare(function: Function, a: &Expr, b: &Expr) -> Expr {
    // A number that the other's dtype holds is no reason to widen that.
    let holds = |own: &Expr, number: &Expr| {
        number.constant().is_some_and(|value| {
            number.cast(own.dtype()).constant().map(exact) == Some(exact(value))
        })
    };
    let dtype = match a.dtype().promote(b.dtype()) {
        _ if holds(a, b) => a.dtype(),
        _ if holds(b, a) => b.dtype(),
        promoted => promoted,
    };
    if dtype.is_inexact() == a.dtype().is_inexact() {
        return a.cast(dtype).binary(function, &b.cast(dtype));
    }
    // No dtype holds both `uint64` and a signed integer, but a negative one settles the matter.
    let first_is_signed = a.dtype() != DType::U64;
    let signed = if first_is_signed { a } else { b };
    let if_negative = Expr::number(DType::Bool, (function != Equal && first_is_signed).into());
    signed
        .less(&signed.like(0.0))
        .select(&if_negative, &a.cast(DType::U64).binary(function, &b.cast(DType::U64)))
}

/// Some exponents that are numbers have quicker formulas, which are as accurate.
fn power(base: &Expr, exponent: &Expr) -> Expr {
    let (dtype, is_float) = (base.dtype(), base.dtype().class() == Class::Float);
    let is = |number| {
        exponent.shape().is_empty() && exponent.constant() == exponent.like(number).constant()
    };
    if is(2.0) {
        base * base
    } else if is_float && is(-1.0) {
        &base.like(1.0) / base
    } else if is_float && is(0.5) {
        let is_least = base.equals(&base.like(f64::NEG_INFINITY));
        is_least.select(base, &base.unary(Sqrt)).abs()
    } else if is_float && dtype != DType::F64 && is(3.0) {
        let wide = base.cast(DType::F64);
        (&(&wide * &wide) * &wide).cast(dtype)
    } else {
        base.binary(Power, exponent)
    }
}

fn sigmoid(x: &Expr) -> Expr {
    if !x.dtype().is_complex() {
        return x.unary(Sigmoid);
    }
    let (wide, one) = (x.cast(DType::C128), Expr::number(DType::C128, 1.0));
    // The exponential is taken on the side where it cannot overflow.
    let is_negative = wide.cast(DType::F64).less(&Expr::number(DType::F64, 0.0));
    let small = is_negative.select(&wide, &wide.unary(Negative)).unary(Exp);
    (&is_negative.select(&small, &one) / &(&one + &small)).cast(x.dtype())
}

fn imaginary(x: &Expr) -> Expr {
    match x.dtype() {
        complex if complex.is_complex() => x.unary(Imaginary),
        real => Expr::full(real, x.shape(), 0.0.into()),
    }
}

fn is_nan(x: &Expr) -> Expr {
    match x.dtype().is_inexact() {
        true => x.is_number().is_zero(),
        false => Expr::full(DType::Bool, x.shape(), 0.0.into()),
    }
}

fn is_infinite(x: &Expr) -> Expr {
    match x.dtype().class() {
        Class::Complex => &is_infinite(&x.cast(x.dtype().real())) + &is_infinite(&imaginary(x)),
        Class::Float => x.abs().equals(&x.like(f64::INFINITY)),
        _ => Expr::full(DType::Bool, x.shape(), 0.0.into()),
    }
}
