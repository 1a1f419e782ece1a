//! Variances from the distances to a centre, whose squares are fused with their sum.

use super::super::super::super::bundle::{BLOCK, Bundle, each, sum_of};
use super::super::super::super::floats::{Floats, Wide};
use super::super::super::fold::Fold;
use super::super::moments::{ShortVariance, deviations, merged_moments};
use super::super::variance::{Variance, merged};
use super::along::Along;
use super::down::Down;
use super::halve;
use super::run::Run;
use crate::tensor::{DType, Element};

#[derive(Clone, Copy)]
pub struct Moments<W> {
    minus_centre: W,
    sum: W,
    squares: W,
}

impl<W: Wide> Moments<W> {
    #[inline(always)]
    fn around(centre: W) -> Self {
        Self { minus_centre: negated(centre), sum: W::splat(0.0), squares: W::splat(0.0) }
    }

    #[inline(always)]
    fn add(&mut self, items: W) {
        let distance = items.add_on_multiplier(self.minus_centre);
        (self.sum, self.squares) =
            (self.sum + distance, distance.times_plus(distance, self.squares));
    }

    #[inline(always)]
    fn add_block<V: Bundle<Wide = W>>(&mut self, block: [V; BLOCK]) {
        let [a, b, c, d] = each!(block, |x| match V::IS_WIDE {
            true => x.widen() + self.minus_centre,
            false => x.widen().add_on_multiplier(self.minus_centre),
        });
        self.sum = self.sum + sum_of([a, b, c, d]);
        self.squares = self.squares + (a.times_plus(a, b * b) + c.times_plus(c, d * d));
    }

    /// Of lanes that share it.
    #[inline(always)]
    fn centre(mut self) -> f64 {
        -self.minus_centre.numbers()[0]
    }

    /// That, and the sum and the squares of all of them.
    #[inline(always)]
    fn totals(mut self) -> [f64; 3] {
        let add = |a, b| a + b;
        [self.centre(), halve(self.sum.numbers(), add), halve(self.squares.numbers(), add)]
    }
}

#[inline(always)]
fn negated<W: Floats>(value: W) -> W {
    W::splat(-0.0) - value
}

/// A variance, as a state is made from a count, a centre, and the sums of the distances and of their squares.
pub trait OfMoments: Fold<State = (f64, f64, f64, f64)> {
    const ANY: Self;
    const RUN_ITEMS: usize;

    fn state_of<W: Wide>(count: f64, moments: [W; 3]) -> (W, W, W, W);
    fn merged<W: Wide>(a: (W, W, W, W), b: (W, W, W, W)) -> (W, W, W, W);
}

impl OfMoments for ShortVariance {
    const ANY: Self = Self(Variance::ANY);
    const RUN_ITEMS: usize = Self::MOST_TERMS;

    #[inline(always)]
    fn state_of<W: Wide>(count: f64, [centre, sum, squares]: [W; 3]) -> (W, W, W, W) {
        (W::splat(count), centre, sum, squares)
    }

    #[inline(always)]
    fn merged<W: Wide>(a: (W, W, W, W), b: (W, W, W, W)) -> (W, W, W, W) {
        merged_moments(a, b)
    }
}

impl<T: Element> OfMoments for Variance<T> {
    const ANY: Self = Self::new(0.0, false, false);
    /// A lane of `float64` items has no bits to spare, and so adds only 16 blocks.
    const RUN_ITEMS: usize = if matches!(T::DTYPE, DType::F64) { 512 } else { 4096 };

    #[inline(always)]
    fn state_of<W: Wide>(count: f64, [centre, sum, squares]: [W; 3]) -> (W, W, W, W) {
        let (count, share) = (W::splat(count), W::splat(1.0 / count));
        let mean = sum * share;
        let deviations = match T::DTYPE {
            // Infinite squares stay so.
            DType::F64 => W::splat(0.0).max(squares - (mean * sum).min(W::splat(f64::MAX))),
            _ => deviations(
                count,
                sum,
                squares,
                #[inline(always)]
                |own| own * share,
            ),
        };
        (count, centre, mean, deviations)
    }

    #[inline(always)]
    fn merged<W: Wide>(a: (W, W, W, W), b: (W, W, W, W)) -> (W, W, W, W) {
        merged(a, b)
    }
}

impl<F: OfMoments> Along for F {
    type Lanes<V: Bundle> = Moments<V::Wide>;
    const MERGER: Self = F::ANY;
    const MOST_ITEMS: usize = F::RUN_ITEMS;

    /// The centre of `float64` items has to be near their mean, as that of the first block nearly always is.
    #[inline(always)]
    fn start<V: Bundle>(run: &Run<V>) -> Self::Lanes<V> {
        let mut lanes = Moments::around(Floats::splat(run.items()[0].cast()));
        if !V::IS_WIDE || run.blocks() == 0 {
            return lanes;
        }
        // SAFETY: the block is whole.
        lanes.add_block(unsafe { run.block(0) });
        let [first, sum, _] = lanes.totals();
        Moments::around(Floats::splat(first + sum / Run::<V>::BLOCK_ITEMS as f64))
    }

    #[inline(always)]
    fn padding<V: Bundle>(lanes: &Self::Lanes<V>) -> V {
        V::splat(lanes.centre())
    }

    #[inline(always)]
    fn add<V: Bundle>(lanes: &mut Self::Lanes<V>, block: [V; BLOCK]) {
        lanes.add_block(block);
    }

    #[inline(always)]
    fn state<V: Bundle>(lanes: Self::Lanes<V>, run: &Run<V>) -> Self::State {
        let (count, [mut centre, mut sum, mut squares]) = (run.len as f64, lanes.totals());
        // Otherwise taking the mean's share from the squares would cost over a third of a bit.
        let is_near = sum / count * sum <= squares * 0.2 && squares.is_finite();
        if V::IS_WIDE && !is_near {
            let again = Moments::around(Floats::splat(centre + sum / count));
            [centre, sum, squares] = Self::add_rest(again, run, 0).totals();
        }
        F::state_of(count, [centre, sum, squares])
    }
}

impl<F: OfMoments> Down for F {
    type Tally<W: Wide> = Moments<W>;

    #[inline(always)]
    fn start<W: Wide>(first: W) -> Moments<W> {
        Moments::around(first)
    }

    #[inline(always)]
    fn add<W: Wide>(mut tally: Moments<W>, rows: usize, items: impl Fn(usize) -> W) -> Moments<W> {
        for row in 0..rows {
            tally.add(items(row));
        }
        tally
    }

    #[inline(always)]
    fn merge_tally<W: Wide>(state: [W; 4], tally: Moments<W>, rows: f64) -> [W; 4] {
        let Moments { minus_centre, sum, squares } = tally;
        F::merged(state.into(), F::state_of(rows, [negated(minus_centre), sum, squares])).into()
    }
}
