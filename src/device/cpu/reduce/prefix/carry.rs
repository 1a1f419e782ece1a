//! The states from which segments start.

use std::sync::Arc;

use super::super::super::grid::Line;
use super::super::super::scratch::Scratch;
use super::super::super::transfer::Transfer;
use super::super::super::{Frame, Kernel, Simd};
use super::super::lanes::{LaneFold, STATES_BYTES, States};
use super::super::states::Planes;
use crate::program::BufferId;
use crate::tensor::Axes;

/// So many portable states, in a buffer of their own.
#[derive(Clone, Copy)]
pub struct Stored {
    pub buffer: BufferId,
    pub count: usize,
}

impl Stored {
    fn starting_at(self, frame: &Frame, first: usize) -> Planes {
        Planes { base: frame.addresses[self.buffer], count: self.count, first: first as isize }
    }
}

/// The state from which each lane of a pass starts.
#[derive(Clone)]
pub struct Seeds {
    pub stored: Stored,
    pub first: usize,
    /// From the first to each lane's.
    pub cells: Axes<1>,
}

impl Seeds {
    pub fn planes(&self, frame: &Frame) -> Planes {
        self.stored.starting_at(frame, self.first)
    }

    /// # Safety
    /// The carry has run, for a fold whose state is one integer.
    pub unsafe fn integer(&self, frame: &Frame, lane: usize) -> i64 {
        let (Planes { base, first, .. }, [cell]) = (self.planes(frame), self.cells.offsets(lane));
        // SAFETY: as the caller promises.
        unsafe { *base.cast::<i64>().offset(first + cell) }
    }
}

/// Gives each segment, and what follows the last, the merge of the `totals` before it.
pub struct Carry {
    pub fold: Arc<dyn LaneFold>,
    pub simd: Simd,
    pub totals: Stored,
    pub starts: Stored,
    /// The lanes of a segment.
    pub width: usize,
}

impl Kernel for Carry {
    fn tasks(&self) -> usize {
        1
    }

    unsafe fn run(&self, _: usize, frame: &Frame, scratch: &mut Scratch) {
        let [before, own] = [0, 1].map(|tile| States(scratch.tiles[tile].get(STATES_BYTES)));
        let (fold, cells) = (&*self.fold, Line::strided(self.width, 1));
        let mut transfer = Transfer { simd: self.simd, spare: &mut scratch.spare };
        // SAFETY: a reduction wrote the totals, and there are starts for one segment more.
        unsafe {
            fold.reset(before, self.width);
            for first in (0..self.totals.count).step_by(self.width) {
                self.starts.starting_at(frame, first).save(cells, fold, before, &mut transfer);
                self.totals.starting_at(frame, first).load(cells, fold, own, &mut transfer);
                fold.merge(before, own, self.width);
            }
            self.starts.starting_at(frame, self.totals.count).save(
                cells,
                fold,
                before,
                &mut transfer,
            );
        }
    }
}
