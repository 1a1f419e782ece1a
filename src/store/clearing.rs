//! Failed writes whose space in the folder is still being freed, behind their replies.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::watch;

#[derive(Clone, Default)]
pub struct Clearing(Arc<Mutex<Vec<watch::Sender<()>>>>);

impl Clearing {
    /// One more, until what this gives is dropped.
    pub fn begin(&self) -> watch::Receiver<()> {
        let (sender, receiver) = watch::channel(());
        let mut pending = self.0.lock();
        pending.retain(|other| !other.is_closed());
        pending.push(sender);
        receiver
    }

    /// Waits for those that have begun so far. A stream of later ones must not hold a write up.
    pub async fn wait(&self) {
        let pending = self.0.lock().clone();
        for one in pending {
            one.closed().await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_write_waits_for_earlier_failures_alone() {
        let clearing = Clearing::default();
        let earlier = clearing.begin();
        let mut waiting = pin!(clearing.wait());
        assert!(waiting.as_mut().now_or_never().is_none());
        let _later = clearing.begin();
        drop(earlier);
        assert!(waiting.now_or_never().is_some());
    }
}
