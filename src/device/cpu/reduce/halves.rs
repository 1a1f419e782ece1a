//! Sums rows of `float16` where they lie. The compiler cannot vectorise their conversion, and a
//! stage would cost more than the additions do.

use std::arch::x86_64::*;

use half::f16;

use super::super::simd::{for_level, prefetch};
use super::block::Block;
use super::lanes::States;
use crate::program::{Fold, Reduce};
use crate::tensor::DType;

/// Whether [`absorb`] can stand in for the step's fold.
pub fn suits(step: &Reduce) -> bool {
    let method = step.method;
    matches!(method.fold, Fold::Sum | Fold::Mean)
        && [method.input, method.output] == [DType::F16; 2]
        && !(method.skip_nan || method.magnitude || step.mask.is_some())
}

for_level! { Avx2
    /// As `LaneFold::absorb_along`, for the states of a `PlainSum` or a `Sum`. They need no compensation, since
    /// `float64` adds these exactly far beyond their own range.
    pub unsafe fn absorb(states: States, at: usize, block: &Block) {
        for row in 0..block.rows {
            let items = block.items.below(row);
            let ahead = items.ahead.map_or(items.base, |ahead| ahead.base);
            // SAFETY: the block has this row.
            let row_items = unsafe { std::slice::from_raw_parts(items.base.cast::<f16>(), block.width) };
            let (lines, rest) = row_items.as_chunks::<32>();
            let mut last = [f16::ZERO; 32];
            last[..rest.len()].copy_from_slice(rest);
            let mut sums = add_line([_mm256_setzero_pd(); 4], last);
            for (index, &line) in lines.iter().enumerate() {
                prefetch(ahead, (index * size_of_val(&line)) as isize);
                sums = add_line(sums, line);
            }
            let total = _mm256_add_pd(_mm256_add_pd(sums[0], sums[1]), _mm256_add_pd(sums[2], sums[3]));
            let [a, b, c, d]: [f64; 4] = bytemuck::cast(total);
            // SAFETY: the row has a state, of which these are the sum and any count.
            unsafe {
                *states.plane(0).cast::<f64>().add(at + row) += (a + b) + (c + d);
                *states.plane(2).cast::<f64>().add(at + row) += block.width as f64;
            }
        }
    }

    #[inline]
    fn add_line(mut sums: [__m256d; 4], line: [f16; 32]) -> [__m256d; 4] {
        let eights: [__m128i; 4] = bytemuck::cast(line);
        for (sum, eight) in sums.iter_mut().zip(eights) {
            let [low, high]: [__m128; 2] = bytemuck::cast(_mm256_cvtph_ps(eight));
            *sum = _mm256_add_pd(*sum, _mm256_add_pd(_mm256_cvtps_pd(low), _mm256_cvtps_pd(high)));
        }
        sums
    }
}
