//! Says how each pod is doing.

use std::collections::BTreeMap;

use shipway_exec::{Replica, ReplicaState, WorkloadStatus};
use shipway_readiness::{Trouble, explain};
use shipway_schema::Json;

use super::finder::{PodsByName, is_serving};
use crate::api::fields::{name, text};
use crate::workload::pods::trouble;

pub(crate) fn statuses(by_name: PodsByName) -> Vec<WorkloadStatus> {
    by_name
        .into_iter()
        .map(|(name, pods)| WorkloadStatus { name, replicas: pods.iter().map(replica).collect() })
        .collect()
}

fn replica(pod: &Json) -> Replica {
    let replica = |state, detail| Replica {
        name: name(pod).to_owned(),
        state,
        detail,
        image: text(pod, "/spec/containers/0/image").to_owned(),
        published: BTreeMap::new(),
    };
    let phase = text(pod, "/status/phase");
    if phase == "Succeeded" {
        return replica(ReplicaState::Completed, String::new());
    }
    if is_serving(pod) {
        return replica(ReplicaState::Running, String::new());
    }
    match trouble(pod) {
        Some(Trouble::Crashed(crash)) => {
            let state = if phase == "Failed" { ReplicaState::Failed } else { ReplicaState::Restarting };
            replica(state, format!("{} exited with code {}", crash.container, crash.code))
        }
        Some(Trouble::Hopeless(why) | Trouble::Unschedulable(why) | Trouble::Blocked(why)) => {
            replica(ReplicaState::Pending, why)
        }
        None if phase == "Failed" => replica(ReplicaState::Failed, explain(&pod["status"])),
        None if phase == "Running" => replica(ReplicaState::Unready, String::new()),
        None => replica(ReplicaState::Starting, String::new()),
    }
}
