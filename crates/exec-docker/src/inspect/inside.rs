//! The ways into a deployment: a one-off container in its network, and a tunnel to one of its services.

use std::net::SocketAddr;
use std::sync::Arc;

use async_trait::async_trait;
use shipway_exec::{Ended, Error, Inside, OneOffCall, Place, Result, Run, Tunnel};
use shipway_workload::one_off::run_one_off;

use crate::engine::info::EngineInfo;
use crate::job::one_off::OneOffs;
use crate::names::label;
use crate::observe::lister::Lister;
use crate::pod::model::Pod;
use crate::probe::probes::Probes;

pub(crate) struct DockerInside {
    pub one_offs: OneOffs,
    pub probes: Arc<Probes>,
    pub lister: Arc<Lister>,
    pub info: Arc<EngineInfo>,
}

#[async_trait]
impl Inside for DockerInside {
    fn place(&self) -> Place {
        Place {
            target: "docker".into(),
            context: self.info.context.clone(),
            server: self.info.host.clone(),
            namespace: None,
        }
    }

    async fn one_off(&self, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Ended> {
        run_one_off(&self.one_offs, call, run).await
    }

    async fn tunnel(&self, service: &str, port: u16, run: &Run<'_>) -> Result<Box<dyn Tunnel>> {
        let mut containers = self.lister.containers().await?;
        containers.retain(|container| container.is_of_a_service() && container.label(label::NAME) == service);
        let pods = Pod::all(&containers);
        let address = pods.iter().filter(|pod| pod.is_up()).find_map(|pod| pod.connected()?.listed.as_ref()?.address);
        let Some(address) = address else {
            return Err(Error::failed(format!("{service:?} is not running in the deployment's network"))
                .hint("`shipway status` shows what is"));
        };
        let connected = self.probes.dial(SocketAddr::from((address, port)), run).await;
        connected
            .map_err(|error| Error { message: format!("cannot reach port {port} of {service:?}: {error}"), ..error })
    }
}
