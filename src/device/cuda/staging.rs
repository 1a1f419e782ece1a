//! Copies between ordinary host memory and a GPU, through two pinned buffers. The bus drains one
//! while this thread fills the other.

use cudarc::driver::sys::CUevent_flags::CU_EVENT_DISABLE_TIMING;

use super::driver::{self, Address, Event, Result, Stream};
use crate::cancel::Cancel;
use crate::memory::copy_bytes;

const CHUNK: usize = 4 << 20;

struct Half {
    memory: *mut u8,
    /// Happens when the copies that use this half have run.
    done: Event,
}

/// Belongs to one stream.
pub struct Staging {
    halves: [Half; 2],
    /// The half that uploads are filling, and how far.
    current: usize,
    filled: usize,
}

// SAFETY: the pinned memory has no other owner.
unsafe impl Send for Staging {}

impl Staging {
    pub fn new() -> Result<Self> {
        let half = || {
            Ok::<_, driver::Fault>(Half {
                memory: driver::pin(CHUNK)?,
                done: Event::new(CU_EVENT_DISABLE_TIMING)?,
            })
        };
        Ok(Self { halves: [half()?, half()?], current: 0, filled: 0 })
    }

    /// Call it once the stream has been synchronised.
    pub fn reset(&mut self) {
        (self.current, self.filled) = (0, 0);
    }

    /// Small tensors share a half, so that a request of many waits for none. Stops early if cancelled.
    ///
    /// # Safety
    /// `target` has room for `bytes`.
    pub unsafe fn upload(
        &mut self,
        stream: &Stream,
        mut target: Address,
        mut bytes: &[u8],
        cancel: &Cancel,
    ) -> Result<()> {
        while !bytes.is_empty() && !cancel.is_set() {
            if self.filled == CHUNK {
                self.halves[self.current].done.record(stream)?;
                (self.current, self.filled) = (1 - self.current, 0);
                self.halves[self.current].done.wait()?;
            }
            let count = bytes.len().min(CHUNK - self.filled);
            // SAFETY: no queued copy uses this part of this half.
            unsafe {
                let staged = self.halves[self.current].memory.add(self.filled);
                copy_bytes(std::slice::from_raw_parts_mut(staged, count), &bytes[..count]);
                stream.copy_in(target, staged, count)?;
            }
            self.filled = (self.filled + count).next_multiple_of(256);
            (target, bytes) = (target + count as Address, &bytes[count..]);
        }
        Ok(())
    }

    /// Waits for the stream. No upload may follow before [`Staging::reset`]. Stops early if cancelled.
    ///
    /// # Safety
    /// `source` has as many bytes as `target`.
    pub unsafe fn download(
        &mut self,
        stream: &Stream,
        target: &mut [u8],
        source: Address,
        cancel: &Cancel,
    ) -> Result<()> {
        let total = target.len();
        // Earlier uploads are ahead of this on the stream, so their staged bytes are free by then.
        let request = |index: usize| {
            let (half, start) = (&self.halves[index % 2], index * CHUNK);
            if start < total {
                // SAFETY: as the caller promises, and this thread has finished with that half.
                unsafe {
                    stream.copy_out(
                        half.memory,
                        source + start as Address,
                        CHUNK.min(total - start),
                    )
                }?;
                half.done.record(stream)?;
            }
            Ok::<_, driver::Fault>(())
        };
        request(0)?;
        for (index, chunk) in target.chunks_mut(CHUNK).enumerate().take_while(|_| !cancel.is_set())
        {
            request(index + 1)?;
            let half = &self.halves[index % 2];
            half.done.wait()?;
            // SAFETY: the copy into this half has run.
            copy_bytes(chunk, unsafe { std::slice::from_raw_parts(half.memory, chunk.len()) });
        }
        Ok(())
    }
}
