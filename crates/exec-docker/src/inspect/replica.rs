//! Describes a pod for `status` and `logs`.

use std::net::{IpAddr, SocketAddr};

use shipway_exec::{Replica, ReplicaState};

use crate::engine::containers::{KILLED, TERMINATED};
use crate::names::label;
use crate::observe::container::{Container, Status};
use crate::pod::model::Pod;

pub(super) fn replica(pod: &Pod) -> Option<Replica> {
    let main = pod.listed_main()?;
    // A pod is as well as its worst container.
    let mut containers = pod.long_running().filter_map(|member| member.listed.as_ref());
    let worst =
        if main.is_up() { containers.find(|other| other.status != Status::RUNNING).unwrap_or(main) } else { main };
    let published = pod.listed().flat_map(|container| &container.ports).filter_map(|port| {
        let address = SocketAddr::new(port.ip.as_ref()?.parse::<IpAddr>().ok()?, port.public_port?);
        Some((port.private_port, address.to_string()))
    });
    Some(Replica {
        name: pod.name.clone(),
        state: state(worst),
        detail: format!("{} {}", worst.label(label::CONTAINER), worst.detail).trim().to_owned(),
        image: main.image.clone(),
        published: published.collect(),
    })
}

fn state(container: &Container) -> ReplicaState {
    match container.status {
        Status::EXITED if container.is_of_a_job() => match container.exit_code {
            Some(0) => ReplicaState::Completed,
            _ => ReplicaState::Failed,
        },
        Status::EXITED => match container.exit_code {
            Some(0 | KILLED | TERMINATED) => ReplicaState::Stopped,
            _ => ReplicaState::Failed,
        },
        Status::RUNNING => ReplicaState::Running,
        Status::RESTARTING => ReplicaState::Restarting,
        Status::CREATED => ReplicaState::Other("created"),
        Status::PAUSED => ReplicaState::Other("paused"),
        Status::REMOVING => ReplicaState::Other("removing"),
        Status::DEAD => ReplicaState::Other("dead"),
        _ => ReplicaState::Other("unknown"),
    }
}

/// What the log lines of `container` are marked with, such as `web.2/proxy`. `all` are the pods of its workload.
pub(super) fn log_source(workload: &str, all: &[Pod], pod: &Pod, container: &Container) -> String {
    let mut source = workload.to_owned();
    if all.iter().any(|other| other.replica > 1) {
        source += &format!(".{}", pod.replica);
    }
    let member = container.label(label::CONTAINER);
    if !member.is_empty() {
        source += &format!("/{member}");
    }
    if !pod.is_up() && all.iter().any(Pod::is_up) {
        source += " (stopped)";
    }
    source
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::container;
    use crate::names::role;

    #[test]
    fn a_pod_is_as_well_as_its_worst_container() {
        let sidecar = container(role::SIDECAR, &[(label::POD, "web"), (label::CONTAINER, "proxy")]);
        let sidecar = Container { status: Status::RESTARTING, detail: "Restarting (1)".into(), ..sidecar };
        let replica = replica(&Pod::all(&[container(role::MAIN, &[(label::POD, "web")]), sidecar])[0]).unwrap();
        assert!(matches!(replica.state, ReplicaState::Restarting));
        assert_eq!(replica.detail, "proxy Restarting (1)");
    }

    #[test]
    fn a_log_source_says_only_what_tells_it_from_the_others() {
        let first = container(role::MAIN, &[(label::POD, "a"), (label::REPLICA, "1")]);
        let second = container(role::SIDECAR, &[(label::POD, "b"), (label::REPLICA, "2"), (label::CONTAINER, "proxy")]);
        let pods = Pod::all([&first, &second]);
        assert_eq!(log_source("web", &pods[..1], &pods[0], &first), "web");
        assert_eq!(log_source("web", &pods, &pods[1], &second), "web.2/proxy (stopped)");
    }
}
