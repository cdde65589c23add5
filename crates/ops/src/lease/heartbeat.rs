//! Renews a lease while a run holds it, and tells when it is lost.

use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use shipway_exec::{Error, Lock, Reason, Result};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use super::timing::{GIVE_UP_AFTER, RENEW_EVERY};

pub fn lost() -> Error {
    Error::failed("this run lost the deployment's lock, and stopped").hint("run it again").because(Reason::LockLost)
}

/// A lock in a target, as its holder sees it.
#[async_trait]
pub trait Lease: Send + Sync + 'static {
    /// Shows that the holder lives. Gives false if the lock is no longer its own.
    async fn renew(&self) -> Result<bool>;

    async fn release(&self) -> Result<()>;
}

struct Renewal {
    lease: Box<dyn Lease>,
    /// By the wall clock, which goes on while a laptop sleeps.
    renewed_at: Mutex<SystemTime>,
    lost: CancellationToken,
}

impl Renewal {
    fn silence(&self) -> Duration {
        self.renewed_at.lock().unwrap_or_else(PoisonError::into_inner).elapsed().unwrap_or_default()
    }

    /// A beat that was missed means that the process was suspended or cut off, so the target is asked again.
    async fn is_held(&self) -> bool {
        if self.lost.is_cancelled() {
            return false;
        }
        let has_missed_a_beat = self.silence() > RENEW_EVERY + Duration::from_secs(1);
        if has_missed_a_beat { self.renew().await } else { true }
    }

    /// Gives whether the lock is still held.
    async fn renew(&self) -> bool {
        let now = SystemTime::now();
        match tokio::time::timeout(RENEW_EVERY, self.lease.renew()).await {
            Ok(Ok(true)) => *self.renewed_at.lock().unwrap_or_else(PoisonError::into_inner) = now,
            Ok(Ok(false)) => self.lost.cancel(),
            _ if self.silence() >= GIVE_UP_AFTER => self.lost.cancel(),
            _ => {}
        }
        !self.lost.is_cancelled()
    }

    async fn renew_until_lost(self: Arc<Self>) {
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            if !self.renew().await {
                return;
            }
        }
    }
}

/// Keeps a backend's lease alive while it is held.
#[derive(Default, Clone)]
pub struct Heartbeat(Arc<Mutex<Weak<Renewal>>>);

struct Held {
    renewal: Arc<Renewal>,
    renewing: AbortOnDropHandle<()>,
}

impl Heartbeat {
    /// `asked` is when the target was asked for the lease.
    pub fn hold(&self, lease: impl Lease, asked: SystemTime) -> Box<dyn Lock> {
        let renewal =
            Arc::new(Renewal { lease: Box::new(lease), renewed_at: Mutex::new(asked), lost: CancellationToken::new() });
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Arc::downgrade(&renewal);
        let renewing = tokio::spawn(Arc::clone(&renewal).renew_until_lost());
        Box::new(Held { renewal, renewing: AbortOnDropHandle::new(renewing) })
    }

    fn held(&self) -> Option<Arc<Renewal>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).upgrade()
    }

    /// Whether this run took the lock, and has not freed it.
    pub fn has_taken_lock(&self) -> bool {
        self.held().is_some()
    }

    /// Fails unless this process holds the lock. The state is written only after it.
    pub async fn confirm(&self) -> Result<()> {
        match self.held() {
            Some(held) if held.is_held().await => Ok(()),
            _ => Err(lost()),
        }
    }

    /// Fails if this process took the lock and has lost it. Each change to the target comes after it: a process that was
    /// suspended may wake when another run has deployed, and would undo that.
    pub async fn fence(&self) -> Result<()> {
        if self.has_taken_lock() { self.confirm().await } else { Ok(()) }
    }
}

#[async_trait]
impl Lock for Held {
    async fn lost(&self) {
        self.renewal.lost.cancelled().await;
    }

    async fn release(self: Box<Self>) -> Result<()> {
        self.renewing.abort();
        self.renewal.lease.release().await
    }
}
