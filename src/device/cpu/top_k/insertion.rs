//! A few of the best from many rows: each row has a lane, in which every key is inserted among the best so far.

use std::hint::select_unpredictable;
use std::marker::PhantomData;
use std::slice::from_raw_parts_mut;

use super::super::cut::{Cut, chunks};
use super::super::grid::{Grid, Line};
use super::super::scratch::Scratch;
use super::super::simd::{Level, multiversion};
use super::super::transfer::Transfer;
use super::super::{Frame, Kernel, Tuning};
use super::keys::{self, Key};
use crate::program::TopK;
use crate::tensor::Axes;

const LANES: usize = 16;
/// Keys in a tile, and among the best of a band of rows. Both stay in the first-level cache.
const TILE: usize = 2048;
const MOST_K: usize = TILE / LANES;
/// Where the two ways were measured to be level, with lanes that fill one register. Rows that run across memory
/// may be longer, as the other way has to transpose them.
const LONGEST_ROW: usize = 480;
const MOST_K_ACROSS: usize = 32;
const TASK: usize = 1 << 16;

type Lanes<K> = [K; LANES];

pub struct Insertion<K> {
    step: TopK,
    /// Of the input, then of the output.
    kept: [Axes<1>; 2],
    tuning: Tuning,
    rows: Cut,
    band: usize,
    key: PhantomData<K>,
}

impl<K: Key> Insertion<K> {
    /// `None` if taking one row at a time is quicker.
    pub fn new(step: &TopK, tuning: Tuning) -> Option<Self> {
        let (kept, len, k) = (step.kept.in_order_of(0), step.along.len, step.k);
        let registers = size_of::<Lanes<K>>() / tuning.simd.bytes();
        // The baseline's comparisons of unsigned numbers take several instructions each.
        let is_quicker = match tuning.simd.level() == Level::Baseline {
            true => len <= LANES,
            false => {
                len <= LONGEST_ROW / registers || step.is_across() && k <= MOST_K_ACROSS / registers
            }
        };
        if kept.count() < LANES || k > MOST_K || !is_quicker {
            return None;
        }
        let band = if step.is_across() { TILE / k.max(8) } else { TILE / len };
        let band = band.min(kept.count().div_ceil(tuning.threads).next_multiple_of(LANES));
        let band = (band / LANES).max(1) * LANES;
        Some(Self {
            step: step.clone(),
            kept: [kept.of(0), kept.of(1)],
            tuning,
            rows: Cut::every(kept.count(), (TASK / len).max(1).next_multiple_of(band)),
            band,
            key: PhantomData,
        })
    }
}

impl<K: Key> Kernel for Insertion<K> {
    fn tasks(&self) -> usize {
        self.rows.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let TopK { input, output, along, k, largest, .. } = self.step;
        let Scratch { tiles, tables: [input_table, output_table, ..], spare } = scratch;
        let (simd, number) = (self.tuning.simd, K::number_for(input.dtype));
        let mut transfer = Transfer { simd, spare };
        // SAFETY: each tile is that long, and any bits are a key.
        let [keys, best, indices] = [0, 1, 2].map(|tile| unsafe {
            from_raw_parts_mut(tiles[tile].get(TILE * size_of::<K>()).cast::<K>(), TILE)
        });
        for band in chunks(self.rows.piece(task), self.band) {
            let pitch = band.len().next_multiple_of(LANES);
            let lanes_of = |tile: &mut [K], dtype, height| {
                Grid::dense(tile.as_mut_ptr().cast(), dtype, height, band.len(), pitch)
            };
            let columns = Line::new(&self.kept[0], band.clone(), input_table);
            for stretch in chunks(0..along.len, TILE / self.band) {
                if frame.cancel.is_set() {
                    return;
                }
                let rows = Line::strided(along.len, along.strides[0]).slice(stretch.clone());
                let source = Grid { base: frame.address(input), dtype: input.dtype, rows, columns };
                let keys = &mut keys[..stretch.len() * pitch];
                let ahead = source.bytes(match self.step.is_across() {
                    _ if !self.tuning.prefetch => 0,
                    true => rows.stride * rows.len as isize,
                    false => columns.stride * columns.len as isize,
                });
                // SAFETY: the tile holds this stretch of the band, which lies in the input.
                unsafe { transfer.copy(lanes_of(keys, number, rows.len), source, ahead) };
                keys::rank(simd, keys, number.class(), largest);
                let [keys, best, indices] =
                    [keys, &mut best[..k * pitch], &mut indices[..k * pitch]]
                        .map(|own| own.as_chunks_mut().0);
                // SAFETY: the body has no conditions.
                unsafe { insert::<K>(simd, keys, stretch.start, k, best, indices) };
            }
            let target = Grid {
                base: frame.address(output),
                dtype: output.dtype,
                rows: Line::strided(k, along.strides[1]),
                columns: Line::new(&self.kept[1], band.clone(), output_table),
            };
            // SAFETY: only this task has these rows of the output.
            unsafe { transfer.copy(target, lanes_of(indices, K::DTYPE, k), 0) };
        }
    }
}

/// `keys` are `[index][group]` from index `first` on. `best` and `indices` are `[rank][group]`.
#[inline(always)]
fn insert_lanes<K: Key>(
    keys: &[Lanes<K>],
    first: usize,
    k: usize,
    best: &mut [Lanes<K>],
    indices: &mut [Lanes<K>],
) {
    let groups = best.len() / k;
    let indices = &mut indices[..best.len()];
    for (index, keys) in (first..).zip(keys.chunks_exact(groups)) {
        // Far along a row few keys are wanted, so the test is seldom mispredicted.
        let is_far = index >= 2 * LANES * k && k > 2;
        for (group, &new) in keys.iter().enumerate() {
            if is_far && !any_below(new, best[(k - 1) * groups + group]) {
                continue;
            }
            let (mut key, mut place) = (new, [K::from_index(index); LANES]);
            let mut slot = group;
            for _ in 0..index.min(k) {
                let (held, held_place) = (best[slot], indices[slot]);
                let (mut kept, mut kept_place) = (held, held_place);
                for lane in 0..LANES {
                    // A tie stays behind. From the first key that it beats on, all move down one.
                    let moves = new[lane] < held[lane];
                    kept[lane] = held[lane].min(key[lane]);
                    key[lane] = held[lane].max(key[lane]);
                    kept_place[lane] = select_unpredictable(moves, place[lane], held_place[lane]);
                    place[lane] = select_unpredictable(moves, held_place[lane], place[lane]);
                }
                (best[slot], indices[slot]) = (kept, kept_place);
                slot += groups;
            }
            if index < k {
                (best[slot], indices[slot]) = (key, place);
            }
        }
    }
}
multiversion!(insert<K: Key>(keys: &[Lanes<K>], first: usize, k: usize, best: &mut [Lanes<K>], indices: &mut [Lanes<K>]) = insert_lanes);

#[inline(always)]
fn any_below<K: Key>(keys: Lanes<K>, bars: Lanes<K>) -> bool {
    (0..LANES).fold(false, |any, lane| any | (keys[lane] < bars[lane]))
}
