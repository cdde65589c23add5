//! A cache that concurrent ops share.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::OnceCell;

/// Ignores poisoning: no value behind these locks is ever left half changed.
pub(crate) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Values that are fetched once, by whoever asks first.
pub(crate) struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceCell<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub async fn get<F: Future<Output = V>>(&self, key: K, fetch: impl FnOnce() -> F) -> V {
        let cell = Arc::clone(locked(&self.0).entry(key).or_default());
        cell.get_or_init(fetch).await.clone()
    }

    pub fn forget(&self, is_stale: impl Fn(&K) -> bool) {
        locked(&self.0).retain(|key, _| !is_stale(key));
    }

    pub fn clear(&self) {
        locked(&self.0).clear();
    }
}
