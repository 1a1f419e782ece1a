//! Each function in each working dtype, as a loop over contiguous elements.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use bytemuck::Pod;
use num_complex::Complex;

use super::super::Simd;
use super::super::elementary::complex_abs;
use super::super::floats::Real;
use super::super::moves::with_bits;
use super::super::simd::{Level, multiversion};
use super::{complex, series};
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
    // With indices, a bounds check stays in the loop, and its last vectors are then done one element at a time.
    for (((result, &a), &b), &c) in out.iter_mut().zip(a).zip(b).zip(c) {
        *result = function(a, b, c);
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
fn scalar<T: Pod, O: Pod>(function: impl Fn(T, T) -> O + Send + Sync + 'static) -> Leaf {
    on_slices(move |out, a, b, c| zip_lanes(out, a, b, c, |a, b, _| function(a, b)))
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
        _ if function == Function::Select => with_bits!(dtype, T => select::<T>(simd)),
        DType::Bool | DType::U8 => integer::<u8, u8>(function, simd),
        DType::I8 => integer::<i8, u8>(function, simd),
        DType::U16 => integer::<u16, u16>(function, simd),
        DType::I16 => integer::<i16, u16>(function, simd),
        DType::U32 => integer::<u32, u32>(function, simd),
        DType::I32 => integer::<i32, u32>(function, simd),
        DType::U64 => integer::<u64, u64>(function, simd),
        DType::I64 => integer::<i64, u64>(function, simd),
        DType::F32 => float::<f32>(function, simd),
        DType::F64 => float::<f64>(function, simd),
        DType::C64 => complex_number::<f32>(function, simd),
        DType::C128 => complex_number::<f64>(function, simd),
        DType::F16 | DType::BF16 => unreachable!("half types are worked in float32"),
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

/// `U` is the unsigned type of that size.
fn integer<T: Element + PartialOrd, U: Element>(function: Function, simd: Simd) -> Leaf {
    if let Some(leaf) = wrapping::<U>(function, simd) {
        return leaf;
    }
    leaves!(function, simd, T, |a, b| Abs => if a < T::zeroed() { negated(a) } else { a },);
    match function {
        Function::Divide => scalar(|a: T, b: T| match (a.cast::<i64>(), b.cast::<i64>()) {
            (_, 0) => T::zeroed(),
            _ if T::DTYPE == DType::U64 => (a.cast::<u64>() / b.cast::<u64>()).cast(),
            (a, b) => a.wrapping_div(b).cast(),
        }),
        _ => ordering::<T>(function, simd),
    }
}

/// The functions whose bits do not depend on signedness. The compiler drops the casts.
fn wrapping<U: Element>(function: Function, simd: Simd) -> Option<Leaf> {
    Some(match function {
        Function::Add => vectorised(simd, |a: U, b: U, _| wrapped(a, b, u64::wrapping_add)),
        Function::Subtract => vectorised(simd, |a: U, b: U, _| wrapped(a, b, u64::wrapping_sub)),
        Function::Multiply => vectorised(simd, |a: U, b: U, _| wrapped(a, b, u64::wrapping_mul)),
        Function::Negative => vectorised(simd, |a: U, _: U, _| negated(a)),
        // SAFETY: the body has no conditions.
        Function::Power => on_slices(move |out, a, b: &[U], _| unsafe { powers(simd, out, a, b) }),
        _ => return None,
    })
}

#[inline(always)]
fn wrapped<T: Element>(a: T, b: T, function: impl Fn(u64, u64) -> u64) -> T {
    function(a.cast(), b.cast()).cast()
}

#[inline(always)]
fn negated<T: Element>(a: T) -> T {
    wrapped(T::zeroed(), a, u64::wrapping_sub)
}

multiversion!(powers<U: Element>(out: &mut [U], bases: &[U], exponents: &[U]) = power_lanes);

/// By squaring, with a pass for each bit from the highest that an exponent has.
#[inline(always)]
fn power_lanes<U: Element>(out: &mut [U], bases: &[U], exponents: &[U]) {
    let one = 1u64.cast::<U>();
    let all = exponents.iter().fold(U::zeroed(), |all, &own| wrapped(all, own, |a, b| a | b));
    out.fill(one);
    for bit in (0..u64::BITS - all.cast::<u64>().leading_zeros()).rev() {
        let bit = (1u64 << bit).cast::<U>();
        for ((power, &base), &exponent) in out.iter_mut().zip(bases).zip(exponents) {
            let factor = if wrapped(exponent, bit, |a, b| a & b) == bit { base } else { one };
            *power = wrapped(wrapped(*power, *power, u64::wrapping_mul), factor, u64::wrapping_mul);
        }
    }
}

fn float<T: Real>(function: Function, simd: Simd) -> Leaf {
    use Function::*;
    leaves!(function, simd, T, |a, b|
        Add => a + b,
        Subtract => a - b,
        Multiply => a * b,
        Divide => a / b,
        Negative => -a,
        Abs => a.abs(),
        Sqrt => a.sqrt(),
    );
    match function {
        // Its series needs a fused multiply-add.
        Power if !T::IS_NARROW && simd.level() == Level::Baseline => scalar(f64::powf),
        Exp | Log | Log1p | Sin | Cos | Tanh | Sigmoid | LogAddExp | Power => {
            series::leaf::<T>(function, simd)
        }
        _ => ordering::<T>(function, simd),
    }
}

/// What could round twice is worked in `complex128`.
fn complex_number<T: Real>(function: Function, simd: Simd) -> Leaf
where
    Complex<T>: Element,
{
    leaves!(function, simd, Complex<T>, |a, b|
        Add => Complex::new(a.re + b.re, a.im + b.im),
        Subtract => Complex::new(a.re - b.re, a.im - b.im),
        Multiply => (a.cast::<C128>() * b.cast::<C128>()).cast::<Complex<T>>(),
        Divide => complex::divide(a.cast(), b.cast()).cast::<Complex<T>>(),
        Negative => Complex::new(-a.re, -a.im),
        Conjugate => Complex::new(a.re, -a.im),
        Imaginary => a.im,
        Abs => complex_abs::<T>(a.cast()).cast::<T>(),
        Equal => Truth(((a.re == b.re) & (a.im == b.im)).into()),
    );
    let wide: fn(C128, C128) -> C128 = match function {
        Function::Power => complex::power,
        Function::Sqrt => |z, _| complex::sqrt(z),
        Function::Exp => |z, _| complex::exp(z),
        Function::Log => |z, _| complex::log(z),
        Function::Log1p => |z, _| complex::log1p(z),
        Function::Sin => |z, _| z.sin(),
        Function::Cos => |z, _| z.cos(),
        Function::Tanh => |z, _| complex::tanh(z),
        _ => unreachable!("{function:?} of complex numbers"),
    };
    scalar(move |a: Complex<T>, b| wide(a.cast(), b.cast()).cast::<Complex<T>>())
}
