//! Runs a prepared program: holds its buffers, and shares out each kernel's tasks.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use bytes::Bytes;

use super::{Frame, Launch, Team, scratch};
use crate::cancel::Cancel;
use crate::device::schedule::{Machine, Schedule};
use crate::device::{Failure, Prepared, Run};
use crate::memory::{ALIGNMENT, Account, Buffer};
use crate::program::BufferId;
use crate::tensor::Tensor;

pub struct CpuProgram {
    pub team: Arc<Team>,
    pub schedule: Schedule<Launch>,
}

impl Prepared for CpuProgram {
    fn host_bytes(&self) -> usize {
        self.schedule.peak_bytes
    }

    /// The helpers then wake while the job's own thread does, and not after it.
    fn expect_run(&self) {
        if self.schedule.kernels().any(|launch| launch.shared) {
            self.team.rouse();
        }
    }

    fn run(&self, inputs: &[Tensor], account: &Account, cancel: &Cancel) -> Result<Run, Failure> {
        self.schedule.check_inputs(inputs);
        let count = self.schedule.sizes.len();
        let mut addresses: Vec<_> =
            inputs.iter().map(|input| input.data().as_ptr().cast_mut()).collect();
        addresses.resize(count, std::ptr::null_mut());
        let frame = Frame::new(addresses, cancel);
        let buffers = (0..count).map(|_| None).collect();
        let mut machine = CpuMachine { team: &self.team, account, inputs, frame, buffers };
        self.schedule.run(&mut machine, cancel)?;

        let refusal = machine.frame.refusal.load(Relaxed);
        if refusal != usize::MAX {
            return Err(self.schedule.refusal(refusal).into());
        }
        let outputs = self.schedule.outputs.iter().map(|output| {
            let data = match inputs.get(output.buffer) {
                Some(input) => input.data().clone(),
                // No step writes an empty output.
                None => machine.buffers[output.buffer].take().map_or(Bytes::new(), Memory::freeze),
            };
            Tensor::new(output.ty.clone(), data)
        });
        Ok(Run { outputs: outputs.collect(), kernel_time: None })
    }
}

enum Memory {
    Own(Buffer),
    /// An expendable input's.
    Inherited(Bytes),
}

impl Memory {
    fn freeze(self) -> Bytes {
        match self {
            Self::Own(buffer) => buffer.freeze(),
            Self::Inherited(bytes) => bytes,
        }
    }
}

struct CpuMachine<'a> {
    team: &'a Team,
    account: &'a Account,
    inputs: &'a [Tensor],
    frame: Frame<'a>,
    buffers: Vec<Option<Memory>>,
}

impl CpuMachine<'_> {
    /// Two inputs may be one part of a body, or entries of an archive that overlap. The result keeps all of that body
    /// until it has been sent, and so has to be a fair share of it.
    fn can_overwrite(&self, input: &Tensor) -> bool {
        let own = input.data().as_ptr_range();
        let others = self.inputs.iter().map(|other| other.data().as_ptr_range());
        let sent = self.inputs.iter().filter(|other| other.is_expendable());
        input.is_expendable()
            && sent.map(|other| other.data().len()).sum::<usize>() <= 4 * input.data().len()
            && own.start.addr().is_multiple_of(ALIGNMENT)
            && others.filter(|other| other.start < own.end && own.start < other.end).count() == 1
    }
}

impl Machine<Launch> for CpuMachine<'_> {
    fn allocate(&mut self, buffer: BufferId, bytes: usize) -> Result<(), Failure> {
        let mut memory = Buffer::new(self.account, bytes)?;
        self.frame.addresses[buffer] = memory.as_mut_ptr();
        self.buffers[buffer] = Some(Memory::Own(memory));
        Ok(())
    }

    fn inherit(&mut self, buffer: BufferId, operand: BufferId) -> bool {
        self.buffers[buffer] = match self.inputs.get(operand) {
            Some(input) if self.can_overwrite(input) => {
                Some(Memory::Inherited(input.data().clone()))
            }
            Some(_) => return false,
            None => self.buffers[operand].take(),
        };
        if operand < self.inputs.len() {
            // So large an input lies in mapped pages. A pointer that came from its shared bytes could not write them.
            let address = self.frame.addresses[operand].addr();
            self.frame.addresses[operand] = std::ptr::with_exposed_provenance_mut(address);
        }
        self.frame.addresses[buffer] = self.frame.addresses[operand];
        self.frame.heir = Some(buffer);
        true
    }

    fn point(&mut self, buffer: BufferId, target: BufferId, bytes: isize) {
        self.frame.addresses[buffer] = self.frame.addresses[target].wrapping_offset(bytes);
    }

    fn launch(&mut self, Launch { kernel, tasks, shared }: &Launch) -> Result<(), Failure> {
        let frame = &self.frame;
        let task = |task: usize| {
            // SAFETY: the schedule has allocated what this kernel touches, and each task runs once.
            scratch::with(|scratch| unsafe { kernel.run(task, frame, scratch) });
            !frame.cancel.is_set()
        };
        if *shared {
            self.team.for_each(*tasks, &task)
        } else {
            _ = (0..*tasks).all(task)
        }
        Ok(())
    }

    fn release(&mut self, buffer: BufferId) -> Result<(), Failure> {
        self.buffers[buffer] = None;
        Ok(())
    }
}
