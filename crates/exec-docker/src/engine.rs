//! One deployment in one engine: what its executors share, and the calls that all of them make.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use bollard::Docker;
use bollard::errors::Error as DockerError;
use bollard::models::{ContainerCreateBody, ContainerInspectResponse, ContainerStateStatusEnum, SystemInfo};
use bollard::query_parameters::{CreateContainerOptions, LogsOptions, RemoveContainerOptions};
use dashmap::DashMap;
use futures::{Stream, StreamExt, TryStreamExt};
use jiff::Timestamp;
use shipway_exec::{Connection, Error, Result};
use shipway_ops::lease::Heartbeat;
use shipway_ops::lines::{TAIL, lines};
use shipway_schema::OpId;
use tokio::sync::OnceCell;

use crate::files::Uploads;
use crate::image::LocalImage;
use crate::names::Names;
use crate::observe::{Container, Observed};
use crate::takeover::Takeovers;

pub(crate) struct Engine {
    /// For reading. A change to the deployment goes through [`Self::changing`].
    pub docker: Docker,
    /// For the calls that last as long as a container takes to stop, or a context to upload.
    pub patient: Docker,
    /// When `info` was read.
    connected: Instant,
    pub host: String,
    pub context: Option<String>,
    pub info: SystemInfo,
    pub names: Names,
    pub folder: PathBuf,
    pub mirrors: BTreeMap<String, String>,
    observed: Mutex<Observed>,
    pub heartbeat: Heartbeat,
    pub uploads: Uploads,
    pub last_read: crate::store::LastRead,
    pub network_turn: tokio::sync::Mutex<()>,
    /// The services that were started, and whose wait is still to come, each with its probation.
    pub unproven: DashMap<OpId, Duration>,
    pub takeovers: Mutex<Takeovers>,
    /// The containers at the end of a run, listed once for all services.
    pub last_look: tokio::sync::Mutex<Option<Vec<Container>>>,
    pub images: DashMap<String, Option<LocalImage>>,
    /// The time of the last line that [`Self::news`] gave, by container.
    last_seen: DashMap<String, Option<Timestamp>>,
    pub pause_image: OnceCell<String>,
    pub keeper: OnceCell<()>,
    pub prober: OnceCell<Option<String>>,
}

/// How a container ended.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Exit {
    pub code: i64,
    pub out_of_memory: bool,
}

impl std::fmt::Display for Exit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "exited with code {}{}", self.code, if self.out_of_memory { " (out of memory)" } else { "" })
    }
}

pub(crate) trait DockerResult<T>: Sized {
    /// Gives "cannot `what`: the engine's words".
    fn cannot(self, what: impl std::fmt::Display) -> Result<T>;

    /// Takes one HTTP status, such as 404, for an answer and not a failure.
    fn unless(self, status: u16) -> Result<Option<T>, DockerError>;
}

impl<T> DockerResult<T> for Result<T, DockerError> {
    fn cannot(self, what: impl std::fmt::Display) -> Result<T> {
        match self {
            Err(
                DockerError::DockerResponseServerError { message, .. }
                | DockerError::DockerStreamError { error: message },
            ) => Err(Error::failed(format!("cannot {what}: {}", message.trim()))),
            other => shipway_exec::ResultExt::cannot(other, what),
        }
    }

    fn unless(self, status: u16) -> Result<Option<T>, DockerError> {
        match self {
            Err(DockerError::DockerResponseServerError { status_code, .. }) if status_code == status => Ok(None),
            other => other.map(Some),
        }
    }
}

impl Engine {
    pub async fn connect(connection: Connection) -> Result<Self> {
        let crate::connect::Reached { docker, info, host, context } =
            crate::connect::connect(connection.place.context.as_deref()).await?;
        Ok(Self {
            patient: docker.clone().with_timeout(Duration::from_hours(24)),
            docker,
            connected: Instant::now(),
            takeovers: Mutex::default(),
            last_look: Default::default(),
            host,
            context,
            info,
            names: Names::new(&connection.deployment),
            folder: connection.folder,
            mirrors: connection.mirrors,
            observed: Mutex::default(),
            heartbeat: Heartbeat::default(),
            uploads: Uploads::default(),
            last_read: Default::default(),
            network_turn: Default::default(),
            unproven: Default::default(),
            images: DashMap::new(),
            last_seen: DashMap::new(),
            pause_image: OnceCell::new(),
            keeper: OnceCell::new(),
            prober: OnceCell::new(),
        })
    }

    pub fn observed(&self) -> MutexGuard<'_, Observed> {
        self.observed.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Whether the engine speaks API 1.`minor`.
    pub fn has_api(&self, minor: usize) -> bool {
        self.docker.client_version().minor_version >= minor
    }

    /// The time by the engine's clock.
    pub fn now(&self) -> Timestamp {
        let then = self.info.system_time.as_ref().and_then(|time| time.parse::<Timestamp>().ok());
        then.and_then(|then| then.checked_add(self.connected.elapsed()).ok()).unwrap_or_else(Timestamp::now)
    }

    /// The client for one change, unless this run has lost the lock.
    pub async fn changing(&self) -> Result<&Docker, DockerError> {
        self.heartbeat.fence().await.map_err(std::io::Error::other)?;
        Ok(&self.docker)
    }

    /// The same for a change that lasts as long as a container takes to stop.
    pub async fn changing_slowly(&self) -> Result<&Docker> {
        self.heartbeat.fence().await.map(|()| &self.patient)
    }

    pub fn owns_container(&self, container: &ContainerInspectResponse) -> bool {
        let labels = container.config.as_ref().and_then(|config| config.labels.as_ref());
        labels.is_some_and(|labels| self.names.owns(labels))
    }

    /// Gives the new container's ID.
    ///
    /// The engine goes on with the request of a run that was killed. So the name may be taken by a container that this
    /// run has not seen, and that nobody will start. That one is replaced.
    pub async fn create(&self, name: &str, body: ContainerCreateBody) -> Result<String, DockerError> {
        use ContainerStateStatusEnum::{CREATED, DEAD, REMOVING};
        for _ in 0..50 {
            if let Some(id) = self.try_create(name, body.clone()).await.unless(409)? {
                return Ok(id);
            }
            // The engine reserves a name a moment before it shows the container, and frees it a moment after.
            let Some(other) = self.docker.inspect_container(name, None).await.unless(404)? else {
                tokio::time::sleep(Duration::from_millis(100)).await;
                continue;
            };
            let is_unused =
                matches!(other.state.as_ref().and_then(|state| state.status), Some(CREATED | REMOVING | DEAD));
            if !is_unused || !self.owns_container(&other) {
                break;
            }
            self.remove(&other.id.unwrap_or_default()).await.map_err(std::io::Error::other)?;
        }
        self.try_create(name, body).await
    }

    /// Gives the new container's ID, or status 409 if the name is taken.
    pub async fn try_create(&self, name: &str, body: ContainerCreateBody) -> Result<String, DockerError> {
        let options = CreateContainerOptions { name: Some(name.to_owned()), ..Default::default() };
        Ok(self.changing().await?.create_container(Some(options), body).await?.id)
    }

    pub async fn start(&self, container: &str) -> Result<(), DockerError> {
        self.changing().await?.start_container(container, None).await.map(drop)
    }

    /// Sends the container's stop signal, and kills it after its stop timeout.
    pub async fn stop(&self, container: &str) -> Result<()> {
        let stopped = self.changing_slowly().await?.stop_container(container, None).await;
        stopped.unless(404).cannot("stop a container").map(drop)
    }

    /// Lets a paused container go on. One that is not paused refuses that, and is as wanted.
    pub async fn unpause(&self, container: &str) -> Result<()> {
        drop(self.changing().await.cannot("unpause a container")?.unpause_container(container).await);
        Ok(())
    }

    /// Removes a container at once. Its unnamed volumes stay.
    pub async fn remove(&self, container: &str) -> Result<()> {
        self.remove_with(container, false).await
    }

    /// The same for a container that was made for one task, whose unnamed volumes are scratch space and go with it.
    pub async fn remove_one_off(&self, container: &str) -> Result<()> {
        self.remove_with(container, true).await
    }

    pub async fn remove_listed(&self, container: &Container) -> Result<()> {
        self.remove_with(&container.id, container.is_one_off()).await
    }

    async fn remove_with(&self, container: &str, its_volumes: bool) -> Result<()> {
        let options = RemoveContainerOptions { v: its_volumes, force: true, link: false };
        let mut failures = 0;
        loop {
            let removed = self.changing_slowly().await?.remove_container(container, Some(options.clone())).await;
            match &removed {
                // A run that was killed may have begun it.
                Err(DockerError::DockerResponseServerError { status_code: 409, message })
                    if message.contains("in progress") => {}
                // It fails while someone reads a file of the container.
                Err(DockerError::DockerResponseServerError { status_code: 500, .. }) if failures < 5 => failures += 1,
                _ => return removed.unless(404).cannot("remove a container").map(drop),
            }
            tokio::time::sleep(Duration::from_millis(100)).await;
        }
    }

    /// Waits until the container is not running. A connection that drops says nothing of it, so then it asks again.
    pub async fn exit(&self, container: &str) -> Result<Exit> {
        let code = loop {
            match self.patient.wait_container(container, None).next().await {
                Some(Ok(ended)) => break ended.status_code,
                Some(Err(DockerError::DockerContainerWaitError { code, .. })) => break code,
                Some(Err(error @ DockerError::DockerResponseServerError { status_code: ..500, .. })) => {
                    return Err(error).cannot("wait for a container");
                }
                _ => tokio::time::sleep(Duration::from_millis(250)).await,
            }
        };
        let killed = if code == 137 { self.docker.inspect_container(container, None).await.ok() } else { None };
        Ok(Exit { code, out_of_memory: killed.and_then(|killed| killed.state?.oom_killed).unwrap_or_default() })
    }

    pub fn log(
        &self,
        container: &str,
        follow: bool,
        tail: Option<usize>,
    ) -> impl Stream<Item = Result<String>> + use<> {
        let tail = tail.map_or("all".to_owned(), |lines| lines.to_string());
        let options = LogsOptions { follow, stdout: true, stderr: true, tail, ..Default::default() };
        lines(self.docker.logs(container, Some(options)).map(|chunk| chunk.cannot("read a container's log")))
    }

    /// Like [`Self::tail`], without the lines that an earlier call gave.
    ///
    /// The container's start time would not do as the limit: the engine notes it late, and on a busy machine that is
    /// after the first lines.
    pub async fn news(&self, container: &str) -> Vec<String> {
        let options =
            LogsOptions { stdout: true, stderr: true, timestamps: true, tail: TAIL.to_string(), ..Default::default() };
        let chunks = self.docker.logs(container, Some(options)).map(|chunk| chunk.cannot("read a container's log"));
        let stamped: Vec<String> = lines(chunks).try_collect().await.unwrap_or_default();
        unseen(&stamped, &mut self.last_seen.entry(container.to_owned()).or_default())
    }

    /// A container's last lines, or none where its log driver gives none.
    pub async fn tail(&self, container: &str) -> Vec<String> {
        self.log(container, false, Some(TAIL)).try_collect().await.unwrap_or_default()
    }
}

/// The text of the lines stamped after `last_seen`, which moves on to the newest.
fn unseen(stamped: &[String], last_seen: &mut Option<Timestamp>) -> Vec<String> {
    let lines = stamped.iter().map(|line| line.split_once(' ').unwrap_or((line, "")));
    let lines: Vec<_> = lines.map(|(time, text)| (time.parse().ok(), text)).collect();
    let limit = *last_seen;
    *last_seen = lines.iter().fold(limit, |newest, (time, _)| newest.max(*time));
    lines.into_iter().filter(|(time, _)| limit.is_none() || *time > limit).map(|(_, text)| text.to_owned()).collect()
}

#[cfg(test)]
mod tests {
    use super::unseen;

    #[test]
    fn each_line_is_given_once() {
        let log = ["2030-01-01T00:00:00.1Z first words", "2030-01-01T00:00:00.2Z", "2030-01-01T00:00:01Z again"];
        let (log, mut last_seen) = (log.map(str::to_owned), None);
        assert_eq!(unseen(&log[..2], &mut last_seen), ["first words", ""]);
        assert_eq!(unseen(&[], &mut last_seen), [""; 0]);
        assert_eq!(unseen(&log, &mut last_seen), ["again"]);
        assert_eq!(unseen(&log, &mut last_seen), [""; 0]);
    }
}
