//! The exponentials of a `logsumexp`'s terms, below a peak in each lane.

use super::super::super::super::bundle::{BLOCK, Bundle, each, sum_of};
use super::super::super::super::floats::{Floats, Several};
use super::super::exp::{growth, reduced};

/// How many terms of each lane equal its peak, and the sum of the others' scaled exponentials below it.
pub struct Shares<V: Bundle> {
    peak: V,
    pub ties: V,
    pub rest: V::Wide,
    /// Then the errors of adding a block in its own precision cancel.
    terms_are_many: bool,
}

impl<V: Bundle> Shares<V> {
    #[inline(always)]
    pub fn new(peak: V, terms: usize) -> Self {
        Self { peak, ties: V::splat(0.0), rest: Floats::splat(0.0), terms_are_many: terms >= 80 }
    }

    #[inline(always)]
    pub fn add(&mut self, block: [V; BLOCK]) {
        let halfway = Halfway::of(self.distances(block));
        self.add_powers(halfway.powers());
    }

    /// Counts the ties. Those become NaN, whose power is zero.
    #[inline(always)]
    pub fn distances(&mut self, block: [V; BLOCK]) -> [V; BLOCK] {
        let peak = self.peak;
        self.ties = self.ties + sum_of(each!(block, |x| x.equals(peak).and(V::splat(1.0))));
        each!(block, |x| (x - peak).or(x.equals(peak)))
    }

    /// The same, where so few blocks have a tie that a branch pays.
    #[inline(always)]
    pub fn distances_of_many(&mut self, block: [V; BLOCK]) -> [V; BLOCK] {
        let ([a, b, c, d], peak) = (block, self.peak);
        match a.max(b).max(c.max(d)).equals(peak).any() {
            true => self.distances(block),
            false => each!(block, |x| x - peak),
        }
    }

    #[inline(always)]
    pub fn add_powers(&mut self, powers: [V; BLOCK]) {
        self.rest = self.rest
            + match self.terms_are_many {
                true => sum_of(powers).widen(),
                false => sum_of(each!(powers, |x| x.widen())),
            };
    }
}

/// A block whose exponentials have been [`reduced`]. With a loop for each half of the work, the chains of
/// steps are short enough for their turns to overlap.
#[derive(Clone, Copy)]
pub struct Halfway<V> {
    units: [V; BLOCK],
    rests: [V; BLOCK],
}

// Four registers at a time hide the latency, and leave room for what each needs.
impl<V: Bundle> Halfway<V> {
    #[inline(always)]
    pub fn of([a, b, c, d]: [V; BLOCK]) -> Self {
        if V::IS_ONE_REGISTER {
            let (Several(units), Several(rests)) = reduced(Several([a, b, c, d]));
            return Self { units, rests };
        }
        let (Several([a, b]), Several([e, f])) = reduced(Several([a, b]));
        let (Several([c, d]), Several([g, h])) = reduced(Several([c, d]));
        Self { units: [a, b, c, d], rests: [e, f, g, h] }
    }

    #[inline(always)]
    pub fn powers(&self) -> [V; BLOCK] {
        let Self { units, rests } = self;
        if V::IS_ONE_REGISTER {
            return growth(Several(*rests)).times_plus(Several(*units), Several(*units)).0;
        }
        let [mut a, mut b, mut c, mut d] = *rests;
        [a, b] = growth(Several([a, b])).0;
        [a, b] = [a.times_plus(units[0], units[0]), b.times_plus(units[1], units[1])];
        [c, d] = growth(Several([c, d])).0;
        [a, b, c.times_plus(units[2], units[2]), d.times_plus(units[3], units[3])]
    }
}
