//! The loop over a tile, which gives a formula the terms of a bundle of results at a time.

use super::super::super::bundle::{BLOCK, Bundle, four_rows, prefetch_block};
use super::super::super::elementary::ROUNDER;
use super::super::super::floats::Floats;
use super::super::super::prefetch::{prefetch, prefetch_span};
use super::super::super::simd::CACHE_LINE;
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
    /// What to prefetch, unless all is in cache.
    pub ahead: Option<Ahead>,
    /// Dense. Those of a formula are `float32`, `float64` or `int64`, with room for a whole last bundle.
    pub results: *mut u8,
    pub dtype: DType,
}

/// The same tile where it comes from, but further on.
#[derive(Clone, Copy)]
pub struct Ahead {
    pub base: *const u8,
    pub step: usize,
    pub item_size: usize,
    /// Whether it is all of a stretch of memory. Otherwise each term is prefetched along its own row.
    pub is_stream: bool,
}

/// Prefetches a little of a stream with each block, so that memory is busy through all of a formula's passes.
struct Pace {
    first: *const u8,
    next: *const u8,
    bytes: usize,
    slab_bytes: usize,
}

impl Pace {
    /// For so many `slabs` to go by in so many `bundles`.
    #[inline(always)]
    fn new<V: Bundle, F: Formula>(tile: &Slabs, slabs: usize, bundles: usize) -> Self {
        let Some(Ahead { base, step, is_stream: true, .. }) = tile.ahead else {
            return Self { first: tile.items, next: tile.items, bytes: 0, slab_bytes: 0 };
        };
        let (slab_bytes, blocks) =
            (tile.terms * step, tile.terms.div_ceil(BLOCK) * F::passes::<V>());
        Self { first: base, next: base, bytes: slabs * slab_bytes / (bundles * blocks), slab_bytes }
    }

    #[inline(always)]
    fn start_at(&mut self, slab: usize) {
        self.next = self.first.wrapping_add(slab * self.slab_bytes);
    }

    #[inline(always)]
    fn keep<V: Bundle>(&mut self) {
        if self.bytes > 0 {
            prefetch_block::<V>(self.next);
            self.next = self.next.wrapping_add(self.bytes);
        }
    }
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
    pace: Pace,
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
        self.pace.keep::<V>();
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
    first: *const u8,
    len: usize,
    step: usize,
    pace: Pace,
}

impl<V: Bundle> Terms<V> for Columns {
    #[inline(always)]
    fn len(&self) -> usize {
        self.len
    }

    #[inline(always)]
    fn first(&self) -> V {
        // SAFETY: as for `block`.
        unsafe { V::load(self.first) }
    }

    #[inline(always)]
    fn block(&mut self, at: usize, left: usize, padding: V) -> [V; BLOCK] {
        self.pace.keep::<V>();
        let items = four_rows(self.first, self.step, at);
        // SAFETY: `down_columns` may read a bundle of each term.
        let term = |turn: usize| unsafe { V::load(items[turn]) };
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
    let Slabs { items, slabs, terms: len, .. } = tile;
    let pace = Pace::new::<V, F>(&tile, V::LANES, 1);
    let mut rows = Rows { first: items, len, pace };
    for first in (0..slabs.div_ceil(V::LANES)).map(|bundle| bundle * V::LANES) {
        rows.first = items.wrapping_add(first * len * size_of::<V::Number>());
        rows.pace.start_at(first);
        // SAFETY: as the tile says.
        unsafe { store::<V>(formula.of::<V>(&mut rows), &tile, first) };
    }
}

#[inline(always)]
unsafe fn down_columns<V: Bundle, F: Formula>(formula: F, tile: Slabs) {
    let Slabs { items, slabs, terms: len, width, step, ahead, .. } = tile;
    let pace = Pace::new::<V, F>(&tile, 1, width.div_ceil(V::LANES));
    let (mut columns, mut slab, mut column) = (Columns { first: items, len, step, pace }, 0, 0);
    // One loop, for which the compiler keeps fewer counters than for two.
    while slab < slabs {
        columns.first = items.wrapping_add(slab * len * step + column * size_of::<V::Number>());
        if let Some(Ahead { base, step, item_size, is_stream: false }) = ahead
            && (column * item_size).is_multiple_of(CACHE_LINE)
        {
            (0..len).for_each(|term| prefetch(base, (term * step + column * item_size) as isize));
        }
        // SAFETY: as the tile says. What lands past a slab's results is overwritten by the next.
        unsafe { store::<V>(formula.of::<V>(&mut columns), &tile, slab * width + column) };
        column += V::LANES;
        if column >= width {
            (slab, column) = (slab + 1, 0);
            columns.pace.start_at(slab);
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
