//! What a target supplies: executors, a place for the state, a lock, and ways to look inside.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use futures::stream::BoxStream;
use shipway_policy::Holding;
use shipway_schema::stack::Place;
use shipway_schema::{Capabilities, Deployment, Json, OpId, Plan, SecretValues};
use shipway_state::{Record, State};

use crate::{
    Error, ExecRequest, ExecSession, Holder, Lock, LogLine, LogRequest, Result, Sites, Store, Tunnel, WorkloadStatus,
};

/// A kind of place to deploy to.
#[async_trait]
pub trait Target: Send + Sync {
    /// What `target:` says, and the key of its blocks.
    fn name(&self) -> &'static str;

    /// What it can do beyond services and jobs, which settings it needs, and which of its keys are harmless.
    fn capabilities(&self) -> Capabilities {
        Capabilities::default()
    }

    /// The JSON Schema of its block on a container.
    fn container_schema(&self) -> Json;

    /// The JSON Schema of its block on a volume.
    fn volume_schema(&self) -> Json;

    async fn connect(&self, connection: Connection) -> Result<Arc<dyn Backend>>;

    /// The deployments in the place that `connection` names, each with its namespace if the target has those.
    async fn list(&self, _connection: &Connection) -> Result<Vec<(Deployment, Option<String>)>> {
        Err(Error::refused(format!("the target {} cannot list its deployments", self.name())))
    }

    /// The plan as documents for other tools, made without reaching the target.
    fn render(&self, _connection: &Connection, _plan: &Plan, _secrets: Option<&SecretValues>) -> Result<Rendered> {
        Err(Error::refused(format!("the target {} has nothing to render", self.name())))
    }
}

#[derive(Debug, Default)]
pub struct Rendered {
    pub documents: Vec<Json>,
    /// What the documents lack.
    pub notes: Vec<String>,
}

/// Which deployment to reach, and how.
#[derive(Debug, Clone)]
pub struct Connection {
    pub deployment: Deployment,
    /// What paths in specs are relative to.
    pub folder: PathBuf,
    pub place: Place,
    /// For each registry's host, the one to pull from in its place.
    pub mirrors: BTreeMap<String, String>,
}

/// One deployment in one target.
#[async_trait]
pub trait Backend: Store {
    /// Where it is, for people.
    fn describe(&self) -> String;

    /// Tells this site from every other, whatever it is called.
    fn identity(&self) -> String;

    /// The same for the site of the infra layer.
    async fn infra_identity(&self) -> Result<String> {
        Ok(self.identity())
    }

    fn executors(self: Arc<Self>) -> Sites;

    /// Lists what the deployment has in the target, for its executors' previews.
    async fn observe(&self) -> Result<()>;

    /// What was observed that holds data. With no state beside it, the state is lost and not merely new.
    fn observed_data(&self) -> Vec<String>;

    /// The data that these ops have in the target, where their specs do not show it. None of them is declared.
    async fn holdings(&self, _records: &[&Record]) -> Result<BTreeMap<OpId, Holding>> {
        Ok(BTreeMap::new())
    }

    /// Whether anything was observed that [`Self::sweep`] would remove, or a dead run's lock.
    fn has_leftovers(&self, state: &State) -> bool;

    /// Takes the deployment's lock, or says who holds it.
    async fn lock(&self, holder: &Holder) -> Result<Box<dyn Lock>>;

    /// After a run that succeeded, removes what is the deployment's, holds no data, and is of no use to `state`.
    async fn sweep(&self, state: &State) -> Result<()>;

    /// After a run that did not succeed, brings back what one op stopped and another did not replace. Says what it did.
    async fn recover(&self) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    /// Removes the state, and all else that is left. It is called when no record is.
    async fn erase(&self) -> Result<()>;

    /// The services and jobs that are in the target now.
    async fn workloads(&self) -> Result<Vec<WorkloadStatus>>;

    async fn logs(&self, request: LogRequest) -> Result<BoxStream<'static, Result<LogLine>>>;

    async fn exec(&self, request: ExecRequest) -> Result<ExecSession>;

    /// Whether published ports are reached only through [`Self::tunnel`].
    fn needs_forwarding(&self) -> bool {
        false
    }

    /// Connects to a TCP port of one of a service's replicas.
    async fn tunnel(&self, _service: &str, _port: u16) -> Result<Box<dyn Tunnel>> {
        Err(Error::refused(format!("{} forwards no ports", self.describe())))
    }
}
