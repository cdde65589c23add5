//! Who holds a deployment's lock, and when a holder counts as dead.

use std::sync::Weak;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use rustix::process::{Pid, test_kill_process};
use shipway_exec::{Error, Holder, Lock, Reason, Result};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

/// How often a holder shows that it lives.
const RENEW_EVERY: Duration = Duration::from_secs(4);
/// A holder that could not show it for this long stops. That is before anyone may take its lock.
const GIVE_UP_AFTER: Duration = Duration::from_secs(15);
/// A holder that has not shown it for this long is dead.
pub const EXPIRES_AFTER: Duration = Duration::from_secs(25);

pub fn this_process() -> Holder {
    Holder {
        user: std::env::var("USER").unwrap_or_else(|_| format!("uid {}", rustix::process::getuid().as_raw())),
        host: gethostname::gethostname().to_string_lossy().into_owned(),
        machine: machine(),
        pid: std::process::id(),
        since: jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M:%S UTC").to_string(),
    }
}

/// Two containers on one host, or two hosts of one name, do not share their process IDs.
fn machine() -> String {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    format!("{} {} {}", gethostname::gethostname().display(), boot.trim(), namespace.display())
}

/// Whether a lock is free to take, given how long its holder has been `silent`.
pub fn is_dead(holder: Option<&Holder>, silent: Duration) -> bool {
    silent > EXPIRES_AFTER || holder.is_some_and(|holder| holder.machine == machine() && has_ended(holder.pid))
}

fn has_ended(pid: u32) -> bool {
    let is_gone = i32::try_from(pid)
        .ok()
        .and_then(Pid::from_raw)
        .is_some_and(|pid| test_kill_process(pid) == Err(rustix::io::Errno::SRCH));
    // A process that was killed stays listed until its parent asks for it.
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    is_gone || stat.rsplit_once(") ").is_some_and(|(_, rest)| rest.starts_with('Z'))
}

pub fn held_by(holder: Option<&Holder>) -> Error {
    let who = holder.map_or_else(|| "another run".to_owned(), Holder::to_string);
    Error::refused(format!("the deployment is locked by {who}"))
        .hint("wait for that run. If it has died, its lock frees itself within 30 s")
        .because(Reason::Locked)
}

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
    last: Mutex<SystemTime>,
    lost: CancellationToken,
}

impl Renewal {
    fn silence(&self) -> Duration {
        self.last.lock().unwrap_or_else(PoisonError::into_inner).elapsed().unwrap_or_default()
    }

    /// A beat that was missed means that the process was suspended or cut off, so the target is asked again.
    async fn is_held(&self) -> bool {
        let has_missed_a_beat = self.silence() > RENEW_EVERY + Duration::from_secs(1);
        !self.lost.is_cancelled() && (!has_missed_a_beat || self.renew().await)
    }

    /// Gives whether the lock is still held.
    async fn renew(&self) -> bool {
        let now = SystemTime::now();
        match tokio::time::timeout(RENEW_EVERY, self.lease.renew()).await {
            Ok(Ok(true)) => *self.last.lock().unwrap_or_else(PoisonError::into_inner) = now,
            Ok(Ok(false)) => self.lost.cancel(),
            _ if self.silence() >= GIVE_UP_AFTER => self.lost.cancel(),
            _ => {}
        }
        !self.lost.is_cancelled()
    }
}

/// Keeps a backend's lease alive while it is held.
#[derive(Default, Clone)]
pub struct Heartbeat(Arc<Mutex<Weak<Renewal>>>);

struct Held {
    renewal: Arc<Renewal>,
    beating: AbortOnDropHandle<()>,
}

impl Heartbeat {
    /// `asked` is when the target was asked for the lease.
    pub fn hold(&self, lease: impl Lease, asked: SystemTime) -> Box<dyn Lock> {
        let renewal =
            Arc::new(Renewal { lease: Box::new(lease), last: Mutex::new(asked), lost: CancellationToken::new() });
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Arc::downgrade(&renewal);
        let renewed = Arc::clone(&renewal);
        let beating = tokio::spawn(async move {
            loop {
                tokio::time::sleep(RENEW_EVERY).await;
                if !renewed.renew().await {
                    return;
                }
            }
        });
        Box::new(Held { renewal, beating: AbortOnDropHandle::new(beating) })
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
        self.beating.abort();
        self.renewal.lease.release().await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holder_is_dead_when_its_process_has_ended_or_it_has_long_been_silent() {
        let mut child = std::process::Command::new("true").spawn().unwrap();
        child.wait().unwrap();
        let ended = Holder { pid: child.id(), ..this_process() };
        let elsewhere = Holder { machine: "another".into(), ..ended.clone() };
        assert!(!is_dead(Some(&this_process()), Duration::ZERO));
        assert!(is_dead(Some(&ended), Duration::ZERO));
        assert!(!is_dead(Some(&elsewhere), GIVE_UP_AFTER));
        assert!(is_dead(Some(&elsewhere), Duration::from_secs(30)));
    }
}
