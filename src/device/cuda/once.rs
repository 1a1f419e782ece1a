//! A map whose values are slow to make, and are made once.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;

use parking_lot::Mutex;

/// A lock for each key, so that making one value holds up no other.
type Slot<V> = Arc<Mutex<Option<V>>>;

pub struct OnceMap<K, V>(Mutex<HashMap<K, Slot<V>>>);

impl<K, V> Default for OnceMap<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> OnceMap<K, V> {
    /// A failure is not kept, so the next caller tries again.
    pub fn get_or_make<E>(&self, key: K, make: impl FnOnce() -> Result<V, E>) -> Result<V, E> {
        let slot = self.0.lock().entry(key).or_default().clone();
        let mut slot = slot.lock();
        if let Some(known) = &*slot {
            return Ok(known.clone());
        }
        let made = make()?;
        *slot = Some(made.clone());
        Ok(made)
    }
}
