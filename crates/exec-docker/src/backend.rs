//! What the rest of Shipway sees of an engine.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use shipway_exec::{
    Backend, ExecRequest, ExecSession, Holder, Holding, Lock, LogLine, LogRequest, Result, Sites, WorkloadStatus,
};
use shipway_schema::{OpId, Site};
use shipway_state::{Record, State};
use shipway_workload::job::RunJob;
use shipway_workload::service::EnsureService;

use crate::engine::Engine;
use crate::names::{label, role};
use crate::{build, config, image, job, network, prepare, service, volume};

#[async_trait]
impl Backend for Engine {
    fn describe(&self) -> String {
        format!("Docker at {}", self.host)
    }

    fn identity(&self) -> String {
        self.info.id.clone().unwrap_or_default()
    }

    fn executors(self: Arc<Self>) -> Sites {
        let mut sites = Sites::new(Arc::<Self>::clone(&self));
        sites.at(Site::Builder).register(build::BuildImage(Arc::clone(&self)));
        let main = sites.at(Site::Main);
        main.register(config::EnsureRuntimeConfig(Arc::clone(&self)))
            .register(image::EnsureImage(Arc::clone(&self)))
            .register(RunJob(job::Jobs(Arc::clone(&self))))
            .register(network::EnsureNetwork(Arc::clone(&self)))
            .register(prepare::PrepareProvider(Arc::clone(&self)))
            .register(EnsureService(service::Services(Arc::clone(&self))))
            .register(volume::EnsureVolume(Arc::clone(&self)));
        shipway_ops::register(main);
        sites
    }

    async fn observe(&self) -> Result<()> {
        self.observe_all().await
    }

    fn observed_data(&self) -> Vec<String> {
        let is_data = |volume: &&bollard::models::Volume| {
            self.names.owns(&volume.labels) && volume.labels.get(label::ROLE).is_some_and(|role| role == role::DATA)
        };
        let mut names: Vec<_> =
            self.observed().volumes.values().filter(is_data).map(|volume| format!("volume {}", volume.name)).collect();
        names.sort();
        names
    }

    async fn holdings(&self, records: &[&Record]) -> Result<BTreeMap<OpId, Holding>> {
        self.unnamed_holdings(records).await
    }

    fn has_leftovers(&self, state: &State) -> bool {
        self.needs_sweep(state)
    }

    async fn lock(&self, holder: &Holder) -> Result<Box<dyn Lock>> {
        self.take_lock(holder).await
    }

    async fn sweep(&self, state: &State) -> Result<()> {
        self.finish_takeovers().await?;
        self.sweep_for(state).await
    }

    async fn recover(&self) -> Result<Vec<String>> {
        self.undo_takeovers().await
    }

    async fn erase(&self) -> Result<()> {
        self.erase_all().await
    }

    async fn workloads(&self) -> Result<Vec<WorkloadStatus>> {
        self.workload_statuses().await
    }

    async fn logs(&self, request: LogRequest) -> Result<BoxStream<'static, Result<LogLine>>> {
        self.workload_logs(request).await
    }

    async fn exec(&self, request: ExecRequest) -> Result<ExecSession> {
        self.exec_in_service(request).await
    }
}
