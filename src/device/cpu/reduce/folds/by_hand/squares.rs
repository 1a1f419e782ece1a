//! The squares of `float64` along rows. Nearly all need no scaling, and then take only one pass.

use std::array::from_fn;

use super::super::super::super::Simd;
use super::super::super::super::bundle::{Bundle, each, for_bundles};
use super::super::super::super::floats::Floats;
use super::super::super::block::Block;
use super::super::super::fold::{Fold, HandLoop};
use super::super::super::lanes::States;
use super::super::norm::{LEAST_SCALE, Squares};
use super::super::{add_compensated, two_to};
use super::total::Total;
use super::{Run, halve};

/// They stay in the first-level cache for a second pass.
const RUN_ITEMS: usize = 2048;
/// In a sum within so many powers of two of 1, no square that matters has left the range.
const SAFE_EXPONENT: i64 = 800;

pub fn along(simd: Simd) -> HandLoop {
    let [_, wide]: [HandLoop; 2] = for_bundles!(simd, leaf =
        unsafe fn leaf<V: Bundle>(states: States, at: usize, block: &Block) {
            // SAFETY: as the caller of a `HandLoop` promises.
            unsafe { along_rows::<V::Doubles>(states, at, block) }
        }
    );
    wide
}

#[inline(always)]
fn exponent(value: f64) -> i64 {
    (value.abs().to_bits() >> 52) as i64 - 1023
}

#[inline(always)]
unsafe fn along_rows<V: Bundle>(states: States, at: usize, block: &Block) {
    let fold = Squares::<f64> { root: false, item: std::marker::PhantomData };
    for row in 0..block.rows {
        // SAFETY: the row has at least a bundle, and a state.
        unsafe {
            let [sum, lost] = [0, 1].map(|field| states.plane(field).cast::<f64>().add(at + row));
            let scale = states.plane(2).cast::<i64>().add(at + row);
            for start in (0..block.width).step_by(RUN_ITEMS) {
                let end = block.width.min(start + RUN_ITEMS);
                let own = state_of(&Run::<V>::new(block.items.below(row), start, end, 0.0));
                (*sum, *lost, *scale) = fold.merge((*sum, *lost, *scale), own);
            }
        }
    }
}

#[inline(always)]
fn state_of<V: Bundle>(run: &Run<V>) -> (f64, f64, i64) {
    let (sum, lost) = squares(run, 0);
    if exponent(sum).abs() <= SAFE_EXPONENT {
        let scale = exponent(sum) / 2;
        return (sum * two_to(-2 * scale), lost * two_to(-2 * scale), scale);
    }
    let mut largest = V::splat(0.0);
    for index in 0..run.blocks + 1 {
        for item in run.block_or_last(index) {
            largest = largest.max(item.and(V::splat(f64::INFINITY)));
        }
    }
    let scale = exponent(halve(largest.widen().numbers(), f64::max)).clamp(LEAST_SCALE, 1022);
    let (sum, lost) = squares(run, scale);
    (sum, lost, scale)
}

/// The sum of the squares of `x / 2^scale`, and what rounding took from it.
#[inline(always)]
fn squares<V: Bundle>(run: &Run<V>, scale: i64) -> (f64, f64) {
    let (mut total, factor) = (Total::<V>::new(), V::Wide::splat(two_to(-scale)));
    for index in 0..run.blocks + 1 {
        run.prefetch(index);
        total.add_squares(each!(run.block_or_last(index), |x| x.widen() * factor));
    }
    let (sums, losses) = (total.sum.numbers(), total.lost.numbers());
    halve(&mut from_fn::<_, 8, _>(|lane| (sums[lane], losses[lane])), add_compensated)
}
