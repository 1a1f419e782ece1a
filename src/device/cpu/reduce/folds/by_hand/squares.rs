//! The squares of `float64` along rows. Nearly all need no scaling, and then take only one pass.

use std::marker::PhantomData;

use super::super::super::super::bundle::{BLOCK, Bundle, each};
use super::super::super::super::floats::Floats;
use super::super::norm::{LEAST_SCALE, Squares};
use super::super::two_to;
use super::along::Along;
use super::halve;
use super::run::Run;
use super::total::Total;
use crate::tensor::Element;

/// In a sum within so many powers of two of 1, no square that matters has left the range.
const SAFE_EXPONENT: i64 = 800;

#[inline(always)]
fn exponent(value: f64) -> i64 {
    (value.abs().to_bits() >> 52) as i64 - 1023
}

/// Only for `float64` items.
impl<T: Element> Along for Squares<T> {
    type Lanes<V: Bundle> = Total<V>;
    const MERGER: Self = Self { root: false, item: PhantomData };
    /// They stay in cache for a second pass.
    const MOST_ITEMS: usize = 2048;

    #[inline(always)]
    fn start<V: Bundle>(_: &Run<V>) -> Total<V> {
        Total::new()
    }

    #[inline(always)]
    fn padding<V: Bundle>(_: &Total<V>) -> V {
        V::splat(0.0)
    }

    #[inline(always)]
    fn add<V: Bundle>(total: &mut Total<V>, block: [V; BLOCK]) {
        total.add_squares(each!(block, |x| x.widen()));
    }

    #[inline(always)]
    fn state<V: Bundle>(total: Total<V>, run: &Run<V>) -> Self::State {
        let (sum, lost) = total.of_all_lanes();
        if exponent(sum).abs() <= SAFE_EXPONENT {
            let scale = exponent(sum) / 2;
            return (sum * two_to(-2 * scale), lost * two_to(-2 * scale), scale);
        }
        let (mut largest, last) = (V::splat(0.0), run.last(V::splat(0.0)));
        for index in 0..run.blocks() + 1 {
            for item in run.block_or(index, last) {
                largest = largest.max(item.and(V::splat(f64::INFINITY)));
            }
        }
        let scale = exponent(halve(largest.widen().numbers(), f64::max)).clamp(LEAST_SCALE, 1022);
        let (mut total, factor) = (Total::new(), V::splat(two_to(-scale)));
        for index in 0..run.blocks() + 1 {
            Self::add(&mut total, each!(run.block_or(index, last), |x| x * factor));
        }
        let (sum, lost) = total.of_all_lanes();
        (sum, lost, scale)
    }
}
