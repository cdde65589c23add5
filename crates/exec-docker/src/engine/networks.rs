//! Creates and removes networks, and connects containers to them.
//!
//! An engine that was cut off while it removed a container goes on listing that container's endpoint in a network. It
//! then refuses to remove the network, or to give the endpoint's name or address to another container.

use std::sync::Arc;

use bollard::errors::Error as DockerError;
use bollard::models::{
    EndpointSettings, NetworkConnectRequest, NetworkCreateRequest, NetworkDisconnectRequest, NetworkInspect,
};
use shipway_exec::Result;

use crate::engine::client::Client;
use crate::engine::containers::Containers;
use crate::engine::result::{CONFLICT, DockerResult, FORBIDDEN, NOT_FOUND};

pub(crate) struct Networks {
    pub client: Arc<Client>,
    pub containers: Arc<Containers>,
}

impl Networks {
    pub async fn inspect(&self, network: &str) -> Result<NetworkInspect, DockerError> {
        self.client.direct().inspect_network(network, None).await
    }

    /// Gives the new network's ID.
    pub async fn create(&self, request: NetworkCreateRequest) -> Result<String, DockerError> {
        Ok(self.client.changing().await?.create_network(request).await?.id)
    }

    pub async fn connect(&self, network: &str, container: &str, endpoint: EndpointSettings) -> Result<(), DockerError> {
        let request = NetworkConnectRequest { container: container.to_owned(), endpoint_config: Some(endpoint) };
        self.client.changing().await?.connect_network(network, request).await
    }

    pub async fn disconnect(&self, network: &str, request: NetworkDisconnectRequest) -> Result<(), DockerError> {
        self.client.changing().await?.disconnect_network(network, request).await
    }

    /// Drops the endpoints of containers that are gone. Gives the names of the containers that are really connected.
    pub async fn drop_dead_endpoints(&self, network: &str) -> Result<Vec<String>> {
        let inspected = self.inspect(network).await.unless(NOT_FOUND).cannot("look at a network")?;
        let mut connected = Vec::new();
        for (container, endpoint) in inspected.and_then(|network| network.containers).unwrap_or_default() {
            let name = endpoint.name.unwrap_or_else(|| container.clone());
            if self.containers.find(&container).await.cannot("look at a container")?.is_some() {
                connected.push(name);
                continue;
            }
            // With `force`, the engine takes an endpoint's name where it finds no container.
            let request = NetworkDisconnectRequest { container: name.clone(), force: Some(true) };
            let dropped = self.disconnect(network, request).await;
            dropped.unless(NOT_FOUND).cannot(format_args!("disconnect {name}, which is gone, from a network"))?;
        }
        connected.sort();
        Ok(connected)
    }

    /// Removes one of the deployment's networks. Gives the containers that keep it from that.
    pub async fn try_remove(&self, network: &str) -> Result<Vec<String>> {
        let mut removed = self.request_removal(network).await;
        if is_in_use(&removed) {
            let connected = self.drop_dead_endpoints(network).await?;
            if !connected.is_empty() {
                return Ok(connected);
            }
            removed = self.request_removal(network).await;
        }
        // The engine may count endpoints that it does not even list, until it is restarted. Such a network is empty,
        // and the next deploy uses it again.
        if !is_in_use(&removed) {
            removed.unless(NOT_FOUND).cannot("remove a network")?;
        }
        Ok(Vec::new())
    }

    async fn request_removal(&self, network: &str) -> Result<(), DockerError> {
        self.client.changing().await?.remove_network(network).await
    }
}

fn is_in_use(removed: &Result<(), DockerError>) -> bool {
    removed.has_status(FORBIDDEN) || removed.has_status(CONFLICT)
}
