//! The exponential of a non-positive number, in plain arithmetic that vectorises.

use std::f64::consts::LOG2_E;

use super::super::super::elementary::{INVERSE_FACTORIALS, LN_2};
use super::super::super::floats::{Floats, Real};

/// Results are scaled up by so many bits, which keeps those normal that would be subnormal.
const SCALE_BITS: u32 = 63;
pub const EXP_UNIT: f64 = 1.0 / (1u64 << SCALE_BITS) as f64;

/// `e^x` as a multiple of [`EXP_UNIT`], within two units in the last place. NaN gives zero.
#[inline(always)]
pub fn scaled_exp<V: Floats>(x: V) -> V {
    let (power, growth) = scaled_exp_in_parts(x);
    growth.times_plus(power, power)
}

/// The scaled `2^k`, and `e^r - 1` by its Taylor series, where `e^x = 2^k * e^r` and `|r| <= ln(2) / 2`.
#[inline(always)]
pub fn scaled_exp_in_parts<V: Floats>(x: V) -> (V, V) {
    let (terms, fraction_bits, bias, [high, low]) = match V::Number::IS_NARROW {
        true => (8, 23, 127.0, [0.693_359_375, -2.121_944_4e-4]),
        false => (14, 52, 1023.0, LN_2),
    };
    let bias = bias + f64::from(SCALE_BITS);
    // Adding this leaves `k`, as the exponent of a float, in the low bits. At the floor that float is zero.
    let rounder = V::splat((3u64 << (fraction_bits - 1)) as f64 + bias);
    let x = x.max(V::splat(-bias / LOG2_E));
    let rounded = x.times_plus(V::splat(LOG2_E), rounder);
    let k = rounded - rounder;
    let r = k.times_plus(V::splat(-low), k.times_plus(V::splat(-high), x));
    // Two short chains, of the even and the odd terms, in place of one long one.
    let (square, mut at) = (r * r, terms - 2);
    let (mut even, mut odd) =
        (V::splat(INVERSE_FACTORIALS[at]), V::splat(INVERSE_FACTORIALS[at + 1]));
    while at > 2 {
        at -= 2;
        even = even.times_plus(square, V::splat(INVERSE_FACTORIALS[at]));
        odd = odd.times_plus(square, V::splat(INVERSE_FACTORIALS[at + 1]));
    }
    (rounded.raise_exponent(), square.times_plus(odd.times_plus(r, even), r))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_standard_library() {
        for step in 0..=100_000 {
            let x = -f64::from(step) * 0.007_083_8;
            assert!((scaled_exp(x) * EXP_UNIT / x.exp() - 1.0).abs() <= 2.0 * f64::EPSILON, "{x}");
            let x = (x * 0.15) as f32;
            let ratio = f64::from(scaled_exp(x)) * EXP_UNIT / f64::from(x).exp();
            assert!((ratio - 1.0).abs() <= 2.0 * f64::from(f32::EPSILON), "{x}");
        }
        assert_eq!(scaled_exp(f32::NEG_INFINITY), 0.0);
        assert_eq!((scaled_exp(f32::NAN), scaled_exp(f64::NAN)), (0.0, 0.0));
    }
}
