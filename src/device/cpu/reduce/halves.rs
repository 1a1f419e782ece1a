//! Sums rows of `float16` where they lie. The compiler cannot vectorise their conversion, and a
//! stage would cost more than the additions do.

use std::arch::x86_64::*;
use std::array::from_fn;
use std::slice;

use bytemuck::cast;
use half::f16;

use super::super::simd::{Level, Simd, for_level, prefetch_stream};
use super::block::Block;
use super::lanes::States;
use crate::program::{Fold, Reduce};
use crate::tensor::DType;

/// A loop that can stand in for the step's fold.
pub fn choose(step: &Reduce, simd: Simd) -> Option<Absorb> {
    let method = step.method;
    let suits = matches!(method.fold, Fold::Sum | Fold::Mean)
        && [method.input, method.output] == [DType::F16; 2]
        && !(method.skip_nan || method.magnitude || step.mask.is_some());
    match simd.level() {
        Level::Avx512 if suits => Some(avx512),
        Level::Avx2 if suits => Some(avx2),
        _ => None,
    }
}

/// As `LaneFold::absorb_along`, for the states of a `PlainSum` or a `Sum`. They need no compensation,
/// since `float64` adds these exactly far beyond their own range.
pub type Absorb = unsafe fn(States, usize, &Block);

/// Defines an [`Absorb`] that adds each eight items to a register of sums.
macro_rules! absorb {
    ($name:ident, $level:ident, $zero:expr, |$sums:ident, $eight:ident| $add:expr) => {
        for_level! { $level
            unsafe fn $name(states: States, at: usize, block: &Block) {
                for row in 0..block.rows {
                    let items = block.items.below(row);
                    let ahead = items.ahead.map_or(0, |own| own.base.addr().wrapping_sub(items.base.addr()) as isize);
                    // SAFETY: the block has this row.
                    let own = unsafe { slice::from_raw_parts(items.base.cast::<f16>(), block.width) };
                    let ((lines, rest), mut last) = (own.as_chunks::<32>(), [f16::ZERO; 32]);
                    last[..rest.len()].copy_from_slice(rest);
                    let mut sums = [$zero; 4];
                    let mut add_line = |line: [f16; 32]| {
                        for ($sums, eight) in sums.iter_mut().zip(cast::<_, [__m128i; 4]>(line)) {
                            let $eight = _mm256_cvtph_ps(eight);
                            *$sums = $add;
                        }
                    };
                    add_line(last);
                    for line in lines {
                        prefetch_stream(line, size_of_val(line), ahead);
                        add_line(*line);
                    }
                    // SAFETY: the registers hold `float64`, and the row has a state, of which these
                    // are the sum and any count.
                    unsafe {
                        let lanes = slice::from_raw_parts(sums.as_ptr().cast::<[f64; 4]>(), size_of_val(&sums) / 32);
                        let [a, b, c, d] = lanes.iter().fold([0.0; 4], |all, own| from_fn(|i| all[i] + own[i]));
                        *states.plane(0).cast::<f64>().add(at + row) += (a + b) + (c + d);
                        *states.plane(2).cast::<f64>().add(at + row) += block.width as f64;
                    }
                }
            }
        }
    };
}

absorb!(avx512, Avx512, _mm512_setzero_pd(), |sums, eight| _mm512_add_pd(
    *sums,
    _mm512_cvtps_pd(eight)
));
absorb!(avx2, Avx2, _mm256_setzero_pd(), |sums, eight| {
    let [low, high]: [__m128; 2] = cast(eight);
    _mm256_add_pd(*sums, _mm256_add_pd(_mm256_cvtps_pd(low), _mm256_cvtps_pd(high)))
});
