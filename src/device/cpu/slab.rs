//! A program for a slab of some tensors, which one task runs whole. Its intermediates are in the thread's own
//! memory, and stay in its core's cache.

use std::sync::atomic::Ordering::Relaxed;

use super::scratch::{self, Scratch};
use super::{Frame, Launch};
use crate::device::lowering::Lowering;
use crate::device::schedule::Schedule;
use crate::memory::ALIGNMENT;
use crate::program::{BufferId, Program, Step};

pub struct SlabProgram {
    schedule: Schedule<Launch>,
    /// Of each intermediate in the thread's memory, and then of the end.
    offsets: Vec<usize>,
}

impl SlabProgram {
    /// The program's first so many buffers are `windows` into the tensors. No kernel may be one that runs slabs
    /// itself, since a thread has one room for them.
    pub fn new(
        program: &Program,
        windows: usize,
        mut lower: impl FnMut(&Step, &mut Lowering<Launch>),
    ) -> Self {
        let schedule = Schedule::new(program, |step, lowering| {
            lower(step, lowering);
            Ok(())
        });
        let schedule = schedule.expect("no step fails to be lowered");
        let mut offsets = vec![0];
        for size in &schedule.sizes[windows..] {
            // The padding keeps buffers out of each other's cache sets.
            offsets.push(
                offsets[offsets.len() - 1] + size.next_multiple_of(ALIGNMENT) + 5 * ALIGNMENT,
            );
        }
        Self { schedule, offsets }
    }

    /// `heir` is the window of a result that overwrites an operand.
    ///
    /// # Safety
    /// The windows hold the slab, and no other task has the part of any that is written.
    pub unsafe fn run(
        &self,
        windows: impl Iterator<Item = *mut u8>,
        heir: Option<BufferId>,
        frame: &Frame,
        scratch: &mut Scratch,
    ) {
        scratch::beside(self.offsets[self.offsets.len() - 1], |room| {
            let own = self.offsets.iter().map(|&offset| room.wrapping_add(offset));
            let slab = Frame { heir, ..Frame::new(windows.chain(own).collect(), frame.cancel) };
            for launch in self.schedule.kernels() {
                for task in (0..launch.tasks).take_while(|_| !frame.cancel.is_set()) {
                    // SAFETY: the frame has the slab's buffers.
                    unsafe { launch.kernel.run(task, &slab, scratch) };
                }
            }
            if let refusal @ ..usize::MAX = slab.refusal.into_inner() {
                frame.refusal.fetch_min(refusal, Relaxed);
            }
        });
    }
}
