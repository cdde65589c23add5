//! What only one pod may have at a time: a port on the engine's machine, or storage.

use std::net::{IpAddr, SocketAddr};
use std::path::Path;

use bollard::models::PortSummary;
use shipway_exec::Result;
use shipway_schema::spec::{ServiceSpec, WorkloadSpec};

use crate::options::ContainerOptions;
use crate::pod::model::Pod;

/// An address on the engine's machine that a service wants for itself.
pub(super) struct FixedPort {
    address: SocketAddr,
    protocol: String,
}

impl FixedPort {
    pub fn all_of(spec: &ServiceSpec) -> Result<Vec<Self>> {
        let mut ports = Vec::new();
        for port in spec.ports.values() {
            if let Some(address) = port.publish {
                ports.push(Self { address, protocol: port.protocol.as_str().to_owned() });
            }
        }
        for port in ContainerOptions::of(&spec.workload.main)?.published() {
            let protocol = port.target.split_once('/').map_or("tcp", |(_, protocol)| protocol);
            ports.push(Self { address: port.address, protocol: protocol.to_owned() });
        }
        ports.retain(|port| port.address.port() != 0);
        Ok(ports)
    }

    fn collides_with(&self, held: &PortSummary) -> bool {
        let wanted_ip = self.address.ip();
        let held_ip = held.ip.as_ref().and_then(|ip| ip.parse::<IpAddr>().ok());
        held.public_port == Some(self.address.port())
            && held.typ.is_some_and(|protocol| protocol.as_ref() == self.protocol)
            && held_ip.is_none_or(|ip| ip == wanted_ip || ip.is_unspecified() || wanted_ip.is_unspecified())
    }
}

pub(super) fn holds_any_port(pod: &Pod, wanted: &[FixedPort]) -> bool {
    let mut held = pod.listed().flat_map(|container| &container.ports);
    held.any(|held| wanted.iter().any(|port| port.collides_with(held)))
}

/// `wanted` are the names of volumes, and paths on the engine's machine.
pub(super) fn holds_any_storage(pod: &Pod, wanted: &[String]) -> bool {
    pod.listed()
        .flat_map(|container| container.volumes.iter().chain(&container.binds))
        .any(|held| wanted.contains(held))
}

/// The folders and other tools' volumes that a workload may write to.
pub(super) fn outside_storage(workload: &WorkloadSpec, folder: &Path) -> Result<Vec<String>> {
    let mut sources = Vec::new();
    for container in workload.containers() {
        sources.extend(ContainerOptions::of(container)?.writable_sources(folder));
    }
    Ok(sources)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::published;

    #[test]
    fn two_ports_collide_if_their_protocols_are_one_and_their_addresses_overlap() {
        let collides = |address: &str, protocol: &str, held_at: &str| {
            let wanted = FixedPort { address: address.parse().unwrap(), protocol: protocol.into() };
            wanted.collides_with(&published(held_at, 80))
        };
        assert!(collides("127.0.0.1:80", "tcp", "127.0.0.1"));
        assert!(collides("127.0.0.1:80", "tcp", "0.0.0.0"));
        assert!(collides("0.0.0.0:80", "tcp", "127.0.0.1"));
        assert!(!collides("127.0.0.2:80", "tcp", "127.0.0.1"));
        assert!(!collides("127.0.0.1:80", "udp", "127.0.0.1"));
        assert!(!collides("127.0.0.1:81", "tcp", "127.0.0.1"));
    }
}
