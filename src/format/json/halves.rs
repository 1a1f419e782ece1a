//! The shortest decimals of half floats, each of which is worked out once.

use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use crate::tensor::{DType, Element};

/// The decimal of fewest digits that rounds to `half`, as the `f32` that prints as that decimal.
#[inline]
pub fn shortest<H: Element>(half: H) -> f32 {
    static KNOWN: [[AtomicU32; 1 << 16]; 2] = [const { [const { AtomicU32::new(0) }; 1 << 16] }; 2];
    let bits: u16 = bytemuck::cast(half);
    let memo = &KNOWN[usize::from(H::DTYPE == DType::BF16)][usize::from(bits)];
    // They are kept inverted, which leaves zero to stand for one that is not known.
    if memo.load(Relaxed) == 0 {
        memo.store(!search(half).to_bits(), Relaxed);
    }
    f32::from_bits(!memo.load(Relaxed))
}

#[cold]
fn search<H: Element>(half: H) -> f32 {
    let exact: f64 = half.cast();
    if exact == 0.0 || !exact.is_finite() {
        return exact as f32;
    }
    let mut candidates = (0..5).flat_map(|decimals| {
        let nearest = format!("{exact:.decimals$e}");
        let (mantissa, exponent) = nearest.split_once('e').expect("scientific notation");
        // Above a power of two the gaps are wider, so the next decimal out may also do.
        let outward = mantissa.parse::<f64>().expect("a number")
            + exact.signum() / 10f64.powi(decimals as i32);
        let outward = format!("{outward:.decimals$}e{exponent}");
        [nearest, outward].map(|text| text.parse::<f64>().expect("a number"))
    });
    candidates.find(|&decimal| decimal.cast::<H>() == half).unwrap_or(exact) as f32
}
