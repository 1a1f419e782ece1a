//! What moves to and from memory while a slab is worked on: the next is asked for, and the last is stored.
//!
//! Both go a few lines at a time. Otherwise memory and the core would each wait for the other.

use super::super::super::bypass::Drain;
use super::super::super::grid::Grid;
use super::super::super::prefetch::prefetch_bytes;
use super::super::super::simd::CACHE_LINE;
use super::super::super::spans::Spans;

pub struct Traffic {
    /// Of the input, and of the output.
    wanted: [Spans; 2],
    drain: Option<Drain>,
    /// The bytes that each of the three moves at a time.
    shares: [usize; 3],
}

impl Traffic {
    pub fn draining(drain: Option<Drain>) -> Self {
        Self { wanted: [Spans::NONE; 2], drain, shares: [0; 3] }
    }

    /// The slab need not be in live memory. One whose elements are scattered is not asked for.
    pub fn ask_for(&mut self, side: usize, slab: Grid) {
        self.wanted[side] = Spans::of(slab).unwrap_or(Spans::NONE);
    }

    /// So that all has moved after so many calls of [`Traffic::move_a_share`].
    pub fn share_out(&mut self, calls: usize) {
        let drained = self.drain.as_ref().map_or(0, Drain::bytes);
        self.shares = [self.wanted[0].bytes(), self.wanted[1].bytes(), drained]
            .map(|all| all.div_ceil(calls));
    }

    /// # Safety
    /// As [`Drain::flow`].
    #[inline]
    pub unsafe fn move_a_share(&mut self) {
        for (wanted, share) in self.wanted.iter_mut().zip(self.shares) {
            wanted.take(share, |start, bytes, _| {
                let lead = start.addr() % CACHE_LINE;
                prefetch_bytes(start.wrapping_sub(lead), lead + bytes);
            });
        }
        if let Some(drain) = &mut self.drain {
            // SAFETY: as the caller promises.
            unsafe { drain.flow(self.shares[2]) };
        }
    }
}
