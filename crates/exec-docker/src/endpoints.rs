//! An engine that was cut off while it removed a container goes on listing that container's endpoint in a network. It
//! then refuses to remove the network, or to give the endpoint's name or address to another container.

use bollard::errors::Error as DockerError;
use bollard::models::NetworkDisconnectRequest;
use shipway_exec::{Error, Result};

use crate::engine::{DockerResult, Engine};

impl Engine {
    /// Drops the endpoints of containers that are gone. Gives the names of the containers that are really connected.
    pub async fn drop_dead_endpoints(&self, network: &str) -> Result<Vec<String>> {
        let inspected = self.docker.inspect_network(network, None).await.unless(404).cannot("look at a network")?;
        let mut connected = Vec::new();
        for (container, endpoint) in inspected.and_then(|network| network.containers).unwrap_or_default() {
            let name = endpoint.name.unwrap_or_else(|| container.clone());
            if self
                .docker
                .inspect_container(&container, None)
                .await
                .unless(404)
                .cannot("look at a container")?
                .is_some()
            {
                connected.push(name);
                continue;
            }
            // With `force`, the engine takes an endpoint's name where it finds no container.
            let request = NetworkDisconnectRequest { container: name.clone(), force: Some(true) };
            let dropped = async { self.changing().await?.disconnect_network(network, request).await };
            dropped.await.unless(404).cannot(format_args!("disconnect {name}, which is gone, from a network"))?;
        }
        connected.sort();
        Ok(connected)
    }

    /// Removes one of the deployment's networks. Gives the containers that keep it from that.
    pub async fn try_remove_network(&self, network: &str) -> Result<Vec<String>> {
        let remove = async || self.changing().await?.remove_network(network).await.unless(404);
        let is_in_use = |result: &Result<_, DockerError>| {
            matches!(result, Err(DockerError::DockerResponseServerError { status_code: 403 | 409, .. }))
        };
        let mut removed = remove().await;
        if is_in_use(&removed) {
            let connected = self.drop_dead_endpoints(network).await?;
            if !connected.is_empty() {
                return Ok(connected);
            }
            removed = remove().await;
        }
        // The engine may count endpoints that it does not even list, until it is restarted. Such a network is empty, and
        // the next deploy uses it again.
        if !is_in_use(&removed) {
            removed.cannot("remove a network")?;
        }
        Ok(Vec::new())
    }

    pub async fn remove_network(&self) -> Result<()> {
        let Some(network) = self.network().await?.filter(|network| network.is_owned) else { return Ok(()) };
        let name = &self.names.prefix;
        match self.try_remove_network(&network.id).await?.first() {
            Some(container) => Err(Error::failed(format!(
                "cannot remove the network {name}: the container {container} is connected to it"
            ))
            .hint(format!("run `docker network disconnect {name} {container}`, and then this again"))),
            None => Ok(()),
        }
    }
}
