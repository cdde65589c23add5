//! The further networks that a `docker` block's `networks` names.

use std::collections::BTreeMap;
use std::sync::Arc;

use bollard::models::NetworkCreateRequest;
use bollard::query_parameters::ListNetworksOptions;
use shipway_exec::Result;
use tokio::sync::Mutex;

use crate::engine::client::{Client, filters};
use crate::engine::networks::Networks;
use crate::engine::result::{DockerResult, NOT_FOUND};
use crate::names::{Names, ObjectKind, label, not_owned, role};
use crate::observe::container::Container;
use crate::options::{ContainerOptions, NetworkOptions};

/// A network that a container is to be in.
pub(crate) struct Membership {
    /// Its name in the engine.
    pub network: String,
    pub options: NetworkOptions,
}

pub(crate) fn memberships(names: &Names, options: &ContainerOptions) -> Vec<Membership> {
    let usual = BTreeMap::from([("default".to_owned(), NetworkOptions::default())]);
    let written =
        if options.networks.is_empty() && options.network_mode.is_none() { &usual } else { &options.networks };
    let membership = |(name, options): (&String, &NetworkOptions)| {
        let network = match &options.external {
            Some(external) => external.clone(),
            None if name == "default" && !options.internal => names.network().to_owned(),
            None => names.side_network(name),
        };
        Membership { network, options: options.clone() }
    };
    written.iter().map(membership).collect()
}

pub(crate) struct SideNetworks {
    client: Arc<Client>,
    networks: Arc<Networks>,
    names: Arc<Names>,
    /// Two services that name one network must not both create it.
    turn: Mutex<()>,
}

impl SideNetworks {
    pub fn new(client: Arc<Client>, networks: Arc<Networks>, names: Arc<Names>) -> Self {
        Self { client, networks, names, turn: Mutex::default() }
    }

    pub async fn ensure(&self, membership: &Membership) -> Result<()> {
        let name = &membership.network;
        if membership.options.external.is_some() || name == self.names.network() {
            return Ok(());
        }
        let _turn = self.turn.lock().await;
        if let Some(found) = self.networks.inspect(name).await.unless(NOT_FOUND).cannot("look for a network")? {
            let is_owned = self.names.owns(&found.labels.unwrap_or_default());
            return if is_owned { Ok(()) } else { Err(not_owned(ObjectKind::Network, name)) };
        }
        let request = NetworkCreateRequest {
            name: name.clone(),
            internal: Some(membership.options.internal),
            labels: Some(self.names.labels(role::NETWORK)),
            ..Default::default()
        };
        self.networks.create(request).await.cannot(format!("create the network {name}")).map(drop)
    }

    /// Removes those that none of `containers` is on, running or not.
    pub async fn sweep(&self, containers: &[Container]) -> Result<()> {
        let labels = [self.names.owner_filter(), format!("{}={}", label::ROLE, role::NETWORK)];
        let options = ListNetworksOptions { filters: filters("label", labels) };
        for network in self.client.direct().list_networks(Some(options)).await.cannot("list networks")? {
            if let Some(name) = network.name
                && containers.iter().all(|container| !container.networks.contains(&name))
            {
                self.networks.try_remove(&name).await?;
            }
        }
        Ok(())
    }
}
