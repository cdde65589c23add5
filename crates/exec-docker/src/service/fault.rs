//! Finds out why a pod of the wanted version does not serve.

use crate::names::role;
use crate::observe::container::Status;
use crate::pod::model::{Member, Pod};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum PodFault {
    Removed,
    Crashing,
    Paused,
    Stopped,
    Disconnected,
    /// It still has the network that its anchor had before that was restarted.
    StaleNetwork,
    NoAlias,
}

impl PodFault {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Removed => "a container was removed",
            Self::Crashing => "a container keeps crashing",
            Self::Paused => "a container is paused",
            Self::Stopped => "a container is stopped",
            Self::Disconnected => "a container left the network",
            Self::StaleNetwork => "a container lost its network in a restart",
            Self::NoAlias => "a container has lost its name in the network",
        }
    }
}

/// What a pod that serves looks like.
pub(super) struct HealthyPod<'a> {
    pub sidecars: usize,
    /// It is in each of these, and is known there as `alias`.
    pub networks: Vec<String>,
    pub alias: &'a str,
}

impl HealthyPod<'_> {
    pub fn fault_of(&self, pod: &Pod) -> Option<PodFault> {
        let anchors = usize::from(self.sidecars > 0);
        let has_status = |status| pod.long_running().any(|member| member.status() == status);
        if pod.main().is_none() || pod.long_running().count() != 1 + self.sidecars + anchors {
            Some(PodFault::Removed)
        } else if has_status(Status::RESTARTING) {
            Some(PodFault::Crashing)
        } else if has_status(Status::PAUSED) {
            Some(PodFault::Paused)
        } else if pod.long_running().any(|member| member.status() != Status::RUNNING) {
            Some(PodFault::Stopped)
        } else {
            self.network_fault_of(pod)
        }
    }

    fn network_fault_of(&self, pod: &Pod) -> Option<PodFault> {
        let connected = pod.connected()?.listed.as_ref()?;
        let has_its_address = pod.is_standalone() || connected.address == pod.address;
        if !has_its_address || self.networks.iter().any(|network| !connected.networks.contains(network)) {
            return Some(PodFault::Disconnected);
        }
        let started = |member: &Member| member.vitals()?.started;
        if let Some(anchor_started) = pod.with_role(role::ANCHOR).next().and_then(started)
            && pod.long_running().filter_map(started).any(|started| started < anchor_started)
        {
            return Some(PodFault::StaleNetwork);
        }
        let vitals = connected.vitals.as_ref()?;
        self.networks.iter().any(|network| !vitals.is_known_as(network, self.alias)).then_some(PodFault::NoAlias)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::container;
    use crate::names::label;
    use crate::observe::container::Container;
    use crate::observe::vitals::Vitals;

    /// It runs since `second`, in the network `shop`.
    fn member(role: &str, second: u32, aliases: &[&str]) -> Container {
        let inspected = json!({
            "State": { "StartedAt": format!("2030-01-01T00:00:{second:02}Z") },
            "NetworkSettings": { "Networks": { "shop": { "Aliases": aliases } } },
        });
        let vitals = Some(Vitals::new(serde_json::from_value(inspected).unwrap()));
        Container { networks: vec!["shop".into()], vitals, ..container(role, &[(label::POD, "web")]) }
    }

    fn fault(sidecars: usize, containers: &[Container]) -> Option<PodFault> {
        HealthyPod { sidecars, networks: vec!["shop".into()], alias: "web" }.fault_of(&Pod::all(containers)[0])
    }

    #[test]
    fn a_pod_serves_only_if_it_is_whole_running_connected_and_named() {
        let main = || member(role::MAIN, 1, &["web"]);
        assert_eq!(fault(0, &[main()]), None);
        assert_eq!(fault(1, &[main()]), Some(PodFault::Removed));
        assert_eq!(fault(0, &[Container { status: Status::RESTARTING, ..main() }]), Some(PodFault::Crashing));
        assert_eq!(fault(0, &[Container { networks: Vec::new(), ..main() }]), Some(PodFault::Disconnected));
        assert_eq!(fault(0, &[member(role::MAIN, 1, &[])]), Some(PodFault::NoAlias));
    }

    #[test]
    fn a_container_that_started_before_its_anchor_has_a_stale_network() {
        let with_anchor_since = |second| {
            [member(role::ANCHOR, second, &["web"]), member(role::SIDECAR, 2, &[]), member(role::MAIN, 4, &[])]
        };
        assert_eq!(fault(1, &with_anchor_since(1)), None);
        assert_eq!(fault(1, &with_anchor_since(3)), Some(PodFault::StaleNetwork));
    }
}
