//! A few of the best from many rows: each row has a lane, in which every key is inserted among the best so far.

use std::hint::select_unpredictable;
use std::marker::PhantomData;
use std::slice::from_raw_parts_mut;

use super::super::cut::{Cut, chunks};
use super::super::grid::Grid;
use super::super::scratch::Scratch;
use super::super::simd::{Level, multiversion};
use super::super::transfer::Transfer;
use super::super::{Frame, Kernel, Tuning};
use super::bands::Bands;
use super::keys::Key;
use crate::program::TopK;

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
    bands: Bands,
    key: PhantomData<K>,
}

impl<K: Key> Insertion<K> {
    /// `None` if taking one row at a time is quicker.
    pub fn new(step: &TopK, tuning: Tuning) -> Option<Self> {
        let (rows, len, k) = (step.kept.count(), step.along.len, step.k);
        let registers = size_of::<Lanes<K>>() / tuning.simd.bytes();
        // The baseline's comparisons of unsigned numbers take several instructions each.
        let is_quicker = match tuning.simd.level() == Level::Baseline {
            true => len <= LANES,
            false => {
                len <= LONGEST_ROW / registers || step.is_across() && k <= MOST_K_ACROSS / registers
            }
        };
        if rows < LANES || k > MOST_K || !is_quicker {
            return None;
        }
        let band = if step.is_across() { TILE / k.max(8) } else { TILE / len };
        let band = band.min(rows.div_ceil(tuning.threads).next_multiple_of(LANES));
        let band = (band / LANES).max(1) * LANES;
        assert!(k * band <= TILE, "the best of a band fit a tile");
        let tasks = Cut::every(rows, (TASK / len).max(1).next_multiple_of(band));
        Some(Self { bands: Bands::new(step, tuning, tasks, band), key: PhantomData })
    }
}

impl<K: Key> Kernel for Insertion<K> {
    fn tasks(&self) -> usize {
        self.bands.tasks.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let Bands { ref step, tuning, height, .. } = self.bands;
        let Scratch { tiles, tables: [input_table, output_table, ..], spare } = scratch;
        let mut transfer = Transfer { simd: tuning.simd, spare };
        let [tile, best, indices] = [0, 1, 2].map(|own| tiles[own].get(TILE * size_of::<K>()));
        for band in self.bands.of_task(task) {
            let (lanes, pitch) = (band.len(), band.len().next_multiple_of(LANES));
            let [input, output] =
                self.bands.grids(band, frame, [input_table, output_table]).map(Grid::transposed);
            for stretch in chunks(0..step.along.len, TILE / height) {
                if frame.cancel.is_set() {
                    return;
                }
                let source = input.with_rows(stretch.clone());
                let next = if step.is_across() { source.rows } else { source.columns };
                let ahead = if tuning.prefetch { next.stride * next.len as isize } else { 0 };
                // SAFETY: the tiles hold this stretch of the band and its best, and any bits are a key.
                unsafe {
                    let keys =
                        self.bands.keys((tile, pitch), source, source.bytes(ahead), &mut transfer);
                    let [best, indices] = [best, indices]
                        .map(|own| from_raw_parts_mut(own.cast(), step.k * pitch / LANES));
                    insert::<K>(
                        tuning.simd,
                        keys.as_chunks().0,
                        stretch.start,
                        step.k,
                        best,
                        indices,
                    );
                }
            }
            // SAFETY: only this task has these rows of the output.
            unsafe {
                transfer.copy(output, Grid::dense(indices, K::DTYPE, step.k, lanes, pitch), 0)
            };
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
