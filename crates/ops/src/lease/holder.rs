//! Who holds a deployment's lock, and when a holder counts as dead.

use std::time::Duration;

use rustix::io::Errno;
use rustix::process::{Pid, test_kill_process};
use shipway_exec::{Error, Holder, Reason};

use super::timing::EXPIRES_AFTER;

pub fn this_process() -> Holder {
    Holder {
        user: std::env::var("USER").unwrap_or_else(|_| format!("uid {}", rustix::process::getuid().as_raw())),
        host: gethostname::gethostname().to_string_lossy().into_owned(),
        machine: machine(),
        pid: std::process::id(),
        since: jiff::Timestamp::now().strftime("%Y-%m-%d %H:%M:%S UTC").to_string(),
    }
}

/// Equal where process IDs mean the same. Two containers on one host, or two hosts of one name, do not share their process IDs.
fn machine() -> String {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let namespace = std::fs::read_link("/proc/self/ns/pid").unwrap_or_default();
    format!("{} {} {}", gethostname::gethostname().display(), boot.trim(), namespace.display())
}

/// Whether a lock is free to take, given how long its holder has been `silent`.
pub fn is_dead(holder: Option<&Holder>, silent: Duration) -> bool {
    if silent > EXPIRES_AFTER {
        return true;
    }
    holder.is_some_and(|holder| holder.machine == machine() && (is_gone(holder.pid) || is_zombie(holder.pid)))
}

fn is_gone(pid: u32) -> bool {
    let pid = i32::try_from(pid).ok().and_then(Pid::from_raw);
    pid.is_some_and(|pid| test_kill_process(pid) == Err(Errno::SRCH))
}

/// A process that was killed stays listed until its parent asks for it.
fn is_zombie(pid: u32) -> bool {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
    stat.rsplit_once(") ").is_some_and(|(_, state)| state.starts_with('Z'))
}

pub fn held_by(holder: Option<&Holder>) -> Error {
    let who = holder.map_or_else(|| "another run".to_owned(), Holder::to_string);
    Error::refused(format!("the deployment is locked by {who}"))
        .hint("wait for that run. If it has died, its lock frees itself within 30 s")
        .because(Reason::Locked)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::lease::timing::GIVE_UP_AFTER;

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
