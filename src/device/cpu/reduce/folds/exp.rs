//! The exponential of a non-positive number, in plain arithmetic that vectorises.

use std::ops::{Add, Sub};

use super::extreme::Ordered;
use super::pick;

pub trait Exp: Ordered + Add<Output = Self> + Sub<Output = Self> {
    /// Within two units in the last place. NaN gives NaN, and subnormal results are zero.
    fn exp_of_non_positive(self) -> Self;
}

/// `e^x = 2^k * e^r` with `|r| <= ln(2) / 2`, and `e^r` by its Taylor series.
macro_rules! exp {
    ($float:ty, $terms:literal, $ln2_high:literal, $ln2_low:literal, $floor:literal) => {
        impl Exp for $float {
            #[inline(always)]
            fn exp_of_non_positive(self) -> Self {
                const INVERSE_FACTORIALS: [$float; $terms] = {
                    let (mut table, mut factorial, mut i) = ([1.0; $terms], 1.0f64, 1);
                    while i < $terms {
                        factorial *= i as f64;
                        table[i] = (1.0 / factorial) as $float;
                        i += 1;
                    }
                    table
                };
                const SHIFT: u32 = <$float>::MANTISSA_DIGITS - 1;
                // Adding this leaves the nearest integer in the low bits.
                const ROUNDER: $float = (3u64 << (SHIFT - 1)) as $float;
                let x = pick(self < $floor, $floor, self);
                let rounded = x * std::f64::consts::LOG2_E as $float + ROUNDER;
                let k = rounded - ROUNDER;
                let r = (x - k * $ln2_high) - k * $ln2_low;
                // Two short chains, of the even and the odd terms, in place of one long one.
                let (square, last) = (r * r, $terms - 2);
                let (mut even, mut odd) = (INVERSE_FACTORIALS[last], INVERSE_FACTORIALS[last + 1]);
                for i in (1..last / 2).rev() {
                    even = even * square + INVERSE_FACTORIALS[2 * i];
                    odd = odd * square + INVERSE_FACTORIALS[2 * i + 1];
                }
                let series = 1.0 + (r + square * (even + odd * r));
                let power = (rounded.to_bits() << SHIFT).wrapping_add((1.0 as $float).to_bits());
                pick(self < $floor, 0.0, series * <$float>::from_bits(power))
            }
        }
    };
}

// The high part of ln(2) has few enough bits that its product with `k` is exact.
exp!(f32, 8, 0.693_359_4, -2.121_944_4e-4, -87.33);
exp!(f64, 14, 0.693_147_180_369_123_8, 1.908_214_929_270_587_7e-10, -708.39);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_standard_library() {
        for step in 0..=100_000 {
            let x = -f64::from(step) * 0.007_083_8;
            assert!((x.exp_of_non_positive() / x.exp() - 1.0).abs() <= 2.0 * f64::EPSILON, "{x}");
            let x = (x * 0.123_27) as f32;
            let ratio = f64::from(x.exp_of_non_positive()) / f64::from(x).exp();
            assert!((ratio - 1.0).abs() <= 2.0 * f64::from(f32::EPSILON), "{x}");
        }
        assert_eq!(f32::NEG_INFINITY.exp_of_non_positive(), 0.0);
        assert!(f32::NAN.exp_of_non_positive().is_nan() && f64::NAN.exp_of_non_positive().is_nan());
    }
}
