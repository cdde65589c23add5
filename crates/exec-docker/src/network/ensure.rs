//! The executor of the op for the deployment's network.

use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use shipway_exec::{Executor, Preview, Result, Run};
use shipway_schema::spec::{NetworkSpec, op_type};
use shipway_schema::{Action, Detail, Outputs};

use crate::engine::containers::Containers;
use crate::names::{Names, ObjectKind, not_owned, role};
use crate::network::own::OwnNetwork;
use crate::observe::lister::Lister;
use crate::observe::snapshot::Snapshot;

pub(crate) struct EnsureNetwork {
    pub network: Arc<OwnNetwork>,
    pub containers: Arc<Containers>,
    pub lister: Arc<Lister>,
    pub snapshot: Arc<Snapshot>,
    pub names: Arc<Names>,
}

#[async_trait]
impl Executor for EnsureNetwork {
    type Spec = NetworkSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_NETWORK;

    async fn preview(&self, _: &NetworkSpec, run: &Run<'_>) -> Result<Preview> {
        match &self.snapshot.lock().network {
            Some(network) if !network.is_owned => Err(not_owned(ObjectKind::Network, self.names.network())),
            Some(network) if network.is_split => Ok(Preview::new(Action::None)),
            _ => Ok(Preview::new(Action::Create).with(run.was_deployed().then_some(Detail::WasRemoved))),
        }
    }

    async fn execute(&self, _: &NetworkSpec, _: &Run<'_>) -> Result<Outputs> {
        let network = self.network.create().await?;
        self.snapshot.lock().network = Some(network);
        Ok(Outputs::new())
    }

    async fn delete(&self, _: &NetworkSpec, _: &Run<'_>) -> Result<()> {
        // The services and jobs are gone. What is left is the prober, and the steps of runs that were killed.
        let mut attached = self.lister.containers().await?;
        attached.retain(|container| container.address.is_some() || container.role() == role::PROBER);
        try_join_all(attached.iter().map(|container| self.containers.remove(&container.id, container.removal())))
            .await?;
        self.network.remove().await
    }
}
