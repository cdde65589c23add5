//! A container that is run as Compose runs one: on networks of its choice, under a fixed name, with its own restart policy.
//!
//! It has its names from the start and no address of its own, so it stops before its successor starts. Its volumes are
//! filled from its image.

use std::collections::BTreeMap;

use bollard::models::{
    ContainerCreateBody, EndpointSettings, NetworkCreateRequest, NetworkingConfig, PortBinding, RestartPolicy,
};
use bollard::query_parameters::{ListNetworksOptions, RenameContainerOptions};
use shipway_exec::{Result, Run};
use shipway_schema::spec::{WorkloadSpec, op_type};

use crate::engine::{DockerResult, Engine};
use crate::names::{label, role};
use crate::observe::Container;
use crate::options::{self, ContainerOptions, NetworkOptions};
use crate::pod::{Placement, Pod};

pub(crate) fn options_of(workload: &WorkloadSpec) -> Result<ContainerOptions> {
    options::read(workload.main.options.as_ref())
}

fn restart_policy(written: &str) -> RestartPolicy {
    let (name, count) = written.split_once(':').unwrap_or((written, ""));
    RestartPolicy { name: name.parse().ok(), maximum_retry_count: count.parse().ok() }
}

impl Engine {
    /// Each network that a container with these options is in, by its name in the engine.
    pub fn networks_of(&self, options: &ContainerOptions) -> Vec<(String, NetworkOptions)> {
        let usual = BTreeMap::from([("default".to_owned(), NetworkOptions::default())]);
        let written =
            if options.networks.is_empty() && options.network_mode.is_none() { &usual } else { &options.networks };
        let full = |name: &str, network: &NetworkOptions| match &network.external {
            Some(external) => external.clone(),
            None if name == "default" && !network.internal => self.names.prefix.clone(),
            None => format!("{}_network_{name}", self.names.prefix),
        };
        written.iter().map(|(name, network)| (full(name, network), network.clone())).collect()
    }

    async fn ensure_side_network(&self, full: &str, options: &NetworkOptions) -> Result<()> {
        if options.external.is_some() || full == self.names.prefix {
            return Ok(());
        }
        let _turn = self.network_turn.lock().await;
        match self.docker.inspect_network(full, None).await.unless(404).cannot("look for a network")? {
            Some(found) => self.check_owner("network", full, self.names.owns(&found.labels.unwrap_or_default()))?,
            None => {
                let request = NetworkCreateRequest {
                    name: full.to_owned(),
                    internal: Some(options.internal),
                    labels: Some(self.names.labels(role::NETWORK)),
                    ..Default::default()
                };
                async { self.changing().await?.create_network(request).await }
                    .await
                    .cannot(format!("create the network {full}"))?;
            }
        }
        Ok(())
    }

    /// Removes those that no container is on, running or not.
    pub async fn sweep_side_networks(&self, containers: &[Container]) -> Result<()> {
        let labels =
            vec![format!("{}={}", label::DEPLOYMENT, self.names.owner()), format!("{}={}", label::ROLE, role::NETWORK)];
        let listed = self
            .docker
            .list_networks(Some(ListNetworksOptions { filters: Some([("label".to_owned(), labels)].into()) }))
            .await
            .cannot("list networks")?;
        for name in listed
            .into_iter()
            .filter_map(|network| network.name)
            .filter(|name| containers.iter().all(|container| !container.networks.contains(name)))
            .collect::<Vec<_>>()
        {
            self.try_remove_network(&name).await?;
        }
        Ok(())
    }

    /// Puts the container on its first network. Gives the others, which it can join only once it exists.
    pub async fn stand_alone(
        &self,
        body: &mut ContainerCreateBody,
        workload: &WorkloadSpec,
        placement: &Placement<'_>,
        run: &Run<'_>,
    ) -> Result<Vec<(String, EndpointSettings)>> {
        let (options, mut networks) = (options_of(workload)?, Vec::new());
        for (name, network) in self.networks_of(&options) {
            self.ensure_side_network(&name, &network).await?;
            let aliases = [workload.name.to_string()].into_iter().chain(network.aliases).collect();
            networks.push((name, EndpointSettings { aliases: Some(aliases), ..Default::default() }));
        }
        for (name, aliases) in placement.compose_networks {
            if networks.iter().all(|(own, _)| own != name) {
                networks
                    .push((name.clone(), EndpointSettings { aliases: Some(aliases.clone()), ..Default::default() }));
            }
        }
        let first = (!networks.is_empty()).then(|| networks.remove(0));
        body.labels.get_or_insert_default().insert(label::STANDALONE.into(), "true".into());
        let host = body.host_config.get_or_insert_default();
        host.network_mode = options.network_mode.clone().or(first.as_ref().map(|(name, _)| name.clone()));
        host.restart_policy =
            options.restart.as_deref().filter(|_| run.op().op_type == op_type::ENSURE_SERVICE).map(restart_policy);
        for (address, port) in options.published() {
            let binding =
                PortBinding { host_ip: Some(address.ip().to_string()), host_port: Some(address.port().to_string()) };
            host.port_bindings
                .get_or_insert_default()
                .entry(port.to_owned())
                .or_default()
                .get_or_insert_default()
                .push(binding);
        }
        let mounts = host.mounts.get_or_insert_default();
        mounts
            .iter_mut()
            .filter_map(|mount| mount.volume_options.as_mut())
            .filter(|volume| volume.subpath.is_none())
            .for_each(|volume| volume.no_copy = None);
        body.networking_config = first.map(|first| NetworkingConfig { endpoints_config: Some([first].into()) });
        Ok(networks)
    }

    /// Gives the pod its `container_name`, once its predecessor has given that up.
    pub async fn give_container_name(&self, pod: &Pod, workload: &WorkloadSpec) -> Result<()> {
        match options_of(workload)?.container_name {
            Some(name) => self.rename(pod, &name).await,
            None => Ok(()),
        }
    }

    pub async fn rename(&self, pod: &Pod, name: &str) -> Result<()> {
        let Some(main) = pod.main().filter(|main| main.seen.as_ref().is_none_or(|seen| seen.name != name)) else {
            return Ok(());
        };
        let options = RenameContainerOptions { name: name.to_owned() };
        let renaming = async { self.changing().await?.rename_container(&main.id, options).await };
        renaming.await.cannot(format!("name a container {name}"))
    }
}
