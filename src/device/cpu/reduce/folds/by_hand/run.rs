//! A stretch of a row, as blocks of bundles.

use std::ops::Range;

use super::super::super::super::bundle::{BLOCK, Bundle, each, prefetch_block};
use super::super::super::super::prefetch::prefetch;
use super::super::super::super::simd::CACHE_LINE;
use super::super::super::block::Block;
use crate::tensor::Element;

#[derive(Clone, Copy)]
pub struct Run<V: Bundle> {
    /// The row has at least a bundle before the end of these.
    first: *const V::Number,
    pub len: usize,
    /// Of the first item, among the reduced axes.
    pub position: i64,
    /// Where prefetching starts, the size of an item there, and whether it is far ahead.
    ahead: (*const u8, usize, bool),
}

impl<V: Bundle> Run<V> {
    pub const BLOCK_ITEMS: usize = BLOCK * V::LANES;

    /// # Safety
    /// The row has these columns, and at least a bundle before their end.
    #[inline(always)]
    pub unsafe fn new(block: &Block, row: usize, Range { start, end }: Range<usize>) -> Self {
        let row = block.items.below(row);
        let ahead = row.ahead.map_or((row.base, 0, false), |own| {
            (own.base.wrapping_add(start * own.item_size), own.item_size, own.is_far)
        });
        let first = row.base.cast::<V::Number>().wrapping_add(start);
        Self { first, len: end - start, position: block.position + start as i64, ahead }
    }

    #[inline(always)]
    pub fn items(&self) -> &[V::Number] {
        // SAFETY: as `new` requires.
        unsafe { std::slice::from_raw_parts(self.first, self.len) }
    }

    /// How many are whole.
    #[inline(always)]
    pub fn blocks(&self) -> usize {
        self.len / Self::BLOCK_ITEMS
    }

    /// # Safety
    /// `index` is of a whole block.
    #[inline(always)]
    pub unsafe fn block(&self, index: usize) -> [V; BLOCK] {
        // SAFETY: as the caller promises.
        unsafe { self.first.cast::<[V; BLOCK]>().add(index).read_unaligned() }
    }

    /// A whole block, or past those the `last`.
    #[inline(always)]
    pub fn block_or(&self, index: usize, last: [V; BLOCK]) -> [V; BLOCK] {
        // SAFETY: the block is whole.
        if index < self.blocks() { unsafe { self.block(index) } } else { last }
    }

    /// What is left after the whole blocks, and padding.
    #[inline(always)]
    pub fn last(&self, padding: V) -> [V; BLOCK] {
        let mut positions = V::splat(0.0);
        for (lane, position) in positions.numbers().iter_mut().enumerate() {
            *position = (lane as f64).cast();
        }
        // These end where the run does at the latest, and leave out what has been taken.
        let latest = self.len as isize - V::LANES as isize;
        each!([0, 1, 2, 3], |turn| {
            let first = (self.blocks() * Self::BLOCK_ITEMS + turn * V::LANES) as isize;
            // SAFETY: the row has a bundle there.
            let items = unsafe { V::load(self.first.offset(first.min(latest)).cast()) };
            let taken = V::splat(f64::from((first - latest) as i32));
            taken.exceeds(positions).pick(padding, items)
        })
    }

    #[inline(always)]
    pub fn prefetch(&self, index: usize) {
        let (first, item_size, is_far) = self.ahead;
        let wanted = first.wrapping_add(index * Self::BLOCK_ITEMS * item_size);
        match is_far {
            true => prefetch_block::<V>(wanted),
            false => (0..size_of::<[V; BLOCK]>() / CACHE_LINE)
                .for_each(|line| prefetch(wanted, (line * CACHE_LINE) as isize)),
        }
    }
}
