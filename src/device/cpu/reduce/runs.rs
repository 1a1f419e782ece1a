//! The loop that reduces a block along its rows, with vectors that run along memory.

use std::hint::black_box;
use std::marker::PhantomData;

use super::super::simd::{CACHE_LINE, prefetch};
use super::block::{Block, Filter, Rows, turn};
use super::fold::{Fields, Fold};
use super::folds::pick;
use super::group::Group;
use super::lanes::{A, B, C, D, get, set};

/// A fold may go over a run several times, so it has to stay in the first-level cache.
const RUN_BYTES: usize = 4096;

/// # Safety
/// The block lies in live memory, its rows have at least a [`turn`] of items, and each plane has a
/// state for each row.
#[inline(always)]
pub unsafe fn absorb_runs<F: Fold, K: Filter>(
    fold: F,
    a: &mut [A<F>],
    b: &mut [B<F>],
    c: &mut [C<F>],
    d: &mut [D<F>],
    block: &Block,
    filter: K,
) {
    let (mut states, block) = ((a, b, c, d), *block);
    let (size, turn) = (size_of::<F::Item>(), const { turn(size_of::<F::Item>()) });
    for row in 0..block.rows {
        let items = block.items.below(row);
        let mask = block.mask.unwrap_or(block.items).below(row);
        // SAFETY: as the caller promises. No run is shorter than a turn.
        unsafe {
            let (mut state, mut start) = (get::<F>(&states, row), 0);
            while start < block.width {
                let (left, most) = (block.width - start, RUN_BYTES / size);
                let len = if left > most { most.min(left - turn) } else { left };
                let items = Rows { base: items.base.add(start * size), ..items };
                let mask = Rows { base: mask.base.wrapping_add(start), ..mask };
                let position = block.position + start as i64;
                let run = Run::<F, K> { items, mask, len, position, filter, fold: PhantomData };
                state = fold.absorb(state, &run);
                start += len;
            }
            set::<F>(&mut states, row, state);
        }
    }
}

/// Contiguous elements, at least a [`turn`] of them.
pub struct Run<F, K> {
    items: Rows,
    mask: Rows,
    len: usize,
    position: i64,
    filter: K,
    fold: PhantomData<F>,
}

/// A value for each lane of a turn, with each field in an array of its own.
struct Lanes<S: Fields, const V: usize>([S::A; V], [S::B; V], [S::C; V], [S::D; V]);

impl<S: Fields, const V: usize> Lanes<S, V> {
    #[inline(always)]
    fn get(&self, lane: usize) -> S {
        S::join((self.0[lane], self.1[lane], self.2[lane], self.3[lane]))
    }

    #[inline(always)]
    fn set(&mut self, lane: usize, value: S) {
        (self.0[lane], self.1[lane], self.2[lane], self.3[lane]) = value.split();
    }

    /// Joins the upper half of the first `2 * half` lanes to the lower, if there are so many.
    #[inline(always)]
    fn halve(&mut self, half: usize, join: &impl Fn(S, S) -> S) {
        if 2 * half <= V {
            if half >= 4 {
                // Left to itself, the compiler narrows every vector before this to suit the last step.
                black_box(&mut *self);
            }
            for lane in 0..half {
                self.set(lane, join(self.get(lane), self.get(lane + half)));
            }
        }
    }
}

impl<F: Fold, K: Filter> Run<F, K> {
    #[inline(always)]
    fn load(&self, at: usize) -> (F::Item, bool) {
        // SAFETY: every caller in this file stays below `len`.
        unsafe { self.filter.load::<F>(self.items.base, self.mask.base, at) }
    }

    #[inline(always)]
    fn term<U>(&self, at: usize, is_new: bool, nothing: U, term: &impl Fn(F::Item) -> U) -> U {
        let (value, counts) = self.load(at);
        pick(counts & is_new, term(value), nothing)
    }

    /// Asks for what lies ahead of `count` elements.
    #[inline(always)]
    fn prefetch(&self, at: usize, count: usize) {
        let size = size_of::<F::Item>();
        for line in 0..count * size / CACHE_LINE {
            prefetch(self.items.base, (at * size + line * CACHE_LINE) as isize + self.items.ahead);
        }
        for line in 0..if K::READS_MASK { count.div_ceil(CACHE_LINE) } else { 0 } {
            prefetch(self.mask.base, (at + line * CACHE_LINE) as isize + self.mask.ahead);
        }
    }

    #[inline(always)]
    fn join_by<const V: usize, U: Copy, S: Fields>(
        &self,
        (nothing, term, join): (U, impl Fn(F::Item) -> U, impl Fn(U, U) -> U),
        (empty, widen, join_wide): (S, impl Fn(U) -> S, impl Fn(S, S) -> S),
    ) -> S {
        let (a, b, c, d) = empty.split();
        let (mut lanes, mut done) = (Lanes::<S, V>([a; V], [b; V], [c; V], [d; V]), 0);
        while done + 4 * V <= self.len {
            self.prefetch(done, 4 * V);
            for lane in 0..V {
                let at = done + lane;
                let low = join(
                    self.term(at, true, nothing, &term),
                    self.term(at + V, true, nothing, &term),
                );
                let high = join(
                    self.term(at + 2 * V, true, nothing, &term),
                    self.term(at + 3 * V, true, nothing, &term),
                );
                lanes.set(lane, join_wide(lanes.get(lane), widen(join(low, high))));
            }
            done += 4 * V;
        }
        while done < self.len {
            // The last turn overlaps the one before.
            let start = done.min(self.len - V);
            self.prefetch(done, V);
            for lane in 0..V {
                let own =
                    self.term(start + lane, lane as u8 >= (done - start) as u8, nothing, &term);
                lanes.set(lane, join_wide(lanes.get(lane), widen(own)));
            }
            done += V;
        }
        lanes.halve(32, &join_wide);
        lanes.halve(16, &join_wide);
        lanes.halve(8, &join_wide);
        lanes.halve(4, &join_wide);
        lanes.halve(2, &join_wide);
        lanes.halve(1, &join_wide);
        lanes.get(0)
    }
}

impl<F: Fold, K: Filter> Group<F::Item> for Run<F, K> {
    #[inline(always)]
    fn join_in_tiers<U: Copy, S: Fields>(
        &self,
        few: (U, impl Fn(F::Item) -> U, impl Fn(U, U) -> U),
        all: (S, impl Fn(U) -> S, impl Fn(S, S) -> S),
    ) -> S {
        // Each condition is a constant, so that only one width is compiled.
        if const { turn(size_of::<F::Item>()) == 64 } {
            self.join_by::<64, U, S>(few, all)
        } else if const { turn(size_of::<F::Item>()) == 32 } {
            self.join_by::<32, U, S>(few, all)
        } else if const { turn(size_of::<F::Item>()) == 16 } {
            self.join_by::<16, U, S>(few, all)
        } else {
            self.join_by::<8, U, S>(few, all)
        }
    }

    #[inline(always)]
    fn find(&self, wanted: bool, test: impl Fn(F::Item) -> bool) -> (F::Item, i64) {
        let (turn, mut at) = (const { turn(size_of::<F::Item>()) }, 0);
        while wanted && at + turn <= self.len {
            let mut found = false;
            for lane in 0..turn {
                found |= self.term(at + lane, true, false, &test);
            }
            if found {
                break;
            }
            at += turn;
        }
        while wanted && at < self.len {
            if self.term(at, true, false, &test) {
                return (self.load(at).0, self.position + at as i64);
            }
            at += 1;
        }
        (bytemuck::Zeroable::zeroed(), self.position)
    }

    #[inline(always)]
    fn whole_count(&self) -> Option<i32> {
        K::KEEPS_ALL.then_some(self.len as i32)
    }
}
