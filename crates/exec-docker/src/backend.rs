//! What the rest of Shipway sees of one deployment in one engine.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use shipway_exec::{
    Backend, ExecRequest, ExecSession, Holder, Holding, Lock, LogLine, LogRequest, Result, Sites, Store, Stored,
    WorkloadStatus,
};
use shipway_schema::OpId;
use shipway_state::{Record, State};

use crate::names::{label, role};
use crate::parts::Parts;

pub(crate) struct DockerBackend {
    pub parts: Parts,
}

#[async_trait]
impl Store for DockerBackend {
    async fn read(&self) -> Result<Vec<Stored>> {
        self.parts.state.reader.state().await
    }

    async fn write(&self, piece: Stored) -> Result<()> {
        self.parts.state.writer.write(piece).await
    }

    async fn confirm_lock(&self) -> Result<()> {
        self.parts.engine.heartbeat.fence().await
    }
}

#[async_trait]
impl Backend for DockerBackend {
    fn describe(&self) -> String {
        format!("Docker at {}", self.parts.engine.info.host)
    }

    fn identity(&self) -> String {
        self.parts.engine.info.system.id.clone().unwrap_or_default()
    }

    fn executors(self: Arc<Self>) -> Sites {
        self.parts.executors()
    }

    async fn observe(&self) -> Result<()> {
        let engine = &self.parts.engine;
        let observed = engine.lister.everything(self.parts.state.reader.index()).await?;
        *engine.snapshot.lock() = observed;
        engine.images.forget_all();
        engine.lister.forget_final_containers().await;
        Ok(())
    }

    fn observed_data(&self) -> Vec<String> {
        let engine = &self.parts.engine;
        let mut data = Vec::new();
        for volume in engine.snapshot.lock().volumes.values() {
            let holds_data = volume.labels.get(label::ROLE).is_some_and(|role| role == role::DATA);
            if holds_data && engine.names.owns(&volume.labels) {
                data.push(format!("volume {}", volume.name));
            }
        }
        data.sort();
        data
    }

    async fn holdings(&self, records: &[&Record]) -> Result<BTreeMap<OpId, Holding>> {
        self.parts.workload.unnamed.holdings(records).await
    }

    fn has_leftovers(&self, state: &State) -> bool {
        self.parts.sweeper().is_needed(state)
    }

    async fn lock(&self, holder: &Holder) -> Result<Box<dyn Lock>> {
        self.parts.state.locker.take(holder).await
    }

    async fn sweep(&self, state: &State) -> Result<()> {
        self.parts.workload.takeovers.finish().await?;
        self.parts.sweeper().sweep(state).await
    }

    async fn recover(&self) -> Result<Vec<String>> {
        self.parts.workload.takeovers.undo().await
    }

    async fn erase(&self) -> Result<()> {
        self.parts.sweeper().erase().await
    }

    async fn workloads(&self) -> Result<Vec<WorkloadStatus>> {
        self.parts.inspector().statuses().await
    }

    async fn logs(&self, request: LogRequest) -> Result<BoxStream<'static, Result<LogLine>>> {
        self.parts.inspector().logs(request).await
    }

    async fn exec(&self, request: ExecRequest) -> Result<ExecSession> {
        self.parts.inspector().exec(request).await
    }
}
