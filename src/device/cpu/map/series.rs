//! Leaves for the [elementary] functions of real floats, which take several registers at a time.

use std::slice::{from_raw_parts, from_raw_parts_mut};

use super::super::Simd;
use super::super::bundle::baseline;
use super::super::elementary::{self};
use super::super::floats::Real;
use super::super::floats::Wide;
#[cfg(target_arch = "x86_64")]
use super::super::floats::{Several, x86::F64x4, x86::F64x8};
use super::super::simd::by_level;
use super::leaves::Leaf;
use crate::program::Function;
use crate::tensor::Element;

const WIDEST_BLOCK: usize = 32;

/// The function is one of those in [`apply`].
pub fn leaf<T: Real>(function: Function, simd: Simd) -> Leaf {
    let run: unsafe fn(Function, &mut [T], &[T], &[T]) = by_level! { simd,
        unsafe fn run<T: Real, W: Wide>(function: Function, out: &mut [T], a: &[T], b: &[T]) {
            in_blocks::<T, W>(function, out, a, b)
        }
        [run::<T, baseline::F64x8>, run::<T, Several<F64x4, 4>>, run::<T, Several<F64x8, 4>>]
    };
    // SAFETY: as `Leaf` requires of its callers, and a `Simd` proves that the CPU has its level.
    Box::new(move |out, [a, b, _], count| unsafe {
        let (a, b) = (from_raw_parts(a.cast(), count), from_raw_parts(b.cast(), count));
        run(function, from_raw_parts_mut(out.cast(), count), a, b)
    })
}

#[inline(always)]
fn in_blocks<T: Real, W: Wide>(function: Function, out: &mut [T], a: &[T], b: &[T]) {
    let mut spare = [[T::zeroed(); WIDEST_BLOCK]; 3];
    for ((out, a), b) in out.chunks_mut(W::LANES).zip(a.chunks(W::LANES)).zip(b.chunks(W::LANES)) {
        let (len, [spare_out, spare_a, spare_b]) = (out.len(), &mut spare);
        let is_short = len < W::LANES;
        if is_short {
            spare_a[..len].copy_from_slice(a);
            spare_b[..len].copy_from_slice(b);
        }
        let whole: (&mut [T], &[T], &[T]) =
            if is_short { (spare_out, spare_a, spare_b) } else { (out, a, b) };
        apply::<T, W>(
            function,
            &mut whole.0[..W::LANES],
            &whole.1[..W::LANES],
            &whole.2[..W::LANES],
        );
        if is_short {
            out.copy_from_slice(&spare_out[..len]);
        }
    }
}

#[inline(always)]
fn widen<T: Real, W: Wide>(numbers: &[T]) -> W {
    let mut lanes = W::splat(0.0);
    for (lane, number) in lanes.numbers().iter_mut().zip(numbers) {
        *lane = number.cast();
    }
    lanes
}

#[inline(always)]
fn apply<T: Real, W: Wide>(function: Function, out: &mut [T], a: &[T], b: &[T]) {
    let x = widen::<T, W>(a);
    let mut result = match function {
        Function::Exp => elementary::exp::<T, W>(x),
        Function::Log => elementary::log::<T, W>(x),
        Function::Log1p => elementary::log1p::<T, W>(x),
        Function::Tanh => elementary::tanh::<T, W>(x),
        Function::Sigmoid => elementary::sigmoid::<T, W>(x),
        Function::LogAddExp => elementary::log_add_exp(x, widen(b)),
        Function::Power if T::IS_NARROW => elementary::narrow_power(x, widen(b)),
        Function::Power => elementary::power(x, widen(b)),
        _ => elementary::sine::<T, W>(x, f64::from(function == Function::Cos)),
    };
    for (out, lane) in out.iter_mut().zip(result.numbers()) {
        *out = lane.cast();
    }
    if matches!(function, Function::Power | Function::Sin | Function::Cos)
        && result.where_nan().any()
    {
        mend(function, out, a, b);
    }
}

/// These three series give NaN for the rare operands that they cannot take.
#[cold]
fn mend<T: Real>(function: Function, out: &mut [T], a: &[T], b: &[T]) {
    for (i, result) in out.iter_mut().enumerate().filter(|(_, result)| result.is_nan()) {
        let x: f64 = a[i].cast();
        *result = match function {
            Function::Sin => x.sin(),
            Function::Cos => x.cos(),
            _ => x.powf(b[i].cast()),
        }
        .cast();
    }
}

#[cfg(test)]
mod tests {
    use super::super::leaves::choose;
    use super::*;

    type Exact = fn(f64, f64) -> f64;
    const FUNCTIONS: [(Function, Exact); 7] = [
        (Function::Exp, |x, _| x.exp()),
        (Function::Log, |x, _| x.ln()),
        (Function::Log1p, |x, _| x.ln_1p()),
        (Function::Tanh, |x, _| x.tanh()),
        (Function::Sin, |x, _| x.sin()),
        (Function::Cos, |x, _| x.cos()),
        (Function::Power, f64::powf),
    ];

    /// Every pair of special values, and then random ones.
    fn operands<T: Real>(any: fn(&mut fastrand::Rng) -> T) -> [Vec<T>; 2] {
        let sizes =
            [0.0, 0.5, 1.0, 2.0, 3.0, 16_777_215.0, 2f64.powi(103), f64::INFINITY, f64::NAN];
        let special = sizes.iter().flat_map(|&x| [x, -x]);
        let pairs = special
            .clone()
            .flat_map(|a| special.clone().map(move |b| (a.cast::<T>(), b.cast::<T>())));
        let (mut a, mut b): (Vec<T>, Vec<T>) = pairs.unzip();
        let mut random = fastrand::Rng::with_seed(1);
        for i in 0..70_001 {
            let [x, y] = [i % 12, i % 9].map(|bits| (random.f64() - 0.5) * f64::from(1 << bits));
            a.push(if i % 7 < 2 { any(&mut random) } else { x.cast() });
            b.push(if i % 5 == 0 { y.round() } else { y }.cast());
        }
        [a, b]
    }

    fn check<T: Real>(
        functions: &[(Function, Exact)],
        [a, b]: [Vec<T>; 2],
        is_near: fn(T, f64) -> bool,
    ) {
        for simd in Simd::available() {
            for &(function, exact) in functions {
                let mut out = a.clone();
                let operands = [&a, &b, &b].map(|own| own.as_ptr().cast());
                choose(function, T::DTYPE, simd)(out.as_mut_ptr().cast(), operands, a.len());
                for ((&a, &b), found) in a.iter().zip(&b).zip(out) {
                    let [a, b, shown] = [a, b, found].map(T::cast::<f64>);
                    let right = exact(a, b);
                    let agrees =
                        if right.is_nan() { found.is_nan() } else { is_near(found, right) };
                    assert!(
                        agrees,
                        "{simd:?}: {function:?} of {a:e} and {b:e} is {right:e}, not {shown:e}"
                    );
                }
            }
        }
    }

    #[test]
    fn float64_agrees_with_the_standard_library() {
        check(&FUNCTIONS, operands(|random| f64::from_bits(random.u64(..))), |found, right| {
            found.to_bits().abs_diff(right.to_bits()) <= 3
        });
    }

    #[test]
    fn float32_is_all_but_rounded_correctly() {
        check(&FUNCTIONS, operands(|random| f32::from_bits(random.u32(..))), |found, right| {
            // A result may round the other way if it is within a quarter of a unit of a tie.
            [-1.5e-8, 1.5e-8]
                .iter()
                .any(|by| ((right * (1.0 + by)) as f32).to_bits() == found.to_bits())
        });
    }
}
