//! What a target supplies: executors, a place for the state, a lock, and ways to look inside.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::pin::Pin;
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use serde::{Deserialize, Serialize};
use shipway_policy::Holding;
use shipway_schema::stack::Place;
use shipway_schema::{Deployment, Json, OpId, Plan, Record, Secret, State};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;

use crate::{Error, Result, Sites};

/// A kind of place to deploy to.
#[async_trait]
pub trait Target: Send + Sync {
    /// What `target:` says, and the key of its blocks.
    fn name(&self) -> &'static str;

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
    fn render(
        &self,
        _connection: &Connection,
        _plan: &Plan,
        _secrets: Option<&BTreeMap<String, Option<Secret>>>,
    ) -> Result<Rendered> {
        Err(Error::refused(format!("the target {} has nothing to render", self.name())).hint("add --target kube"))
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

pub trait Tunnel: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Tunnel for T {}

/// Numbered pieces of bytes in two slots. A write may be cut short; the journal knows how to read what is left.
#[async_trait]
pub trait Store: Send + Sync {
    async fn read(&self) -> Result<Vec<Stored>>;

    /// Stores one piece. Piece 0 replaces all that its slot held.
    async fn write(&self, piece: Stored) -> Result<()>;

    /// Fails if this run has lost the lock, as one that was suspended may have.
    async fn confirm_lock(&self) -> Result<()> {
        Ok(())
    }
}

#[derive(Clone)]
pub struct Stored {
    /// 0 or 1.
    pub slot: u8,
    pub number: u32,
    pub bytes: Vec<u8>,
}

/// Who runs a deploy.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Holder {
    pub user: String,
    pub host: String,
    /// Equal for runs that can see each other's processes.
    pub machine: String,
    pub pid: u32,
    pub since: String,
}

impl std::fmt::Display for Holder {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}@{} (process {}) since {}", self.user, self.host, self.pid, self.since)
    }
}

#[async_trait]
pub trait Lock: Send + Sync {
    /// Ends if another run may have taken the lock.
    async fn lost(&self);

    async fn release(self: Box<Self>) -> Result<()>;
}

#[derive(Debug, Clone, Serialize)]
pub struct WorkloadStatus {
    pub name: String,
    pub replicas: Vec<Replica>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Replica {
    /// Its name in the target.
    pub name: String,
    /// `running`, `restarting`, `completed`, `failed`, `stopped` and the like.
    pub state: String,
    /// The target's own words.
    pub detail: String,
    pub image: String,
    /// For each port that can be reached from this machine, its address.
    pub published: BTreeMap<u16, String>,
}

#[derive(Debug, Clone)]
pub struct LogRequest {
    /// Services and jobs. None means all.
    pub names: Vec<String>,
    pub follow: bool,
    pub tail: Option<usize>,
}

#[derive(Debug, Clone)]
pub struct LogLine {
    /// The service or job, with the replica or container where it has several.
    pub source: String,
    pub text: String,
}

pub struct ExecRequest {
    pub name: String,
    pub command: Vec<String>,
    /// The terminal's columns and rows, if the command should have a terminal.
    pub terminal: Option<watch::Receiver<(u16, u16)>>,
}

/// A command that runs in a service's container.
pub struct ExecSession {
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
    /// Bytes, and whether they are from standard error.
    pub output: BoxStream<'static, Result<(Bytes, bool)>>,
    /// Await it after the output has ended.
    pub exit_code: BoxFuture<'static, Result<i32>>,
}
