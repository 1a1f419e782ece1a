//! States that elements reach in any order, and the loops over them. A state's fields lie together, in one cache line.

use std::ops::Range;
use std::slice;

use bytemuck::Zeroable;

use super::super::super::Simd;
use super::super::super::prefetch::prefetch;
use super::super::super::simd::{CACHE_LINE, multiversion};
use super::super::block::turn;
use super::super::fold::{Fields, Fold};
use super::super::group::Group;
use super::super::lanes::{Erased, Vectorised};
use super::super::runs::Run;
use crate::tensor::Element;

/// Where neighbouring elements share their cell in runs this long on average, each run is one group.
const LONG_RUN: usize = 48;
/// Otherwise elements are taken from so many places in turn, so that few wait for the one before.
const STREAMS: usize = 8;
/// Of more states, each is asked for so many turns early.
const CACHED_BYTES: usize = 2 << 20;
const AHEAD: usize = 8;

#[derive(Clone, Copy)]
pub struct Cells {
    pub base: *mut u8,
    pub count: usize,
}

impl Cells {
    /// In whole lines, so that threads share none.
    pub fn bytes(count: usize, fold: &dyn CellFold) -> usize {
        (count * fold.state_bytes()).next_multiple_of(CACHE_LINE)
    }

    pub fn slice(self, range: Range<usize>, fold: &dyn CellFold) -> Self {
        Self { base: self.base.wrapping_add(range.start * fold.state_bytes()), count: range.len() }
    }

    unsafe fn states<'a, F: Fold>(self) -> &'a mut [F::State] {
        // SAFETY: as every caller of a `CellFold` promises. Any bytes are a state.
        unsafe { slice::from_raw_parts_mut(self.base.cast(), self.count) }
    }
}

/// Each method needs its `Cells` to be live, aligned and its own, and its addresses to hold what they are said to.
pub trait CellFold: Erased {
    fn state_bytes(&self) -> usize;

    unsafe fn reset(&self, cells: Cells);
    /// An item for each of the `targets`, of which there are at most a group's.
    unsafe fn absorb(&self, cells: Cells, targets: &[u64], items: *const u8);
    /// A zero for each cell whose `bool` is true. It comes first, and so wins a tie with minus zero.
    unsafe fn absorb_zeros(&self, cells: Cells, truths: *const u8, stride: usize);
    unsafe fn merge(&self, cells: Cells, others: Cells);
    unsafe fn finish(&self, cells: Cells, outputs: *mut u8);
}

pub fn erase<F: Fold>(fold: F, simd: Simd, skip_nan: bool) -> Box<dyn CellFold> {
    Box::new(Vectorised { fold, simd, skip_nan })
}

impl<F: Fold> CellFold for Vectorised<F> {
    fn state_bytes(&self) -> usize {
        size_of::<F::State>()
    }

    unsafe fn reset(&self, cells: Cells) {
        // SAFETY: as the caller promises, here and below.
        unsafe { cells.states::<F>() }.fill(self.fold.identity());
    }

    unsafe fn absorb(&self, cells: Cells, targets: &[u64], items: *const u8) {
        // SAFETY: as above.
        unsafe {
            let items = slice::from_raw_parts(items.cast(), targets.len());
            absorb::<F>(self.simd, self.fold, cells.states::<F>(), targets, items, self.skip_nan);
        }
    }

    unsafe fn absorb_zeros(&self, cells: Cells, truths: *const u8, stride: usize) {
        let zero = self.fold.absorb(self.fold.identity(), &Single(F::Item::zeroed()));
        // SAFETY: as above.
        for (cell, state) in unsafe { cells.states::<F>() }.iter_mut().enumerate() {
            // SAFETY: as above.
            if unsafe { *truths.add(cell * stride) } != 0 {
                *state = self.fold.merge(zero, *state);
            }
        }
    }

    unsafe fn merge(&self, cells: Cells, others: Cells) {
        // SAFETY: as above.
        let (states, others) = unsafe { (cells.states::<F>(), others.states::<F>()) };
        states.iter_mut().zip(others).for_each(|(own, other)| *own = self.fold.merge(*own, *other));
    }

    unsafe fn finish(&self, cells: Cells, outputs: *mut u8) {
        // SAFETY: as above.
        let (states, outputs) = unsafe {
            (cells.states::<F>(), slice::from_raw_parts_mut(outputs.cast(), cells.count))
        };
        outputs
            .iter_mut()
            .zip(states)
            .for_each(|(output, state)| *output = self.fold.finish(*state));
    }
}

multiversion!(absorb<F: Fold>(
    fold: F, states: &mut [F::State], targets: &[u64], items: &[F::Item], skip_nan: bool,
) = absorb_batch);

#[inline(always)]
fn absorb_batch<F: Fold>(
    fold: F,
    states: &mut [F::State],
    targets: &[u64],
    items: &[F::Item],
    skip_nan: bool,
) {
    let has_nan = skip_nan && items.iter().fold(false, |any, item| any | item.is_nan());
    let changes: usize =
        targets.iter().zip(&targets[1..]).map(|(own, next)| usize::from(own != next)).sum();
    if has_nan {
        scatter::<F, true, false>(fold, states, targets, items);
    } else if changes * LONG_RUN > targets.len() && size_of_val(states) > CACHED_BYTES {
        scatter::<F, false, true>(fold, states, targets, items);
    } else if changes * LONG_RUN > targets.len() {
        scatter::<F, false, false>(fold, states, targets, items);
    } else {
        let mut start = 0;
        while start < targets.len() {
            let run = &items[start..][..run_length(&targets[start..])];
            let state = &mut states[targets[start] as usize];
            if run.len() >= turn(size_of::<F::Item>()) {
                // SAFETY: it has a turn.
                *state = fold.absorb(*state, &unsafe { Run::<F, _>::of(run) });
            } else {
                *state = run.iter().fold(*state, |state, &item| fold.absorb(state, &Single(item)));
            }
            start += run.len();
        }
    }
}

#[inline(always)]
fn scatter<F: Fold, const SKIPS_NAN: bool, const IS_FAR: bool>(
    fold: F,
    states: &mut [F::State],
    targets: &[u64],
    items: &[F::Item],
) {
    let (items, apart) = (&items[..targets.len()], targets.len() / STREAMS);
    let mut absorb = |at: usize| {
        if IS_FAR && let Some(&later) = targets.get(at + AHEAD) {
            prefetch(states.as_ptr().wrapping_add(later as usize), 0);
        }
        // SAFETY: the loops below stay under the length of both.
        let (target, item) = unsafe { (*targets.get_unchecked(at), *items.get_unchecked(at)) };
        if !(SKIPS_NAN && item.is_nan()) {
            let state = &mut states[target as usize];
            *state = fold.absorb(*state, &Single(item));
        }
    };
    for first in 0..apart {
        // The next batch's, since the hardware does not follow such short streams.
        prefetch(items.as_ptr().wrapping_add(items.len() + first * STREAMS), 0);
        for stream in 0..STREAMS {
            absorb(first + stream * apart);
        }
    }
    (STREAMS * apart..targets.len()).for_each(absorb);
}

/// How many are the same as the first.
#[inline(always)]
fn run_length(targets: &[u64]) -> usize {
    let first = targets[0];
    let mut len = 0;
    for block in targets.as_chunks::<16>().0 {
        let mut differing = 0u32;
        for (at, &own) in block.iter().enumerate() {
            differing |= u32::from(own != first) << at;
        }
        if differing != 0 {
            return len + differing.trailing_zeros() as usize;
        }
        len += block.len();
    }
    len + targets[len..].iter().take_while(|&&own| own == first).count()
}

/// One element, which counts.
struct Single<T>(T);

impl<T: Element> Group<T> for Single<T> {
    #[inline(always)]
    fn join_in_tiers<U: Copy, A: Fields>(
        &self,
        (_, term, _): (U, impl Fn(T) -> U, impl Fn(U, U) -> U),
        (_, widen, _): (A, impl Fn(U) -> A, impl Fn(A, A) -> A),
    ) -> A {
        widen(term(self.0))
    }

    #[inline(always)]
    fn find(&self, _: bool, _: impl Fn(T) -> bool) -> (T, i64) {
        (self.0, 0)
    }

    #[inline(always)]
    fn whole_count(&self) -> Option<i32> {
        Some(1)
    }
}
