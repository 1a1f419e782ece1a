//! Admission, placement, queues and fallback: gets a planned job run on some device. Knows nothing
//! of HTTP.

mod batch;
mod loading;
mod pieces;
mod placement;
mod queue;
mod recent;
mod runnable;
mod station;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::time::{Duration, Instant};

pub use batch::Batchable;
pub use loading::Input;
pub use pieces::{Stream, Streams};
pub use placement::DeviceChoice;
use placement::Placement;
use queue::Queue;
use recent::RecentPlans;
pub use recent::Signature;
use runnable::Reusable;
pub use runnable::Runnable;
use station::Work;
pub use station::{Health, Station};
use tokio::sync::{Notify, Semaphore};

use crate::cancel::Cancel;
use crate::device::{Device, Failure, Run};
use crate::error::{Result, error};
use crate::memory::Account;
use crate::offload::offload;
use crate::plan::einsum::OrderCache;
use crate::plan::{Context, Planning};
use crate::program::{Program, count_steps};
use crate::tensor::{ContentKey, Tensor};

/// Programs this short are run where they are, since their inputs have just been read and are still in that
/// core's cache.
const INLINE: Duration = Duration::from_micros(300);
/// One that might join a batch is run there only if a handoff would take as long.
const INLINE_UNBATCHED: Duration = Duration::from_micros(80);
/// Preparing a step is about as much work as parsing this many bytes.
const STEP_EFFORT: usize = 2048;

/// For each input, its key if it is stored.
type Keys = Arc<[Option<ContentKey>]>;

pub struct Job {
    pub plan: Runnable,
    pub inputs: Vec<Input>,
    /// For those of the inputs that are streamed.
    pub streams: Streams,
    pub device: DeviceChoice,
    /// What the caller will need for the reply, to be admitted with the rest.
    pub reply_bytes: usize,
    pub batchable: Option<Arc<Batchable>>,
}

/// One program to be run.
struct Submission {
    reusable: Arc<Reusable>,
    keys: Keys,
    device: DeviceChoice,
    batchable: Option<Arc<Batchable>>,
    funding: Funding,
    /// For a piece, how many of its job were placed before it.
    turn: Option<usize>,
}

/// Where the host memory comes from if a program has to move to another device.
#[derive(Clone, Copy)]
enum Funding {
    /// It is admitted afresh, with this much for the reply.
    Readmitted(usize),
    /// The job already has enough for any device.
    Prepaid,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Timing {
    pub decode: Duration,
    pub queue: Duration,
    pub compute: Duration,
    pub kernel: Option<Duration>,
}

#[derive(Debug, Default)]
pub struct Finished {
    pub outputs: Vec<(Arc<str>, Tensor)>,
    /// A list, if several shared the work.
    pub device: String,
    /// Why a GPU was given up on.
    pub fallback: Option<String>,
    /// How many jobs ran as one, this one included.
    pub batch: usize,
    pub timing: Timing,
}

pub struct Pool {
    /// The CPU, then each GPU.
    stations: Arc<[Arc<Station>]>,
    /// Why there is no GPU, if there is none.
    no_gpu: Option<String>,
    queue: Queue,
    /// For planning that may take seconds, which must not fill the threads that parse.
    planners: Arc<Semaphore>,
    retirement: Arc<Notify>,
    pub orders: Arc<OrderCache>,
    pub recent: RecentPlans,
}

impl Pool {
    pub fn new(
        cpu: Arc<dyn Device>,
        gpus: Result<Vec<Arc<dyn Device>>, String>,
        max_queue: usize,
    ) -> Self {
        let retirement = Arc::new(Notify::new());
        let planners = Arc::new(Semaphore::new(cpu.workers()));
        let no_gpu = gpus.as_ref().err().cloned();
        let cpu = Station::start(cpu, true, retirement.clone());
        let gpus =
            gpus.into_iter().flatten().map(|gpu| Station::start(gpu, false, retirement.clone()));
        let stations = [cpu].into_iter().chain(gpus).collect();
        Self {
            stations,
            no_gpu,
            queue: Queue::new(max_queue),
            planners,
            retirement,
            orders: Arc::default(),
            recent: RecentPlans::default(),
        }
    }

    pub fn stations(&self) -> &[Arc<Station>] {
        &self.stations
    }

    /// Says that a request has begun on this thread, which may also be the one to run it.
    pub fn expect_work(&self) {
        self.stations[0].device().expect_work();
    }

    /// Requests that are waiting for memory or for a worker.
    pub fn queued(&self) -> usize {
        self.queue.len()
    }

    pub fn is_warm(&self) -> bool {
        self.stations.iter().all(|station| station.health() != Health::Starting)
    }

    /// Resolves once no GPU is left in service.
    pub async fn gpus_gone(&self) {
        while self.stations[1..].iter().any(|gpu| !matches!(gpu.health(), Health::Retired(_))) {
            self.retirement.notified().await;
        }
    }

    /// Dropping the future takes the job out of its queue. Running work stops by `cancel`.
    pub async fn run(&self, job: Job, account: &Account, cancel: &Cancel) -> Result<Finished> {
        let Job { plan, inputs, streams, device, reply_bytes, batchable } = job;
        let reusable = match plan {
            Runnable::Whole(reusable) => reusable,
            Runnable::Pieces(plan) => {
                // Boxed, so that the futures of ordinary requests stay small.
                return Box::pin(self.run_pieces(
                    plan,
                    inputs,
                    streams,
                    (device, reply_bytes),
                    account,
                    cancel,
                ))
                .await;
            }
        };
        let keys = inputs.iter().map(|input| input.source.key()).collect();
        let submission = Submission {
            reusable,
            keys,
            device,
            batchable,
            funding: Funding::Readmitted(reply_bytes),
            turn: None,
        };
        let mut watch = Stopwatch(Instant::now());
        let placement = self.place(&submission).await?;
        let placing = watch.lap();
        let running = placement.prepared.host_bytes().saturating_add(reply_bytes);
        self.admit(account, loading::bytes(&inputs, account, running)?).await?;
        let admission = watch.lap();
        let inputs = loading::load(inputs, account, cancel).await?.into_iter().flatten();
        // Only the CPU overwrites them, and a job that has started there is never tried again.
        let inputs = inputs.map(Tensor::expendable).collect();
        let loading = watch.lap();
        let mut finished = self.execute(submission, placement, inputs, account, cancel).await?;
        finished.timing.compute += placing;
        finished.timing.queue += admission;
        finished.timing.decode += loading;
        Ok(finished)
    }

    /// Loads inputs that a plan depends on, and reserves `more` bytes beside them.
    pub async fn load(
        &self,
        inputs: Vec<Input>,
        more: usize,
        account: &Account,
        cancel: &Cancel,
    ) -> Result<Vec<Tensor>> {
        self.queue.wait_for(account.reserve(loading::bytes(&inputs, account, more)?)).await??;
        Ok(loading::load(inputs, account, cancel).await?.into_iter().flatten().collect())
    }

    async fn execute(
        &self,
        mut submission: Submission,
        mut placement: Placement,
        inputs: Arc<[Tensor]>,
        account: &Account,
        cancel: &Cancel,
    ) -> Result<Finished> {
        let most_members = submission
            .batchable
            .as_ref()
            .map_or(1, |own| own.most_members(&submission.reusable.program));
        let batchable = submission.batchable.clone().filter(|_| most_members > 1);
        let (mut watch, mut timing) = (Stopwatch(Instant::now()), Timing::default());
        let mut fallback = None;
        loop {
            let Placement { station, prepared, estimate } = placement;
            let (account, cancel) = (account.clone(), cancel.clone());
            let work = Work {
                program: submission.reusable.program.clone(),
                prepared,
                inputs: inputs.clone(),
                account: account.clone(),
                cancel,
                batchable: batchable.clone(),
                most_members,
            };
            // A job in pieces has been let in, and must not lose its work to a full queue.
            let queue = matches!(submission.funding, Funding::Readmitted(_)).then_some(&self.queue);
            let longest = if batchable.is_some() { INLINE_UNBATCHED } else { INLINE };
            let is_quick = Arc::ptr_eq(&station, &self.stations[0]) && estimate <= longest;
            let outcome =
                if is_quick { work.run() } else { station.submit(work, estimate, queue).await? };
            let name = station.device().name().to_owned();
            timing.compute += outcome.time;
            timing.queue += watch.lap().saturating_sub(outcome.time);
            let reason = match outcome.result {
                Ok(Run { outputs, kernel_time }) => {
                    let outputs = submission
                        .reusable
                        .program
                        .outputs
                        .iter()
                        .map(|output| output.name.clone())
                        .zip(outputs)
                        .collect();
                    timing.kernel = kernel_time;
                    return Ok(Finished {
                        outputs,
                        device: name,
                        fallback,
                        batch: outcome.batch,
                        timing,
                    });
                }
                Err(Failure::Request(error)) => return Err(error),
                Err(Failure::Passing(reason) | Failure::Fatal(reason)) => {
                    format!("{name} failed: {reason}")
                }
            };
            // Work that never started is placed afresh. Work that failed gets one more try, and
            // only on the CPU, in case it was the work that broke the GPU.
            if outcome.started {
                assert!(
                    !Arc::ptr_eq(&station, &self.stations[0]),
                    "the CPU may have spent its inputs"
                );
                if submission.device != DeviceChoice::Auto {
                    return Err(error!(DeviceUnavailable, "{reason}"));
                }
                submission.device = DeviceChoice::Cpu;
            }
            tracing::warn!("running a request elsewhere, as {reason}");
            fallback = Some(reason);
            placement = self.place(&submission).await?;
            if let Funding::Readmitted(reply_bytes) = submission.funding {
                account.settle();
                self.admit(&account, placement.prepared.host_bytes().saturating_add(reply_bytes))
                    .await?;
            }
        }
    }

    fn check_choice(&self, choice: DeviceChoice) -> Result<()> {
        let Some(reason) = self.no_gpu.as_ref().filter(|_| choice.needs_gpu()) else {
            return Ok(());
        };
        Err(error!(
            DeviceUnavailable,
            "'{choice}' was asked for, and this server has no GPU: {reason}"
        )
        .at("device"))
    }

    async fn place(&self, submission: &Submission) -> Result<Placement> {
        self.check_choice(submission.device)?;
        let has_no_choice = self.no_gpu.is_some() || submission.device == DeviceChoice::Cpu;
        if has_no_choice && let Some((prepared, estimate)) = submission.reusable.on_cpu() {
            return Ok(Placement { station: self.stations[0].clone(), prepared, estimate });
        }
        let (stations, reusable, keys) =
            (self.stations.clone(), submission.reusable.clone(), submission.keys.clone());
        let Submission { device, turn, .. } = *submission;
        offload(preparing_effort(&reusable.program), move || {
            let prepare =
                |own: &Arc<Station>| reusable.prepare(own.device(), Arc::ptr_eq(own, &stations[0]));
            placement::choose(&stations, &reusable.program, &keys, (device, turn), prepare)
        })
        .await
    }

    /// What a planner may know of the devices that `choice` allows.
    pub fn context(&self, choice: DeviceChoice, memory: usize, cancel: &Cancel) -> Context {
        let gpus = &self.stations[1..];
        let limits = gpus
            .iter()
            .filter(|_| choice != DeviceChoice::Cpu)
            .filter_map(|gpu| gpu.device().memory());
        Context {
            cancel: cancel.clone(),
            memory,
            gpu_memory: limits.map(|(limit, _)| limit).min(),
            needs_gpu: choice.needs_gpu(),
            orders: self.orders.clone(),
            gpus: if matches!(choice, DeviceChoice::Auto | DeviceChoice::AnyGpu) {
                gpus.len()
            } else {
                0
            },
        }
    }

    /// Runs a planner where its length suits. A long one waits in the queue if others are under way.
    pub async fn run_planner<T: Send + 'static>(
        &self,
        planning: Planning,
        plan: impl FnOnce() -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let turn = match planning {
            Planning::Microseconds => return plan(),
            Planning::Milliseconds => None,
            Planning::Seconds => {
                Some(self.queue.wait_for(self.planners.clone().acquire_owned()).await?)
            }
        };
        offload(usize::MAX, move || {
            let _turn = turn;
            plan()
        })
        .await
    }

    async fn admit(&self, account: &Account, bytes: usize) -> Result<()> {
        self.queue.wait_for(account.admit(bytes)).await?
    }
}

fn preparing_effort(program: &Program) -> usize {
    STEP_EFFORT * count_steps(&program.steps)
}

pub struct Stopwatch(pub Instant);

impl Stopwatch {
    /// The time since the last lap.
    pub fn lap(&mut self) -> Duration {
        let now = Instant::now();
        now - std::mem::replace(&mut self.0, now)
    }
}
