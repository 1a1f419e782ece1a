//! Elementary functions in plain `float64` arithmetic with no branches, which vectorises.
//!
//! Each reduces its argument to a short interval and sums a Taylor series. For `float32` the series
//! is shorter, and the result is rounded once. None uses a fused multiply-add, so all SIMD widths give
//! the same bits.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI, LOG2_E};
use std::ops::{Add, Div, Mul, Neg, Sub};

use crate::tensor::Element;

pub trait Real:
    Element
    + PartialOrd
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    const IS_NARROW: bool = size_of::<Self>() == 4;
    fn abs(self) -> Self;
    fn sqrt(self) -> Self;
}

macro_rules! real {
    ($($float:ty)+) => {$(
        impl Real for $float {
            #[inline(always)]
            fn abs(self) -> Self {
                self.abs()
            }

            #[inline(always)]
            fn sqrt(self) -> Self {
                self.sqrt()
            }
        }
    )+};
}
real!(f32 f64);

/// Adding this leaves the nearest integer in the low bits.
pub const ROUNDER: f64 = (3u64 << 51) as f64;
/// The high parts have few enough bits that their products with the multiple are exact.
pub const LN_2: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
const HALF_PI: [f64; 3] =
    [1.570_796_326_734_125_6, 6.077_100_506_303_966e-11, 2.022_266_248_795_950_6e-21];

pub const INVERSE_FACTORIALS: [f64; 20] = {
    let (mut table, mut factorial, mut i) = ([1.0; 20], 1.0, 1);
    while i < 20 {
        factorial *= i as f64;
        table[i] = 1.0 / factorial;
        i += 1;
    }
    table
};

#[inline(always)]
fn pick(condition: bool, then: f64, otherwise: f64) -> f64 {
    if condition { then } else { otherwise }
}

/// The polynomial in `x` with an even number of `terms`. Its even and odd halves are summed apart,
/// which halves the latency.
#[inline(always)]
fn series(x: f64, terms: usize, coefficient: impl Fn(usize) -> f64) -> f64 {
    let (square, mut even, mut odd) = (x * x, coefficient(terms - 2), coefficient(terms - 1));
    let mut pair = terms / 2 - 1;
    while pair > 0 {
        pair -= 1;
        (even, odd) =
            (even * square + coefficient(2 * pair), odd * square + coefficient(2 * pair + 1));
    }
    even + x * odd
}

/// Two to the integer `k`, within the normal range.
#[inline(always)]
fn two_to(k: f64) -> f64 {
    f64::from_bits(((k + ROUNDER).to_bits() << 52).wrapping_add(1f64.to_bits()))
}

/// `k` and `m` such that `e^x = 2^k * (1 + m)`.
#[inline(always)]
fn split_exp<T: Real>(x: f64) -> (f64, f64) {
    let k = (x * LOG2_E + ROUNDER) - ROUNDER;
    let r = (x - k * LN_2[0]) - k * LN_2[1];
    (k, r + r * r * series(r, if T::IS_NARROW { 6 } else { 12 }, |i| INVERSE_FACTORIALS[i + 2]))
}

#[inline(always)]
pub fn exp<T: Real>(x: f64) -> f64 {
    let limit = if T::IS_NARROW { 200.0 } else { 760.0 };
    let (k, m) = split_exp::<T>(pick(x < -limit, -limit, pick(x > limit, limit, x)));
    if T::IS_NARROW {
        return (1.0 + m) * two_to(k);
    }
    // In two steps, to reach the subnormals and infinity.
    let half = (0.5 * k + ROUNDER) - ROUNDER;
    (1.0 + m) * two_to(half) * two_to(k - half)
}

#[inline(always)]
pub fn tanh<T: Real>(x: f64) -> f64 {
    let (k, m) = split_exp::<T>(2.0 * pick(x.abs() > 20.0, 20.0, x.abs()));
    let growth = two_to(k) * m + (two_to(k) - 1.0);
    (growth / (growth + 2.0)).copysign(x)
}

#[inline(always)]
pub fn sigmoid<T: Real>(x: f64) -> f64 {
    let small = exp::<T>(-x.abs());
    pick(x < 0.0, small, 1.0) / (1.0 + small)
}

/// `x = 2^k * (1 + f)`, and `ln(1 + f) = 2 atanh(s)` with `s = f / (2 + f)`.
#[inline(always)]
pub fn log<T: Real>(x: f64) -> f64 {
    let subnormal = !T::IS_NARROW && x < f64::MIN_POSITIVE;
    let bits = pick(subnormal, x * two_to(54.0), x).to_bits();
    let biased = bits.wrapping_add(1f64.to_bits() - FRAC_1_SQRT_2.to_bits()) >> 52;
    let f = f64::from_bits(bits.wrapping_sub(biased << 52).wrapping_add(1f64.to_bits())) - 1.0;
    let k =
        (f64::from_bits(ROUNDER.to_bits() | biased) - ROUNDER) - pick(subnormal, 1077.0, 1023.0);
    let (s, half_square) = (f / (2.0 + f), 0.5 * f * f);
    let tail =
        s * s * series(s * s, if T::IS_NARROW { 4 } else { 10 }, |i| 2.0 / (2 * i + 3) as f64);
    let finite = k * LN_2[0] + (f - (half_square - (s * (half_square + tail) + k * LN_2[1])));
    let outside = pick(x == 0.0, f64::NEG_INFINITY, pick(x > 0.0, x, f64::NAN));
    pick((x > 0.0) & (x < f64::INFINITY), finite, outside)
}

#[inline(always)]
pub fn log1p<T: Real>(x: f64) -> f64 {
    let sum = 1.0 + x;
    // What rounding took from the sum, to first order.
    let lost = (x - (sum - 1.0)) / sum;
    pick(sum == 1.0, x, log::<T>(sum) + pick(lost.is_nan(), 0.0, lost))
}

#[inline(always)]
pub fn log_add_exp(a: f64, b: f64) -> f64 {
    let gap = pick(a == b, 0.0, (a - b).abs());
    pick(a > b, a, b) + log1p::<f64>(exp::<f64>(-gap))
}

/// Of `float32` operands, for which a `float64` logarithm has digits to spare. NaN unless the base is
/// positive.
#[inline(always)]
pub fn narrow_power(base: f64, exponent: f64) -> f64 {
    pick(base > 0.0, exp::<f32>(exponent * log::<f64>(base)), f64::NAN)
}

/// The sine of `x` plus so many right angles. NaN if `x` is too large to reduce exactly.
#[inline(always)]
pub fn sine<T: Real>(x: f64, right_angles: u64) -> f64 {
    let rounded = x * FRAC_2_PI + ROUNDER;
    let (k, quadrant) = (rounded - ROUNDER, rounded.to_bits().wrapping_add(right_angles));
    let (coarse, next) = (x - k * HALF_PI[0], k * HALF_PI[1]);
    let r = coarse - next;
    let low = ((coarse - r) - next) - k * HALF_PI[2];
    let (r, low) = (r + low, low - ((r + low) - r));
    let (z, terms) = (r * r, if T::IS_NARROW { 4 } else { 8 });
    let sin = r + (low - r * z * series(-z, terms, |i| INVERSE_FACTORIALS[2 * i + 3]));
    let cos =
        1.0 - (0.5 * z - (z * z * series(-z, terms, |i| INVERSE_FACTORIALS[2 * i + 4]) - r * low));
    let value = pick(quadrant & 1 == 0, pick(x == 0.0, x, sin), cos);
    pick(x.abs() < 1e6, pick(quadrant & 2 == 0, value, -value), f64::NAN)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_function_agrees_with_the_standard_library() {
        type Unary = fn(f64) -> f64;
        let functions: [(&str, Unary, Unary, Unary); 6] = [
            ("exp", exp::<f64>, exp::<f32>, f64::exp),
            ("log", log::<f64>, log::<f32>, f64::ln),
            ("log1p", log1p::<f64>, log1p::<f32>, f64::ln_1p),
            ("tanh", tanh::<f64>, tanh::<f32>, f64::tanh),
            ("sin", |x| sine::<f64>(x % 1e6, 0), |x| sine::<f32>(x % 1e6, 0), |x| (x % 1e6).sin()),
            ("cos", |x| sine::<f64>(x % 1e6, 1), |x| sine::<f32>(x % 1e6, 1), |x| (x % 1e6).cos()),
        ];
        let mut random = fastrand::Rng::with_seed(1);
        let mut arguments = vec![0.0, -0.0, 1.0, -1.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];
        arguments.extend((0..20_000).map(|_| f64::from_bits(random.u64(..))));
        arguments.extend((0..50_000).map(|i| (random.f64() - 0.5) * f64::from(1 << (i % 12))));
        for (name, wide, narrow, expected) in functions {
            for &x in &arguments {
                let (found, right) = (wide(x), expected(x));
                let near = found.to_bits().abs_diff(right.to_bits()) <= 3;
                assert!(
                    if right.is_nan() { found.is_nan() } else { near },
                    "{name}({x:e}) = {found:e}"
                );
                let x = f64::from(x as f32);
                let (found, right) = (narrow(x) as f32, expected(x) as f32);
                let near = found.to_bits().abs_diff(right.to_bits()) <= 1;
                assert!(
                    if right.is_nan() { found.is_nan() } else { near },
                    "float32 {name}({x:e})"
                );
            }
        }
    }
}
