//! The extreme of a row of floats, and where it is. Each lane notes the block of its own, so only one is searched.

use std::marker::PhantomData;

use super::super::super::super::bundle::{BLOCK, Bundle};
use super::super::super::super::floats::Floats;
use super::super::extreme::{ArgExtreme, Extreme, Ordered, Position};
use super::along::Along;
use super::halve;
use super::run::Run;
use crate::tensor::Element;

/// The extreme of each lane so far, which means nothing if it has had a NaN.
#[derive(Clone, Copy)]
pub struct Peak<V, const MAX: bool> {
    best: V,
    has_nan: V,
}

impl<V: Floats, const MAX: bool> Peak<V, MAX> {
    #[inline(always)]
    pub fn new(first: V) -> Self {
        Self { best: first, has_nan: first.where_nan() }
    }

    #[inline(always)]
    fn worst() -> V {
        V::splat(if MAX { f64::NEG_INFINITY } else { f64::INFINITY })
    }

    #[inline(always)]
    fn either(a: V, b: V) -> V {
        if MAX { a.max(b) } else { a.min(b) }
    }

    /// Gives where it has moved.
    #[inline(always)]
    pub fn add(&mut self, [a, b, c, d]: [V; BLOCK]) -> V {
        let (own, before) = (Self::either(Self::either(a, b), Self::either(c, d)), self.best);
        self.best = Self::either(own, before);
        self.has_nan = self.has_nan.or(a.either_is_nan(b).or(c.either_is_nan(d)));
        if MAX { own.exceeds(before) } else { before.exceeds(own) }
    }

    #[inline(always)]
    pub fn of_each_lane(self) -> V {
        self.has_nan.pick(V::splat(f64::NAN), self.best)
    }

    #[inline(always)]
    pub fn of_all_lanes(mut self) -> V::Number {
        let best = halve(self.best.numbers(), |a, b| if (a > b) == MAX { a } else { b });
        if self.has_nan.any() { f64::NAN.cast() } else { best }
    }
}

/// Only for items that are floats.
impl<T: Ordered, const MAX: bool> Along for Extreme<T, MAX> {
    type Lanes<V: Bundle> = Peak<V, MAX>;
    const MERGER: Self = Self(PhantomData);

    #[inline(always)]
    fn start<V: Bundle>(_: &Run<V>) -> Peak<V, MAX> {
        Peak::new(Peak::<V, MAX>::worst())
    }

    #[inline(always)]
    fn padding<V: Bundle>(_: &Peak<V, MAX>) -> V {
        Peak::<V, MAX>::worst()
    }

    #[inline(always)]
    fn add<V: Bundle>(peak: &mut Peak<V, MAX>, block: [V; BLOCK]) {
        peak.add(block);
    }

    #[inline(always)]
    fn state<V: Bundle>(peak: Peak<V, MAX>, _: &Run<V>) -> (T, u8) {
        (peak.of_all_lanes().cast(), 1)
    }
}

#[derive(Clone, Copy)]
pub struct Sighting<V, const MAX: bool> {
    peak: Peak<V, MAX>,
    /// The first block that had it, and the block that comes next.
    found: V,
    next: V,
}

/// Only for items that are floats.
impl<T: Ordered, const MAX: bool, P: Position> Along for ArgExtreme<T, MAX, P> {
    type Lanes<V: Bundle> = Sighting<V, MAX>;
    const MERGER: Self = Self(PhantomData);

    #[inline(always)]
    fn start<V: Bundle>(run: &Run<V>) -> Sighting<V, MAX> {
        Sighting { peak: Extreme::<T, MAX>::start(run), found: V::splat(0.0), next: V::splat(0.0) }
    }

    #[inline(always)]
    fn padding<V: Bundle>(_: &Sighting<V, MAX>) -> V {
        Peak::<V, MAX>::worst()
    }

    #[inline(always)]
    fn add<V: Bundle>(Sighting { peak, found, next }: &mut Sighting<V, MAX>, block: [V; BLOCK]) {
        // Blocks only grow.
        *found = next.and(peak.add(block)).max(*found);
        *next = *next + V::splat(1.0);
    }

    #[inline(always)]
    fn state<V: Bundle>(Sighting { peak, found, next }: Sighting<V, MAX>, run: &Run<V>) -> (T, P) {
        let (items, best) = (run.items(), peak.of_all_lanes());
        let at = if best.is_nan() {
            items.iter().position(|item| item.is_nan())
        } else {
            let mut found = peak.best.equals(V::splat(best.cast())).pick(found, next);
            let block: f64 = halve(found.numbers(), |a, b| if a < b { a } else { b }).cast();
            let first = block as usize * Run::<V>::BLOCK_ITEMS;
            items[first..].iter().position(|&item| item == best).map(|within| first + within)
        };
        let at = at.expect("the lanes have seen it");
        (items[at].cast(), (run.position + at as i64).cast())
    }
}
