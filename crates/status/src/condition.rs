//! How one entry is doing, in a word and a few more.

use serde::Serialize;
use shipway_exec::{Replica, ReplicaState};
use shipway_schema::Kind;
use shipway_state::{Phase, Presence, Record};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum Condition {
    /// That of its replicas.
    Replicas(ReplicaState),
    /// Some replicas run, and fewer than are wanted.
    Degraded,
    /// It should run, and has no replica.
    Missing,
    Manual,
    Scheduled,
    Ready,
    /// The target has it, and only its executor could tell more.
    Applied,
    Unfinished,
    /// Only its data is there.
    Kept,
}

impl From<Condition> for &'static str {
    fn from(condition: Condition) -> Self {
        match condition {
            Condition::Replicas(state) => state.into(),
            Condition::Degraded => "degraded",
            Condition::Missing => "missing",
            Condition::Manual => "manual",
            Condition::Scheduled => "scheduled",
            Condition::Ready => "ready",
            Condition::Applied => "applied",
            Condition::Unfinished => "unfinished",
            Condition::Kept => "kept",
        }
    }
}

/// Of an entry that runs nothing.
pub(crate) fn by_record(record: &Record) -> (Condition, String) {
    let op = &record.op;
    let condition = if record.presence == Presence::Kept {
        Condition::Kept
    } else if record.phase() != Phase::Ready {
        Condition::Unfinished
    } else if op.object().is_some() || op.id.kind() == Some(Kind::Ops) {
        Condition::Applied
    } else {
        Condition::Ready
    };
    let class = op.resource().and_then(|resource| resource.class());
    let remarks: Vec<_> = class.into_iter().chain(op.protect.then_some("protected")).collect();
    (condition, remarks.join(", "))
}

pub(crate) fn by_replicas(record: &Record, replicas: &[Replica]) -> (Condition, String) {
    let is_job = record.op.job().is_some() || record.op.object().is_some_and(|object| object.is_job());
    if is_job {
        return of_job(record, replicas);
    }
    let (condition, mut detail) = of_service(record, replicas);
    if record.phase() != Phase::Ready {
        if !detail.is_empty() {
            detail += "; ";
        }
        detail += "its last deploy did not finish";
    }
    (condition, detail)
}

/// The first replica that does not run tells the most.
fn of_worst(replicas: &[Replica]) -> Option<(Condition, String)> {
    let worst = replicas.iter().find(|replica| replica.state != ReplicaState::Running).or(replicas.first())?;
    Some((Condition::Replicas(worst.state), worst.detail.clone()))
}

fn of_service(record: &Record, replicas: &[Replica]) -> (Condition, String) {
    let applied = record.applied.as_ref().map_or(&record.op.spec, |applied| &applied.spec);
    let wanted = record.op.replicas_in(applied).unwrap_or(1) as usize;
    let running = replicas.iter().filter(|replica| replica.state == ReplicaState::Running).count();
    if running >= wanted.max(1) {
        (Condition::Replicas(ReplicaState::Running), format!("{running}/{running}"))
    } else if running > 0 {
        (Condition::Degraded, format!("{running}/{wanted}"))
    } else if let Some(worst) = of_worst(replicas) {
        worst
    } else if wanted == 0 {
        (Condition::Replicas(ReplicaState::Stopped), "0/0".to_owned())
    } else {
        (Condition::Missing, String::new())
    }
}

fn of_job(record: &Record, replicas: &[Replica]) -> (Condition, String) {
    let job = record.op.job();
    if let Some(worst) = of_worst(replicas) {
        worst
    } else if job.is_some_and(|job| job.is_manual()) {
        (Condition::Manual, String::new())
    } else if let Some(schedule) = job.and_then(|job| job.schedule()) {
        (Condition::Scheduled, schedule.to_owned())
    } else if record.phase() == Phase::Ready {
        (Condition::Replicas(ReplicaState::Completed), String::new())
    } else {
        (Condition::Missing, String::new())
    }
}
