//! Runs commands in running containers.

use std::pin::Pin;
use std::sync::Arc;
use std::time::Duration;

use bollard::container::LogOutput;
use bollard::errors::Error as DockerError;
use bollard::exec::{StartExecOptions, StartExecResults};
use bollard::models::ExecConfig;
use bollard::query_parameters::ResizeExecOptions;
use futures::stream::BoxStream;
use shipway_exec::Result;
use tokio::io::AsyncWrite;

use crate::engine::client::Client;
use crate::engine::result::{DockerResult, NOT_FOUND};

/// A shell's exit code for a command that it cannot run.
const CANNOT_RUN: i64 = 126;

/// A command that was started.
pub(crate) struct Attached {
    pub id: String,
    pub output: BoxStream<'static, Result<LogOutput, DockerError>>,
    pub input: Pin<Box<dyn AsyncWrite + Send>>,
}

pub(crate) struct Execs {
    pub client: Arc<Client>,
}

impl Execs {
    pub async fn start(&self, container: &str, config: ExecConfig) -> Result<Attached, DockerError> {
        let docker = self.client.direct();
        let options = StartExecOptions { tty: config.tty.unwrap_or_default(), ..Default::default() };
        let id = docker.create_exec(container, config).await?.id;
        match docker.start_exec(&id, Some(options)).await? {
            StartExecResults::Attached { output, input } => Ok(Attached { id, output, input }),
            StartExecResults::Detached => Err(std::io::Error::other("the engine did not attach").into()),
        }
    }

    /// A command that has ended has no terminal to resize, so a failure is ignored.
    pub async fn resize(&self, id: &str, columns: u16, rows: u16) {
        let size = ResizeExecOptions { w: columns.into(), h: rows.into() };
        drop(self.client.direct().resize_exec(id, size).await);
    }

    /// The engine may end a command's output a moment before it knows its exit code.
    pub async fn exit_code(&self, id: &str) -> Result<i64> {
        loop {
            let inspected = self.client.direct().inspect_exec(id).await;
            match inspected.unless(NOT_FOUND).cannot("learn how a command ended")? {
                Some(state) if state.running == Some(true) => tokio::time::sleep(Duration::from_millis(10)).await,
                state => return Ok(state.and_then(|state| state.exit_code).unwrap_or(CANNOT_RUN)),
            }
        }
    }
}
