//! Plans as the pool runs them.

use crate::device::{Device, Prepared};
use crate::error::Result;
use crate::program::{Output, Pieces, Plan, Program};
use std::fmt::{self, Display};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub enum Runnable {
    Whole(Arc<Reusable>),
    Pieces(Box<Pieces>),
}

impl From<Plan> for Runnable {
    fn from(plan: Plan) -> Self {
        match plan {
            Plan::Whole(program) => Self::Whole(Reusable::new(program.into())),
            Plan::Pieces(pieces) => Self::Pieces(pieces),
        }
    }
}

impl Runnable {
    pub fn outputs(&self) -> &[Output] {
        match self {
            Self::Whole(whole) => &whole.program.outputs,
            Self::Pieces(pieces) => &pieces.finish.program.outputs,
        }
    }
}

impl Display for Runnable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Whole(whole) => whole.program.fmt(f),
            Self::Pieces(pieces) => pieces.fmt(f),
        }
    }
}

/// A program, and what the CPU has made of it.
pub struct Reusable {
    pub program: Arc<Program>,
    /// With how long it should take.
    on_cpu: OnceLock<(Arc<dyn Prepared>, Duration)>,
}

impl Reusable {
    pub(super) fn new(program: Arc<Program>) -> Arc<Self> {
        Arc::new(Self { program, on_cpu: OnceLock::new() })
    }

    /// Once it has been prepared there.
    pub(super) fn on_cpu(&self) -> Option<(Arc<dyn Prepared>, Duration)> {
        self.on_cpu.get().cloned()
    }

    pub(super) fn prepare(&self, device: &dyn Device, is_cpu: bool) -> Result<Arc<dyn Prepared>> {
        if let Some((known, _)) = self.on_cpu.get().filter(|_| is_cpu) {
            return Ok(known.clone());
        }
        let prepared: Arc<dyn Prepared> = device.prepare(&self.program)?.into();
        if is_cpu {
            _ = self.on_cpu.set((prepared.clone(), device.estimate(&self.program, &[])));
        }
        Ok(prepared)
    }
}
