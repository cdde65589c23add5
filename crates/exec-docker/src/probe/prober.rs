//! Finds a way into the deployment's network: directly, or through a container that runs `nc`.

use std::net::UdpSocket;
use std::sync::Arc;

use bollard::models::{ContainerCreateBody, EndpointSettings};
use shipway_exec::{Result, Run};
use tokio::sync::OnceCell;

use crate::engine::body::join_network;
use crate::engine::containers::{Containers, Removal};
use crate::engine::info::EngineInfo;
use crate::engine::result::DockerResult;
use crate::image::pull::Puller;
use crate::names::{Names, role};
use crate::observe::network::Network;
use crate::observe::snapshot::Snapshot;

const PROBER_IMAGE: &str = "busybox:1.37";
const NOBODY: &str = "65534";

pub(crate) enum Route {
    Direct,
    /// Through the container of this ID.
    Prober(String),
}

pub(crate) struct Prober {
    containers: Arc<Containers>,
    puller: Arc<Puller>,
    snapshot: Arc<Snapshot>,
    info: Arc<EngineInfo>,
    names: Arc<Names>,
    route: OnceCell<Route>,
}

impl Prober {
    pub fn new(
        containers: Arc<Containers>,
        puller: Arc<Puller>,
        snapshot: Arc<Snapshot>,
        info: Arc<EngineInfo>,
        names: Arc<Names>,
    ) -> Self {
        Self { containers, puller, snapshot, info, names, route: OnceCell::new() }
    }

    /// Starts the prober when it is first needed.
    pub async fn route(&self, run: &Run<'_>) -> Result<&Route> {
        self.route.get_or_try_init(|| self.find_route(run)).await
    }

    async fn find_route(&self, run: &Run<'_>) -> Result<Route> {
        let is_relay_forced = std::env::var("SHIPWAY_DOCKER_PROBE").as_deref() == Ok("relay");
        if self.is_network_local() && !is_relay_forced {
            return Ok(Route::Direct);
        }
        self.start(run).await.map(Route::Prober)
    }

    /// The network's gateway is an address of this machine only if the engine's bridges are.
    fn is_network_local(&self) -> bool {
        let gateway = self.snapshot.lock().network.as_ref().and_then(Network::gateway);
        self.info.system.name.as_deref() == gethostname::gethostname().to_str()
            && gateway.is_some_and(|gateway| UdpSocket::bind((gateway, 0)).is_ok())
    }

    async fn start(&self, run: &Run<'_>) -> Result<String> {
        let found = self.snapshot.lock().with_role(role::PROBER).cloned();
        match found {
            Some(prober) if prober.is_up() && prober.address.is_some() => return Ok(prober.id),
            Some(prober) => self.containers.remove(&prober.id, Removal::KeepVolumes).await?,
            None => {}
        }
        let image = self.puller.find_or_pull(PROBER_IMAGE, run).await.map_err(|error| {
            error.note("It reaches services where their addresses cannot be reached from this machine.")
        })?;
        let mut body = ContainerCreateBody {
            image: Some(image),
            cmd: Some(vec!["sleep".into(), i32::MAX.to_string()]),
            user: Some(NOBODY.into()),
            stop_signal: Some("SIGKILL".into()),
            labels: Some(self.names.labels(role::PROBER)),
            ..Default::default()
        };
        join_network(&mut body, self.names.network(), EndpointSettings::default());
        let id = self.containers.create(&self.names.own(role::PROBER), body).await.cannot("create the prober")?;
        self.containers.start(&id).await.cannot("start the prober")?;
        Ok(id)
    }
}
