//! Running folds: a thread for each segment of each lane, seeded by a scan of the segments' states.

use super::super::jobs::{Nest, PrefixJob, THREADS};
use super::super::modules::{Family, Module};
use super::reduce::STATE_BYTES;
use super::{Argument, Lower};
use crate::error::Result;
use crate::program::Prefix;
use crate::tensor::DType;

/// The most that one thread goes through, which bounds how long a launch can take.
const LONGEST_SEGMENT: usize = 1024;
const SHORTEST_SEGMENT: usize = 32;

impl Lower<'_> {
    pub fn prefix(&mut self, step: &Prefix) -> Result<()> {
        let (family, options) = Family::of(&step.method);
        let job = PrefixJob {
            options,
            lanes: step.kept.count(),
            length: step.along.len,
            strides: step.along.strides,
            dtypes: [step.input.dtype as i32, step.output.dtype as i32],
            kept: Nest::new(&step.kept.in_order_of(0))?,
            ..bytemuck::Zeroable::zeroed()
        };
        let places = [step.input, step.output].map(Argument::At);
        let seconds = self.hardware.time(step.cost(), DType::F64);
        self.scan(Module::prefix(family, &step.method), job, places, seconds);
        Ok(())
    }

    fn scan(
        &mut self,
        module: Module,
        mut job: PrefixJob,
        [input, output]: [Argument; 2],
        seconds: f64,
    ) {
        let filling = 8 * THREADS * self.hardware.multiprocessors;
        job.segment = (job.length * job.lanes / filling).clamp(SHORTEST_SEGMENT, LONGEST_SEGMENT);
        let segments = job.length.div_ceil(job.segment);
        job.threads = segments * job.lanes;
        let blocks = job.threads.div_ceil(THREADS);
        let mut seeds = Argument::Null;
        if segments > 1 {
            seeds = Argument::At(self.scratch(DType::U8, job.threads * STATE_BYTES));
            self.kernel((module, "fold_segments"), blocks, &[input, seeds], &job, seconds);
            let of_states = PrefixJob { length: segments, dtypes: [-1; 2], ..job };
            self.scan(module, of_states, [seeds; 2], seconds / job.segment as f64);
        }
        self.kernel((module, "scan_segments"), blocks, &[input, output, seeds], &job, seconds);
    }
}
