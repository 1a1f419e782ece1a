//! The loop over a tile, which gives a formula the terms of a bundle of results at a time.

use super::super::super::bundle::{BLOCK, Bundle, four_rows, prefetch_block};
use super::super::super::floats::Floats;
use super::super::super::real::ROUNDER;
use super::super::super::simd::{prefetch, prefetch_span};
use super::formulas::Formula;
use crate::tensor::{DType, Element};

/// How far ahead of the results to prefetch.
const RESULTS_AHEAD: isize = 1024;

/// Items of shape `[slabs, terms, width]`, to be reduced along the middle axis. Distances are in bytes.
#[derive(Clone, Copy)]
pub struct Slabs {
    pub items: *const u8,
    pub slabs: usize,
    pub terms: usize,
    pub width: usize,
    /// From one term to the next. A slab follows the last term of the one before.
    pub step: usize,
    /// What to prefetch: the same tile where it comes from, but further on.
    pub ahead: Ahead,
    /// Dense `float32`, `float64` or `int64`, with room for a whole last bundle.
    pub results: *mut u8,
    pub dtype: DType,
}

/// Where prefetching starts, and how far it moves with each slab, each bundle of a slab and each term.
#[derive(Clone, Copy)]
pub struct Ahead {
    pub base: *const u8,
    pub steps: [usize; 3],
}

/// The terms of a bundle of results, which a formula may go through more than once.
pub trait Terms<V: Bundle> {
    fn len(&self) -> usize;
    fn first(&self) -> V;
    /// The terms from `at` on, of which there are so many `left`. The rest are `padding`.
    fn block(&mut self, at: usize, left: usize, padding: V) -> [V; BLOCK];

    #[inline(always)]
    fn blocks(&mut self, padding: V) -> Blocks<'_, V, Self> {
        Blocks { terms: self, at: 0, padding }
    }
}

pub struct Blocks<'a, V: Bundle, T: ?Sized> {
    terms: &'a mut T,
    at: usize,
    padding: V,
}

impl<V: Bundle, T: Terms<V>> Iterator for Blocks<'_, V, T> {
    type Item = [V; BLOCK];

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let at = self.at;
        if at >= self.terms.len() {
            return None;
        }
        self.at += BLOCK;
        Some(self.terms.block(at, self.terms.len() - at, self.padding))
    }
}

/// Rows that follow each other, one for each lane.
struct Rows {
    first: *const u8,
    len: usize,
    /// It moves on a little with each block, so that memory is busy through all of a formula's passes.
    ahead: *const u8,
    pace: usize,
}

impl<V: Bundle> Terms<V> for Rows {
    #[inline(always)]
    fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn first(&self) -> V {
        // SAFETY: as for `block`.
        unsafe { V::load_across(self.first, self.len * size_of::<V::Number>())[0] }
    }

    #[inline(always)]
    fn block(&mut self, at: usize, left: usize, padding: V) -> [V; BLOCK] {
        let size = size_of::<V::Number>();
        prefetch_block::<V>(self.ahead);
        self.ahead = self.ahead.wrapping_add(self.pace);
        // SAFETY: `along_rows` may read whole blocks.
        let [a, b, c, d] = unsafe { V::load_across(self.first.add(at * size), self.len * size) };
        if left >= BLOCK {
            return [a, b, c, d];
        }
        match left {
            3 => [a, b, c, padding],
            2 => [a, b, padding, padding],
            _ => [a, padding, padding, padding],
        }
    }
}

/// Neighbouring columns, one for each lane.
struct Columns {
    len: usize,
    /// Each is where the first term is, and the step to the next.
    items: (*const u8, usize),
    ahead: (*const u8, usize),
}

impl<V: Bundle> Terms<V> for Columns {
    #[inline(always)]
    fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn first(&self) -> V {
        // SAFETY: as for `block`.
        unsafe { V::load(self.items.0) }
    }

    #[inline(always)]
    fn block(&mut self, at: usize, left: usize, padding: V) -> [V; BLOCK] {
        let items = four_rows(self.items.0, self.items.1, at);
        let ahead = four_rows(self.ahead.0, self.ahead.1, at);
        let term = |turn: usize| {
            prefetch(ahead[turn], 0);
            // SAFETY: `down_columns` may read a bundle of each term.
            unsafe { V::load(items[turn]) }
        };
        let a = term(0);
        if left >= BLOCK {
            return [a, term(1), term(2), term(3)];
        }
        match left {
            3 => [a, term(1), term(2), padding],
            2 => [a, term(1), padding, padding],
            _ => [a, padding, padding, padding],
        }
    }
}

/// The shortest lengths get loops of their own, in which a formula is straight-line code.
///
/// # Safety
/// The items can be read as far as if the tile ended with a whole bundle and, along rows, a whole block.
#[inline(always)]
pub unsafe fn reduce<V: Bundle, F: Formula, const ALONG_ROWS: bool>(formula: F, tile: &Slabs) {
    macro_rules! with {
        ($terms:expr) => {{
            let tile = Slabs { terms: $terms, ..*tile };
            // SAFETY: as the caller promises.
            unsafe {
                if ALONG_ROWS {
                    along_rows::<V, F>(formula, tile)
                } else {
                    down_columns::<V, F>(formula, tile)
                }
            }
        }};
    }
    if const { align_of::<V>() < 32 } {
        // The baseline is not worth the time to compile them.
        return with!(tile.terms);
    }
    match tile.terms {
        2 => with!(2),
        3 => with!(3),
        4 => with!(4),
        terms => with!(terms),
    }
}

#[inline(always)]
unsafe fn along_rows<V: Bundle, F: Formula>(formula: F, tile: Slabs) {
    let Slabs { items, slabs, terms: len, ahead, .. } = tile;
    let pace = V::LANES * ahead.steps[0] / (len.div_ceil(BLOCK) * F::passes::<V>());
    for bundle in 0..slabs.div_ceil(V::LANES) {
        let skipped = bundle * V::LANES * len;
        let first = items.wrapping_add(skipped * size_of::<V::Number>());
        let ahead = ahead.base.wrapping_add(bundle * V::LANES * ahead.steps[0]);
        let mut rows = Rows { first, len, ahead, pace };
        // SAFETY: as the tile says.
        unsafe { store::<V>(formula.of::<V>(&mut rows), &tile, bundle * V::LANES) };
    }
}

#[inline(always)]
unsafe fn down_columns<V: Bundle, F: Formula>(formula: F, tile: Slabs) {
    let Slabs { items, slabs, terms: len, width, step, ahead, .. } = tile;
    let (mut slab, mut column, mut passed) = (0, 0, 0);
    // One loop, for which the compiler keeps fewer counters than for two.
    while slab < slabs {
        let first = items.wrapping_add(slab * len * step + column * size_of::<V::Number>());
        let wanted = ahead.base.wrapping_add(slab * ahead.steps[0] + passed);
        let mut columns = Columns { len, items: (first, step), ahead: (wanted, ahead.steps[2]) };
        // SAFETY: as the tile says. What lands past a slab's results is overwritten by the next.
        unsafe { store::<V>(formula.of::<V>(&mut columns), &tile, slab * width + column) };
        (column, passed) = (column + V::LANES, passed + ahead.steps[1]);
        if column >= width {
            (slab, column, passed) = (slab + 1, 0, 0);
        }
    }
}

#[inline(always)]
unsafe fn store<V: Bundle>(results: V::Wide, tile: &Slabs, at: usize) {
    #[inline(always)]
    unsafe fn put<W: Floats, T>(mut values: W, first: *mut T, convert: impl Fn(W::Number) -> T) {
        prefetch_span(first, W::LANES * size_of::<T>(), RESULTS_AHEAD);
        for (lane, value) in values.numbers().iter().enumerate() {
            // SAFETY: as the caller promises.
            unsafe { first.add(lane).write(convert(*value)) };
        }
    }
    let integer = |x: f64| (x + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits());
    // SAFETY: as the caller promises.
    unsafe {
        match tile.dtype {
            DType::F32 => put(results, tile.results.cast::<f32>().add(at), f64::cast),
            DType::F64 => put(results, tile.results.cast::<f64>().add(at), |x| x),
            _ => put(results, tile.results.cast::<u64>().add(at), integer),
        }
    }
}
