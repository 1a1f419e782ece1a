//! Loops that are written in registers, for the folds whose arithmetic would otherwise fall behind memory.

pub mod complex;
pub mod logsumexp;
pub mod product;
pub mod squares;
pub mod total;

use super::super::super::bundle::{BLOCK, Bundle, each, prefetch_block};
use super::super::super::prefetch::prefetch;
use super::super::block::Rows;
use crate::tensor::Element;

/// A stretch of a row, as blocks of bundles.
struct Run<V> {
    first: *const V,
    blocks: usize,
    /// What is left after the whole blocks, and padding.
    last: [V; BLOCK],
    /// Where prefetching starts, the size of an item there, and whether it is far ahead.
    ahead: (*const u8, usize, bool),
}

impl<V: Bundle> Run<V> {
    /// # Safety
    /// The row has these items, and at least a bundle before `end`.
    #[inline(always)]
    unsafe fn new(row: Rows, start: usize, end: usize, padding: f64) -> Self {
        let (size, blocks) = (size_of::<V::Number>(), (end - start) / (BLOCK * V::LANES));
        let mut positions = V::splat(0.0);
        for (lane, position) in positions.numbers().iter_mut().enumerate() {
            *position = (lane as f64).cast();
        }
        // These end where the run does at the latest, and leave out what has been taken.
        let last = each!([0, 1, 2, 3], |turn| {
            let (first, latest) = (start + (blocks * BLOCK + turn) * V::LANES, end - V::LANES);
            // SAFETY: as the caller promises.
            let items = unsafe { V::load(row.base.add(first.min(latest) * size)) };
            let taken = V::splat(f64::from(first.saturating_sub(latest) as i32));
            taken.exceeds(positions).pick(V::splat(padding), items)
        });
        let ahead = row.ahead.map_or((row.base, 0, false), |own| {
            (own.base.wrapping_add(start * own.item_size), own.item_size, own.is_far)
        });
        Self { first: row.base.wrapping_add(start * size).cast(), blocks, last, ahead }
    }

    /// # Safety
    /// `index` is of a whole block.
    #[inline(always)]
    unsafe fn block(&self, index: usize) -> [V; BLOCK] {
        // SAFETY: as the caller promises.
        unsafe { self.first.cast::<[V; BLOCK]>().add(index).read_unaligned() }
    }

    #[inline(always)]
    fn block_or_last(&self, index: usize) -> [V; BLOCK] {
        // SAFETY: the block is whole.
        if index < self.blocks { unsafe { self.block(index) } } else { self.last }
    }

    #[inline(always)]
    fn prefetch(&self, index: usize) {
        let (first, item_size, is_far) = self.ahead;
        let wanted = first.wrapping_add(index * BLOCK * V::LANES * item_size);
        match is_far {
            true => prefetch_block::<V>(wanted),
            false => (0..BLOCK).for_each(|turn| prefetch(wanted, (turn * size_of::<V>()) as isize)),
        }
    }
}

/// Joins the upper half of the numbers to the lower, until one is left.
#[inline(always)]
fn halve<T: Copy>(numbers: &mut [T], join: impl Fn(T, T) -> T) -> T {
    for half in [8, 4, 2, 1] {
        for lane in 0..if half < numbers.len() { half } else { 0 } {
            numbers[lane] = join(numbers[lane], numbers[lane + half]);
        }
    }
    numbers[0]
}
