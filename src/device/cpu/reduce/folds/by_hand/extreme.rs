//! The extreme of a row of floats, and where it is. Each lane notes the block of its own, so only one is searched.

use std::marker::PhantomData;

use super::super::super::super::bundle::{BLOCK, Bundle};
use super::super::super::super::floats::Floats;
use super::super::extreme::{ArgExtreme, Extreme, Ordered, Position};
use super::along::Along;
use super::halve;
use super::run::Run;
use crate::tensor::Element;

#[derive(Clone, Copy)]
pub struct Bests<V> {
    best: V,
    /// The first block that had it, and the block that comes next.
    found: V,
    next: V,
    has_nan: V,
}

impl<V: Floats> Bests<V> {
    #[inline(always)]
    fn of_all<const MAX: bool>(mut self) -> V::Number {
        halve(self.best.numbers(), |a, b| if (a > b) == MAX { a } else { b })
    }
}

#[inline(always)]
fn worst<V: Floats, const MAX: bool>() -> V {
    V::splat(if MAX { f64::NEG_INFINITY } else { f64::INFINITY })
}

#[inline(always)]
fn better<V: Floats, const MAX: bool>(a: V, b: V) -> V {
    if MAX { a.max(b) } else { a.min(b) }
}

/// Only for items that are floats.
impl<T: Ordered, const MAX: bool, P: Position> Along for ArgExtreme<T, MAX, P> {
    type Lanes<V: Bundle> = Bests<V>;
    const MERGER: Self = Self(PhantomData);

    #[inline(always)]
    fn start<V: Bundle>(_: &Run<V>) -> Bests<V> {
        let zero = V::splat(0.0);
        Bests { best: worst::<V, MAX>(), found: zero, next: zero, has_nan: zero }
    }

    #[inline(always)]
    fn padding<V: Bundle>(_: &Bests<V>) -> V {
        worst::<V, MAX>()
    }

    #[inline(always)]
    fn add<V: Bundle>(lanes: &mut Bests<V>, [a, b, c, d]: [V; BLOCK]) {
        let own = better::<V, MAX>(better::<V, MAX>(a, b), better::<V, MAX>(c, d));
        let wins = if MAX { own.exceeds(lanes.best) } else { lanes.best.exceeds(own) };
        *lanes = Bests {
            best: better::<V, MAX>(own, lanes.best),
            // Blocks only grow.
            found: lanes.next.and(wins).max(lanes.found),
            next: lanes.next + V::splat(1.0),
            has_nan: lanes.has_nan.or(a.either_is_nan(b).or(c.either_is_nan(d))),
        };
    }

    #[inline(always)]
    fn state<V: Bundle>(lanes: Bests<V>, run: &Run<V>) -> (T, P) {
        let items = run.items();
        let at = if lanes.has_nan.any() {
            items.iter().position(|item| item.is_nan())
        } else {
            let best = lanes.of_all::<MAX>();
            let mut found = lanes.best.equals(V::splat(best.cast())).pick(lanes.found, lanes.next);
            let block: f64 = halve(found.numbers(), |a, b| if a < b { a } else { b }).cast();
            let first = block as usize * Run::<V>::BLOCK_ITEMS;
            items[first..].iter().position(|&item| item == best).map(|within| first + within)
        };
        let at = at.expect("the lanes have seen it");
        (items[at].cast(), (run.position + at as i64).cast())
    }
}

/// Only for items that are floats.
impl<T: Ordered, const MAX: bool> Along for Extreme<T, MAX> {
    type Lanes<V: Bundle> = Bests<V>;
    const MERGER: Self = Self(PhantomData);

    #[inline(always)]
    fn start<V: Bundle>(run: &Run<V>) -> Bests<V> {
        ArgExtreme::<T, MAX>::start(run)
    }

    #[inline(always)]
    fn padding<V: Bundle>(_: &Bests<V>) -> V {
        worst::<V, MAX>()
    }

    #[inline(always)]
    fn add<V: Bundle>(lanes: &mut Bests<V>, block: [V; BLOCK]) {
        ArgExtreme::<T, MAX>::add(lanes, block);
    }

    #[inline(always)]
    fn state<V: Bundle>(lanes: Bests<V>, _: &Run<V>) -> (T, u8) {
        let best = lanes.of_all::<MAX>();
        (if lanes.has_nan.any() { T::NONE } else { best.cast() }, 1)
    }
}
