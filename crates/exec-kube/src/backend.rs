//! What the rest of Shipway sees of a deployment's one or two clusters.

use futures::FutureExt;
use futures::future::{join_all, try_join_all};
use std::collections::{BTreeMap, HashSet};
use std::sync::atomic::AtomicU8;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use async_trait::async_trait;
use futures::stream::BoxStream;
use shipway_exec::{
    Backend, Connection, ExecRequest, ExecSession, Holder, Holding, Lock, LogLine, LogRequest, Result, Sites, Tunnel,
    WorkloadStatus,
};
use shipway_ops::Builder;
use shipway_ops::lease::Heartbeat;
use shipway_registry::Answer;
use shipway_schema::{Kind, OpId, Site};
use shipway_state::{Record, State};
use shipway_workload::job::RunJob;
use shipway_workload::service::EnsureService;

use crate::api::{Api, is_leaving, name};
use crate::cluster::{Cluster, Memo, Owner, label, label_of, op_of, role};
use crate::{config, image, job, namespace, object, service, volume};

pub(crate) struct Kube {
    pub connection: Connection,
    pub main: Arc<Cluster>,
    /// The same as `main`, unless another context is named.
    infra: Arc<Cluster>,
    pub builder: Arc<dyn Builder>,
    identity: String,
    pub heartbeat: Heartbeat,
    pub tags: Memo<String, Answer>,
    pub newest_slot: AtomicU8,
    /// The names of the one-off pods that this run has made.
    pub one_offs: Mutex<HashSet<String>>,
    /// The claims, and whether there is a lock.
    observed: Mutex<(Vec<String>, bool)>,
}

impl Kube {
    pub async fn connect(connection: Connection, builder: Arc<dyn Builder>) -> Result<Self> {
        let (owner, place) = (Owner::new(&connection), &connection.place);
        let heartbeat = Heartbeat::default();
        let api = Api::new(place.context.as_deref(), place.impersonate.as_deref()).await?;
        let main = Arc::new(Cluster::new(api.fenced_by(heartbeat.clone()), owner.clone(), true));
        let infra = match place.infra_context.as_deref().filter(|context| *context != main.api.context) {
            Some(context) => {
                let api = Api::new(Some(context), place.impersonate.as_deref()).await?;
                let is_main = api.fingerprint == main.api.fingerprint;
                Arc::new(Cluster::new(api.fenced_by(heartbeat.clone()), owner, is_main))
            }
            None => Arc::clone(&main),
        };
        let identity = format!("{}/{}", main.identity().await?, main.owner.home);
        let (tags, newest_slot, one_offs, observed) = Default::default();
        Ok(Self { connection, main, infra, builder, identity, heartbeat, tags, newest_slot, one_offs, observed })
    }

    fn observed(&self) -> MutexGuard<'_, (Vec<String>, bool)> {
        self.observed.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[async_trait]
impl Backend for Kube {
    fn describe(&self) -> String {
        let infra = if Arc::ptr_eq(&self.main, &self.infra) {
            String::new()
        } else {
            format!(", infra in {}", self.infra.api.context)
        };
        format!("cluster {}, namespace {}{infra}", self.main.api.context, self.main.owner.home)
    }

    fn identity(&self) -> String {
        self.identity.clone()
    }

    async fn infra_identity(&self) -> Result<String> {
        self.infra.identity().await.map(str::to_owned)
    }

    fn executors(self: Arc<Self>) -> Sites {
        let mut sites = Sites::new(Arc::<Self>::clone(&self));
        sites.at(Site::Builder).register(image::BuildImage(Arc::clone(&self)));
        sites
            .at(Site::Infra)
            .register(object::ApplyObject { cluster: Arc::clone(&self.infra) })
            .register(namespace::EnsureNamespace(Arc::clone(&self.infra)));
        let main = sites.at(Site::Main);
        main.register(config::EnsureRuntimeConfig(Arc::clone(&self.main)))
            .register(image::EnsureImage(Arc::clone(&self)))
            .register(RunJob(job::Jobs(Arc::clone(&self))))
            .register(namespace::EnsureNetwork)
            .register(object::ApplyObject { cluster: Arc::clone(&self.main) })
            .register(EnsureService(service::Services(Arc::clone(&self))))
            .register(volume::EnsureVolume(Arc::clone(&self.main)));
        shipway_ops::register(main);
        sites
    }

    /// Each other kind is listed when an op first asks for it.
    async fn observe(&self) -> Result<()> {
        self.main.forget_all();
        self.infra.forget_all();
        // Most stacks have these, and asking now saves a round trip. A failure is told to the op that needs the list.
        let usual =
            join_all(["ConfigMap", "Deployment", "StatefulSet", "Service", "Pod"].map(|kind| self.main.own(kind)))
                .map(Ok);
        let (claims, locks, _) =
            tokio::try_join!(self.main.own("PersistentVolumeClaim"), self.main.own("Lease"), usual)?;
        // A claim among manifests has no generated password that could be lost with the state.
        let claims = claims.iter().filter(|claim| !is_leaving(claim) && op_of(claim).own_kind() == Some(Kind::Volumes));
        *self.observed() = (
            claims.map(|claim| format!("claim {}", name(claim))).collect(),
            locks.iter().any(|lock| label_of(lock, label::ROLE) == role::LOCK),
        );
        Ok(())
    }

    fn observed_data(&self) -> Vec<String> {
        self.observed().0.clone()
    }

    async fn holdings(&self, records: &[&Record]) -> Result<BTreeMap<OpId, Holding>> {
        let ask = async |record: &Record| {
            let cluster = if record.op.site == Site::Infra { &self.infra } else { &self.main };
            Ok(cluster.holding(record).await?.map(|holding| (record.op.id.clone(), holding)))
        };
        let found: Result<Vec<_>> = try_join_all(records.iter().map(|record| ask(record)).collect::<Vec<_>>()).await;
        Ok(found?.into_iter().flatten().collect())
    }

    /// A run sweeps before it frees the lock, so only one that was cut off leaves anything.
    fn has_leftovers(&self, _: &State) -> bool {
        self.observed().1
    }

    async fn lock(&self, holder: &Holder) -> Result<Box<dyn Lock>> {
        self.take_lock(holder).await
    }

    async fn sweep(&self, state: &State) -> Result<()> {
        self.main.sweep(Some(state)).await
    }

    async fn erase(&self) -> Result<()> {
        self.main.sweep(None).await?;
        self.erase_state().await?;
        self.main.remove_if_vacant(&self.main.owner.home).await.map(drop)
    }

    async fn workloads(&self) -> Result<Vec<WorkloadStatus>> {
        self.main.statuses().await
    }

    async fn logs(&self, request: LogRequest) -> Result<BoxStream<'static, Result<LogLine>>> {
        self.main.logs(request).await
    }

    async fn exec(&self, request: ExecRequest) -> Result<ExecSession> {
        self.main.exec(request).await
    }

    fn needs_forwarding(&self) -> bool {
        true
    }

    async fn tunnel(&self, service: &str, port: u16) -> Result<Box<dyn Tunnel>> {
        self.main.tunnel(service, port).await
    }
}
