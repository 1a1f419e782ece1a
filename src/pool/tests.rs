//! What the pool does when a device misbehaves in ways that the CUDA double cannot show.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::*;
use crate::device::Prepared;
use crate::error::Kind;
use crate::memory::Budget;
use crate::program::{Plan, Program};
use crate::tensor::ContentKey;

/// Has one worker, and panics in its first run.
#[derive(Clone, Default)]
struct PanicsOnce(Arc<AtomicUsize>);

impl Device for PanicsOnce {
    fn name(&self) -> &str {
        "cpu"
    }

    fn model(&self) -> String {
        String::new()
    }

    fn workers(&self) -> usize {
        1
    }

    fn estimate(&self, _: &Program, _: &[Option<ContentKey>]) -> Duration {
        Duration::from_secs(1)
    }

    fn prepare(&self, _: &Program) -> Result<Box<dyn Prepared>> {
        Ok(Box::new(self.clone()))
    }
}

impl Prepared for PanicsOnce {
    fn host_bytes(&self) -> usize {
        1000
    }

    fn run(&self, _: &[Tensor], _: &Account, _: &Cancel) -> Result<Run, Failure> {
        assert!(self.0.fetch_add(1, Ordering::Relaxed) > 0, "planted");
        Ok(Run { outputs: vec![], kernel_time: None })
    }
}

#[tokio::test]
async fn a_panic_costs_one_request_and_neither_the_worker_nor_memory() {
    let pool = Pool::new(Arc::new(PanicsOnce::default()), Ok(vec![]), 4);
    let budget = Budget::new(1 << 20);
    let run = async || {
        let job = Job {
            plan: Plan::Whole(Program::default()).into(),
            streams: vec![],
            inputs: vec![],
            device: DeviceChoice::Auto,
            reply_bytes: 0,
            batchable: None,
        };
        pool.run(job, &budget.open(), &Cancel::default()).await
    };
    let error = run().await.unwrap_err();
    assert_eq!(error.kind, Kind::Internal);
    assert!(error.detail.contains("planted"));
    assert_eq!(run().await.unwrap().device, "cpu");
    assert_eq!(budget.used(), 0);
}

#[tokio::test]
async fn a_panic_in_offloaded_work_is_an_internal_error() {
    let outcome: Result<()> = offload(usize::MAX, || panic!("planted")).await;
    assert_eq!(outcome.unwrap_err().kind, Kind::Internal);
}
