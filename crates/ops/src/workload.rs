//! The rules for services and jobs that hold on every target.

use std::time::Duration;

use shipway_exec::{Difference, Error, Preview, Result, Run};
use shipway_schema::spec::{ContainerSpec, JobSpec, ProbeSpec, ServiceSpec};
use shipway_schema::{Action, Text};

/// How long a service with no probe must stay up.
pub const STAYS_UP: Duration = Duration::from_secs(2);
/// A program that ran for longer than this before it crashed is not in a loop that a deploy could wait out.
const LONGEST_LOOP: Duration = Duration::from_secs(30);

/// How long a program that crashed after `life` must run before it is trusted again.
pub fn probation(life: Duration) -> Duration {
    if life > LONGEST_LOOP { Duration::ZERO } else { life * 3 / 2 + Duration::from_secs(1) }
}

/// The same where only the number of its restarts is known.
pub fn probation_by_count(restarts: u32) -> Duration {
    LONGEST_LOOP * restarts.min(3) / 3
}

/// How the wait for a job ended. Only its own timeout may end the job itself: a migration is safer finished than cut.
pub enum JobOutcome {
    /// With its last lines.
    Succeeded(Vec<String>),
    /// It has ended, and not well.
    Failed(Error),
    /// It cannot start, or has run past its timeout. It must be stopped, or it would go on unseen.
    Overdue(Error),
    /// The run was interrupted, or cannot reach the target. It may still be running, and is left alone.
    Unobserved(Error),
}

impl JobOutcome {
    pub fn timed_out(title: &str, timeout: Duration, log: Vec<String>) -> Self {
        let error = Error::failed(format!("{title} did not complete within {} s", timeout.as_secs_f64()));
        Self::Overdue(error.with_log(log).hint("if it is only slow, raise its `timeout`"))
    }

    pub fn into_result(self) -> Result<Vec<String>> {
        match self {
            Self::Succeeded(log) => Ok(log),
            Self::Failed(error) | Self::Overdue(error) | Self::Unobserved(error) => Err(error),
        }
    }
}

/// How a service or job differs from its last success, in the stack file's words.
pub fn differences(run: &Run<'_>) -> Vec<String> {
    let all = run.differences();
    let renamed = |difference: &Difference| {
        all.iter().any(|other| {
            other.path.last().is_some_and(|key| key == "reference")
                && other.path[..other.path.len() - 1] == difference.path[..difference.path.len() - 1]
        })
    };
    let mut told: Vec<_> = all
        .iter()
        .filter_map(|difference| {
            let path: Vec<_> = difference.path.iter().map(String::as_str).collect();
            Some(match (path.as_slice(), difference.texts()) {
                // The config's own op says which of its files changed.
                (["config"], _) => "runtime config changed".to_owned(),
                (["image", "reference"], Some((old, new))) => image_change(old, new),
                (["image", "id"], _) if renamed(difference) => return None,
                (["image", "id"], _) => "the image's tag means another image".to_owned(),
                (["files" | "texts" | "volumes", path], _) => format!("mount {path} {}", difference.verb()),
                (["files" | "texts" | "volumes", path, ..], _) => format!("mount {path} changed"),
                (["temporary", ..], _) => "temporary mounts changed".to_owned(),
                (["command" | "entrypoint" | "ready" | "live" | "init" | "sidecars", _, ..], _) => {
                    format!("{} changed", path[0])
                }
                (["stop_timeout_ms"], _) => "stopTimeout changed".to_owned(),
                (["options", key, ..], _) => format!("{key} changed"),
                (["instances", resource], Some(_)) => format!("{resource} was made anew"),
                (["instances", ..], None) => return None,
                _ => difference.to_string(),
            })
        })
        .collect();
    told.dedup();
    told
}

/// By the least that tells the two apart: their names, their tags or their digests.
fn image_change(old: &str, new: &str) -> String {
    let [(old, old_digest), (new, new_digest)] =
        [old, new].map(|name| name.split_once("@sha256:").unwrap_or((name, "")));
    match (old.rsplit_once(':'), new.rsplit_once(':')) {
        _ if old == new => format!("image {old_digest:.12} → {new_digest:.12}"),
        (Some((name, old)), Some((same, new))) if name == same => format!("image {old} → {new}"),
        _ => format!("image {old} → {new}"),
    }
}

/// A job runs once per change of its inputs; a manual one, each time that it is named.
pub fn preview_job(spec: &JobSpec, run: &Run<'_>) -> Result<Preview> {
    let is_manual = run.op().runs_on_demand();
    spec.workload.containers().try_for_each(|container| refuse_exposed_secrets(container, run))?;
    Ok(match run.record().filter(|record| record.applied.is_some()) {
        _ if is_manual && run.is_named() => Preview::new(Action::Run).details(["it was named"]),
        _ if is_manual || run.is_unchanged() => Preview::new(Action::None),
        Some(_) if run.is_unfinished() => Preview::new(Action::Run).details(["its last run did not succeed"]),
        Some(_) => Preview::new(Action::Run).details(differences(run)),
        None => Preview::new(Action::Create),
    })
}

/// The planner refuses the secrets that it can see. An output that a step made from one shows only now.
pub fn refuse_exposed_secrets(container: &ContainerSpec, run: &Run<'_>) -> Result<()> {
    refuse_secret_words(container.entrypoint.iter().chain(&container.command).flatten(), run)
}

pub fn check_service(spec: &ServiceSpec, run: &Run<'_>) -> Result<()> {
    spec.workload.containers().try_for_each(|container| refuse_exposed_secrets(container, run))?;
    spec.ready
        .iter()
        .chain(&spec.live)
        .try_for_each(|probe| if let ProbeSpec::Exec(words) = probe { refuse_secret_words(words, run) } else { Ok(()) })
}

fn refuse_secret_words<'a>(words: impl IntoIterator<Item = &'a Text>, run: &Run<'_>) -> Result<()> {
    if words.into_iter().any(Text::is_secret) {
        let message = format!("a command of {} holds a secret, which others could read there", run.op().description);
        return Err(Error::refused(message).hint("pass it in `env` or in a mount"));
    }
    Ok(())
}
