//! Devices run programs. They know steps and buffers, and nothing of requests or of each other.

mod arena;
pub mod cpu;
pub mod cuda;
mod lowering;
mod overwrite;
mod schedule;

use std::time::Duration;

use crate::cancel::Cancel;
use crate::error::{Error, Result};
use crate::memory::{Account, Budget};
use crate::program::Program;
use crate::tensor::{ContentKey, Tensor};

pub trait Device: Send + Sync {
    /// `cpu` or `cuda:N`.
    fn name(&self) -> &str;

    fn model(&self) -> String;

    /// How many programs it can usefully run at once.
    fn workers(&self) -> usize;

    /// A hint that this thread may soon run a program.
    fn expect_work(&self) {}

    /// The limit and the use of its own memory, if it has any.
    fn memory(&self) -> Option<(usize, usize)> {
        None
    }

    /// Does what would otherwise slow the first requests down.
    fn warm_up(&self) -> Result<(), Failure> {
        Ok(())
    }

    /// Roughly how long the program would take here, transfers included. `keys` has the key of
    /// each input that is stored.
    fn estimate(&self, program: &Program, keys: &[Option<ContentKey>]) -> Duration;

    /// Chooses kernels and buffers. Cheap, and touches no hardware. Fails if the program could
    /// never run here.
    fn prepare(&self, program: &Program) -> Result<Box<dyn Prepared>>;
}

pub trait Prepared: Send + Sync {
    /// The most that `run` will spend from its account, results included.
    fn host_bytes(&self) -> usize;

    /// A hint that another thread is about to be woken to run it, on a device that is idle.
    fn expect_run(&self) {}

    /// Blocks until the program has ended. `inputs` have the program's input types, and those that are
    /// [expendable](Tensor::expendable) may be overwritten.
    fn run(&self, inputs: &[Tensor], account: &Account, cancel: &Cancel) -> Result<Run, Failure>;
}

#[derive(Debug)]
pub struct Run {
    pub outputs: Vec<Tensor>,
    /// Time in kernels alone, on a device that also spends time on transfers.
    pub kernel_time: Option<Duration>,
}

#[derive(Clone, Debug)]
pub enum Failure {
    /// Any device would have answered the same.
    Request(Error),
    /// This device could not do it, but can go on to other work. The text is never a caller's.
    Passing(String),
    /// This device will never work again in this process.
    Fatal(String),
}

impl Failure {
    pub fn into_reason(self) -> String {
        match self {
            Self::Request(Error { detail: reason, .. })
            | Self::Passing(reason)
            | Self::Fatal(reason) => reason,
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Request(error)
    }
}

/// Runs a program of tensord's own on the calling thread, outside the server's budget.
pub fn run_alone(
    device: &dyn Device,
    program: &Program,
    inputs: &[Tensor],
) -> Result<Run, Failure> {
    let prepared = device.prepare(program)?;
    let account = Budget::new(usize::MAX).open();
    account.admit_at_once(prepared.host_bytes())?;
    prepared.run(inputs, &account, &Cancel::default())
}

fn seconds(estimate: f64) -> Duration {
    Duration::from_secs_f64(estimate.min(1e9))
}
