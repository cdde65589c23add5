//! Creates, starts, stops and removes single containers.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use bollard::errors::Error as DockerError;
use bollard::models::{ContainerCreateBody, ContainerInspectResponse, ContainerStateStatusEnum};
use bollard::query_parameters::{CreateContainerOptions, RemoveContainerOptions, RenameContainerOptions};
use futures::StreamExt;
use futures::future::join_all;
use shipway_exec::Result;

use crate::engine::client::Client;
use crate::engine::refusal::Refusal;
use crate::engine::result::{CONFLICT, DockerResult, NOT_FOUND, SERVER_ERROR, failure, status_of};
use crate::names::Names;

/// The engine reserves a name a moment before it shows the container, and frees it a moment after. So a name that is
/// taken by no container is tried this often, with [`RETRY_PAUSE`] in between.
pub(crate) const NAME_TRIES: usize = 50;
pub(crate) const RETRY_PAUSE: Duration = Duration::from_millis(100);
const REMOVAL_RETRIES: usize = 5;

/// The exit code after SIGKILL.
pub(crate) const KILLED: i64 = 137;
/// The exit code after SIGTERM.
pub(crate) const TERMINATED: i64 = 143;

/// How a container ended.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Exit {
    pub code: i64,
    pub out_of_memory: bool,
}

impl fmt::Display for Exit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let cause = if self.out_of_memory { " (out of memory)" } else { "" };
        write!(f, "exited with code {}{cause}", self.code)
    }
}

/// What becomes of a container's unnamed volumes when it is removed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Removal {
    KeepVolumes,
    /// For a container that was made for one task, whose unnamed volumes are scratch space.
    WithVolumes,
}

pub(crate) struct Containers {
    pub client: Arc<Client>,
    pub names: Arc<Names>,
}

impl Containers {
    pub async fn inspect(&self, container: &str) -> Result<ContainerInspectResponse, DockerError> {
        self.client.direct().inspect_container(container, None).await
    }

    /// Like [`Self::inspect`], with `None` for a container that is not there.
    pub async fn find(&self, container: &str) -> Result<Option<ContainerInspectResponse>, DockerError> {
        self.inspect(container).await.unless(NOT_FOUND)
    }

    /// A container's ID, or `None` if it is gone or is being removed.
    pub async fn id_unless_removed(&self, container: &str) -> Result<Option<String>> {
        use ContainerStateStatusEnum::{DEAD, REMOVING};
        let Some(found) = self.find(container).await.cannot("look at a container")? else { return Ok(None) };
        let is_being_removed = matches!(found.state.and_then(|state| state.status), Some(REMOVING | DEAD));
        Ok(if is_being_removed { None } else { found.id })
    }

    pub fn is_owned(&self, container: &ContainerInspectResponse) -> bool {
        let labels = container.config.as_ref().and_then(|config| config.labels.as_ref());
        labels.is_some_and(|labels| self.names.owns(labels))
    }

    /// Gives the new container's ID.
    ///
    /// The engine goes on with the request of a run that was killed. So the name may be taken by a container that this
    /// run has not seen, and that nobody will start. That one is replaced.
    pub async fn create(&self, name: &str, body: ContainerCreateBody) -> Result<String, DockerError> {
        use ContainerStateStatusEnum::{CREATED, DEAD, REMOVING};
        for _ in 0..NAME_TRIES {
            if let Some(id) = self.try_create(name, body.clone()).await.unless(CONFLICT)? {
                return Ok(id);
            }
            let Some(other) = self.find(name).await? else {
                tokio::time::sleep(RETRY_PAUSE).await;
                continue;
            };
            let status = other.state.as_ref().and_then(|state| state.status);
            let is_unused = matches!(status, Some(CREATED | REMOVING | DEAD));
            if !is_unused || !self.is_owned(&other) {
                break;
            }
            self.remove(&other.id.unwrap_or_default(), Removal::KeepVolumes).await.map_err(std::io::Error::other)?;
        }
        self.try_create(name, body).await
    }

    /// Gives the new container's ID, or [`CONFLICT`] if the name is taken.
    pub async fn try_create(&self, name: &str, body: ContainerCreateBody) -> Result<String, DockerError> {
        let options = CreateContainerOptions { name: Some(name.to_owned()), ..Default::default() };
        Ok(self.client.changing().await?.create_container(Some(options), body).await?.id)
    }

    pub async fn start(&self, container: &str) -> Result<(), DockerError> {
        self.client.changing().await?.start_container(container, None).await.map(drop)
    }

    /// Sends the container's stop signal, and kills it after its stop timeout.
    pub async fn stop(&self, container: &str) -> Result<()> {
        let stopped = self.client.changing_slowly().await?.stop_container(container, None).await;
        stopped.unless(NOT_FOUND).cannot("stop a container").map(drop)
    }

    /// A container that is not running refuses the signal, and is as wanted.
    pub async fn kill_all(&self, containers: &[&str]) -> Result<()> {
        let docker = self.client.changing().await.cannot("stop a container")?;
        join_all(containers.iter().map(|container| docker.kill_container(container, None))).await;
        Ok(())
    }

    /// Lets a paused container go on. One that is not paused refuses that, and is as wanted.
    pub async fn unpause(&self, container: &str) -> Result<()> {
        let docker = self.client.changing().await.cannot("unpause a container")?;
        drop(docker.unpause_container(container).await);
        Ok(())
    }

    pub async fn rename(&self, container: &str, name: &str) -> Result<(), DockerError> {
        let options = RenameContainerOptions { name: name.to_owned() };
        self.client.changing().await?.rename_container(container, options).await
    }

    /// Removes a container at once, whether or not it runs.
    pub async fn remove(&self, container: &str, removal: Removal) -> Result<()> {
        let options = RemoveContainerOptions { v: removal == Removal::WithVolumes, force: true, link: false };
        let mut failures = 0;
        loop {
            let docker = self.client.changing_slowly().await?;
            match docker.remove_container(container, Some(options.clone())).await.unless(NOT_FOUND) {
                Ok(_) => return Ok(()),
                // A run that was killed may have begun it.
                Err(error) if Refusal::of_removal(&error) == Refusal::RemovalInProgress => {}
                // It fails while someone reads a file of the container.
                Err(error) if status_of(&error) == Some(SERVER_ERROR) && failures < REMOVAL_RETRIES => failures += 1,
                Err(error) => return Err(failure(error, "remove a container")),
            }
            tokio::time::sleep(RETRY_PAUSE).await;
        }
    }

    /// Waits until the container is not running. A connection that drops says nothing of it, so then it asks again.
    pub async fn await_exit(&self, container: &str) -> Result<Exit> {
        let code = loop {
            match self.client.patient().wait_container(container, None).next().await {
                Some(Ok(ended)) => break ended.status_code,
                Some(Err(DockerError::DockerContainerWaitError { code, .. })) => break code,
                Some(Err(error)) if status_of(&error).is_some_and(|status| status < SERVER_ERROR) => {
                    return Err(failure(error, "wait for a container"));
                }
                _ => tokio::time::sleep(Duration::from_millis(250)).await,
            }
        };
        let out_of_memory = code == KILLED && self.ran_out_of_memory(container).await;
        Ok(Exit { code, out_of_memory })
    }

    async fn ran_out_of_memory(&self, container: &str) -> bool {
        let inspected = self.inspect(container).await.ok();
        inspected.and_then(|inspected| inspected.state?.oom_killed).unwrap_or_default()
    }
}
