//! Complex functions, where the textbook formula overflows or cancels. `kernels/complex.cuh` has
//! their twins.

use crate::tensor::C128;

/// Smith's method, which never squares the divisor. It has no branches, and so vectorises.
#[inline(always)]
pub fn divide(a: C128, b: C128) -> C128 {
    // Turning both by a right angle makes the divisor's real part the larger.
    let turn = |z: C128| if b.re.abs() >= b.im.abs() { z } else { C128::new(z.im, -z.re) };
    let (top, bottom) = (turn(a), turn(b));
    let ratio = bottom.im / bottom.re;
    let (top, bottom) = match (b.re == 0.0) & (b.im == 0.0) {
        true => (a, 0.0),
        false => (
            C128::new(top.re + top.im * ratio, top.im - top.re * ratio),
            bottom.re + bottom.im * ratio,
        ),
    };
    top / bottom
}

pub fn sqrt(z: C128) -> C128 {
    if z.im.is_infinite() {
        return C128::new(f64::INFINITY, z.im);
    }
    let scale = if z.l1_norm() > 1.0 { 4.0 } else { 0.5f64.powi(60) };
    let scaled = z / scale;
    let larger = (0.5 * (scaled.re.abs() + scaled.norm())).sqrt() * scale.sqrt();
    let smaller = if larger == 0.0 { 0.0 } else { z.im.abs() / (2.0 * larger) };
    let (re, im) = if z.re >= 0.0 { (larger, smaller) } else { (smaller, larger) };
    C128::new(re, im.copysign(z.im))
}

pub fn exp(z: C128) -> C128 {
    match z.re {
        _ if z.im == 0.0 => C128::new(z.re.exp(), z.im),
        // A part may fit where the magnitude does not.
        700.0.. => C128::cis(z.im) * (0.5 * z.re).exp() * (0.5 * z.re).exp(),
        _ => C128::cis(z.im) * z.re.exp(),
    }
}

pub fn log(z: C128) -> C128 {
    let (norm, [a, b]) = (z.norm(), [z.re.abs(), z.im.abs()]);
    let (large, small) = (a.max(b), a.min(b));
    let near_one = (0.7..1.5).contains(&norm);
    let re = if near_one {
        0.5 * ((large - 1.0) * (large + 1.0) + small * small).ln_1p()
    } else {
        norm.ln()
    };
    C128::new(re, z.arg())
}

pub fn log1p(z: C128) -> C128 {
    if z.l1_norm() < 0.5 {
        return C128::new(
            0.5 * (z.re * (2.0 + z.re) + z.im * z.im).ln_1p(),
            z.im.atan2(1.0 + z.re),
        );
    }
    log(z + 1.0)
}

pub fn tanh(z: C128) -> C128 {
    let (real, imaginary) = (z.re.tanh(), z.im.tan());
    let (sech, product) = (z.re.cosh().recip(), real * imaginary);
    C128::new(real * (1.0 + imaginary * imaginary), imaginary * sech * sech)
        / (1.0 + product * product)
}

/// Small whole exponents multiply out, as in NumPy, which keeps Gaussian integers exact.
pub fn power(base: C128, exponent: C128) -> C128 {
    if exponent.im == 0.0 && exponent.re.fract() == 0.0 && exponent.re.abs() < 100.0 {
        let power = base.powu(exponent.re.abs() as u32);
        return if exponent.re < 0.0 { divide(1.0.into(), power) } else { power };
    }
    if base.re == 0.0 && base.im == 0.0 {
        return if exponent.re > 0.0 { C128::default() } else { C128::new(f64::NAN, f64::NAN) };
    }
    exp(exponent * log(base))
}
