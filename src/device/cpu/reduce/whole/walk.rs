//! The loop over a tile, which gives a formula the terms of eight results at a time.

use super::super::super::eight::{BLOCK, Eight, LANES, prefetch_block};
use super::super::super::real::ROUNDER;
use super::super::super::simd::prefetch;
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
    /// Dense `float32`, `float64` or `int64`, with room for a whole last eight.
    pub results: *mut u8,
    pub dtype: DType,
}

#[derive(Clone, Copy)]
pub struct Ahead {
    pub base: *const u8,
    pub step: usize,
    pub item_size: usize,
}

/// The terms of eight results, which a formula may go through more than once.
pub trait Terms<V: Eight> {
    fn len(&self) -> usize;
    fn first(&self) -> V;
    /// The terms from `at` on, of which there are so many `left`. The rest are `padding`.
    fn block(&mut self, at: usize, left: usize, padding: V) -> [V; BLOCK];

    #[inline(always)]
    fn blocks(&mut self, padding: V) -> Blocks<'_, V, Self> {
        Blocks { terms: self, at: 0, padding }
    }
}

pub struct Blocks<'a, V: Eight, T: ?Sized> {
    terms: &'a mut T,
    at: usize,
    padding: V,
}

impl<V: Eight, T: Terms<V>> Iterator for Blocks<'_, V, T> {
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

/// Eight rows that follow each other.
struct Rows {
    first: *const u8,
    len: usize,
    /// It moves on a little with each block, so that memory is busy through all of a formula's passes.
    ahead: *const u8,
    pace: usize,
}

impl<V: Eight> Terms<V> for Rows {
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

/// Eight neighbouring columns.
struct Columns {
    first: *const u8,
    len: usize,
    step: usize,
    ahead: Ahead,
}

impl Columns {
    #[inline(always)]
    fn term<V: Eight>(&self, at: usize) -> V {
        prefetch(self.ahead.base, (at * self.ahead.step) as isize);
        // SAFETY: `down_columns` may read eight items of each term.
        unsafe { Eight::load(self.first.add(at * self.step)) }
    }
}

impl<V: Eight> Terms<V> for Columns {
    #[inline(always)]
    fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn first(&self) -> V {
        self.term(0)
    }

    #[inline(always)]
    fn block(&mut self, at: usize, left: usize, padding: V) -> [V; BLOCK] {
        let a = self.term(at);
        if left >= BLOCK {
            return [a, self.term(at + 1), self.term(at + 2), self.term(at + 3)];
        }
        match left {
            3 => [a, self.term(at + 1), self.term(at + 2), padding],
            2 => [a, self.term(at + 1), padding, padding],
            _ => [a, padding, padding, padding],
        }
    }
}

/// The shortest lengths get loops of their own, in which a formula is straight-line code.
///
/// # Safety
/// The items can be read as far as if the tile ended with a whole eight and, along rows, a whole block.
#[inline(always)]
pub unsafe fn reduce<V: Eight, F: Formula, const ALONG_ROWS: bool>(formula: F, tile: &Slabs) {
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
unsafe fn along_rows<V: Eight, F: Formula>(formula: F, tile: Slabs) {
    let Slabs { items, slabs, terms: len, ahead, .. } = tile;
    let pace = LANES * len * ahead.step / (len.div_ceil(BLOCK) * F::passes::<V>());
    for eight in 0..slabs.div_ceil(LANES) {
        let skipped = eight * LANES * len;
        let first = items.wrapping_add(skipped * size_of::<V::Number>());
        let ahead = ahead.base.wrapping_add(skipped * ahead.step);
        let mut rows = Rows { first, len, ahead, pace };
        // SAFETY: as the tile says.
        unsafe { store::<V>(formula.of::<V>(&mut rows), &tile, eight * LANES) };
    }
}

#[inline(always)]
unsafe fn down_columns<V: Eight, F: Formula>(formula: F, tile: Slabs) {
    let Slabs { items, slabs, terms: len, width, step, ahead, .. } = tile;
    for slab in 0..slabs {
        for eight in 0..width.div_ceil(LANES) {
            let at = |step: usize, size: usize| slab * len * step + eight * LANES * size;
            let first = items.wrapping_add(at(step, size_of::<V::Number>()));
            let base = ahead.base.wrapping_add(at(ahead.step, ahead.item_size));
            let mut columns = Columns { first, len, step, ahead: Ahead { base, ..ahead } };
            // SAFETY: as the tile says. What lands past a slab's results is overwritten by the next.
            unsafe {
                store::<V>(formula.of::<V>(&mut columns), &tile, slab * width + eight * LANES)
            };
        }
    }
}

#[inline(always)]
unsafe fn store<V: Eight>(results: V::Wide, tile: &Slabs, at: usize) {
    #[inline(always)]
    unsafe fn put<T>(values: [T; LANES], first: *mut T) {
        prefetch(first, RESULTS_AHEAD);
        // SAFETY: as the caller promises.
        unsafe { first.cast::<[T; LANES]>().write(values) }
    }
    let integer = |x: f64| (x + ROUNDER).to_bits().wrapping_sub(ROUNDER.to_bits());
    // SAFETY: as the caller promises.
    unsafe {
        match tile.dtype {
            DType::F32 => put(results.map(f64::cast::<f32>), tile.results.cast::<f32>().add(at)),
            DType::F64 => put(results.map(|x| x), tile.results.cast::<f64>().add(at)),
            _ => put(results.map(integer), tile.results.cast::<u64>().add(at)),
        }
    }
}
