//! Threads that help whoever has tasks to share.
//!
//! A job's own thread works through its tasks whether or not help arrives, and never waits for a
//! helper that has not started. So a large job cannot hold a small one up, as it would in a pool
//! that takes new work only when its queues are empty.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread::{self, Thread};
use std::time::{Duration, Instant};

use parking_lot::{Condvar, Mutex, MutexGuard};

use super::affinity::Affinity;

/// The steps of a program follow each other closely, and waking a sleeper can take this long.
const SPIN: Duration = Duration::from_micros(100);
/// For each thread.
const STRETCHES: usize = 4;

/// Gives whether the others are still wanted.
type Task<'a> = dyn Fn(usize) -> bool + Sync + 'a;

pub struct Team {
    shared: Arc<Shared>,
    threads: usize,
}

#[derive(Default)]
struct Shared {
    board: Mutex<Board>,
    posted: Condvar,
    /// Counts postings, for helpers to watch without the lock. It changes only under it.
    postings: AtomicUsize,
}

#[derive(Default)]
struct Board {
    open: Vec<Arc<Posting>>,
    closed: bool,
    affinity: Affinity,
}

struct Posting {
    /// Valid for as long as `unfinished` is above zero.
    task: *const Task<'static>,
    /// Stretches of the tasks. Neighbouring tasks have neighbouring memory, so what one prefetches serves
    /// the next. The last stretch comes first, since the end of an upload is still in cache.
    shares: Vec<Share>,
    /// How many of them a thread has started on. Once all are, threads help each other.
    claimed: AtomicUsize,
    unfinished: AtomicUsize,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
    owner: Thread,
}

/// On a cache line of its own.
#[repr(align(64))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

impl Share {
    fn take(&self) -> Option<usize> {
        Some(self.next.fetch_add(1, Ordering::Relaxed)).filter(|&index| index < self.end)
    }

    /// Gives how many were left.
    fn take_all(&self) -> usize {
        self.end.saturating_sub(self.next.fetch_max(self.end, Ordering::Relaxed))
    }
}

// SAFETY: the task is `Sync`, and is only called while its owner is waiting in `for_each`.
unsafe impl Send for Posting {}
// SAFETY: as above.
unsafe impl Sync for Posting {}

impl Posting {
    fn work(&self) {
        let claim = || self.shares.get(self.claimed.fetch_add(1, Ordering::Relaxed));
        let shares = std::iter::from_fn(claim).chain(&self.shares);
        for index in shares.flat_map(|share| std::iter::from_fn(|| share.take())) {
            // SAFETY: this task is unfinished, so the owner has not returned.
            let task = unsafe { &*self.task };
            let goes_on = catch_unwind(AssertUnwindSafe(|| task(index))).unwrap_or_else(|panic| {
                *self.panic.lock() = Some(panic);
                false
            });
            let dropped = if goes_on { 0 } else { self.shares.iter().map(Share::take_all).sum() };
            if self.unfinished.fetch_sub(1 + dropped, Ordering::AcqRel) == 1 + dropped {
                self.owner.unpark();
            }
        }
    }

    fn has_work(&self) -> bool {
        self.shares.iter().any(|share| share.next.load(Ordering::Relaxed) < share.end)
    }
}

impl Team {
    /// `threads` includes the caller of [`Team::for_each`].
    pub fn new(threads: usize) -> Self {
        let shared = Arc::new(Shared::default());
        let spawn = |index| {
            let shared = shared.clone();
            let helper = thread::Builder::new().name(format!("cpu-helper-{index}"));
            helper.spawn(move || shared.help()).expect("the system allows --threads threads")
        };
        let affinity = Affinity::new((1..threads).map(spawn).collect());
        shared.board.lock().affinity = affinity;
        Self { shared, threads }
    }

    pub fn threads(&self) -> usize {
        self.threads
    }

    /// Wakes the helpers, who then watch for tasks for a while.
    pub fn rouse(&self) {
        self.shared.posted.notify_all();
    }

    /// Calls `task` once with each index below `count`, until one gives false. A panic in any call resumes here.
    pub fn for_each(&self, count: usize, task: &Task<'_>) {
        let threads = self.threads.min(count).max(1);
        let stretches = (threads * STRETCHES).min(count).max(1);
        let share = |index: usize| Share {
            next: AtomicUsize::new(index * count / stretches),
            end: (index + 1) * count / stretches,
        };
        let posting = Arc::new(Posting {
            // SAFETY: only the lifetime changes, and this function outlasts every call of `task`.
            task: unsafe { std::mem::transmute::<*const Task<'_>, *const Task<'static>>(task) },
            shares: (0..stretches).rev().map(share).collect(),
            claimed: AtomicUsize::new(0),
            unfinished: AtomicUsize::new(count),
            panic: Mutex::new(None),
            owner: thread::current(),
        });
        let mut board = self.shared.board.lock();
        if board.open.is_empty() {
            board.affinity.avoid_caller();
        }
        board.open.push(posting.clone());
        self.shared.postings.fetch_add(1, Ordering::Relaxed);
        drop(board);
        (1..threads).for_each(|_| _ = self.shared.posted.notify_one());

        posting.work();
        self.shared.board.lock().open.retain(|other| !Arc::ptr_eq(other, &posting));
        let finished = || posting.unfinished.load(Ordering::Acquire) == 0;
        spin_until(finished, std::hint::spin_loop);
        while !finished() {
            thread::park();
        }
        if let Some(panic) = posting.panic.lock().take() {
            resume_unwind(panic);
        }
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.shared.board.lock().closed = true;
        self.shared.posted.notify_all();
    }
}

impl Shared {
    fn help(&self) {
        let mut board = self.board.lock();
        while !board.closed {
            let seen = self.postings.load(Ordering::Relaxed);
            let has_news = || self.postings.load(Ordering::Relaxed) != seen;
            if let Some(posting) = board.open.iter().find(|posting| posting.has_work()).cloned() {
                MutexGuard::unlocked(&mut board, || posting.work());
                continue;
            }
            // The thread that hands a job over, or takes its result, may be waiting for this core.
            MutexGuard::unlocked(&mut board, || spin_until(has_news, thread::yield_now));
            if !has_news() && !board.closed {
                self.posted.wait(&mut board);
            }
        }
    }
}

fn spin_until(done: impl Fn() -> bool, pause: fn()) {
    let start = Instant::now();
    while !done() && start.elapsed() < SPIN {
        pause();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_reaches_the_owner_and_the_team_lives_on() {
        let team = Team::new(3);
        let outcome =
            catch_unwind(AssertUnwindSafe(|| team.for_each(64, &|i| i != 40 || panic!())));
        assert!(outcome.is_err());

        let calls: Vec<_> = (0..1000).map(|_| AtomicUsize::new(0)).collect();
        team.for_each(calls.len(), &|i| calls[i].fetch_add(1, Ordering::Relaxed) == 0);
        assert!(calls.iter().all(|count| count.load(Ordering::Relaxed) == 1));
    }

    #[test]
    fn tasks_that_are_no_longer_wanted_are_not_visited() {
        let calls = AtomicUsize::new(0);
        Team::new(3).for_each(1_000_000, &|_| calls.fetch_add(1, Ordering::Relaxed) < 100);
        assert!((101..=103).contains(&calls.into_inner()));
    }
}
