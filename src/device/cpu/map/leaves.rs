//! Each function in each working dtype, as a loop over contiguous elements.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use bytemuck::Pod;

use super::super::Simd;
use super::super::real::{self, Real};
use super::super::simd::multiversion;
use super::complex;
use crate::program::Function;
use crate::tensor::{C128, DType, Element, Truth};

/// Takes the result's address, three operands' addresses, and their number of elements. The result
/// overlaps no operand.
pub type Leaf = Box<dyn Fn(*mut u8, [*const u8; 3], usize) + Send + Sync>;

#[inline(always)]
fn zip_lanes<A: Pod, T: Pod, O: Pod, F: Fn(A, T, T) -> O>(
    out: &mut [O],
    a: &[A],
    b: &[T],
    c: &[T],
    function: F,
) {
    let (a, b, c) = (&a[..out.len()], &b[..out.len()], &c[..out.len()]);
    for (i, result) in out.iter_mut().enumerate() {
        *result = function(a[i], b[i], c[i]);
    }
}

multiversion!(zip<A: Pod, T: Pod, O: Pod, F: Fn(A, T, T) -> O>(
    out: &mut [O], a: &[A], b: &[T], c: &[T], function: F,
) = zip_lanes);

/// A leaf that runs `body` on its slices.
fn on_slices<A: Pod, T: Pod, O: Pod>(
    body: impl Fn(&mut [O], &[A], &[T], &[T]) + Send + Sync + 'static,
) -> Leaf {
    // SAFETY: as `Leaf` requires of its callers.
    Box::new(move |out, [a, b, c], count| unsafe {
        let (b, c) = (from_raw_parts(b.cast(), count), from_raw_parts(c.cast(), count));
        body(from_raw_parts_mut(out.cast(), count), from_raw_parts(a.cast(), count), b, c);
    })
}

fn vectorised<A: Pod, T: Pod, O: Pod>(
    simd: Simd,
    function: impl Fn(A, T, T) -> O + Copy + Send + Sync + 'static,
) -> Leaf {
    // SAFETY: the body has no conditions.
    on_slices(move |out, a, b, c| unsafe { zip(simd, out, a, b, c, function) })
}

/// For functions that gain nothing from wide registers.
fn scalar<T: Pod, O: Pod>(function: fn(T, T) -> O) -> Leaf {
    on_slices(move |out, a, b, c| zip_lanes(out, a, b, c, |a, b, _| function(a, b)))
}

/// `quick` gives NaN for the rare operands that it cannot take, which then go to `thorough`.
fn with_fallback<T: Real>(
    simd: Simd,
    quick: impl Fn(T, T, T) -> T + Copy + Send + Sync + 'static,
    thorough: fn(f64, f64) -> f64,
) -> Leaf {
    on_slices(move |out: &mut [T], a, b, c| {
        // SAFETY: the body has no conditions.
        unsafe { zip(simd, out, a, b, c, quick) };
        if out.iter().fold(false, |any, result| any | result.is_nan()) {
            for (i, result) in out.iter_mut().enumerate().filter(|(_, result)| result.is_nan()) {
                *result = thorough(a[i].cast(), b[i].cast()).cast();
            }
        }
    })
}

/// Returns the vectorised leaf of `$function` if it is one of those listed.
macro_rules! leaves {
    ($function:expr, $simd:expr, $T:ty, |$a:ident, $b:ident| $($name:ident => $value:expr,)+) => {
        match $function {
            $(Function::$name => {
                #[allow(unused_variables)]
                return vectorised($simd, #[inline(always)] |$a: $T, $b: $T, _| $value);
            })+
            _ => {}
        }
    };
}

/// The planner asks only for pairs that exist.
pub fn choose(function: Function, dtype: DType, simd: Simd) -> Leaf {
    match dtype {
        _ if function == Function::Select => match dtype.size() {
            1 => select::<u8>(simd),
            4 => select::<u32>(simd),
            8 => select::<u64>(simd),
            _ => select::<C128>(simd),
        },
        DType::Bool => ordering::<u8>(function, simd),
        DType::I64 | DType::U64 => integer(function, dtype == DType::I64, simd),
        DType::F32 => float::<f32>(function, simd),
        DType::F64 => float::<f64>(function, simd),
        _ => complex_number(function, simd),
    }
}

fn select<T: Pod>(simd: Simd) -> Leaf {
    vectorised(
        simd,
        |condition: u8, then: T, otherwise| if condition != 0 { then } else { otherwise },
    )
}

fn ordering<T: Element + PartialOrd>(function: Function, simd: Simd) -> Leaf {
    leaves!(function, simd, T, |a, b|
        Minimum => if (a < b) | a.is_nan() { a } else { b },
        Maximum => if (a > b) | a.is_nan() { a } else { b },
        Equal => Truth((a == b).into()),
        Less => Truth((a < b).into()),
        LessEqual => Truth((a <= b).into()),
    );
    unreachable!("{function:?} of {}", T::DTYPE)
}

fn integer(function: Function, signed: bool, simd: Simd) -> Leaf {
    leaves!(function, simd, u64, |a, b|
        Add => a.wrapping_add(b),
        Subtract => a.wrapping_sub(b),
        Multiply => a.wrapping_mul(b),
        Negative => a.wrapping_neg(),
    );
    match (function, signed) {
        (Function::Power, _) => scalar(wrapping_power),
        (Function::Divide, true) => scalar(|a: i64, b| if b == 0 { 0 } else { a.wrapping_div(b) }),
        (Function::Divide, false) => scalar(|a: u64, b| a.checked_div(b).unwrap_or(0)),
        (Function::Abs, true) => vectorised(simd, |a: i64, _: i64, _| a.wrapping_abs()),
        (Function::Abs, false) => scalar(|a: u64, _| a),
        (_, true) => ordering::<i64>(function, simd),
        (_, false) => ordering::<u64>(function, simd),
    }
}

fn wrapping_power(mut base: u64, mut exponent: u64) -> u64 {
    let mut power = 1u64;
    while exponent > 0 {
        power = if exponent & 1 == 1 { power.wrapping_mul(base) } else { power };
        (base, exponent) = (base.wrapping_mul(base), exponent >> 1);
    }
    power
}

fn float<T: Real>(function: Function, simd: Simd) -> Leaf {
    leaves!(function, simd, T, |a, b|
        Add => a + b,
        Subtract => a - b,
        Multiply => a * b,
        Divide => a / b,
        Negative => -a,
        Abs => a.abs(),
        Sqrt => a.sqrt(),
        Exp => real::exp::<T>(a.cast()).cast::<T>(),
        Log => real::log::<T>(a.cast()).cast::<T>(),
        Log1p => real::log1p::<T>(a.cast()).cast::<T>(),
        Tanh => real::tanh::<T>(a.cast()).cast::<T>(),
        Sigmoid => real::sigmoid::<T>(a.cast()).cast::<T>(),
        LogAddExp => real::log_add_exp(a.cast(), b.cast()).cast::<T>(),
    );
    match function {
        Function::Sin => with_fallback(
            simd,
            #[inline(always)]
            |a: T, _, _| real::sine::<T>(a.cast(), 0).cast(),
            |a, _| a.sin(),
        ),
        Function::Cos => with_fallback(
            simd,
            #[inline(always)]
            |a: T, _, _| real::sine::<T>(a.cast(), 1).cast(),
            |a, _| a.cos(),
        ),
        Function::Power if T::IS_NARROW => with_fallback(
            simd,
            #[inline(always)]
            |a: T, b: T, _| real::narrow_power(a.cast(), b.cast()).cast(),
            f64::powf,
        ),
        Function::Power => scalar(f64::powf),
        _ => ordering::<T>(function, simd),
    }
}

fn complex_number(function: Function, simd: Simd) -> Leaf {
    leaves!(function, simd, C128, |a, b| Add => a + b, Subtract => a - b, Multiply => a * b,);
    scalar::<C128, C128>(match function {
        Function::Equal => return scalar(|a: C128, b| Truth((a == b).into())),
        Function::Divide => complex::divide,
        Function::Power => complex::power,
        Function::Negative => |z, _| -z,
        Function::Abs => |z, _| z.norm().into(),
        Function::Sqrt => |z, _| complex::sqrt(z),
        Function::Exp => |z, _| complex::exp(z),
        Function::Log => |z, _| complex::log(z),
        Function::Log1p => |z, _| complex::log1p(z),
        Function::Sin => |z, _| z.sin(),
        Function::Cos => |z, _| z.cos(),
        Function::Tanh => |z, _| complex::tanh(z),
        Function::Conjugate => |z, _| z.conj(),
        Function::Imaginary => |z, _| z.im.into(),
        _ => unreachable!("{function:?} of complex numbers"),
    })
}
