//! Where the extreme of a row of floats is. Each lane notes the block of its own, so only one block is searched.

use std::marker::PhantomData;

use super::super::super::super::bundle::{BLOCK, Bundle};
use super::super::super::super::floats::Floats;
use super::super::extreme::{ArgExtreme, Ordered, Position};
use super::along::Along;
use super::halve;
use super::run::Run;
use crate::tensor::Element;

#[derive(Clone, Copy)]
pub struct Leaders<V> {
    best: V,
    /// The first block that had it, and the block that comes next.
    found: V,
    next: V,
    has_nan: V,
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
    type Lanes<V: Bundle> = Leaders<V>;
    const MERGER: Self = Self(PhantomData);
    const MOST_ITEMS: usize = 1 << 20;

    #[inline(always)]
    fn start<V: Bundle>(_: &Run<V>) -> Leaders<V> {
        let zero = V::splat(0.0);
        Leaders { best: worst::<V, MAX>(), found: zero, next: zero, has_nan: zero }
    }

    #[inline(always)]
    fn padding<V: Bundle>(_: &Leaders<V>) -> V {
        worst::<V, MAX>()
    }

    #[inline(always)]
    fn add<V: Bundle>(lanes: &mut Leaders<V>, [a, b, c, d]: [V; BLOCK]) {
        let own = better::<V, MAX>(better::<V, MAX>(a, b), better::<V, MAX>(c, d));
        let wins = if MAX { own.exceeds(lanes.best) } else { lanes.best.exceeds(own) };
        *lanes = Leaders {
            best: better::<V, MAX>(own, lanes.best),
            // Blocks only grow.
            found: lanes.next.and(wins).max(lanes.found),
            next: lanes.next + V::splat(1.0),
            has_nan: lanes.has_nan.or(a.either_is_nan(b).or(c.either_is_nan(d))),
        };
    }

    #[inline(always)]
    fn state<V: Bundle>(lanes: Leaders<V>, run: &Run<V>) -> (T, P) {
        let items = run.items();
        let at = if lanes.has_nan.any() {
            items.iter().position(|item| item.is_nan())
        } else {
            let best = halve({ lanes.best }.numbers(), |a, b| if (a > b) == MAX { a } else { b });
            let mut found = lanes.best.equals(V::splat(best.cast())).pick(lanes.found, lanes.next);
            let block: f64 = halve(found.numbers(), |a, b| if a < b { a } else { b }).cast();
            let first = block as usize * Run::<V>::BLOCK_ITEMS;
            items[first..].iter().position(|&item| item == best).map(|within| first + within)
        };
        let at = at.expect("the lanes have seen it");
        (items[at].cast(), (run.position + at as i64).cast())
    }
}
