//! The deployment's network, and the addresses in it.
//!
//! A service's container keeps its address while it is reconnected to gain or lose its name. The engine allows a
//! chosen address only where the subnet was chosen too. It gives out the lower half, and Shipway the upper.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::sync::Arc;

use async_trait::async_trait;
use bollard::models::{Ipam, IpamConfig, NetworkCreateRequest};
use futures::future::try_join_all;
use ipnet::Ipv4Net;
use shipway_exec::{Error, Executor, Preview, Result, Run};
use shipway_schema::spec::{NetworkSpec, op_type};
use shipway_schema::{Action, Detail, Outputs};

use crate::engine::{DockerResult, Engine};
use crate::names::{Names, label, role};

#[derive(Clone)]
pub(crate) struct Network {
    pub id: String,
    pub is_owned: bool,
    subnet: Option<Ipv4Net>,
    pub gateway: Option<Ipv4Addr>,
    /// False for the one that is made only to learn a free subnet.
    is_split: bool,
}

impl Network {
    pub fn new(id: Option<String>, labels: &HashMap<String, String>, ipam: Option<Ipam>, names: &Names) -> Self {
        let configs = ipam.and_then(|ipam| ipam.config).unwrap_or_default();
        let config =
            configs.into_iter().find_map(|config| Some((config.subnet.as_ref()?.parse::<Ipv4Net>().ok()?, config)));
        Self {
            id: id.unwrap_or_default(),
            is_owned: names.owns(labels),
            subnet: config.as_ref().map(|(subnet, _)| *subnet),
            gateway: config.as_ref().and_then(|(subnet, _)| subnet.hosts().next()),
            is_split: config.is_some_and(|(_, config)| config.ip_range.is_some_and(|range| !range.is_empty())),
        }
    }

    fn halves(&self) -> Option<(Ipv4Net, Ipv4Net)> {
        let subnet = self.subnet?;
        let mut halves = subnet.subnets(subnet.prefix_len() + 1).ok()?;
        halves.next().zip(halves.next())
    }
}

pub(crate) struct EnsureNetwork(pub Arc<Engine>);

#[async_trait]
impl Executor for EnsureNetwork {
    type Spec = NetworkSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_NETWORK;

    async fn preview(&self, _: &NetworkSpec, run: &Run<'_>) -> Result<Preview> {
        let found = self.0.observed().network.clone();
        self.0.check_owner("network", &self.0.names.prefix, found.as_ref().is_none_or(|network| network.is_owned))?;
        Ok(match found {
            Some(network) if network.is_split => Preview::new(Action::None),
            _ => Preview::new(Action::Create).with(run.was_deployed().then_some(Detail::WasRemoved)),
        })
    }

    async fn execute(&self, _: &NetworkSpec, _: &Run<'_>) -> Result<Outputs> {
        let engine = &self.0;
        // Another deployment may take the subnet between the two calls.
        let mut tries = 0;
        let network = loop {
            engine.remove_network().await?;
            let trial = engine.create_network(None).await?;
            engine.try_remove_network(&trial.id).await?;
            let (lower, _) =
                trial.halves().ok_or_else(|| Error::failed("the engine gave the network no IPv4 subnet"))?;
            let config = IpamConfig {
                subnet: trial.subnet.map(|subnet| subnet.to_string()),
                ip_range: Some(lower.to_string()),
                gateway: trial.gateway.map(|gateway| gateway.to_string()),
                ..Default::default()
            };
            match engine.create_network(Some(config)).await {
                Err(error) if error.message.contains("overlap") && tries < 20 => tries += 1,
                created => break created?,
            }
        };
        engine.observed().network = Some(network);
        Ok(Outputs::new())
    }

    async fn delete(&self, _: &NetworkSpec, _: &Run<'_>) -> Result<()> {
        // The services and jobs are gone. What is left is the prober, and the steps of runs that were killed.
        let containers = self.0.containers().await?;
        let attached =
            containers.iter().filter(|container| container.address.is_some() || container.role() == role::PROBER);
        try_join_all(attached.map(|container| self.0.remove_listed(container))).await?;
        self.0.remove_network().await
    }
}

impl Engine {
    async fn create_network(&self, config: Option<IpamConfig>) -> Result<Network> {
        let request = NetworkCreateRequest {
            name: self.names.prefix.clone(),
            labels: Some(self.names.owner_labels()),
            ipam: config.map(|config| Ipam { config: Some(vec![config]), ..Default::default() }),
            ..Default::default()
        };
        let creating = async { self.changing().await?.create_network(request).await };
        let created = creating.await.cannot("create the network").map_err(|error| {
            error.hint(
                "an engine has subnets for about 30 networks; `docker network prune` frees those that are not in use",
            )
        })?;
        let network = self.docker.inspect_network(&created.id, None).await.cannot("look at the network")?;
        Ok(Network::new(network.id, &network.labels.unwrap_or_default(), network.ipam, &self.names))
    }

    /// An address for a service's pod: `wanted` if that is in the network, or else one that no pod has, running or not.
    pub fn reserve_address(&self, wanted: Option<Ipv4Addr>) -> Result<Ipv4Addr> {
        let mut observed = self.observed();
        let upper = observed.network.as_ref().and_then(Network::halves).map(|(_, upper)| upper);
        let upper = upper.ok_or_else(|| Error::failed("the deployment's network is gone").hint("run it again"))?;
        if let Some(wanted) = wanted.filter(|wanted| upper.contains(wanted)) {
            return Ok(wanted);
        }
        let taken: Vec<Ipv4Addr> =
            observed.containers.iter().filter_map(|container| container.label(label::ADDRESS).parse().ok()).collect();
        observed.reserved.extend(taken);
        let free = upper.hosts().find(|address| observed.reserved.insert(*address));
        free.ok_or_else(|| {
            Error::failed(format!("the network has no free address in {upper}"))
                .hint("give the engine larger default-address-pools")
        })
    }
}
