//! A cache of recent plans. Callers repeat a few shapes, and for a small
//! tensor, planning and preparing take longer than computing.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;

use foldhash::fast::FixedState;
use parking_lot::Mutex;

use super::{Reusable, Runnable};
use crate::program::count_steps;

/// They are outside the memory budget. With these limits, they take up to about 20 MB together.
const SLOTS: usize = 256;
const MOST_STEPS: usize = 48;
/// A larger program may have very many kernels, and takes far longer to run than to plan.
const MOST_BUFFER_BYTES: usize = 256 << 20;
const MOST_SIGNATURE_BYTES: usize = 8 << 10;

/// All that a plan depends on: the bytes that its description would have hashed.
#[derive(Clone, PartialEq, Eq, Hash)]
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
    pub fn get(&self, signature: &Signature) -> Option<Runnable> {
        let slot = self.slot(signature).lock();
        let (_, known) = slot.as_ref().filter(|(own, _)| own == signature)?;
        Some(Runnable::Whole(known.clone()))
    }

    /// A plan in pieces is used up as it runs, and so is not kept.
    pub fn keep(&self, signature: Signature, plan: &Runnable) {
        if let Runnable::Whole(whole) = plan
            && signature.0.len() <= MOST_SIGNATURE_BYTES
            && count_steps(&whole.program.steps) <= MOST_STEPS
            && whole.program.buffers.iter().fold(0, |all, &own| own.saturating_add(all))
                <= MOST_BUFFER_BYTES
        {
            let slot = self.slot(&signature);
            let _freed_after_unlocking = slot.lock().replace((signature, whole.clone()));
        }
    }

    fn slot(&self, signature: &Signature) -> &Slot {
        &self.0[signature.finish() as usize % SLOTS]
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program::{Loop, Map, Place, Step};
    use crate::program::{Plan, Program};
    use crate::tensor::DType;

    #[test]
    fn long_and_large_plans_are_not_kept() {
        let repeating = |body| Step::Loop(Loop { turns: 2, windows: Vec::new(), body });
        let place = Place { buffer: 0, dtype: DType::U8, offset: 0 };
        let fill = Step::Map(Map::fill(place, 1, 0.0.into()));
        for (steps, bytes, is_kept) in [
            (MOST_STEPS, MOST_BUFFER_BYTES, true),
            (MOST_STEPS + 1, 1, false),
            (1, MOST_BUFFER_BYTES + 1, false),
        ] {
            let (recent, steps) =
                (RecentPlans::default(), vec![repeating(vec![fill.clone(); steps])]);
            let program = Program { buffers: vec![bytes], steps, ..Program::default() };
            recent.keep(Signature::new(), &Plan::Whole(program).into());
            assert_eq!(recent.get(&Signature::new()).is_some(), is_kept);
        }
    }

    #[test]
    fn a_plan_is_made_once_and_never_given_for_another_signature() {
        let (recent, mut made) = (RecentPlans::default(), 0);
        // More signatures than slots, so that some share one.
        for bytes in (0..4 * SLOTS).flat_map(|bytes| [bytes; 2]) {
            let mut signature = Signature::new();
            signature.add(bytes);
            if recent.get(&signature).is_none() {
                made += 1;
                let program = Program { buffers: vec![bytes], ..Program::default() };
                recent.keep(signature.clone(), &Plan::Whole(program).into());
            }
            let plan = recent.get(&signature);
            assert!(matches!(plan, Some(Runnable::Whole(own)) if own.program.buffers == [bytes]));
        }
        assert_eq!(made, 4 * SLOTS);
    }
}
