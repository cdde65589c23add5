//! Does each piece of work once, however many ask for it at the same time.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, PoisonError};

use shipway_exec::Result;
use tokio::sync::OnceCell;

/// Results by their keys. A failure is kept too.
pub(crate) struct OnceMap<T>(Mutex<HashMap<String, Arc<OnceCell<Result<T>>>>>);

impl<T: Clone> OnceMap<T> {
    pub fn new() -> Self {
        Self(Mutex::default())
    }

    /// Only the first caller's `make` is run.
    pub async fn get_or_make(&self, key: &str, make: impl Future<Output = Result<T>>) -> Result<T> {
        let cell = {
            let mut cells = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(cells.entry(key.to_owned()).or_default())
        };
        cell.get_or_init(|| make).await.clone()
    }
}
