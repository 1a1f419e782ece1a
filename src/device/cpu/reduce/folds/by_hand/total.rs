//! A sum in each lane.

use super::super::super::super::bundle::{BLOCK, Bundle, sum_of};
use super::super::super::super::floats::Floats;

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
}
