//! A sum in each lane, and its loop along rows of `float64`.

use std::array::from_fn;

use super::super::super::super::bundle::{BLOCK, Bundle, each, sum_of};
use super::super::super::super::floats::Floats;
use super::super::sum::{PlainSum, add_compensated};
use super::along::Along;
use super::halve;
use super::run::Run;

/// A sum in `float64`, and what rounding took from it if the items leave it no room.
#[derive(Clone, Copy)]
pub struct Total<V: Bundle> {
    pub sum: V::Wide,
    pub lost: V::Wide,
}

impl<V: Bundle> Total<V> {
    #[inline(always)]
    pub fn new() -> Self {
        Self { sum: Floats::splat(0.0), lost: Floats::splat(0.0) }
    }

    #[inline(always)]
    pub fn add(&mut self, block: [V::Wide; BLOCK]) {
        let (before, more) = (self.sum, sum_of(block));
        self.sum = before + more;
        if V::IS_WIDE {
            let taken = self.sum - before;
            self.lost = self.lost + ((before - (self.sum - taken)) + (more - taken));
        }
    }

    #[inline(always)]
    pub fn add_squares(&mut self, [a, b, c, d]: [V::Wide; BLOCK]) {
        self.add([a * a, b * b, c * c, d * d]);
    }

    #[inline(always)]
    pub fn value(&self) -> V::Wide {
        if V::IS_WIDE { self.sum + self.lost.without(self.lost.where_nan()) } else { self.sum }
    }

    /// The sum of eight lanes, and what rounding took from it.
    #[inline(always)]
    pub fn of_all_lanes(mut self) -> (f64, f64) {
        let (sums, losses) = (self.sum.numbers(), self.lost.numbers());
        halve(&mut from_fn::<_, 8, _>(|lane| (sums[lane], losses[lane])), add_compensated)
    }
}

impl Along for PlainSum<f64> {
    type Lanes<V: Bundle> = Total<V>;
    const MERGER: Self = Self::new(None);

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
        total.add(each!(block, |x| x.widen()));
    }

    #[inline(always)]
    fn state<V: Bundle>(total: Total<V>, _: &Run<V>) -> (f64, f64) {
        total.of_all_lanes()
    }
}
