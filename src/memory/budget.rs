//! The budget and its accounts: the ledger's rules, with waiting.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};
use std::time::{Duration, Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::human;
use super::ledger::{Ledger, Phase, SILENCE, Verdict};
use super::pages::SparePages;
use crate::error::{Error, Result, error};

/// After this long without memory, another replica is the better bet.
const PATIENCE: Duration = Duration::from_secs(10);

/// A cache, which gives way before any request has to.
pub trait Reclaim: Send + Sync {
    /// Frees something, or says that there is nothing to free.
    fn reclaim(&self) -> bool;
}

#[derive(Debug)]
pub struct Budget {
    cache: OnceLock<Weak<dyn Reclaim>>,
    /// The ledger's, to be read without its lock.
    limit: usize,
    ledger: Mutex<Ledger>,
    freed: Notify,
    pub(super) spare: SparePages,
}

impl Budget {
    pub fn new(limit: usize) -> Arc<Self> {
        // Leaves room to add a few sizes without overflow.
        let limit = limit.min(usize::MAX >> 4);
        Arc::new(Self {
            limit,
            ledger: Mutex::new(Ledger::new(limit)),
            freed: Notify::new(),
            cache: OnceLock::new(),
            spare: SparePages::default(),
        })
    }

    pub fn reclaim_from(&self, cache: Weak<dyn Reclaim>) {
        self.cache.set(cache).expect("a budget has one cache");
    }

    pub fn limit(&self) -> usize {
        self.limit
    }

    pub fn used(&self) -> usize {
        self.ledger.lock().used
    }

    pub fn open(self: &Arc<Self>) -> Account {
        let eviction = Arc::new(Notify::new());
        let id = self.ledger.lock().open(eviction.clone(), Instant::now());
        Account(Arc::new(Share { budget: self.clone(), id, credit: AtomicUsize::new(0), eviction }))
    }

    /// Returns pages that have lain unused to the system. Call it now and then.
    pub fn release_idle_pages(&self) {
        self.spare.expire();
    }

    /// Spare pages are resident too, so they give way to every grant.
    fn after_grant(&self, ledger: MutexGuard<'_, Ledger>) {
        let room = ledger.limit - ledger.used;
        drop(ledger);
        self.spare.shrink_to(room);
    }

    fn after_release(&self, ledger: MutexGuard<'_, Ledger>) {
        let wake = ledger.has_waiters();
        drop(ledger);
        if wake {
            self.freed.notify_waiters();
        }
    }
}

/// One request's share of a [`Budget`], returned when the last clone and buffer are gone.
#[derive(Clone, Debug)]
pub struct Account(Arc<Share>);

#[derive(Debug)]
struct Share {
    budget: Arc<Budget>,
    id: u64,
    /// Reserved, and not in a buffer.
    credit: AtomicUsize,
    eviction: Arc<Notify>,
}

impl Drop for Share {
    fn drop(&mut self) {
        let mut ledger = self.budget.ledger.lock();
        ledger.close(self.id);
        self.budget.after_release(ledger);
    }
}

impl Account {
    pub(super) fn budget(&self) -> &Budget {
        &self.0.budget
    }

    /// The most that this account could ever reserve beyond what it has.
    pub fn headroom(&self) -> usize {
        let mut ledger = self.budget().ledger.lock();
        ledger.ceiling(usize::MAX).saturating_sub(ledger.entry(self.0.id).held)
    }

    /// Fails if `bytes` more would not fit even on an idle server.
    pub fn check_possible(&self, bytes: usize) -> Result<()> {
        let mut ledger = self.budget().ledger.lock();
        let total = ledger.entry(self.0.id).held.saturating_add(bytes);
        if total > ledger.ceiling(total) {
            return Err(error!(
                TooLarge,
                "the request needs {} for its body, intermediates and reply, and one request may \
                 use {} of the {} set by --max-memory",
                human(total),
                human(ledger.ceiling(total)),
                human(ledger.limit)
            ));
        }
        Ok(())
    }

    /// Adds `bytes` to the credit, waiting for them if need be.
    pub async fn reserve(&self, bytes: usize) -> Result<()> {
        if self.reserve_if_plentiful(bytes) { Ok(()) } else { Box::pin(self.wait_for(bytes)).await }
    }

    async fn wait_for(&self, bytes: usize) -> Result<()> {
        self.check_possible(bytes)?;
        let budget = self.budget();
        let start = Instant::now();
        let _waiting = StopWaiting(self);
        while start.elapsed() < PATIENCE {
            let freed = budget.freed.notified();
            self.clear_room(bytes);
            {
                let mut ledger = budget.ledger.lock();
                match ledger.request(self.0.id, bytes, Instant::now()) {
                    Verdict::Granted => {
                        self.deposit(bytes);
                        budget.after_grant(ledger);
                        return Ok(());
                    }
                    Verdict::Evicted => break,
                    Verdict::Wait => {}
                }
            }
            // Neither a standoff nor an elder's silence frees anything, so both have to be looked for.
            if tokio::time::timeout(SILENCE / 4, freed).await.is_err() {
                self.clear_room(bytes);
                let mut ledger = budget.ledger.lock();
                if !ledger.fits(self.0.id, bytes) {
                    ledger.break_standoff();
                }
            }
        }
        Err(self.busy())
    }

    /// Empties the cache until `bytes` fit, or until it is empty.
    fn clear_room(&self, bytes: usize) {
        let budget = self.budget();
        while !budget.ledger.lock().fits(self.0.id, bytes) {
            if !budget.cache.get().and_then(Weak::upgrade).is_some_and(|cache| cache.reclaim()) {
                break;
            }
        }
    }

    /// Another account on the same budget.
    pub fn sibling(&self) -> Self {
        self.0.budget.open()
    }

    /// As [`Account::admit`], but fails where that would wait or evict.
    pub fn admit_at_once(&self, bytes: usize) -> Result<()> {
        self.check_possible(bytes)?;
        self.clear_room(bytes);
        let mut ledger = self.budget().ledger.lock();
        if !ledger.try_grant(self.0.id, bytes) {
            drop(ledger);
            return Err(self.busy());
        }
        ledger.entry(self.0.id).phase = Phase::Admitted;
        self.deposit(bytes);
        self.budget().after_grant(ledger);
        Ok(())
    }

    /// Adds `bytes` to the credit if nobody has to wait or give way for them.
    pub(super) fn reserve_if_plentiful(&self, bytes: usize) -> bool {
        let mut ledger = self.budget().ledger.lock();
        let granted = ledger.used.saturating_add(bytes) <= ledger.limit / 2
            && ledger.entry(self.0.id).phase != Phase::Evicted
            && ledger.try_grant(self.0.id, bytes);
        if granted {
            self.deposit(bytes);
            self.budget().after_grant(ledger);
        }
        granted
    }

    /// Makes the last reservation, after which the account cannot be evicted.
    pub async fn admit(&self, bytes: usize) -> Result<()> {
        self.reserve(bytes).await?;
        if self.enter(Phase::Admitted) { Ok(()) } else { Err(self.busy()) }
    }

    /// Resolves when the account must give its memory up to an older one.
    pub async fn evicted(&self) -> Error {
        self.0.eviction.notified().await;
        self.busy()
    }

    /// Gives unspent credit back to the budget.
    pub fn settle(&self) {
        let mut ledger = self.budget().ledger.lock();
        ledger.give_back(self.0.id, self.0.credit.swap(0, Relaxed));
        self.budget().after_release(ledger);
    }

    /// Says that the body is all here, so that silence no longer counts against the account.
    pub fn received(&self) {
        self.enter(Phase::Received);
    }

    /// Says that the request now keeps stored tensors in memory.
    pub fn pin_cache(&self) {
        self.budget().ledger.lock().entry(self.0.id).pins_cache = true;
    }

    /// Says that what this admitted account holds is now the cache's.
    pub fn cached(&self) {
        self.enter(Phase::Cached);
    }

    /// Says that the body is still coming.
    pub fn heard(&self) {
        self.enter(Phase::Receiving { heard: Instant::now() });
    }

    fn enter(&self, phase: Phase) -> bool {
        let mut ledger = self.budget().ledger.lock();
        let entry = ledger.entry(self.0.id);
        if entry.phase != Phase::Evicted {
            entry.phase = phase;
        }
        entry.phase == phase
    }

    pub(super) fn withdraw(&self, bytes: usize) -> Result<()> {
        let spent = self.0.credit.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(bytes));
        spent.map(drop).map_err(|left| {
            error!(Internal, "a buffer of {bytes} bytes was not planned for: {left} are reserved")
        })
    }

    pub(super) fn deposit(&self, bytes: usize) {
        self.0.credit.fetch_add(bytes, Relaxed);
    }

    fn busy(&self) -> Error {
        let limit = human(self.budget().limit());
        error!(Busy, "other requests hold the {limit} set by --max-memory; try again shortly")
    }
}

/// Takes an account out of the queue however its wait ends.
struct StopWaiting<'a>(&'a Account);

impl Drop for StopWaiting<'_> {
    fn drop(&mut self) {
        let Share { budget, id, .. } = &*self.0.0;
        let mut ledger = budget.ledger.lock();
        if ledger.entry(*id).wanted > 0 {
            ledger.want(*id, 0);
            budget.after_release(ledger);
        }
    }
}
