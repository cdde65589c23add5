//! Where a target keeps the state, and the lock that guards it.

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use shipway_state::Stored;

use crate::Result;

/// Numbered pieces of bytes in two slots. A write may be cut short; the journal knows how to read what is left.
#[async_trait]
pub trait Store: Send + Sync {
    async fn read(&self) -> Result<Vec<Stored>>;

    /// Stores one piece. Piece 0 replaces all that its slot held.
    async fn write(&self, piece: Stored) -> Result<()>;

    /// Fails if this run has lost the lock, as one that was suspended may have.
    async fn confirm_lock(&self) -> Result<()> {
        Ok(())
    }
}

/// Keeps nothing, for ops that are carried out apart from any deployment.
pub struct NoStore;

#[async_trait]
impl Store for NoStore {
    async fn read(&self) -> Result<Vec<Stored>> {
        Ok(Vec::new())
    }

    async fn write(&self, _: Stored) -> Result<()> {
        Ok(())
    }
}

/// Who runs a deploy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub user: String,
    pub host: String,
    /// Equal for runs that can see each other's processes.
    pub machine: String,
    pub pid: u32,
    pub since: String,
}

impl std::fmt::Display for Holder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}@{} (process {}) since {}", self.user, self.host, self.pid, self.since)
    }
}

#[async_trait]
pub trait Lock: Send + Sync {
    /// Ends if another run may have taken the lock.
    async fn lost(&self);

    async fn release(self: Box<Self>) -> Result<()>;
}
