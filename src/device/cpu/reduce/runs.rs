//! The loop that reduces a block along its rows, with vectors that run along memory.

use std::hint::black_box;
use std::marker::PhantomData;

use super::super::prefetch::{prefetch, prefetch_far};
use super::super::simd::CACHE_LINE;
use super::block::{Ahead, Block, Everything, Filter, Rows, lanes_of, turn};
use super::fold::{Fields, Fold};
use super::folds::pick;
use super::group::Group;
use super::lanes::{A, B, C, D, get, set};
use super::strands::{STRANDS, Strands};

/// A fold may go over a run several times, so it has to stay in the first-level cache. Strands share these
/// bytes, since the hardware stops following one that is left for longer.
const RUN_BYTES: usize = 4096;
/// A window on this leaves out a turn's first few lanes. Their numbers would be compared in 64 bits.
static NEW_LANES: [[bool; CACHE_LINE]; 2] = [[false; CACHE_LINE], [true; CACHE_LINE]];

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
    let most = if block.is_spread { RUN_BYTES / STRANDS } else { RUN_BYTES } / size;
    for strands in Strands::of(&block) {
        let mut done = 0;
        while done < strands.length {
            let left = strands.length - done;
            let step = if left > most { most.min(left - turn) } else { left };
            for strand in 0..strands.count {
                let (row, first) = strands.start(strand);
                let (start, is_last) =
                    (first + done, (step == left) & (strand + 1 == strands.count));
                let run = Run::<F, K> {
                    items: Stretch::of(block.items.below(row), start, size),
                    mask: Stretch::of(block.mask.unwrap_or(block.items).below(row), start, 1),
                    len: pick(is_last, block.width - start, step),
                    position: block.position + start as i64,
                    filter,
                    fold: PhantomData,
                };
                // SAFETY: as the caller promises. No run is shorter than a turn.
                unsafe {
                    let state = fold.absorb(get::<F>(&states, row), &run);
                    set::<F>(&mut states, row, state);
                }
            }
            done += step;
        }
    }
}

/// Contiguous elements, at least a [`turn`] of them.
pub struct Run<F, K> {
    items: Stretch,
    mask: Stretch,
    len: usize,
    position: i64,
    filter: K,
    fold: PhantomData<F>,
}

/// Where a run starts, and where its prefetching does, with the size of an item there.
struct Stretch {
    base: *const u8,
    ahead: (*const u8, usize),
    is_far: bool,
}

impl Stretch {
    #[inline(always)]
    fn of(row: Rows, start: usize, size: usize) -> Self {
        let base = row.base.wrapping_add(start * size);
        let there =
            |ahead: Ahead| (ahead.base.wrapping_add(start * ahead.item_size), ahead.item_size);
        // Asking for a line that is in cache costs less than a branch.
        let is_far = row.ahead.is_some_and(|ahead| ahead.is_far);
        Self { base, ahead: row.ahead.map_or((base, 0), there), is_far }
    }

    /// Asks for so many lines, of `turn` items each.
    #[inline(always)]
    fn prefetch<const LINES: usize>(&self, at: usize, turn: usize) {
        let first = self.ahead.0.wrapping_add(at * self.ahead.1);
        if self.is_far {
            return prefetch_far::<LINES>(first);
        }
        (0..LINES).for_each(|line| prefetch(first, (line * turn * self.ahead.1) as isize));
    }
}

/// A vector that straddles two cache lines cannot be forwarded from its store to its load.
#[repr(align(64))]
struct Aligned<T>(T);

/// A value for each lane of a turn, with each field in an array of its own.
#[repr(C, align(64))]
struct Lanes<S: Fields, const V: usize>([S::A; V], [S::B; V], [S::C; V], [S::D; V]);

impl<S: Fields, const V: usize> Lanes<S, V> {
    #[inline(always)]
    fn get(&self, lane: usize) -> S {
        S::join((self.0[lane], self.1[lane], self.2[lane], self.3[lane]))
    }

    /// # Safety
    /// `lane` is below `V`. A check would stop the caller's loop vectorising.
    #[inline(always)]
    unsafe fn join(&mut self, lane: usize, other: S, join: &impl Fn(S, S) -> S) {
        // SAFETY: as the caller promises.
        unsafe { std::hint::assert_unchecked(lane < V) };
        (self.0[lane], self.1[lane], self.2[lane], self.3[lane]) =
            join(self.get(lane), other).split();
    }

    /// Joins each lane with its `term`, of which some may be `LEFT_OUT`.
    #[inline(always)]
    fn join_each<U: Copy, const LEFT_OUT: bool>(
        &mut self,
        nothing: U,
        (widen, join): (&impl Fn(U) -> S, &impl Fn(S, S) -> S),
        term: impl Fn(usize) -> U,
    ) {
        // SAFETY: a turn has `V` lanes.
        unsafe {
            if const { size_of::<U>() >= size_of::<S::A>() && !LEFT_OUT } {
                for lane in lanes_of(V) {
                    self.join(lane, widen(term(lane)), join);
                }
                return;
            }
            // A loop has as many lanes as its widest type allows, so narrow terms get their own. Leaving
            // some out would otherwise become a masked store, which the next load has to wait for.
            let Aligned(terms) = &mut Aligned([nothing; V]);
            for lane in lanes_of(V) {
                *terms.get_unchecked_mut(lane) = term(lane);
            }
            for lane in lanes_of(V) {
                self.join(lane, widen(*terms.get_unchecked(lane)), join);
            }
        }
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
                // SAFETY: there are twice as many.
                unsafe { self.join(lane, self.get(lane + half), join) };
            }
        }
    }
}

impl<F: Fold> Run<F, Everything> {
    /// Of items that are in cache.
    ///
    /// # Safety
    /// There are at least a turn of them, and they outlast it.
    #[inline(always)]
    pub unsafe fn of(items: &[F::Item]) -> Self {
        let stretch =
            || Stretch::of(Rows { base: items.as_ptr().cast(), pitch: 0, ahead: None }, 0, 0);
        Self {
            items: stretch(),
            mask: stretch(),
            len: items.len(),
            position: 0,
            filter: Everything,
            fold: PhantomData,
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

    #[inline(always)]
    fn pair<U: Copy>(
        &self,
        at: usize,
        apart: usize,
        (nothing, term, join): &(U, impl Fn(F::Item) -> U, impl Fn(U, U) -> U),
    ) -> U {
        join(self.term(at, true, *nothing, term), self.term(at + apart, true, *nothing, term))
    }

    /// Asks for what lies ahead of so many turns.
    #[inline(always)]
    fn prefetch<const TURNS: usize>(&self, at: usize) {
        let turn = const { turn(size_of::<F::Item>()) };
        self.items.prefetch::<TURNS>(at, turn);
        for line in 0..if K::READS_MASK { (TURNS * turn).div_ceil(CACHE_LINE) } else { 0 } {
            self.mask.prefetch::<1>(at + line * CACHE_LINE, CACHE_LINE);
        }
    }

    #[inline(always)]
    fn join_by<const V: usize, U: Copy, S: Fields>(
        &self,
        few: (U, impl Fn(F::Item) -> U, impl Fn(U, U) -> U),
        (empty, widen, join_wide): (S, impl Fn(U) -> S, impl Fn(S, S) -> S),
    ) -> S {
        let (&(nothing, ref term, ref join), (a, b, c, d)) = (&few, empty.split());
        let (mut lanes, mut done) = (Lanes::<S, V>([a; V], [b; V], [c; V], [d; V]), 0);
        while done + 4 * V <= self.len {
            self.prefetch::<4>(done);
            lanes.join_each::<U, false>(
                nothing,
                (&widen, &join_wide),
                #[inline(always)]
                |lane| {
                    join(self.pair(done + lane, V, &few), self.pair(done + 2 * V + lane, V, &few))
                },
            );
            done += 4 * V;
        }
        while done < self.len {
            // The last turn overlaps the one before.
            let start = done.min(self.len - V);
            let are_new = &NEW_LANES.as_flattened()[CACHE_LINE - (done - start)..][..V];
            self.prefetch::<1>(done);
            lanes.join_each::<U, true>(
                nothing,
                (&widen, &join_wide),
                #[inline(always)]
                // SAFETY: a turn has `V` lanes.
                |lane| {
                    self.term(start + lane, unsafe { *are_new.get_unchecked(lane) }, nothing, term)
                },
            );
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
            for lane in lanes_of(turn) {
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
