// Complex functions. Each is the twin of one in src/device/cpu/map/complex.rs.
#pragma once
#include "element.cuh"

SHARED f64 exp_of(f64 x) { return exp(x); }
SHARED f64 log1p_of(f64 x) { return log1p(x); }
SHARED f64 tanh_of(f64 x) { return tanh(x); }
SHARED f64 norm(c128 z) { return hypot(z.re, z.im); }
SHARED f64 angle(c128 z) { return atan2(z.im, z.re); }

INLINE c128 over(c128 z, f64 divisor) { return {z.re / divisor, z.im / divisor}; }

SHARED c128 quotient(c128 a, c128 b) {
  if (b.re == 0 && b.im == 0) return over(a, 0.0);
  if (!(fabs(b.re) >= fabs(b.im))) a = {a.im, -a.re}, b = {b.im, -b.re};
  const f64 ratio = b.im / b.re;
  return over({a.re + a.im * ratio, a.im - a.re * ratio}, b.re + b.im * ratio);
}

INLINE c128 complex_sqrt(c128 z) {
  if (fabs(z.im) == infinity()) return {infinity(), z.im};
  const f64 scale = fabs(z.re) + fabs(z.im) > 1 ? 4.0 : 0x1p-60;
  const c128 scaled = over(z, scale);
  const f64 larger = sqrt(0.5 * (fabs(scaled.re) + norm(scaled))) * sqrt(scale);
  const f64 smaller = larger == 0 ? 0 : fabs(z.im) / (2 * larger);
  return z.re >= 0 ? c128{larger, copysign(smaller, z.im)} : c128{smaller, copysign(larger, z.im)};
}

INLINE c128 complex_exp(c128 z) {
  if (z.im == 0) return {exp_of(z.re), z.im};
  return z.re >= 700 ? cis(z.im) * exp_of(0.5 * z.re) * exp_of(0.5 * z.re) : cis(z.im) * exp_of(z.re);
}

SHARED c128 complex_log(c128 z) {
  const f64 length = norm(z), large = fmax(fabs(z.re), fabs(z.im)), small = fmin(fabs(z.re), fabs(z.im));
  const bool near_one = length >= 0.7 && length < 1.5;
  return {near_one ? 0.5 * log1p_of((large - 1) * (large + 1) + small * small) : log(length), angle(z)};
}

INLINE c128 complex_log1p(c128 z) {
  const c128 sum = {1 + z.re, z.im};
  if (fabs(z.re) + fabs(z.im) < 0.5) return {0.5 * log1p_of(z.re * (2 + z.re) + z.im * z.im), angle(sum)};
  return complex_log(sum);
}

INLINE c128 complex_sine(c128 z, bool cosine) {
  const c128 turn = cis(z.re);
  return cosine ? c128{turn.re * cosh(z.im), -turn.im * sinh(z.im)} : c128{turn.im * cosh(z.im), turn.re * sinh(z.im)};
}

INLINE c128 complex_tanh(c128 z) {
  const c128 turn = cis(z.im);
  const f64 real = tanh_of(z.re), imaginary = turn.im / turn.re, sech = 1 / cosh(z.re), product = real * imaginary;
  return over({real * (1 + imaginary * imaginary), imaginary * sech * sech}, 1 + product * product);
}

template <class T> INLINE T whole_power(T base, u64 exponent) {
  T power = cast<T>(1);
#pragma unroll 1
  for (; exponent > 0; exponent >>= 1, base = base * base) {
    if (exponent & 1) power = power * base;
  }
  return power;
}

INLINE c128 complex_power(c128 base, c128 exponent) {
  if (exponent.im == 0 && exponent.re == trunc(exponent.re) && fabs(exponent.re) < 100) {
    const c128 power = whole_power(base, (u64)fabs(exponent.re));
    return exponent.re < 0 ? quotient({1, 0}, power) : power;
  }
  if (base.re == 0 && base.im == 0) return exponent.re > 0 ? c128{} : c128{not_a_number(), not_a_number()};
  return complex_exp(exponent * complex_log(base));
}
