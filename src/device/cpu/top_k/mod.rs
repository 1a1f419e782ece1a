//! Runs a [`TopK`]: one pass over each row, a tile of keys at a time.

mod best;
mod insertion;
mod keys;

use std::marker::PhantomData;
use std::slice::from_raw_parts_mut;

use smallvec::SmallVec;

use super::cut::{Cut, chunks};
use super::grid::{Grid, Line};
use super::prefetch::STREAM_AHEAD;
use super::scratch::Scratch;
use super::transfer::Transfer;
use super::{Frame, Kernel, Launch, Tuning};
use crate::device::schedule::Lowering;
use crate::program::{BufferId, TopK};
use crate::tensor::Axes;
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
    let (kept, len) = (step.kept.in_order_of(0), step.along.len);
    let room = best::room(step.k, len);
    let band =
        (TILE / len).max(if step.is_across() && room <= TILE { BAND } else { 1 }).min(kept.count());
    let pieces = if tuning.threads > 1 { 2 * tuning.threads } else { 1 };
    let rows = Cut::into_pieces(kept.count(), pieces, band);
    let open_rows = if len > TILE { band } else { 1 };
    let bytes = (rows.count() * open_rows * room).saturating_mul(size_of::<K::Candidate>());
    let candidates = lowering.scratch(bytes);
    let kernel = Selection::<K> {
        step: step.clone(),
        kept: [kept.of(0), kept.of(1)],
        tuning,
        rows,
        band,
        open_rows,
        candidates,
        key: PhantomData,
    };
    lowering.push(Launch::new(kernel, tuning), &[step.input, step.output], Some(candidates));
}

struct Selection<K> {
    step: TopK,
    /// Of the input, then of the output.
    kept: [Axes<1>; 2],
    tuning: Tuning,
    rows: Cut,
    band: usize,
    /// The rows that a task has candidates of at one time.
    open_rows: usize,
    candidates: BufferId,
    key: PhantomData<K>,
}

impl<K: Key> Kernel for Selection<K> {
    fn tasks(&self) -> usize {
        self.rows.count()
    }

    unsafe fn run(&self, task: usize, frame: &Frame, scratch: &mut Scratch) {
        let TopK { input, output, along, k, largest, .. } = self.step;
        let Scratch { tiles, tables: [input_table, output_table, ..], spare } = scratch;
        let (simd, number, room) =
            (self.tuning.simd, K::number_for(input.dtype), best::room(k, along.len));
        let mut transfer = Transfer { simd, spare };
        let tile = tiles[0].get(BAND * TILE * size_of::<K>());
        let ahead = if self.tuning.prefetch && along.strides[0] == 1 { STREAM_AHEAD } else { 0 };
        // SAFETY: each task has its own stretch of the scratch buffer, and the tile is that long.
        let (candidates, leaders) = unsafe {
            let (all, count) =
                (frame.addresses[self.candidates].cast::<K::Candidate>(), self.open_rows * room);
            let leaders = tiles[1].get(TILE * size_of::<K>()).cast::<K>();
            (from_raw_parts_mut(all.add(task * count), count), from_raw_parts_mut(leaders, TILE))
        };
        let mut open: SmallVec<[_; 1]> =
            candidates.chunks_mut(room).map(|own| Best::<K>::new(k, own)).collect();
        for band in chunks(self.rows.piece(task), self.band) {
            let rows = Line::new(&self.kept[0], band.clone(), input_table);
            let targets = Line::new(&self.kept[1], band, output_table);
            for stretch in chunks(0..along.len, TILE) {
                if frame.cancel.is_set() {
                    return;
                }
                let columns = Line::strided(along.len, along.strides[0]).slice(stretch.clone());
                let source = Grid { base: frame.address(input), dtype: input.dtype, rows, columns };
                // SAFETY: the tile holds this stretch of the band, which lies in the input.
                let keys = unsafe {
                    transfer.copy(
                        Grid::dense(tile, number, rows.len, columns.len, columns.len),
                        source,
                        ahead,
                    );
                    from_raw_parts_mut(tile.cast::<K>(), rows.len * columns.len)
                };
                keys::rank(simd, keys, number.class(), largest);
                for (row, keys) in keys.chunks(columns.len).enumerate() {
                    let best = &mut open[row.min(self.open_rows - 1)];
                    best.offer(simd, keys, stretch.start, leaders);
                    if stretch.end < along.len {
                        continue;
                    }
                    let Ok(chosen) = best.finish(frame.cancel) else { return };
                    let indices =
                        frame.address(output).cast::<u64>().wrapping_offset(targets.at(row));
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
