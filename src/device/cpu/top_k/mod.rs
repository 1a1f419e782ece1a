//! Runs a [`TopK`]: one pass over each row, a tile of keys at a time.

mod bands;
mod best;
mod insertion;
mod keys;

use std::marker::PhantomData;
use std::slice::from_raw_parts_mut;

use smallvec::SmallVec;

use super::cut::{Cut, chunks};
use super::grid::Grid;
use super::prefetch::STREAM_AHEAD;
use super::scratch::Scratch;
use super::transfer::Transfer;
use super::{Frame, Kernel, Launch, Tuning};
use crate::device::lowering::Lowering;
use crate::program::{BufferId, TopK};
use bands::Bands;
use best::Best;
use insertion::Insertion;
use keys::Key;

const TILE: usize = 4096;
/// Rows that are read together if they run across memory, unless their candidates need more room than a tile.
const BAND: usize = 16;

pub fn lower(step: &TopK, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    if step.input.dtype.size() <= 4 && u32::try_from(step.along.len).is_ok() {
        lower_with::<u32>(step, tuning, lowering)
    } else {
        lower_with::<u64>(step, tuning, lowering)
    }
}

fn lower_with<K: Key>(step: &TopK, tuning: Tuning, lowering: &mut Lowering<Launch>) {
    if let Some(kernel) = Insertion::<K>::new(step, tuning) {
        return lowering.push(Launch::new(kernel, tuning), &[step.input, step.output], None);
    }
    let (kept, len) = (&step.kept, step.along.len);
    let room = best::room(step.k, len);
    let band =
        (TILE / len).max(if step.is_across() && room <= TILE { BAND } else { 1 }).min(kept.count());
    let pieces = if tuning.threads > 1 { 2 * tuning.threads } else { 1 };
    let rows = Cut::into_pieces(kept.count(), pieces, band);
    let open_rows = if len > TILE { band } else { 1 };
    let bytes = (rows.count() * open_rows * room).saturating_mul(size_of::<K::Candidate>());
    let candidates = lowering.scratch(bytes);
    let kernel = Selection::<K> {
        bands: Bands::new(step, tuning, rows, band),
        open_rows,
        candidates,
        key: PhantomData,
    };
    lowering.push(Launch::new(kernel, tuning), &[step.input, step.output], Some(candidates));
}

struct Selection<K> {
    bands: Bands,
    /// The rows that a task has candidates of at one time.
    open_rows: usize,
    candidates: BufferId,
    key: PhantomData<K>,
}

impl<K: Key> Kernel for Selection<K> {
    fn tasks(&self) -> usize {
        self.bands.tasks.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let Bands { step: TopK { along, k, .. }, tuning, .. } = self.bands;
        let Scratch { tiles, tables: [input_table, output_table, ..], spare } = scratch;
        let (simd, room) = (tuning.simd, best::room(k, along.len));
        let mut transfer = Transfer { simd, spare };
        let tile = tiles[0].get(BAND * TILE * size_of::<K>());
        let ahead = if tuning.prefetch && along.strides[0] == 1 { STREAM_AHEAD } else { 0 };
        // SAFETY: each task has its own stretch of the scratch buffer, and the tile is that long.
        let (candidates, leaders) = unsafe {
            let (all, count) =
                (frame.addresses[self.candidates].cast::<K::Candidate>(), self.open_rows * room);
            let leaders = tiles[1].get(TILE * size_of::<K>()).cast::<K>();
            (from_raw_parts_mut(all.add(task * count), count), from_raw_parts_mut(leaders, TILE))
        };
        let mut open: SmallVec<[_; 1]> =
            candidates.chunks_mut(room).map(|own| Best::<K>::new(k, own)).collect();
        for band in self.bands.of_task(task) {
            let [input, output] = self.bands.grids(band, frame, [input_table, output_table]);
            for stretch in chunks(0..along.len, TILE) {
                if frame.cancel.is_set() {
                    return;
                }
                let columns = input.columns.slice(stretch.clone());
                let source = Grid { columns, ..input };
                // SAFETY: the tile holds this stretch of the band, which lies in the input.
                let keys =
                    unsafe { self.bands.keys((tile, columns.len), source, ahead, &mut transfer) };
                for (row, keys) in keys.chunks(columns.len).enumerate() {
                    let best = &mut open[row.min(self.open_rows - 1)];
                    best.offer(simd, keys, stretch.start, leaders);
                    if stretch.end < along.len {
                        continue;
                    }
                    let Ok(chosen) = best.finish(frame.cancel) else { return };
                    let indices = output.at(row, 0).cast::<u64>();
                    for (rank, &own) in chosen.iter().enumerate() {
                        // SAFETY: only this task has this row of the output.
                        unsafe {
                            *indices.offset(rank as isize * along.strides[1]) =
                                K::split(own).1 as u64
                        };
                    }
                }
            }
        }
    }
}
