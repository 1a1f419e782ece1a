//! One device with its queues, its worker threads and its health.

use std::collections::{BTreeMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};
use tokio::sync::{Notify, oneshot};

use super::Signature;
use super::batch::{self, Batchable};
use super::queue::{Queue, Ticket};
use crate::cancel::Cancel;
use crate::device::{Device, Failure, Prepared, Run};
use crate::error::{Error, Result, error};
use crate::memory::Account;
use crate::program::Program;
use crate::tensor::Tensor;

/// Jobs shorter than this have workers of their own, and never wait behind longer ones.
const EXPRESS: Duration = Duration::from_millis(5);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Health {
    Starting,
    Ready,
    Retired(String),
}

impl Health {
    pub const NAMES: [&str; 3] = ["starting", "ready", "retired"];

    pub fn name(&self) -> &'static str {
        Self::NAMES[match self {
            Self::Starting => 0,
            Self::Ready => 1,
            Self::Retired(_) => 2,
        }]
    }
}

pub struct Work {
    pub program: Arc<Program>,
    pub prepared: Arc<dyn Prepared>,
    pub inputs: Arc<[Tensor]>,
    pub account: Account,
    pub cancel: Cancel,
    pub batchable: Option<Arc<Batchable>>,
    /// Of a batch that this job leads.
    pub most_members: usize,
}

pub struct Outcome {
    pub result: Result<Run, Failure>,
    pub time: Duration,
    /// False if the device was retired while the work was still waiting.
    pub started: bool,
    /// How many jobs ran as one.
    pub batch: usize,
}

impl Work {
    /// A panic costs this request, never the thread.
    pub fn run(self) -> Outcome {
        let start = Instant::now();
        let run = AssertUnwindSafe(|| self.prepared.run(&self.inputs, &self.account, &self.cancel));
        let result =
            catch_unwind(run).unwrap_or_else(|panic| Err(Error::from_panic(&*panic).into()));
        Outcome { result, time: start.elapsed(), started: true, batch: 1 }
    }
}

impl Outcome {
    fn displaced(reason: &str) -> Self {
        Self {
            result: Err(Failure::Fatal(reason.to_owned())),
            time: Duration::ZERO,
            started: false,
            batch: 1,
        }
    }
}

struct Task {
    work: Work,
    estimate: Duration,
    reply: oneshot::Sender<Outcome>,
    /// None if a worker was free for it.
    ticket: Option<Ticket>,
}

#[derive(Default)]
struct Lane {
    /// By arrival.
    waiting: BTreeMap<u64, Task>,
    running: usize,
    /// The estimates of all that is waiting or running.
    backlog: Duration,
    /// Whether each job uses the whole device. Two batches of one kind would then only share it,
    /// and pass over their operands twice, so the second waits and goes on growing.
    jobs_fill_device: bool,
    batches_running: HashSet<Signature>,
}

impl Lane {
    /// The oldest task, and those that can run as one with it. Nothing waits for more to come.
    fn take(&mut self) -> Vec<Task> {
        let may_start = |task: &Task| {
            task.work
                .batchable
                .as_ref()
                .is_none_or(|own| !self.batches_running.contains(&own.signature))
        };
        let oldest =
            self.waiting.iter().find(|(_, task)| may_start(task)).map(|(&arrival, _)| arrival);
        let mut tasks: Vec<_> =
            oldest.and_then(|arrival| self.waiting.remove(&arrival)).into_iter().collect();
        if let Some(first) = tasks.first().and_then(|task| task.work.batchable.clone()) {
            if self.jobs_fill_device {
                self.batches_running.insert(first.signature.clone());
            }
            let alike = |task: &Task| {
                task.work.batchable.as_ref().is_some_and(|other| other.signature == first.signature)
            };
            let arrivals: Vec<_> = self
                .waiting
                .iter()
                .filter(|(_, task)| alike(task))
                .map(|(&arrival, _)| arrival)
                .take(tasks[0].work.most_members - 1)
                .collect();
            tasks.extend(arrivals.iter().filter_map(|arrival| self.waiting.remove(arrival)));
        }
        tasks
    }
}

struct State {
    health: Health,
    lanes: Vec<Lane>,
    arrivals: u64,
}

pub struct Station {
    device: Arc<dyn Device>,
    state: Mutex<State>,
    /// One for each lane.
    wakeups: Vec<Condvar>,
    retirement: Arc<Notify>,
}

impl Station {
    /// `is_host` is for the CPU, which needs no warming and whose threads the system shares out, so
    /// that it can have an express lane.
    pub(super) fn start(
        device: Arc<dyn Device>,
        is_host: bool,
        retirement: Arc<Notify>,
    ) -> Arc<Self> {
        let lanes = if is_host { 2 } else { 1 };
        let health = if is_host { Health::Ready } else { Health::Starting };
        let state = State {
            health,
            lanes: (0..lanes)
                .map(|lane| Lane { jobs_fill_device: is_host && lane == 0, ..Lane::default() })
                .collect(),
            arrivals: 0,
        };
        let wakeups = (0..lanes).map(|_| Condvar::new()).collect();
        let station = Arc::new(Self { device, state: Mutex::new(state), wakeups, retirement });
        for lane in 0..lanes {
            (0..station.device.workers())
                .for_each(|_| station.spawn(move |station| station.serve(lane)));
        }
        if !is_host {
            station.spawn(Self::warm_up);
        }
        station
    }

    fn spawn(self: &Arc<Self>, duty: impl FnOnce(&Self) + Send + 'static) {
        let station = self.clone();
        let thread = std::thread::Builder::new().name(format!("{}-worker", self.device.name()));
        thread.spawn(move || duty(&station)).expect("the system allows a thread for each worker");
    }

    pub fn device(&self) -> &dyn Device {
        &*self.device
    }

    pub fn health(&self) -> Health {
        self.state.lock().health.clone()
    }

    pub fn running(&self) -> usize {
        self.state.lock().lanes.iter().map(|lane| lane.running).sum()
    }

    fn lane_for(&self, estimate: Duration) -> usize {
        if estimate < EXPRESS { self.wakeups.len() - 1 } else { 0 }
    }

    /// How long a job of this length would wait for those ahead of it.
    pub(super) fn backlog(&self, estimate: Duration) -> Duration {
        self.state.lock().lanes[self.lane_for(estimate)].backlog
    }

    pub(super) async fn submit(
        &self,
        work: Work,
        estimate: Duration,
        queue: Option<&Queue>,
    ) -> Result<Outcome> {
        let (reply, outcome) = oneshot::channel();
        let index = self.lane_for(estimate);
        if self.state.lock().lanes.iter().all(|lane| lane.backlog.is_zero()) {
            work.prepared.expect_run();
        }
        let _withdrawal = {
            let mut state = self.state.lock();
            if let Health::Retired(reason) = &state.health {
                return Ok(Outcome::displaced(reason));
            }
            state.arrivals += 1;
            let (arrival, lane) = (state.arrivals, &mut state.lanes[index]);
            let must_wait = lane.running + lane.waiting.len() >= self.device.workers();
            let ticket = queue.filter(|_| must_wait).map(Queue::join).transpose()?;
            lane.waiting.insert(arrival, Task { work, estimate, reply, ticket });
            lane.backlog += estimate;
            Withdrawal { station: self, lane: index, arrival }
        };
        self.wakeups[index].notify_one();
        outcome.await.map_err(|_| error!(Internal, "a worker dropped the request"))
    }

    fn warm_up(&self) {
        let outcome = catch_unwind(AssertUnwindSafe(|| self.device.warm_up()));
        match outcome.unwrap_or_else(|panic| Err(Error::from_panic(&*panic).into())) {
            Ok(()) => {}
            // Whatever was left cold is compiled at its first use.
            Err(Failure::Passing(reason)) => {
                tracing::warn!("{} did not warm up: {reason}", self.device.name())
            }
            Err(Failure::Fatal(reason) | Failure::Request(Error { detail: reason, .. })) => {
                return self.retire(&reason);
            }
        }
        self.state.lock().health = Health::Ready;
        self.wakeups.iter().for_each(|wakeup| _ = wakeup.notify_all());
    }

    fn serve(&self, lane: usize) {
        let mut state = self.state.lock();
        loop {
            let tasks = match state.health {
                Health::Starting => Vec::new(),
                Health::Ready => state.lanes[lane].take(),
                Health::Retired(_) => return,
            };
            let Some(&Task { estimate, .. }) = tasks.first() else {
                self.wakeups[lane].wait(&mut state);
                continue;
            };
            let batchable = tasks[0].work.batchable.clone();
            // A batch takes little longer than one of its members.
            state.lanes[lane].backlog -= tasks[1..].iter().map(|task| task.estimate).sum();
            state.lanes[lane].running += 1;
            let start = |Task { work, reply, ticket, .. }| {
                drop(ticket);
                (work, reply)
            };
            let (jobs, replies): (Vec<_>, Vec<_>) = tasks.into_iter().map(start).unzip();
            // The last answer waits until this worker counts as free, for a caller who asks again at once.
            let (mut replies, mut last) = (replies.into_iter(), None);
            MutexGuard::unlocked(&mut state, || {
                batch::run(jobs, &*self.device, |outcome| {
                    if let Err(Failure::Fatal(reason)) = &outcome.result {
                        self.retire(reason);
                    }
                    let reply = replies.next().expect("one for each job");
                    // A caller may have left.
                    if replies.len() > 0 {
                        _ = reply.send(outcome)
                    } else {
                        last = Some((reply, outcome))
                    }
                });
            });
            state.lanes[lane].running -= 1;
            state.lanes[lane].backlog -= estimate;
            if batchable
                .is_some_and(|ended| state.lanes[lane].batches_running.remove(&ended.signature))
            {
                self.wakeups[lane].notify_one();
            }
            MutexGuard::unlocked(&mut state, || {
                _ = last.map(|(reply, outcome)| reply.send(outcome))
            });
        }
    }

    fn retire(&self, reason: &str) {
        let mut state = self.state.lock();
        if matches!(state.health, Health::Retired(_)) {
            return;
        }
        tracing::error!("{} is retired until the process restarts: {reason}", self.device.name());
        state.health = Health::Retired(reason.to_owned());
        for lane in &mut state.lanes {
            while let Some((_, task)) = lane.waiting.pop_first() {
                lane.backlog -= task.estimate;
                _ = task.reply.send(Outcome::displaced(reason));
            }
        }
        self.wakeups.iter().for_each(|wakeup| _ = wakeup.notify_all());
        self.retirement.notify_one();
    }
}

/// Takes a task back if its caller stops waiting, so that its place and memory are free at once.
struct Withdrawal<'a> {
    station: &'a Station,
    lane: usize,
    arrival: u64,
}

impl Drop for Withdrawal<'_> {
    fn drop(&mut self) {
        let mut state = self.station.state.lock();
        let lane = &mut state.lanes[self.lane];
        let task = lane.waiting.remove(&self.arrival);
        lane.backlog -= task.as_ref().map_or(Duration::ZERO, |task| task.estimate);
        drop(state);
    }
}
