//! Keeps the state in a [`Store`] while a run changes it.

use std::sync::{Mutex, MutexGuard, PoisonError};

use shipway_state::{FormatError, Position, State, Update, decode_state};

use crate::{Error, Result, ResultExt, Store};

/// The newest whole state, or `None` if none was ever stored.
pub async fn read_state(store: &dyn Store) -> Result<(Option<State>, Position)> {
    // Without the lock, a read may meet a write half done. That does not repeat; damage does.
    match decode_state(&store.read().await?) {
        Ok(read) => Ok(read),
        Err(_) => decode_state(&store.read().await?).map_err(unreadable),
    }
}

fn unreadable(error: FormatError) -> Error {
    match error {
        FormatError::TooNew { .. } => Error::refused(format!("the deployment's state {error}"))
            .note("It was left as it is.")
            .hint("upgrade Shipway"),
        FormatError::Damaged(why) => Error::refused(format!("the deployment's state is damaged: {why}"))
            .note("Nothing was changed.")
            .hint("keep a copy of it as it is, and restore it from a backup; it holds the generated passwords"),
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Piece {
    Snapshot,
    Updates,
}

/// The state during a run that holds the lock. Updates that arrive while one write is under way share the next.
pub struct Journal<'a> {
    store: &'a dyn Store,
    current: Mutex<Current>,
    /// Held during a write. After a failed one, nobody knows what is stored, so no more are made.
    writer: tokio::sync::Mutex<Result<Writer>>,
}

struct Current {
    state: State,
    pending: Vec<Update>,
    recorded: u64,
}

struct Writer {
    position: Position,
    stored: u64,
}

impl<'a> Journal<'a> {
    pub fn new(store: &'a dyn Store, state: State, position: Position) -> Self {
        let current = Mutex::new(Current { state, pending: Vec::new(), recorded: 0 });
        Self { store, current, writer: tokio::sync::Mutex::new(Ok(Writer { position, stored: 0 })) }
    }

    fn current(&self) -> MutexGuard<'_, Current> {
        self.current.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Applies `update`. It is stored by the next [`Self::flush`].
    pub fn record(&self, update: Update) {
        let mut current = self.current();
        current.state.apply(update.clone());
        current.pending.push(update);
        current.recorded += 1;
    }

    pub fn with_state<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        read(&self.current().state)
    }

    /// Ends once all that was recorded before the call is stored.
    pub async fn flush(&self) -> Result<()> {
        let wanted = self.current().recorded;
        if wanted == 0 {
            return Ok(());
        }
        self.write(|writer| writer.stored < wanted, Piece::Updates).await
    }

    /// Stores the state as one snapshot, so that the next read is short.
    pub async fn compact(&self) -> Result<()> {
        self.current().state.drop_unused_files();
        let recorded = self.current().recorded;
        self.write(|writer| writer.stored < recorded || writer.position.needs_snapshot(), Piece::Snapshot).await
    }

    /// Stores the state as one snapshot, where it is not the one that was read.
    pub async fn rewrite(&self) -> Result<()> {
        self.write(|_| true, Piece::Snapshot).await
    }

    /// Fails if this run has lost the lock.
    pub async fn confirm_lock(&self) -> Result<()> {
        self.store.confirm_lock().await
    }

    /// Makes every later write fail with `error`.
    pub async fn close(&self, error: Error) {
        *self.writer.lock().await = Err(error);
    }

    async fn write(&self, is_needed: impl FnOnce(&Writer) -> bool, piece: Piece) -> Result<()> {
        let mut guard = self.writer.lock().await;
        let writer = guard.as_ref().map_err(Clone::clone)?;
        if !is_needed(writer) {
            return Ok(());
        }
        let position = writer.position;
        let (sealed, stored) = {
            let mut current = self.current();
            let pending = std::mem::take(&mut current.pending);
            let is_snapshot = piece == Piece::Snapshot || position.is_empty();
            let sealed = if is_snapshot { position.snapshot(&current.state) } else { position.append(&pending) };
            (sealed, current.recorded)
        };
        // This stays if the write is dropped half way.
        *guard = Err(Error::interrupted());
        let write = async {
            let (piece, position) = sealed.cannot("encode the state")?;
            self.store.write(piece).await?;
            Ok(Writer { position, stored })
        };
        *guard = write.await;
        guard.as_ref().map(drop).map_err(Clone::clone)
    }
}

#[cfg(test)]
mod tests;
