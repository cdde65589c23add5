//! A container that is run as Compose runs one: on networks of its choice, under a fixed name, with its own restart
//! policy.
//!
//! It has its names from the start and no address of its own, so it stops before its successor starts. Its volumes are
//! filled from its image.

use std::collections::BTreeMap;
use std::sync::Arc;

use bollard::models::{ContainerCreateBody, EndpointSettings, NetworkingConfig, PortBinding, RestartPolicy};
use shipway_exec::{Result, Run};
use shipway_schema::spec::{WorkloadSpec, op_type};

use crate::names::{Names, label};
use crate::network::side::{SideNetworks, memberships};
use crate::options::ContainerOptions;

/// A container's place in one network.
pub(crate) struct Attachment {
    pub network: String,
    pub endpoint: EndpointSettings,
}

impl Attachment {
    fn new(network: String, aliases: Vec<String>) -> Self {
        Self { network, endpoint: EndpointSettings { aliases: Some(aliases), ..Default::default() } }
    }
}

pub(crate) struct Standalone {
    pub side_networks: Arc<SideNetworks>,
    pub names: Arc<Names>,
}

impl Standalone {
    /// Puts the container on its first network. Gives the others, which it can join only once it exists.
    pub async fn configure(
        &self,
        body: &mut ContainerCreateBody,
        workload: &WorkloadSpec,
        compose_networks: &BTreeMap<String, Vec<String>>,
        run: &Run<'_>,
    ) -> Result<Vec<Attachment>> {
        let options = ContainerOptions::of(&workload.main)?;
        let mut attachments = Vec::new();
        for membership in memberships(&self.names, &options) {
            self.side_networks.ensure(&membership).await?;
            let aliases = [workload.name.to_string()].into_iter().chain(membership.options.aliases).collect();
            attachments.push(Attachment::new(membership.network, aliases));
        }
        for (network, aliases) in compose_networks {
            if attachments.iter().all(|own| own.network != *network) {
                attachments.push(Attachment::new(network.clone(), aliases.clone()));
            }
        }
        let first = (!attachments.is_empty()).then(|| attachments.remove(0));
        body.labels.get_or_insert_default().insert(label::STANDALONE.into(), "true".into());
        let host = body.host_config.get_or_insert_default();
        host.network_mode = options.network_mode.clone().or(first.as_ref().map(|first| first.network.clone()));
        if run.op().op_type == op_type::ENSURE_SERVICE {
            host.restart_policy = options.restart.as_deref().map(restart_policy);
        }
        for port in options.published() {
            let binding = PortBinding {
                host_ip: Some(port.address.ip().to_string()),
                host_port: Some(port.address.port().to_string()),
            };
            let bindings = host.port_bindings.get_or_insert_default().entry(port.target.to_owned()).or_default();
            bindings.get_or_insert_default().push(binding);
        }
        for mount in host.mounts.get_or_insert_default() {
            if let Some(volume) = &mut mount.volume_options
                && volume.subpath.is_none()
            {
                volume.no_copy = None;
            }
        }
        body.networking_config =
            first.map(|first| NetworkingConfig { endpoints_config: Some([(first.network, first.endpoint)].into()) });
        Ok(attachments)
    }
}

fn restart_policy(written: &str) -> RestartPolicy {
    let (name, count) = written.split_once(':').unwrap_or((written, ""));
    RestartPolicy { name: name.parse().ok(), maximum_retry_count: count.parse().ok() }
}
