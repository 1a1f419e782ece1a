//! Takes a fold of `float32` down the columns of a block. The rows go to light tallies, which are merged
//! into the states only at the end.

use std::mem::MaybeUninit;

use super::super::super::super::Simd;
use super::super::super::super::bundle::{Bundle, each, for_bundles};
use super::super::super::super::floats::Wide;
use super::super::super::block::{Block, Everything, turn};
use super::super::super::columns::Band;
use super::super::super::fold::{Fold, HandLoop};
use super::super::super::lanes::{GROUP, MOST_LANES, States};

/// One whose state has only fields of `float64`. Each method is `#[inline(always)]`.
pub trait Down: Fold {
    type Tally<W: Wide>: Copy;
    const FIELDS: usize = size_of::<Self::State>() / size_of::<f64>();

    /// Of no rows, given the first.
    fn start<W: Wide>(first: W) -> Self::Tally<W>;
    /// Of up to a group of rows.
    fn add<W: Wide>(
        tally: Self::Tally<W>,
        rows: usize,
        items: impl Fn(usize) -> W,
    ) -> Self::Tally<W>;
    /// The tally is of so many rows.
    fn merge_tally<W: Wide>(state: [W; 4], tally: Self::Tally<W>, rows: f64) -> [W; 4];
}

pub fn down<F: Down>(simd: Simd) -> HandLoop {
    assert!(size_of::<F::Item>() == size_of::<f32>());
    let [narrow, _]: [HandLoop; 2] = for_bundles!(simd, leaf::<F> =
        unsafe fn leaf<V: Bundle, F: Down>(states: States, at: usize, block: &Block) {
            // SAFETY: as the caller of a `HandLoop` promises.
            unsafe {
                if const { V::LANES == 16 } {
                    down_columns::<V, F, { MOST_LANES / 16 }>(states, at, block)
                } else if const { !V::IS_WIDE } {
                    down_columns::<V, F, { MOST_LANES / 8 }>(states, at, block)
                }
            }
        }
    );
    narrow
}

/// The last bundle overlaps the one before, and gives the lanes that they share the same states.
#[inline(always)]
unsafe fn down_columns<V: Bundle, F: Down, const BUNDLES: usize>(
    states: States,
    at: usize,
    block: &Block,
) {
    let (last, left) = (block.width - V::LANES, block.rows % GROUP);
    let mut room = [const { MaybeUninit::<F::Tally<V::Wide>>::uninit() }; BUNDLES];
    let room = &mut room[..block.width.div_ceil(V::LANES)];
    let planes = each!([0, 1, 2, 3], |own| states.plane(own).cast::<f64>().wrapping_add(at));
    // SAFETY: every row and column named is in the block, each column has a state, and each tally is started.
    unsafe {
        for (index, own) in room.iter_mut().enumerate() {
            own.write(F::start(load::<V>(block.items.base, last.min(index * V::LANES))));
        }
        let tallies = &mut *(&raw mut *room as *mut [F::Tally<V::Wide>]);
        for row in (0..block.rows - left).step_by(GROUP) {
            add::<V, F>(tallies, last, &Band::group(block, row, Everything), GROUP);
        }
        if left > 0 {
            add::<V, F>(
                tallies,
                last,
                &Band::new(block, block.rows - left, (left, 1), Everything),
                left,
            );
        }
        let held = load_state::<V::Wide, F>(planes, last);
        for (index, &tally) in tallies.iter().enumerate() {
            let column = last.min(index * V::LANES);
            let state = if column < last { load_state::<_, F>(planes, column) } else { held };
            let state = F::merge_tally(state, tally, block.rows as f64);
            for field in 0..F::FIELDS {
                planes[field].add(column).cast::<V::Wide>().write_unaligned(state[field]);
            }
        }
    }
}

// SAFETY, of every block below: as the caller promises.

#[inline(always)]
unsafe fn add<V: Bundle, F: Down>(
    tallies: &mut [F::Tally<V::Wide>],
    last: usize,
    band: &Band<F, Everything, GROUP>,
    rows: usize,
) {
    for (index, tally) in tallies.iter_mut().enumerate() {
        let column = index * V::LANES;
        if column.is_multiple_of(turn(size_of::<f32>())) {
            band.prefetch(column);
        }
        *tally = F::add(
            *tally,
            rows,
            #[inline(always)]
            |row| unsafe { load::<V>(band.items[row], column.min(last)) },
        );
    }
}

#[inline(always)]
unsafe fn load<V: Bundle>(row: *const u8, column: usize) -> V::Wide {
    unsafe { V::load(row.cast::<V::Number>().add(column).cast()) }.widen()
}

#[inline(always)]
unsafe fn load_state<W: Wide, F: Down>(planes: [*mut f64; 4], column: usize) -> [W; 4] {
    each!([0, 1, 2, 3], |field| match field < F::FIELDS {
        true => unsafe { W::load(planes[field].add(column).cast()) },
        false => W::splat(0.0),
    })
}
