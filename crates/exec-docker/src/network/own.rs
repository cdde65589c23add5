//! Creates and removes the deployment's network.
//!
//! A service's container keeps its address while it is reconnected to gain or lose its name. The engine allows a
//! chosen address only where the subnet was chosen too. It gives out the lower half, and Shipway the upper.

use std::sync::Arc;

use bollard::errors::Error as DockerError;
use bollard::models::{Ipam, IpamConfig, NetworkCreateRequest};
use shipway_exec::{Error, Result};

use crate::engine::networks::Networks;
use crate::engine::refusal::Refusal;
use crate::engine::result::{DockerResult, failure};
use crate::names::Names;
use crate::observe::lister::Lister;
use crate::observe::network::Network;

const SUBNET_RETRIES: usize = 20;

pub(crate) struct OwnNetwork {
    pub networks: Arc<Networks>,
    pub lister: Arc<Lister>,
    pub names: Arc<Names>,
}

impl OwnNetwork {
    pub async fn create(&self) -> Result<Network> {
        let mut retries = 0;
        loop {
            self.remove().await?;
            let config = self.free_subnet().await?;
            match self.request(Some(config)).await {
                Ok(id) => return self.inspect(&id).await,
                // Another deployment may take the subnet between the two calls.
                Err(error)
                    if Refusal::of_network_creation(&error) == Refusal::SubnetTaken && retries < SUBNET_RETRIES =>
                {
                    retries += 1;
                }
                Err(error) => return Err(cannot_create(error)),
            }
        }
    }

    pub async fn remove(&self) -> Result<()> {
        let Some(network) = self.lister.network().await?.filter(|network| network.is_owned) else { return Ok(()) };
        let connected = self.networks.try_remove(&network.id).await?;
        let Some(container) = connected.first() else { return Ok(()) };
        let name = self.names.network();
        Err(Error::failed(format!("cannot remove the network {name}: the container {container} is connected to it"))
            .hint(format!("run `docker network disconnect {name} {container}`, and then this again")))
    }

    /// Lets the engine choose a subnet for a network that is removed at once.
    async fn free_subnet(&self) -> Result<IpamConfig> {
        let id = self.request(None).await.map_err(cannot_create)?;
        let trial = self.inspect(&id).await?;
        self.networks.try_remove(&trial.id).await?;
        let halves = trial.halves().ok_or_else(|| Error::failed("the engine gave the network no IPv4 subnet"))?;
        Ok(IpamConfig {
            subnet: trial.subnet.map(|subnet| subnet.to_string()),
            ip_range: Some(halves.engine.to_string()),
            gateway: trial.gateway().map(|gateway| gateway.to_string()),
            ..Default::default()
        })
    }

    async fn request(&self, config: Option<IpamConfig>) -> Result<String, DockerError> {
        let request = NetworkCreateRequest {
            name: self.names.network().to_owned(),
            labels: Some(self.names.owner_labels()),
            ipam: config.map(|config| Ipam { config: Some(vec![config]), ..Default::default() }),
            ..Default::default()
        };
        self.networks.create(request).await
    }

    async fn inspect(&self, id: &str) -> Result<Network> {
        let network = self.networks.inspect(id).await.cannot("look at the network")?;
        Ok(Network::new(network.id, &network.labels.unwrap_or_default(), network.ipam, &self.names))
    }
}

fn cannot_create(error: DockerError) -> Error {
    failure(error, "create the network")
        .hint("an engine has subnets for about 30 networks; `docker network prune` frees those that are not in use")
}
