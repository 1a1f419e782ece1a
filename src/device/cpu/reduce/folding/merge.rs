//! Merges the several lanes that an output has while it is folded.

use super::super::super::grid::{Grid, Line};
use super::super::super::scratch::Scratch;
use super::super::super::transfer::Transfer;
use super::super::geometry::Geometry;
use super::super::lanes::States;
use super::super::pieces::Pieces;
use super::Reduction;
use std::iter::repeat_n;
use std::ops::Range;

impl Reduction {
    /// Merges the later half of each strip's phases into the earlier, until each output has one lane.
    pub(super) unsafe fn merge_phases(&self, states: States, others: States, outputs: usize) {
        let Geometry { width, mut phases, .. } = self.geometry;
        while phases > 1 {
            phases /= 2;
            for (field, size) in self.fold.field_sizes().into_iter().enumerate() {
                let planes = [states.plane(field), others.plane(field)];
                // SAFETY: the planes hold so many strips, of two such halves.
                unsafe { unzip(planes, outputs / width, phases * width * size) };
            }
            // SAFETY: both rows now hold that many states.
            unsafe { self.fold.merge(states, others, outputs * phases) };
        }
    }

    /// Turns the positions of a tile's `lanes` among the rows into those among all the reduced axes.
    ///
    /// # Safety
    /// The row is valid.
    pub(super) unsafe fn place_pieces(&self, states: States, lanes: Range<usize>) {
        let Pieces { count, gap, .. } =
            *if self.pieces.count > 1 { &self.pieces } else { &self.tile_pieces };
        if count == 1 || !self.step.method.fold.gives_position() {
            return;
        }
        let pieces = (0..count)
            .flat_map(|piece| repeat_n(piece, gap))
            .cycle()
            .skip(lanes.start % (count * gap));
        macro_rules! place {
            ($position:ty) => {{
                // SAFETY: a position is the second field of a state.
                let positions = unsafe { states.field::<$position>(1, 0, lanes.len()) };
                for (position, piece) in positions.iter_mut().zip(pieces) {
                    // It stays -1 where nothing has counted.
                    *position = (*position * count as $position + piece as $position).max(-1);
                }
            }};
        }
        if self.fold.field_sizes()[1] == size_of::<i32>() { place!(i32) } else { place!(i64) }
    }

    /// Merges the pieces among a tile's `lanes`. Gives the row of states that then has the outputs.
    ///
    /// # Safety
    /// Both rows are valid and distinct.
    pub(super) unsafe fn merge_pieces(
        &self,
        states: States,
        others: States,
        lanes: usize,
        scratch: &mut Scratch,
    ) -> States {
        let Pieces { mut count, gap, ref firsts } = self.tile_pieces;
        if count == 1 {
            return states;
        }
        let outputs = lanes / count;
        let (rows, columns) = (
            Line::strided(count, gap as isize),
            Line::new(firsts, 0..outputs, &mut scratch.tables[0]),
        );
        let mut transfer = Transfer { simd: self.tuning.simd, spare: &mut scratch.spare };
        // SAFETY: no more lanes are named than the tile has.
        unsafe {
            for (field, dtype) in self.fold.fields().into_iter().flatten().enumerate() {
                let by_piece = Grid::dense(others.plane(field), dtype, count, outputs, outputs);
                transfer.copy(
                    by_piece,
                    Grid { base: states.plane(field), dtype, rows, columns },
                    0,
                );
            }
            while count > 1 {
                let later = count / 2;
                count -= later;
                states.copy_from(others, &*self.fold, count * outputs..(count + later) * outputs);
                self.fold.merge(others, states, later * outputs);
            }
        }
        others
    }
}

/// Of `2 * pairs` blocks of `bytes` bytes at `evens`, packs the even ones there and the odd ones at
/// `odds`.
unsafe fn unzip([evens, odds]: [*mut u8; 2], pairs: usize, bytes: usize) {
    #[inline(always)]
    unsafe fn blocks(evens: *mut u8, odds: *mut u8, pairs: usize, bytes: usize) {
        for pair in 0..pairs {
            // SAFETY: as the caller promises.
            unsafe {
                odds.add(pair * bytes)
                    .copy_from_nonoverlapping(evens.add((2 * pair + 1) * bytes), bytes);
                evens.add(pair * bytes).copy_from(evens.add(2 * pair * bytes), bytes);
            }
        }
    }
    // SAFETY: as the caller promises. A copy of a known size takes no call.
    unsafe {
        match bytes {
            0 => {}
            4 => blocks(evens, odds, pairs, 4),
            8 => blocks(evens, odds, pairs, 8),
            16 => blocks(evens, odds, pairs, 16),
            32 => blocks(evens, odds, pairs, 32),
            64 => blocks(evens, odds, pairs, 64),
            _ => blocks(evens, odds, pairs, bytes),
        }
    }
}
