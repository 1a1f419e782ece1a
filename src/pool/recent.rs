//! Plans as the pool runs them, and a cache of recent ones. Callers repeat a few shapes, and for a small
//! tensor, planning and preparing take longer than computing.

use std::fmt::{self, Display};
use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::fast::FixedState;
use parking_lot::Mutex;

use crate::device::{Device, Prepared};
use crate::error::Result;
use crate::program::{Output, Pieces, Plan, Program};

/// Each holds a plan of a few steps, so together they take a few megabytes at most.
const SLOTS: usize = 256;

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

/// All that a plan depends on: the bytes that its description would have hashed.
#[derive(PartialEq, Eq)]
pub struct Signature(Vec<u8>);

impl Signature {
    pub fn new() -> Self {
        Self(Vec::with_capacity(256))
    }

    pub fn add(&mut self, part: impl Hash) {
        part.hash(self);
    }
}

impl Hasher for Signature {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        FixedState::default().hash_one(&self.0)
    }
}

type Slot = Mutex<Option<(Signature, Arc<Reusable>)>>;

/// A signature has one slot, and takes it from whichever had it.
pub struct RecentPlans(Vec<Slot>);

impl Default for RecentPlans {
    fn default() -> Self {
        Self((0..SLOTS).map(|_| Slot::default()).collect())
    }
}

impl RecentPlans {
    /// A plan in pieces is used up as it runs, and so is not kept.
    pub fn get_or_plan(
        &self,
        signature: Signature,
        plan: impl FnOnce() -> Result<Plan>,
    ) -> Result<Runnable> {
        let slot = &self.0[signature.finish() as usize % SLOTS];
        if let Some((_, known)) = slot.lock().as_ref().filter(|(own, _)| *own == signature) {
            return Ok(Runnable::Whole(known.clone()));
        }
        let plan = plan()?.into();
        if let Runnable::Whole(whole) = &plan {
            *slot.lock() = Some((signature, whole.clone()));
        }
        Ok(plan)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_plan_is_made_once_and_never_given_for_another_signature() {
        let (recent, mut made) = (RecentPlans::default(), 0);
        // More signatures than slots, so that some share one.
        for bytes in (0..4 * SLOTS).flat_map(|bytes| [bytes; 2]) {
            let mut signature = Signature::new();
            signature.add(bytes);
            let plan = recent.get_or_plan(signature, || {
                made += 1;
                Ok(Plan::Whole(Program { buffers: vec![bytes], ..Program::default() }))
            });
            assert!(matches!(plan, Ok(Runnable::Whole(own)) if own.program.buffers == [bytes]));
        }
        assert_eq!(made, 4 * SLOTS);
    }
}
