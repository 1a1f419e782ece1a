//! What moves to and from memory while a slab is worked on: the next is asked for, and the last is stored.
//!
//! Both go a few lines at a time. Otherwise memory and the core would each wait for the other.

use super::bypass::Drain;
use super::prefetch::prefetch_bytes;
use super::simd::CACHE_LINE;
use super::spans::Spans;

pub struct Traffic<'a> {
    /// Of the input, and of the output.
    wanted: [Spans<'a>; 2],
    drain: Option<Drain<'a>>,
    /// The bytes that each of the three moves at a time.
    shares: [usize; 3],
}

impl<'a> Traffic<'a> {
    pub fn draining(drain: Option<Drain<'a>>) -> Self {
        Self { wanted: [Spans::NONE; 2], drain, shares: [0; 3] }
    }

    /// The spans need not be in live memory.
    pub fn ask_for(&mut self, side: usize, spans: Option<Spans<'a>>) {
        self.wanted[side] = spans.unwrap_or(Spans::NONE);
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

    /// Stores all that is left.
    ///
    /// # Safety
    /// As [`Drain::flow`].
    pub unsafe fn finish(self) {
        if let Some(mut drain) = self.drain {
            // SAFETY: as the caller promises.
            unsafe { drain.flow(drain.bytes()) };
        }
    }
}
