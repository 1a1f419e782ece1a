//! The exponential of a non-positive number, in plain arithmetic that vectorises.

use std::f64::consts::LOG2_E;

use super::super::super::elementary::LN_2;
use super::super::super::floats::{Floats, Real};

/// Results are scaled up by so many bits, which keeps those normal that would be subnormal.
const SCALE_BITS: u32 = 63;
pub const EXP_UNIT: f64 = 1.0 / (1u64 << SCALE_BITS) as f64;

/// Those of `e^r` from `r^2` on, fitted for the least relative error by Lawson's method. It is 5e-9, and 1e-17.
const NARROW_TERMS: [f64; 5] =
    [0.499_999_94, 0.166_665_2, 0.041_668_393, 0.008_368_781, 0.001_381_446_3];
const WIDE_TERMS: [f64; 10] = [
    0.500_000_000_000_001_1,
    0.166_666_666_666_664_1,
    0.041_666_666_666_529_17,
    0.008_333_333_333_495_625,
    0.001_388_888_894_392_631_8,
    0.000_198_412_695_047_759_23,
    2.480_149_275_923_581_5e-5,
    2.755_758_732_388_641e-6,
    2.763_037_981_120_36e-7,
    2.499_997_314_356_381e-8,
];

/// `e^x` as a multiple of [`EXP_UNIT`], within two units in the last place. NaN gives zero.
#[inline(always)]
pub fn scaled_exp<V: Floats>(x: V) -> V {
    let (power, growth) = scaled_exp_in_parts(x);
    growth.times_plus(power, power)
}

/// The scaled `2^k`, and `e^r - 1`, where `e^x = 2^k * e^r` and `|r| <= ln(2) / 2`.
#[inline(always)]
pub fn scaled_exp_in_parts<V: Floats>(x: V) -> (V, V) {
    let (power, r) = reduced(x);
    (power, growth(r))
}

/// That power, and `r`.
#[inline(always)]
pub fn reduced<V: Floats>(x: V) -> (V, V) {
    let (fraction_bits, bias, [high, low]) = match V::Number::IS_NARROW {
        true => (23, 127.0, [0.693_359_375, -2.121_944_4e-4]),
        false => (52, 1023.0, LN_2),
    };
    let bias = bias + f64::from(SCALE_BITS);
    // Adding this leaves `k`, as the exponent of a float, in the low bits. At the floor that float is zero.
    let rounder = V::splat((3u64 << (fraction_bits - 1)) as f64 + bias);
    let x = x.max(V::splat(-bias / LOG2_E));
    let rounded = x.times_plus(V::splat(LOG2_E), rounder);
    let k = rounded - rounder;
    let r = k.times_plus(V::splat(-low), k.times_plus(V::splat(-high), x));
    (rounded.raise_exponent(), r)
}

/// `e^r - 1`, in two short chains, of the even and the odd terms, in place of one long one.
#[inline(always)]
pub fn growth<V: Floats>(r: V) -> V {
    let terms: &[f64] = if V::Number::IS_NARROW { &NARROW_TERMS } else { &WIDE_TERMS };
    let (square, mut at) = (r * r, terms.len() - 2);
    let mut chains = [V::splat(terms[at]), V::splat(terms[at + 1])];
    while at > 0 {
        at -= 1;
        chains = [chains[1].times_plus(square, V::splat(terms[at])), chains[0]];
    }
    square.times_plus(chains[1].times_plus(r, chains[0]), r)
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
