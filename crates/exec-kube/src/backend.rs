//! What the rest of Shipway sees of a deployment's one or two clusters. Each call goes to the part whose job it is.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use futures::FutureExt;
use futures::future::{join_all, try_join_all};
use futures::stream::BoxStream;
use shipway_exec::{
    Backend, Connection, ExecRequest, ExecSession, Holder, Holding, Lock, LogLine, LogRequest, Result, Sites, Store,
    Stored, Tunnel, WorkloadStatus,
};
use shipway_ops::Builder;
use shipway_ops::lease::Heartbeat;
use shipway_schema::{Json, Kind, OpId, Site};
use shipway_state::{Record, State};
use shipway_workload::job::RunJob;
use shipway_workload::service::EnsureService;

use crate::api::Api;
use crate::api::fields::{is_terminating, name};
use crate::executors::{
    ApplyObject, BuildImage, EnsureImage, EnsureNamespace, EnsureNetwork, EnsureRuntimeConfig, EnsureVolume, Jobs,
    Services, Steps, Tags,
};
use crate::inspect::{self, Attacher, PodFinder};
use crate::memo::locked;
use crate::objects::Sweeper;
use crate::owner::{ObjectOwner, has_role, op_of, role};
use crate::parts::{ClusterRole, Parts};
use crate::state::{Locker, SecretStore};

/// Most stacks have these, and listing them at the start saves a round trip.
const USUAL_KINDS: [&str; 5] = ["ConfigMap", "Deployment", "StatefulSet", "Service", "Pod"];

pub(crate) struct Kube {
    connection: Arc<Connection>,
    builder: Arc<dyn Builder>,
    identity: String,
    main: Parts,
    /// If another context is named for the infra layer.
    separate_infra: Option<Parts>,
    store: SecretStore,
    locker: Locker,
    sweeper: Sweeper,
    finder: Arc<PodFinder>,
    attacher: Arc<Attacher>,
    steps: Arc<Steps>,
    tags: Arc<Tags>,
    found: Mutex<FoundAtStart>,
}

/// What the deployment had when a run began.
#[derive(Default)]
struct FoundAtStart {
    /// The claims of its volumes, for a message.
    data: Vec<String>,
    has_lock: bool,
}

impl Kube {
    pub async fn connect(connection: Connection, builder: Arc<dyn Builder>) -> Result<Self> {
        let connection = Arc::new(connection);
        let owner = Arc::new(ObjectOwner::new(&connection));
        let heartbeat = Heartbeat::default();
        let api = Api::new(connection.place.context.as_deref(), connection.place.impersonate.as_deref()).await?;
        let main = Parts::new(api.fenced_by(heartbeat.clone()), owner.clone(), ClusterRole::Main);
        let separate_infra = connect_infra(&connection, &main, &heartbeat).await?;
        let identity = format!("{}/{}", main.info.identity().await?, owner.home);

        let store = SecretStore::new(main.api.clone(), owner.clone(), heartbeat.clone());
        let locker = Locker {
            api: main.api.clone(),
            owner: owner.clone(),
            namespaces: main.namespaces.clone(),
            heartbeat: heartbeat.clone(),
        };
        let sweeper = Sweeper { reader: main.reader.clone(), deleter: main.deleter.clone() };
        let finder = Arc::new(PodFinder {
            api: main.api.clone(),
            owner: owner.clone(),
            mirrors: main.mirrors.clone(),
            reader: main.reader.clone(),
        });
        let attacher = Arc::new(Attacher::new(&main.api, &owner.home, finder.clone()));
        let steps = Arc::new(Steps::new(&main, connection.clone(), attacher.clone(), heartbeat));
        Ok(Self {
            connection,
            builder,
            identity,
            main,
            separate_infra,
            store,
            locker,
            sweeper,
            finder,
            attacher,
            steps,
            tags: Arc::default(),
            found: Mutex::default(),
        })
    }

    fn infra(&self) -> &Parts {
        self.separate_infra.as_ref().unwrap_or(&self.main)
    }

    fn parts_at(&self, site: Site) -> &Parts {
        if site == Site::Infra { self.infra() } else { &self.main }
    }
}

async fn connect_infra(connection: &Connection, main: &Parts, heartbeat: &Heartbeat) -> Result<Option<Parts>> {
    let place = &connection.place;
    let Some(context) = place.infra_context.as_deref().filter(|context| *context != main.api.context) else {
        return Ok(None);
    };
    let api = Api::new(Some(context), place.impersonate.as_deref()).await?;
    // Two contexts may be two users of one cluster.
    let role = if api.fingerprint == main.api.fingerprint { ClusterRole::Main } else { ClusterRole::Infra };
    Ok(Some(Parts::new(api.fenced_by(heartbeat.clone()), main.owner.clone(), role)))
}

/// A claim among manifests does not count, since it has no generated password that could be lost with the state.
fn is_volume(claim: &Json) -> bool {
    !is_terminating(claim) && op_of(claim).own_kind() == Some(Kind::Volumes)
}

#[async_trait]
impl Store for Kube {
    async fn read(&self) -> Result<Vec<Stored>> {
        self.store.read().await
    }

    async fn write(&self, piece: Stored) -> Result<()> {
        self.store.write(piece).await
    }

    async fn confirm_lock(&self) -> Result<()> {
        self.store.confirm_lock().await
    }
}

#[async_trait]
impl Backend for Kube {
    fn describe(&self) -> String {
        let main = format!("cluster {}, namespace {}", self.main.api.context, self.main.owner.home);
        match &self.separate_infra {
            Some(infra) => format!("{main}, infra in {}", infra.api.context),
            None => main,
        }
    }

    fn identity(&self) -> String {
        self.identity.clone()
    }

    async fn infra_identity(&self) -> Result<String> {
        self.infra().info.identity().await.map(str::to_owned)
    }

    fn executors(self: Arc<Self>) -> Sites {
        let Self { main, connection, builder, tags, .. } = &*self;
        let mut sites = Sites::new(self.steps.clone());
        sites.at(Site::Builder).register(BuildImage::new(main, connection.clone(), builder.clone(), tags.clone()));
        sites.at(Site::Infra).register(ApplyObject::new(self.infra())).register(EnsureNamespace::new(self.infra()));
        let registry = sites.at(Site::Main);
        registry
            .register(EnsureRuntimeConfig::new(main))
            .register(EnsureImage::new(connection.clone(), tags.clone()))
            .register(RunJob(Jobs::new(main, connection)))
            .register(EnsureNetwork)
            .register(ApplyObject::new(main))
            .register(EnsureService(Services::new(main, connection)))
            .register(EnsureVolume::new(main));
        shipway_ops::register(registry);
        sites
    }

    /// Each other kind is listed when an op first asks for it.
    async fn observe(&self) -> Result<()> {
        self.main.reset();
        self.infra().reset();
        let mirrors = &self.main.mirrors;
        // A failure of one of these is told to the op that needs the list.
        let usual = join_all(USUAL_KINDS.map(|kind| mirrors.own(kind))).map(Ok);
        let (claims, leases, _) = tokio::try_join!(mirrors.own("PersistentVolumeClaim"), mirrors.own("Lease"), usual)?;
        *locked(&self.found) = FoundAtStart {
            data: claims
                .iter()
                .filter(|claim| is_volume(claim))
                .map(|claim| format!("claim {}", name(claim)))
                .collect(),
            has_lock: leases.iter().any(|lease| has_role(lease, role::LOCK)),
        };
        Ok(())
    }

    fn observed_data(&self) -> Vec<String> {
        locked(&self.found).data.clone()
    }

    async fn holdings(&self, records: &[&Record]) -> Result<BTreeMap<OpId, Holding>> {
        let lookups: Vec<_> =
            records.iter().map(|record| self.parts_at(record.op.site).holdings.of_record(record)).collect();
        let found = try_join_all(lookups).await?;
        Ok(records.iter().zip(found).filter_map(|(record, holding)| Some((record.op.id.clone(), holding?))).collect())
    }

    /// A run sweeps before it frees the lock, so only one that was cut off leaves anything.
    fn has_leftovers(&self, _: &State) -> bool {
        locked(&self.found).has_lock
    }

    async fn lock(&self, holder: &Holder) -> Result<Box<dyn Lock>> {
        self.locker.take(holder).await
    }

    async fn sweep(&self, state: &State) -> Result<()> {
        self.sweeper.sweep(Some(state)).await
    }

    async fn erase(&self) -> Result<()> {
        self.sweeper.sweep(None).await?;
        self.store.erase().await?;
        self.main.namespaces.remove_if_empty(&self.main.owner.home).await?;
        Ok(())
    }

    async fn workloads(&self) -> Result<Vec<WorkloadStatus>> {
        Ok(inspect::statuses(self.finder.by_name().await?))
    }

    async fn logs(&self, request: LogRequest) -> Result<BoxStream<'static, Result<LogLine>>> {
        inspect::logs(&self.main.api, self.finder.by_name().await?, request).await
    }

    async fn exec(&self, request: ExecRequest) -> Result<ExecSession> {
        self.attacher.exec(request).await
    }

    fn needs_forwarding(&self) -> bool {
        true
    }

    async fn tunnel(&self, service: &str, port: u16) -> Result<Box<dyn Tunnel>> {
        self.attacher.tunnel(service, port).await
    }
}
