//! A real `logsumexp`. The compiler's loops go over the elements three times, and fuse no multiplications.

use std::mem::MaybeUninit;

use super::super::super::super::Simd;
use super::super::super::super::bundle::{BLOCK, Bundle, each, for_bundles, sum_of};
use super::super::super::super::cut::chunks;
use super::super::super::super::floats::Floats;
use super::super::super::super::prefetch::{STREAM_AHEAD, prefetch_later};
use super::super::super::block::Block;
use super::super::super::fold::HandLoop;
use super::super::super::lanes::States;
use super::super::exp::EXP_UNIT;
use super::super::logsumexp::relative_to;
use super::extreme::Peak;
use super::halve;
use super::run::Run;
use super::shares::{Halfway, Shares};
use crate::tensor::Element;

/// A run is gone over twice, so it has to stay in the first-level cache.
const RUN_BYTES: usize = 8192;
/// The rows that share one change of peak.
const BAND: usize = 4 * BLOCK;
/// Those of a run that go through each loop in turn.
const BEGUN_BLOCKS: usize = 16;

// SAFETY, of both blocks below: as the caller of a `HandLoop` promises.

/// For `float32`, and for `float64`.
pub fn down(simd: Simd) -> [HandLoop; 2] {
    for_bundles!(simd, leaf = unsafe fn leaf<V: Bundle>(states: States, at: usize, block: &Block) {
        unsafe { down_columns::<V>(states, at, block) }
    })
}

pub fn along(simd: Simd) -> [HandLoop; 2] {
    for_bundles!(simd, leaf = unsafe fn leaf<V: Bundle>(states: States, at: usize, block: &Block) {
        unsafe { along_rows::<V>(states, at, block) }
    })
}

/// The peaks, ties and rests from lane `at` on.
#[inline(always)]
fn fields<V: Bundle>(states: States, at: usize) -> (*mut V::Number, *mut f64, *mut f64) {
    let wide = |field| states.plane(field).cast::<f64>().wrapping_add(at);
    (states.plane(0).cast::<V::Number>().wrapping_add(at), wide(1), wide(2))
}

/// A row has so many terms that the errors of adding a block in its own precision cancel.
#[inline(always)]
unsafe fn along_rows<V: Bundle>(states: States, at: usize, block: &Block) {
    let most = RUN_BYTES / size_of::<V::Number>();
    let mut begun = [const { MaybeUninit::<Halfway<V>>::uninit() }; BEGUN_BLOCKS];
    let mut sums = [const { MaybeUninit::<V>::uninit() }; BEGUN_BLOCKS];
    for row in 0..block.rows {
        let (peak, ties, rest) = fields::<V>(states, at + row);
        for start in (0..block.width).step_by(most) {
            // SAFETY: the row has at least a bundle, and a state.
            unsafe {
                let run = Run::<V>::new(block, row, start..block.width.min(start + most));
                let last = run.last(V::splat(f64::NEG_INFINITY));
                let mut highest = Peak::<V, true>::new(V::splat((*peak).cast()));
                highest.add(last);
                for index in 0..run.blocks() {
                    highest.add(run.block(index));
                }
                let highest = highest.of_all_lanes();
                let mut shares = Shares::new(V::splat(highest.cast()), block.width);
                for blocks in chunks(0..run.len.div_ceil(Run::<V>::BLOCK_ITEMS), begun.len()) {
                    // Each loop asks for half of the blocks ahead, which keeps memory busy through both.
                    let (first, count) = (blocks.start, blocks.len());
                    for (turn, own) in begun[..count].iter_mut().enumerate() {
                        if turn % 2 == 0 {
                            run.prefetch(first + turn / 2);
                        }
                        own.write(Halfway::of(
                            shares.distances_of_many(run.block_or(first + turn, last)),
                        ));
                    }
                    for (turn, (sum, own)) in (count..).zip(sums.iter_mut().zip(&begun[..count])) {
                        if turn % 2 == 0 {
                            run.prefetch(first + turn / 2);
                        }
                        sum.write(sum_of(own.assume_init_ref().powers()));
                    }
                    for sum in &sums[..count] {
                        shares.rest = shares.rest + sum.assume_init().widen();
                    }
                }
                let before = relative_to::<f64>(highest.cast(), ((*peak).cast(), *ties, *rest));
                *peak = highest;
                *ties = before.0 + halve(shares.ties.numbers(), |a, b| a + b).cast::<f64>();
                *rest = before.1 + halve(shares.rest.numbers(), |a, b| a + b) * EXP_UNIT;
            }
        }
    }
}

#[inline(always)]
unsafe fn down_columns<V: Bundle>(states: States, at: usize, block: &Block) {
    let (size, nothing) = (size_of::<V::Number>(), V::splat(f64::NEG_INFINITY));
    let (last, pitch) = (block.width - V::LANES, block.items.pitch);
    let lead = BAND.max(STREAM_AHEAD as usize / (block.width * size));
    for row in (0..block.rows).step_by(BAND) {
        let (items, rows) = (block.items.below(row), BAND.min(block.rows - row));
        let (ahead, ahead_pitch, ahead_size) = match items.ahead {
            Some(own) if !own.is_cold => (own.base, own.pitch, own.item_size),
            _ => (items.below(lead).base, pitch, size),
        };
        // SAFETY: the block has these rows, and a state for each of its columns.
        unsafe {
            // The last bundle overlaps the one before, and gives the lanes that they share the same states.
            let held = load_states::<V>(states, at + last);
            for start in (0..block.width).step_by(V::LANES) {
                let column = start.min(last);
                let (peak, ties, rest) =
                    if start < last { load_states::<V>(states, at + column) } else { held };
                // Rows a power of two apart would push each other out of the cache before the second pass.
                let (mut highest, mut band) =
                    (Peak::<V, true>::new(peak), [const { MaybeUninit::uninit() }; BAND / BLOCK]);
                let (mut from, blocks) = (items.base.add(column * size), rows.div_ceil(BLOCK));
                for (index, own) in band.iter_mut().enumerate().take(blocks) {
                    let left = rows - index * BLOCK;
                    let terms = each!([0, 1, 2, 3], |turn| match turn < left {
                        true => V::load(from.offset(turn as isize * pitch)),
                        false => nothing,
                    });
                    highest.add(*own.write(terms));
                    from = from.wrapping_offset(BLOCK as isize * pitch);
                }
                let highest = highest.of_each_lane();
                let mut shares = Shares::new(highest, block.rows);
                let mut wanted = ahead.wrapping_add(column * ahead_size);
                let mut begun = [const { MaybeUninit::<Halfway<V>>::uninit() }; BAND / BLOCK];
                for (own, terms) in begun.iter_mut().zip(&band).take(blocks) {
                    own.write(Halfway::of(shares.distances(terms.assume_init())));
                }
                for own in begun.iter().take(blocks) {
                    for _ in 0..BLOCK {
                        prefetch_later(wanted);
                        wanted = wanted.wrapping_offset(ahead_pitch);
                    }
                    shares.add_powers(own.assume_init_ref().powers());
                }
                // Peaks seldom move after the first few bands, and before the first there is nothing to rescale.
                let moves =
                    highest.exceeds(peak).and(peak.exceeds(nothing)).or(highest.where_nan());
                let before = match moves.any() {
                    true => relative_to(highest.widen(), (peak.widen(), ties, rest)),
                    false => (highest.widen().equals(peak.widen()).and(ties), rest),
                };
                let (peaks, ties, rests) = fields::<V>(states, at + column);
                peaks.cast::<V>().write_unaligned(highest);
                ties.cast::<V::Wide>().write_unaligned(before.0 + shares.ties.widen());
                rests
                    .cast::<V::Wide>()
                    .write_unaligned(before.1 + shares.rest * Floats::splat(EXP_UNIT));
            }
        }
    }
}

#[inline(always)]
unsafe fn load_states<V: Bundle>(states: States, at: usize) -> (V, V::Wide, V::Wide) {
    let (peaks, ties, rests) = fields::<V>(states, at);
    // SAFETY: as the caller promises.
    unsafe { (V::load(peaks.cast()), Floats::load(ties.cast()), Floats::load(rests.cast())) }
}
