//! Runs several waiting jobs as one, so that they share a single pass over their stored operands.

use std::hash::Hash;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::Instant;

use super::station::{Outcome, Work};
use super::{Input, Signature};
use crate::cancel::Cancel;
use crate::device::{Device, Failure, Prepared, Run};
use crate::error::Result;
use crate::memory::Buffer;
use crate::program::{Output, Program, Step};
use crate::tensor::{Order, Tensor};

const LARGEST_BATCH: usize = 64;
/// Of what each member sends. More is not worth copying into a batch.
const MOST_SENT_BYTES: usize = 64 << 10;
/// Operations for each byte of memory beyond which joining saves little, and only delays the oldest.
const BOUND_BY_ARITHMETIC: f64 = 128.0;
/// A stacked program holds its members' intermediates whole, where one job might have taken them in slabs. Unless so
/// many members' take no more than twice what they share, little is saved.
const LEAST_STACK: usize = 8;

pub type PlanBatch = dyn Fn(usize, &Cancel) -> Result<Program> + Send + Sync;

/// What makes a job one that others can join.
pub struct Batchable {
    /// Equal for jobs that differ only in the data of the `varying` inputs.
    pub signature: Signature,
    /// Those that were sent with the request.
    pub varying: Vec<usize>,
    /// The program for so many jobs, in which those inputs and what depends on them have a new first axis. Without
    /// it, the job's own program is stacked.
    pub plan: Option<Box<PlanBatch>>,
}

impl Batchable {
    /// If some inputs are stored, and the others are small and row-major. `work` is all else that decides the result.
    pub fn of<W: Hash>(work: W, inputs: &[Input]) -> Option<Self> {
        let sources = || inputs.iter().map(|input| &input.source);
        let sent = || sources().enumerate().filter(|(_, source)| source.key().is_none());
        let suits = (1..inputs.len()).contains(&sent().count())
            && sent().all(|(_, source)| source.ty().order == Order::RowMajor)
            && sent().fold(0usize, |all, own| all.saturating_add(own.1.ty().bytes()))
                <= MOST_SENT_BYTES;
        suits.then(|| {
            let mut signature = Signature::new();
            signature.add((std::any::type_name::<W>(), work));
            sources().for_each(|source| signature.add((source.ty(), source.key())));
            let varying = sent().map(|(index, _)| index).collect();
            Self { signature, varying, plan: None }
        })
    }

    /// How many jobs like `program` are worth running as one. Only what depends on the varying inputs grows with the
    /// batch.
    pub fn most_members(&self, program: &Program) -> usize {
        // A scan cannot be stacked, and a contraction that had to be sliced would be larger still.
        if program.steps.iter().any(|step| matches!(step, Step::Loop(_))) {
            return 1;
        }
        let varies = program.depending_on(&self.varying);
        let (mut bytes, mut flops) = (0.0, 1.0);
        for step in &program.steps {
            let cost = step.cost();
            bytes += cost.bytes;
            if step.places().iter().any(|place| varies[place.buffer]) {
                flops += cost.flops;
            }
        }
        let most = LARGEST_BATCH.min((BOUND_BY_ARITHMETIC * bytes / flops) as usize);
        let held = |wanted: bool| -> f64 {
            let buffers = program.buffers.iter().zip(&varies);
            buffers.filter(|own| *own.1 == wanted).map(|own| *own.0 as f64).sum()
        };
        match (2.0 * held(false) / held(true)) as usize {
            _ if self.plan.is_some() => most,
            ..LEAST_STACK => 1,
            fitting => most.min(fitting),
        }
    }
}

/// Gives `deliver` an outcome for each job in order, each as soon as it is known.
pub fn run(jobs: Vec<Work>, device: &dyn Device, deliver: impl FnMut(Outcome)) {
    let start = Instant::now();
    let joined = (jobs.len() > 1)
        .then(|| catch_unwind(AssertUnwindSafe(|| join(&jobs, device).ok())).ok())
        .flatten();
    let result = joined.flatten().map(|together| {
        let account = together.account.clone();
        let result = together.run().result;
        account.settle();
        result
    });
    // Memory may be short, or one job's data refused. Each still has what it needs alone.
    let Some(result) = result.filter(|own| !matches!(own, Err(Failure::Request(_)))) else {
        return jobs.into_iter().map(Work::run).for_each(deliver);
    };
    let (count, alone) = (jobs.len(), jobs[0].program.clone());
    drop(jobs);
    let share = |index: usize| {
        let result =
            result.as_ref().map_err(Clone::clone).map(|Run { outputs, kernel_time }| Run {
                outputs: outputs.iter().zip(&alone.outputs).map(|own| share(own, index)).collect(),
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
    let program = Arc::new(match plan {
        Some(plan) => plan(jobs.len(), &cancel)?,
        None => jobs[0].program.stacked(varying, jobs.len())?,
    });
    let prepared: Arc<dyn Prepared> = device.prepare(&program)?.into();
    let sent: usize = varying.iter().map(|&input| program.inputs[input].bytes()).sum();
    let account = jobs[0].account.sibling();
    account.admit_at_once(prepared.host_bytes().saturating_add(sent))?;

    let mut inputs = jobs[0].inputs.to_vec();
    for &input in varying {
        let ty = program.inputs[input].clone();
        let (mut stacked, each) = (Buffer::new(&account, ty.bytes())?, ty.bytes() / jobs.len());
        for (index, job) in jobs.iter().enumerate() {
            stacked[index * each..][..each].copy_from_slice(job.inputs[input].data());
        }
        inputs[input] = Tensor::new(ty, stacked.freeze());
    }
    let inputs = inputs.into();
    Ok(Work { program, prepared, inputs, account, cancel, batchable: None, most_members: 1 })
}

/// One member's part of an output, or all of one that is the same for every member.
fn share((joint, alone): (&Tensor, &Output), index: usize) -> Tensor {
    let bytes = alone.ty.bytes();
    let start = if joint.ty() == &alone.ty { 0 } else { index * bytes };
    Tensor::new(alone.ty.clone(), joint.data().slice(start..start + bytes))
}
