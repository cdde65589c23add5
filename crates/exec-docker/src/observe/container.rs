//! A container, as a list of the engine's shows it.

use std::collections::HashMap;
use std::net::Ipv4Addr;

use bollard::models::{ContainerSummary, ContainerSummaryStateEnum, PortSummary};
use shipway_schema::{Kind, OpId};

use crate::engine::containers::Removal;
use crate::engine::refusal::exit_code_in;
use crate::names::{label, role};
use crate::observe::vitals::Vitals;

pub(crate) type Status = ContainerSummaryStateEnum;

#[derive(Clone)]
pub(crate) struct Container {
    pub id: String,
    pub name: String,
    pub status: Status,
    /// Such as `Exited (3) 2 minutes ago`.
    pub detail: String,
    pub exit_code: Option<i64>,
    pub image: String,
    pub labels: HashMap<String, String>,
    /// In the deployment's network.
    pub address: Option<Ipv4Addr>,
    pub ports: Vec<PortSummary>,
    pub volumes: Vec<String>,
    /// The paths on the engine's machine that it may write to.
    pub binds: Vec<String>,
    /// Those of its volumes that the engine has named.
    pub unnamed: Vec<MountedVolume>,
    pub networks: Vec<String>,
    /// Of a service's container, once it was asked for.
    pub vitals: Option<Vitals>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct MountedVolume {
    pub name: String,
    pub path: String,
}

impl Container {
    /// `network` is the one in which its address is of interest.
    pub fn new(summary: ContainerSummary, network: &str) -> Self {
        let networks = summary.network_settings.and_then(|settings| settings.networks).unwrap_or_default();
        let detail = summary.status.unwrap_or_default();
        let mut container = Self {
            id: summary.id.unwrap_or_default(),
            name: summary.names.iter().flatten().next().map_or("", |name| name.trim_start_matches('/')).to_owned(),
            status: summary.state.unwrap_or(Status::EMPTY),
            exit_code: exit_code_in(&detail),
            detail,
            image: summary.image.unwrap_or_default(),
            labels: summary.labels.unwrap_or_default(),
            address: networks.get(network).and_then(|endpoint| endpoint.ip_address.as_ref()?.parse().ok()),
            ports: summary.ports.unwrap_or_default(),
            volumes: Vec::new(),
            binds: Vec::new(),
            unnamed: Vec::new(),
            networks: networks.into_keys().collect(),
            vitals: None,
        };
        for mount in summary.mounts.unwrap_or_default() {
            if let Some(name) = mount.name {
                if let Some(path) = mount.destination
                    && is_generated(&name)
                {
                    container.unnamed.push(MountedVolume { name: name.clone(), path });
                }
                container.volumes.push(name);
            } else if mount.rw == Some(true) {
                container.binds.extend(mount.source);
            }
        }
        container
    }

    /// Empty if it has no such label.
    pub fn label(&self, key: &str) -> &str {
        self.labels.get(key).map_or("", String::as_str)
    }

    pub fn role(&self) -> &str {
        self.label(label::ROLE)
    }

    pub fn belongs_to(&self, op: &OpId) -> bool {
        self.label(label::OP) == op.as_str()
    }

    pub fn is_up(&self) -> bool {
        matches!(self.status, Status::RUNNING | Status::PAUSED)
    }

    /// Whether it runs, or the engine is about to run it again.
    pub fn is_active(&self) -> bool {
        self.is_up() || self.status == Status::RESTARTING
    }

    pub fn is_of_a_job(&self) -> bool {
        OpId::from(self.label(label::OP)).own_kind() == Some(Kind::Jobs)
    }

    /// Whether it runs for as long as a service does.
    pub fn is_of_a_service(&self) -> bool {
        [role::MAIN, role::SIDECAR, role::ANCHOR].contains(&self.role()) && !self.is_of_a_job()
    }

    /// Whether it was made for one task, so that what it wrote to unnamed volumes is of no use afterwards.
    pub fn is_one_off(&self) -> bool {
        !self.is_of_a_service() && self.label(label::STANDALONE).is_empty()
    }

    pub fn removal(&self) -> Removal {
        if self.is_one_off() { Removal::WithVolumes } else { Removal::KeepVolumes }
    }
}

/// Whether the engine has made up this name for a volume.
fn is_generated(name: &str) -> bool {
    name.len() == 64 && name.bytes().all(|digit| digit.is_ascii_hexdigit())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::container;

    #[test]
    fn mounts_are_sorted_into_volumes_unnamed_volumes_and_writable_binds() {
        let generated = "ab".repeat(32);
        let summary = json!({ "Mounts": [
            { "Name": "shop_dev_db", "Destination": "/db", "RW": true },
            { "Name": generated, "Destination": "/cache", "RW": true },
            { "Source": "/srv/uploads", "Destination": "/uploads", "RW": true },
            { "Source": "/etc/ssl", "Destination": "/ssl", "RW": false },
        ] });
        let listed = Container::new(serde_json::from_value(summary).unwrap(), "");
        assert_eq!(listed.volumes, ["shop_dev_db", &generated]);
        assert_eq!(listed.unnamed, [MountedVolume { name: generated, path: "/cache".into() }]);
        assert_eq!(listed.binds, ["/srv/uploads"]);
    }

    #[test]
    fn unnamed_volumes_go_only_with_a_container_that_was_made_for_one_task() {
        assert_eq!(container(role::MAIN, &[]).removal(), Removal::KeepVolumes);
        assert_eq!(container(role::SIDECAR, &[]).removal(), Removal::KeepVolumes);
        assert_eq!(container(role::INIT, &[]).removal(), Removal::WithVolumes);
        assert_eq!(container(role::STEP, &[]).removal(), Removal::WithVolumes);
    }
}
