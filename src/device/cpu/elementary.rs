//! Elementary functions in lanes of `float64`, with no branches.
//!
//! Each reduces its argument to a short interval and sums a Taylor series. `T` is the type that the result
//! will be rounded to. For `float32` the series is shorter.

use std::f64::consts::{self, FRAC_2_PI, LOG2_E, SQRT_2};

use super::floats::{Real, Wide};
use crate::tensor::C128;

/// Adding this leaves the nearest integer in the low bits.
pub const ROUNDER: f64 = (3u64 << 51) as f64;
/// The same, but what it leaves is the exponent field of two to that integer.
const EXPONENT_ROUNDER: f64 = ROUNDER + 1023.0;
/// The high parts have few enough bits that their products with the multiple are exact.
pub const LN_2: [f64; 2] = [0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10];
const HALF_PI: [f64; 3] =
    [1.570_796_326_734_125_6, 6.077_100_506_303_966e-11, 2.022_266_248_795_950_6e-21];

const INVERSE_FACTORIALS: [f64; 20] = {
    let (mut table, mut factorial, mut i) = ([1.0; 20], 1.0, 1);
    while i < 20 {
        factorial *= i as f64;
        table[i] = 1.0 / factorial;
        i += 1;
    }
    table
};

#[inline(always)]
fn abs<W: Wide>(x: W) -> W {
    x.without(W::splat(-0.0))
}

/// Where a bit is set of the integer that [`ROUNDER`] has left in `rounded`.
#[inline(always)]
fn has_bit<W: Wide>(rounded: W, bit: u32) -> W {
    rounded.raise_exponent().and(W::splat(f64::from_bits(1 << (52 + bit)))).exceeds(W::splat(0.0))
}

/// The polynomial in `x` with an even number of `terms`. Its even and odd halves are summed apart,
/// which halves the latency.
#[inline(always)]
fn series<W: Wide>(x: W, terms: usize, coefficient: impl Fn(usize) -> f64) -> W {
    let (square, mut at) = (x * x, terms - 2);
    let (mut even, mut odd) = (W::splat(coefficient(at)), W::splat(coefficient(at + 1)));
    while at > 0 {
        at -= 2;
        even = even.times_plus(square, W::splat(coefficient(at)));
        odd = odd.times_plus(square, W::splat(coefficient(at + 1)));
    }
    odd.times_plus(x, even)
}

/// `k + EXPONENT_ROUNDER` and `m`, such that `e^x = 2^k * (1 + m)` and `2^k` is the power nearest `e^aim`.
#[inline(always)]
fn split_exp<T: Real, W: Wide>(x: W, aim: W, terms: usize) -> (W, W) {
    let rounded = aim.times_plus(W::splat(LOG2_E), W::splat(EXPONENT_ROUNDER));
    let k = rounded - W::splat(EXPONENT_ROUNDER);
    let r = match T::IS_NARROW {
        true => k.times_plus(W::splat(-consts::LN_2), x),
        false => k.times_plus(W::splat(-LN_2[1]), k.times_plus(W::splat(-LN_2[0]), x)),
    };
    let tail = series(r, terms, |i| INVERSE_FACTORIALS[i + 2]);
    (rounded, (r * r).times_plus(tail, r))
}

#[inline(always)]
pub fn exp<T: Real, W: Wide>(x: W) -> W {
    let (limit, terms) = if T::IS_NARROW { (200.0, 6) } else { (760.0, 12) };
    let x = W::splat(limit).min(W::splat(-limit).max(x));
    let (rounded, m) = split_exp::<T, W>(x, x, terms);
    if T::IS_NARROW {
        return m.times_plus(rounded.raise_exponent(), rounded.raise_exponent());
    }
    // In two steps, to reach the subnormals and infinity.
    let rounder = W::splat(EXPONENT_ROUNDER);
    let half = (rounded - rounder).times_plus(W::splat(0.5), rounder);
    let rest = rounded - (half - rounder);
    m.times_plus(half.raise_exponent(), half.raise_exponent()) * rest.raise_exponent()
}

#[inline(always)]
pub fn tanh<T: Real, W: Wide>(x: W) -> W {
    let size = W::splat(20.0).min(abs(x));
    // A negative `m` would cancel in the growth.
    let terms = if T::IS_NARROW { 8 } else { 16 };
    let (rounded, m) = split_exp::<T, W>(size + size, (size + size) - W::splat(0.34), terms);
    let power = rounded.raise_exponent();
    let growth = power.times_plus(m, power - W::splat(1.0));
    (growth / (growth + W::splat(2.0))).or(x.and(W::splat(-0.0)))
}

#[inline(always)]
pub fn sigmoid<T: Real, W: Wide>(x: W) -> W {
    let (small, one) = (exp::<T, W>(x.or(W::splat(-0.0))), W::splat(1.0));
    W::splat(0.0).exceeds(x).pick(small, one) / (one + small)
}

/// `k` and `f`, such that a positive normal `x` is `2^k * (1 + f)`, and `1 + f` is as near 1 as can be.
#[inline(always)]
fn split_log<W: Wide>(x: W) -> (W, W) {
    let one = W::splat(1.0);
    let mantissa = x.without(W::splat(f64::NEG_INFINITY)).or(one);
    let is_high = mantissa.exceeds(W::splat(SQRT_2));
    let k = x.lower_exponent().or(W::splat(ROUNDER)) - W::splat(EXPONENT_ROUNDER);
    (k + one.and(is_high), is_high.pick(mantissa * W::splat(0.5), mantissa) - one)
}

/// `ln(1 + f) = 2 atanh(s)` with `s = f / (2 + f)`. This is that over `s`, less 2, from `s` squared.
#[inline(always)]
fn log_tail<W: Wide>(square: W, terms: usize) -> W {
    square * series(square, terms, |i| 2.0 / (2 * i + 3) as f64)
}

/// `finite` where `x` has a finite logarithm.
#[inline(always)]
fn log_or_limit<W: Wide>(x: W, finite: W) -> W {
    let (zero, infinity) = (W::splat(0.0), W::splat(f64::INFINITY));
    let not_positive = x.equals(zero).pick(W::splat(f64::NEG_INFINITY), W::splat(f64::NAN));
    x.exceeds(zero).pick(x.equals(infinity).pick(infinity, finite), not_positive)
}

/// Of a `float32`, to 29 bits with four `terms`, and five more for each further one.
#[inline(always)]
fn short_log<W: Wide>(x: W, terms: usize) -> W {
    let (k, f) = split_log(x);
    let s = f / (W::splat(2.0) + f);
    let fraction = s * (log_tail(s * s, terms) + W::splat(2.0));
    log_or_limit(x, k.times_plus(W::splat(consts::LN_2), fraction))
}

#[inline(always)]
pub fn log<T: Real, W: Wide>(x: W) -> W {
    if T::IS_NARROW {
        return short_log(x, 4);
    }
    let (k, rest) = log_in_parts(x, LN_2[1]);
    log_or_limit(x, k.times_plus(W::splat(LN_2[0]), rest))
}

/// `k`, and the logarithm of `x / 2^k` plus `k` times a small `share`, for any positive finite `x`.
#[inline(always)]
fn log_in_parts<W: Wide>(x: W, share: f64) -> (W, W) {
    let is_subnormal = W::splat(f64::MIN_POSITIVE).exceeds(x);
    let (k, f) = split_log(is_subnormal.pick(x * W::splat((1u64 << 54) as f64), x));
    let k = k - W::splat(54.0).and(is_subnormal);
    let (s, half_square) = (f / (W::splat(2.0) + f), W::splat(0.5) * f * f);
    let small = s.times_plus(half_square + log_tail(s * s, 10), k * W::splat(share));
    (k, f - (half_square - small))
}

/// `(a / b)^power` where that is at most 1, for positive finite numbers whose ratio may be out of range. It is
/// never far below 2^-900. Its error grows with the power, but only as fast as a root takes it back.
#[inline(always)]
pub fn power_of_ratio<W: Wide>(a: W, b: W, power: f64) -> W {
    let ((a_twos, a_rest), (b_twos, b_rest)) = (log_in_parts(a, 0.0), log_in_parts(b, 0.0));
    // With so few bits, its product with the twos is exact.
    let high = f64::from_bits(power.to_bits() & !0 << 13);
    let (twos, low) = (a_twos - b_twos, W::splat((power - high) * consts::LN_2));
    let (whole, rest) =
        (twos * W::splat(high), twos.times_plus(low, (a_rest - b_rest) * W::splat(power)));
    let rounded =
        rest.times_plus(W::splat(LOG2_E), whole).clamp(-900.0, 0.0) + W::splat(EXPONENT_ROUNDER);
    let left = whole - (rounded - W::splat(EXPONENT_ROUNDER));
    let r = left.times_plus(W::splat(consts::LN_2), rest).clamp(-0.35, 0.35);
    let growth = (r * r).times_plus(series(r, 12, |i| INVERSE_FACTORIALS[i + 2]), r);
    growth.times_plus(rounded.raise_exponent(), rounded.raise_exponent())
}

#[inline(always)]
pub fn log1p<T: Real, W: Wide>(x: W) -> W {
    let one = W::splat(1.0);
    let sum = one + x;
    // What rounding took from the sum, to first order. For `float32` it shows only where the sum is near 1.
    let lost = x - (sum - one);
    let lost = if T::IS_NARROW { lost.and(one.exceeds(x)) } else { lost / sum };
    sum.equals(one).pick(x, log::<T, W>(sum) + lost.without(lost.where_nan()))
}

#[inline(always)]
pub fn log_add_exp<W: Wide>(a: W, b: W) -> W {
    let gap = (a - b).or(W::splat(-0.0)).without(a.equals(b));
    a.max(b) + log1p::<f64, W>(exp::<f64, W>(gap))
}

/// Of `float32` operands, for which `float64` has digits to spare. Some rare cases that have a value give NaN.
#[inline(always)]
pub fn narrow_power<W: Wide>(base: W, exponent: W) -> W {
    let size = exp::<f32, W>(exponent * short_log(abs(base), 6));
    // Any larger `float32` is even.
    signed_power(size, base, abs(exponent).min(W::splat(f64::from(1 << 24))))
}

/// A number as a sum, whose second part is far the smaller.
type Pair<W> = (W, W);

/// Exact, if `large` is zero or has at least the exponent of `small`.
#[inline(always)]
fn exact_sum<W: Wide>(large: W, small: W) -> Pair<W> {
    (large + small, (large - (large + small)) + small)
}

/// Needs a fused multiply-add.
#[inline(always)]
fn long_product<W: Wide>((a, a_low): Pair<W>, (b, b_low): Pair<W>) -> Pair<W> {
    let lost = a.times_plus(b, W::splat(0.0) - a * b);
    (a * b, a_low.times_plus(b, a.times_plus(b_low, lost)))
}

/// Of a positive normal number, to about 64 bits. Needs a fused multiply-add.
#[inline(always)]
fn long_log<W: Wide>(x: W) -> Pair<W> {
    const TWO_THIRDS: [f64; 2] = [2.0 / 3.0, f64::EPSILON / 6.0];
    let (k, f) = split_log(x);
    let (divisor, divisor_low) = exact_sum(W::splat(2.0), f);
    let inverse = W::splat(1.0) / divisor;
    let (s, minus_s) = (f * inverse, (W::splat(0.0) - f) * inverse);
    let s = (s, minus_s.times_plus(divisor_low, minus_s.times_plus(divisor, f)) * inverse);
    let square = long_product(s, s);
    let tail = square.0 * series(square.0, 12, |i| 2.0 / (2 * i + 5) as f64);
    let factor = exact_sum(W::splat(TWO_THIRDS[0]), tail);
    let small = square.1.times_plus(W::splat(0.4), factor.1 + W::splat(TWO_THIRDS[1]));
    let odd = long_product(long_product(square, s), (factor.0, small));
    let first = exact_sum(k * W::splat(LN_2[0]), s.0 + s.0);
    let second = exact_sum(first.0, odd.0);
    (second.0, k.times_plus(W::splat(LN_2[1]), (first.1 + second.1) + (odd.1 + (s.1 + s.1))))
}

/// As [`narrow_power`], of `float64` operands. Needs a fused multiply-add.
#[inline(always)]
pub fn power<W: Wide>(base: W, exponent: W) -> W {
    let (zero, one, size) = (W::splat(0.0), W::splat(1.0), abs(base));
    let (x, x_low) = long_product(long_log(size), (exponent, zero));
    let rounded = x.times_plus(W::splat(LOG2_E), W::splat(EXPONENT_ROUNDER));
    let k = rounded - W::splat(EXPONENT_ROUNDER);
    let (r, r_low) =
        exact_sum(k.times_plus(W::splat(-LN_2[0]), x), k.times_plus(W::splat(-LN_2[1]), x_low));
    let (head, lost) = exact_sum(one, r);
    let tail = series(r, 14, |i| INVERSE_FACTORIALS[i + 2]);
    let value =
        (head + (r * r).times_plus(tail, r_low.times_plus(head, lost))) * rounded.raise_exponent();
    let is_normal =
        size.exceeds(W::splat(f64::MIN_POSITIVE)).and(W::splat(f64::INFINITY).exceeds(size));
    let is_usual =
        is_normal.and(W::splat(700.0).exceeds(abs(x))).and(W::splat(1e15).exceeds(abs(exponent)));
    let is_zero =
        size.equals(zero).and(exponent.exceeds(zero)).and(W::splat(1e15).exceeds(exponent));
    signed_power(is_usual.pick(value, W::splat(f64::NAN).without(is_zero)), base, exponent)
}

/// From the power of the base's size. The exponent is below 2^51.
#[inline(always)]
fn signed_power<W: Wide>(size: W, base: W, exponent: W) -> W {
    let rounded = exponent + W::splat(ROUNDER);
    let is_whole = (rounded - W::splat(ROUNDER)).equals(exponent);
    let sign = base.and(W::splat(-0.0)).and(has_bit(rounded, 0).and(is_whole));
    W::splat(0.0).exceeds(base).without(is_whole).pick(W::splat(f64::NAN), size.or(sign))
}

/// The sine of `x` plus so many right angles. NaN if `x` is too large to reduce exactly.
#[inline(always)]
pub fn sine<T: Real, W: Wide>(x: W, right_angles: f64) -> W {
    let (zero, one) = (W::splat(0.0), W::splat(1.0));
    let rounded = x.times_plus(W::splat(FRAC_2_PI), W::splat(ROUNDER));
    let (back, quadrant) = (W::splat(ROUNDER) - rounded, rounded + W::splat(right_angles));
    let (coarse, next) = (back.times_plus(W::splat(HALF_PI[0]), x), back * W::splat(HALF_PI[1]));
    let (r, terms) = (coarse + next, if T::IS_NARROW { 4 } else { 8 });
    let (r, low) = if T::IS_NARROW {
        (back.times_plus(W::splat(HALF_PI[2]), r), zero)
    } else {
        let low = back.times_plus(W::splat(HALF_PI[2]), (coarse - r) + next);
        (r + low, low - ((r + low) - r))
    };
    let z = r * r;
    let alternating =
        |i: usize, first: usize| [1.0, -1.0][i % 2] * INVERSE_FACTORIALS[2 * i + first];
    let sin_tail = series(z, terms, |i| -alternating(i, 3));
    let cos_tail = series(z, terms, |i| alternating(i, 4));
    let (sin, cos) = match T::IS_NARROW {
        true => (
            (r * z).times_plus(sin_tail, r),
            z.times_plus(z.times_plus(cos_tail, W::splat(-0.5)), one),
        ),
        false => (
            r + (r * z).times_plus(sin_tail, low),
            one + z.times_plus(W::splat(-0.5), (z * z).times_plus(cos_tail, zero - r * low)),
        ),
    };
    let value = has_bit(quadrant, 0).pick(cos, x.equals(zero).pick(x, sin));
    let signed = has_bit(quadrant, 1).pick(zero - value, value);
    W::splat(1e6).exceeds(abs(x)).pick(signed, W::splat(f64::NAN))
}

/// Of a number whose parts were `T`. Unlike `hypot`, it vectorises.
#[inline(always)]
pub fn complex_abs<T: Real>(z: C128) -> f64 {
    const FAR: f64 = f64::from_bits((1023 + 600) << 52);
    let (a, b) = (z.re.abs(), z.im.abs());
    let finite = if T::IS_NARROW {
        (a * a + b * b).sqrt()
    } else {
        let (large, small) = if a > b { (a, b) } else { (b, a) };
        let (scale, unit) = match large {
            1e100.. => (1.0 / FAR, FAR),
            ..1e-100 => (FAR, 1.0 / FAR),
            _ => (1.0, 1.0),
        };
        let (large, small) = (large * scale, small * scale);
        let root = (large * large + small * small).sqrt();
        // One Newton step. `root - large` is exact, so little of the residual is rounding.
        let residual = small * small - (root - large) * (root + large);
        (root + residual / (2.0 * root + f64::MIN_POSITIVE)) * unit
    };
    if (a == f64::INFINITY) | (b == f64::INFINITY) { f64::INFINITY } else { finite }
}
