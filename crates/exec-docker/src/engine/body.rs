//! Pieces of a request to create a container.

use std::net::Ipv4Addr;

use bollard::models::{
    ContainerCreateBody, EndpointIpamConfig, EndpointSettings, Mount, MountType, MountVolumeOptions, NetworkingConfig,
    RestartPolicy, RestartPolicyNameEnum,
};
use shipway_schema::Name;

use crate::names::Names;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Access {
    ReadOnly,
    ReadWrite,
}

/// The engine makes a missing volume when it is mounted. With these labels, even that one is the deployment's.
pub(crate) fn volume_mount(names: &Names, volume: &str, role: &str, target: &str, access: Access) -> Mount {
    let options = MountVolumeOptions { no_copy: Some(true), labels: Some(names.labels(role)), ..Default::default() };
    Mount {
        typ: Some(MountType::VOLUME),
        source: Some(volume.to_owned()),
        target: Some(target.to_owned()),
        read_only: Some(access == Access::ReadOnly),
        volume_options: Some(options),
        ..Default::default()
    }
}

pub(crate) fn unless_stopped() -> RestartPolicy {
    RestartPolicy { name: Some(RestartPolicyNameEnum::UNLESS_STOPPED), maximum_retry_count: None }
}

pub(crate) fn endpoint(address: Option<Ipv4Addr>, alias: Option<&Name>) -> EndpointSettings {
    EndpointSettings {
        ipam_config: address
            .map(|address| EndpointIpamConfig { ipv4_address: Some(address.to_string()), ..Default::default() }),
        aliases: alias.map(|alias| vec![alias.to_string()]),
        ..Default::default()
    }
}

pub(crate) fn join_network(body: &mut ContainerCreateBody, network: &str, endpoint: EndpointSettings) {
    body.host_config.get_or_insert_default().network_mode = Some(network.to_owned());
    body.networking_config = Some(NetworkingConfig { endpoints_config: Some([(network.to_owned(), endpoint)].into()) });
}
