//! Where the extreme of each column of integers is. Rows are numbered in the items' own width until the block ends, so as
//! many lanes share a vector.

use std::array::from_fn;
use std::marker::PhantomData;
use std::mem::MaybeUninit;

use super::super::super::super::cut::chunks;
use super::super::super::super::simd::{Simd, by_level, opaque, opaque_address};
use super::super::super::block::{Block, Everything, lanes_of, turn};
use super::super::super::columns::Band;
use super::super::super::fold::{Fold, HandLoop};
use super::super::super::lanes::{GROUP, MOST_LANES, States, get, planes, set};
use super::super::extreme::{ArgExtreme, Ordered, Position, beats};
use super::super::pick;
use crate::tensor::Element;

pub fn down<T: Ordered, const MAX: bool, P: Position>(simd: Simd) -> HandLoop {
    by_level! { simd,
        unsafe fn leaf<T: Ordered, const MAX: bool, P: Position>(states: States, at: usize, block: &Block) {
            // SAFETY: as the caller of a `HandLoop` promises.
            unsafe { down_columns::<T, MAX, P>(states, at, block) }
        }
        [leaf::<T, MAX, P> as _, leaf::<T, MAX, P> as _, leaf::<T, MAX, P> as _]
    }
}

#[repr(align(64))]
struct Row<T>([MaybeUninit<T>; MOST_LANES]);

/// For each column, the extreme so far and the number of its row.
#[derive(Clone, Copy)]
struct Leaders<T> {
    best: *mut T,
    found: *mut T,
}

// SAFETY, of every block below: each row named is in the block, and each lane is below its width.

#[inline(always)]
unsafe fn down_columns<T: Ordered, const MAX: bool, P: Position>(
    states: States,
    at: usize,
    block: &Block,
) {
    let (fold, width) = (ArgExtreme::<T, MAX, P>(PhantomData), block.width);
    let mut room = [const { Row([MaybeUninit::<T>::uninit(); _]) }; 2];
    let [best, found] = room.each_mut().map(|row| row.0[..width].as_mut_ptr().cast::<T>());
    // A signed item can count so many.
    for rows in chunks(0..block.rows, if size_of::<T>() == 1 { 1 << 7 } else { 1 << 15 }) {
        unsafe {
            best.copy_from_nonoverlapping(block.items.below(rows.start).base.cast(), width);
            found.write_bytes(0, width);
            for group in chunks(rows.clone(), GROUP) {
                let band = Band::new(block, group.start, (group.len(), 1), Everything);
                Leaders { best, found }.challenge::<MAX, P>(&band, group.start - rows.start, width);
            }
            let mut states = planes::<ArgExtreme<T, MAX, P>>(states, at, width);
            let first = block.position + rows.start as i64 * block.spacing;
            for (lane, &phase) in block.phases[..width].iter().enumerate() {
                let offset =
                    (*found.add(lane)).cast::<i32>() * block.spacing as i32 + i32::from(phase);
                let own = (*best.add(lane), Element::cast(first + i64::from(offset)));
                let merged = fold.merge(get::<ArgExtreme<T, MAX, P>>(&states, lane), own);
                set::<ArgExtreme<T, MAX, P>>(&mut states, lane, merged);
            }
        }
    }
}

impl<T: Ordered> Leaders<T> {
    /// With a band whose `first` row has that number. A row or a lane that is repeated only ties with itself.
    #[inline(always)]
    unsafe fn challenge<const MAX: bool, P: Position>(
        self,
        band: &Band<ArgExtreme<T, MAX, P>, Everything, GROUP>,
        first: usize,
        width: usize,
    ) {
        let turn = const { turn(size_of::<T>()) };
        let numbers: [T; GROUP] = from_fn(|row| Element::cast((first + row) as i32));
        let from = |start: usize| {
            let items = band
                .items
                .map(|row| opaque_address(row.wrapping_add(start * size_of::<T>())).cast());
            (
                Self { best: self.best.wrapping_add(start), found: self.found.wrapping_add(start) },
                items,
            )
        };
        if width < turn {
            for column in 0..width {
                let (own, items) = from(column);
                unsafe { own.challenge_lane::<MAX>(0, &items, &numbers) };
            }
            return;
        }
        for done in (0..width).step_by(turn) {
            band.prefetch(done);
            band.keep_pace();
            let (own, items) = from(done.min(width - turn));
            for lane in lanes_of(turn) {
                unsafe { own.challenge_lane::<MAX>(lane, &items, &numbers) };
            }
        }
    }

    #[inline(always)]
    unsafe fn challenge_lane<const MAX: bool>(
        self,
        lane: usize,
        rows: &[*const T; GROUP],
        numbers: &[T; GROUP],
    ) {
        unsafe {
            let (mut best, mut found) = (*self.best.add(lane), *self.found.add(lane));
            for row in 0..GROUP {
                let item = *rows[row].add(lane);
                let wins = beats::<T, MAX>(item, best);
                (best, found) = (pick(wins, item, best), pick(wins, numbers[row], found));
            }
            // As in `updated`, this keeps the stores unmasked.
            (*self.best.add(lane), *self.found.add(lane)) =
                (best.with_bits(opaque(0)), found.with_bits(opaque(0)));
        }
    }
}
