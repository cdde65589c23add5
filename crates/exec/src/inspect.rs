//! What `status`, `logs`, `exec` and `forward` ask of a target, and what it answers.

use std::collections::BTreeMap;
use std::pin::Pin;

use bytes::Bytes;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use serde::Serialize;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::sync::watch;

use crate::Result;

/// A TCP connection into a deployment.
pub trait Tunnel: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Tunnel for T {}

#[derive(Debug, Clone, Serialize)]
pub struct WorkloadStatus {
    pub name: String,
    pub replicas: Vec<Replica>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Replica {
    /// Its name in the target.
    pub name: String,
    pub state: ReplicaState,
    /// The target's own words.
    pub detail: String,
    pub image: String,
    /// For each port that can be reached from this machine, its address.
    pub published: BTreeMap<u16, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum ReplicaState {
    Running,
    /// It runs, and its probe does not pass.
    Unready,
    Starting,
    /// Something keeps it from starting.
    Pending,
    Restarting,
    Completed,
    Failed,
    Stopped,
    /// The target's own word for another state.
    Other(&'static str),
}

impl From<ReplicaState> for &'static str {
    fn from(state: ReplicaState) -> Self {
        match state {
            ReplicaState::Running => "running",
            ReplicaState::Unready => "unready",
            ReplicaState::Starting => "starting",
            ReplicaState::Pending => "pending",
            ReplicaState::Restarting => "restarting",
            ReplicaState::Completed => "completed",
            ReplicaState::Failed => "failed",
            ReplicaState::Stopped => "stopped",
            ReplicaState::Other(word) => word,
        }
    }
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
