//! A container that is run as Compose runs one: on networks of its choice, under a fixed name, with its own restart policy.
//!
//! It has its names from the start and no address of its own, so it stops before its successor starts. Its volumes are
//! filled from its image, and those that have no name pass to its successor.

use std::collections::BTreeMap;
use std::net::SocketAddr;

use bollard::models::{
    ContainerCreateBody, EndpointSettings, Mount, MountType, NetworkCreateRequest, NetworkingConfig, PortBinding,
    RestartPolicy,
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
    /// Makes the network if it is missing, and gives its name in the engine.
    async fn side_network(&self, name: &str, options: &NetworkOptions) -> Result<String> {
        if let Some(external) = &options.external {
            return Ok(external.clone());
        }
        if name == "default" && !options.internal {
            return Ok(self.names.prefix.clone());
        }
        let (full, _turn) = (format!("{}_network_{name}", self.names.prefix), self.network_turn.lock().await);
        match self.docker.inspect_network(&full, None).await.unless(404).cannot("look for a network")? {
            Some(found) => self.check_owner("network", &full, self.names.owns(&found.labels.unwrap_or_default()))?,
            None => {
                let request = NetworkCreateRequest {
                    name: full.clone(),
                    internal: Some(options.internal),
                    labels: Some(self.names.labels(role::NETWORK)),
                    ..Default::default()
                };
                self.docker.create_network(request).await.cannot(format!("create the network {full}"))?;
            }
        }
        Ok(full)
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
            self.docker
                .remove_network(&name)
                .await
                .unless(404)
                .unless(403)
                .cannot(format!("remove the network {name}"))?;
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
        let usual = BTreeMap::from([("default".to_owned(), NetworkOptions::default())]);
        for (name, network) in
            if options.networks.is_empty() && options.network_mode.is_none() { &usual } else { &options.networks }
        {
            let aliases = [workload.name.to_string()].into_iter().chain(network.aliases.clone()).collect();
            networks.push((
                self.side_network(name, network).await?,
                EndpointSettings { aliases: Some(aliases), ..Default::default() },
            ));
        }
        let first = (!networks.is_empty()).then(|| networks.remove(0));
        body.labels.get_or_insert_default().insert(label::STANDALONE.into(), "true".into());
        let host = body.host_config.get_or_insert_default();
        host.network_mode = options.network_mode.clone().or(first.as_ref().map(|(name, _)| name.clone()));
        host.restart_policy =
            options.restart.as_deref().filter(|_| run.op().op_type == op_type::ENSURE_SERVICE).map(restart_policy);
        for (address, port) in options
            .ports
            .iter()
            .filter_map(|written| written.rsplit_once(':'))
            .filter_map(|(address, port)| Some((address.parse::<SocketAddr>().ok()?, port)))
        {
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
        let bound: Vec<_> = options
            .binds(&self.folder)
            .into_iter()
            .filter(|mount| mount.typ != Some(MountType::VOLUME))
            .filter_map(|mount| mount.target)
            .collect();
        for (target, name) in placement.inherited.iter().filter(|(target, _)| !bound.contains(target)) {
            mounts.retain(|mount| {
                mount.target.as_ref() != Some(target) || mount.source.as_ref().is_some_and(|source| !source.is_empty())
            });
            if mounts.iter().all(|mount| mount.target.as_ref() != Some(target)) {
                mounts.push(Mount {
                    typ: Some(MountType::VOLUME),
                    source: Some(name.clone()),
                    target: Some(target.clone()),
                    ..Default::default()
                });
            }
        }
        body.networking_config = first.map(|first| NetworkingConfig { endpoints_config: Some([first].into()) });
        Ok(networks)
    }

    /// Gives the pod its `container_name`, once its predecessor is gone.
    pub async fn christen(&self, pod: &Pod, workload: &WorkloadSpec) -> Result<()> {
        let Some((name, main)) = options_of(workload)?.container_name.zip(pod.main()) else { return Ok(()) };
        if main.seen.as_ref().is_some_and(|seen| seen.name == name) {
            return Ok(());
        }
        self.docker
            .rename_container(&main.id, RenameContainerOptions { name: name.clone() })
            .await
            .cannot(format!("name a container {name}"))
    }
}
