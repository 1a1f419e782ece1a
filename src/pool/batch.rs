//! Runs several waiting jobs as one, so that they share a single pass over their stored operands.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use super::station::{Outcome, Work};
use crate::cancel::Cancel;
use crate::device::{Device, Prepared, Run};
use crate::error::Result;
use crate::memory::Buffer;
use crate::program::{Program, Step};
use crate::tensor::{Tensor, TensorType};

const LARGEST_BATCH: usize = 64;
/// Operations for each byte of memory beyond which joining saves little, and only delays the oldest.
const BOUND_BY_ARITHMETIC: f64 = 128.0;

/// How many jobs like `program` are worth running as one. Only the arithmetic that depends on the
/// `varying` input grows with the batch.
pub fn most_members(program: &Program, varying: usize) -> usize {
    let mut varies = vec![false; program.buffers.len()];
    varies[varying] = true;
    let (mut bytes, mut flops) = (0.0, 1.0);
    for step in &program.steps {
        if let Step::Loop(_) = step {
            // Only a contraction that had to be sliced has one, and a batch would be larger still.
            return 1;
        }
        let (cost, places) = (step.cost(), step.places());
        bytes += cost.bytes;
        if places.iter().any(|place| varies[place.buffer]) {
            varies[places[places.len() - 1].buffer] = true;
            flops += cost.flops;
        }
    }
    LARGEST_BATCH.min((BOUND_BY_ARITHMETIC * bytes / flops) as usize)
}

pub type PlanBatch = dyn Fn(usize, &Cancel) -> Result<Program> + Send + Sync;

/// What makes a job one that others can join.
pub struct Batchable {
    /// Equal for jobs that differ only in the data of one input.
    pub signature: String,
    /// That input, which is row-major.
    pub varying: usize,
    /// The program for so many jobs, in which that input and the output have a new first axis.
    pub plan: Box<PlanBatch>,
}

/// Gives `deliver` an outcome for each job in order, each as soon as it is known.
pub fn run(jobs: Vec<Work>, device: &dyn Device, deliver: impl FnMut(Outcome)) {
    let start = Instant::now();
    // If they cannot be joined, as when memory is short, each still has what it needs alone.
    let joined = (jobs.len() > 1)
        .then(|| catch_unwind(AssertUnwindSafe(|| join(&jobs, device).ok())).ok())
        .flatten();
    let Some(together) = joined.flatten() else {
        return jobs.into_iter().map(Work::run).for_each(deliver);
    };
    let (count, account) = (jobs.len(), together.account.clone());
    let result = together.run().result;
    account.settle();
    drop(jobs);
    let share = |index: usize| {
        let result =
            result.as_ref().map_err(Clone::clone).map(|Run { outputs, kernel_time }| Run {
                outputs: outputs.iter().map(|stacked| slice(stacked, index)).collect(),
                kernel_time: *kernel_time,
            });
        Outcome { result, time: start.elapsed(), started: true, batch: count }
    };
    (0..count).map(share).for_each(deliver);
}

fn join(jobs: &[Work], device: &dyn Device) -> Result<Work> {
    let Batchable { varying, plan, .. } =
        jobs[0].batchable.as_deref().expect("only such jobs are gathered");
    let cancel = Cancel::when_all(jobs.iter().map(|job| job.cancel.clone()).collect());
    let program = plan(jobs.len(), &cancel)?;
    let prepared: Arc<dyn Prepared> = device.prepare(&program)?.into();
    let ty = program.inputs[*varying].clone();
    let account = jobs[0].account.sibling();
    account.admit_at_once(prepared.host_bytes().saturating_add(ty.bytes()))?;

    let mut stacked = Buffer::new(&account, ty.bytes())?;
    let each = ty.bytes() / jobs.len();
    for (index, job) in jobs.iter().enumerate() {
        stacked[index * each..][..each].copy_from_slice(job.inputs[*varying].data());
    }
    let mut inputs = jobs[0].inputs.to_vec();
    inputs[*varying] = Tensor::new(ty, stacked.freeze());
    Ok(Work { prepared, inputs: inputs.into(), account, cancel, batchable: None, most_members: 1 })
}

fn slice(stacked: &Tensor, index: usize) -> Tensor {
    let ty = TensorType::new(stacked.ty().dtype, &stacked.ty().shape()[1..])
        .expect("smaller than the whole");
    let bytes = index * ty.bytes()..(index + 1) * ty.bytes();
    Tensor::new(ty, stacked.data().slice(bytes))
}
