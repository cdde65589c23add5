//! The keeper and the reader: two idle containers through which the state and files volumes are written and read.
//!
//! The archive API reaches a volume only through a container. An engine that removes a container while that API is at
//! work on it may delete the content of every volume that the container can write to. So the two jobs are kept apart:
//!
//! - The keeper is only written through, and only by the run that holds the lock. It runs, so that
//!   `docker system prune --volumes` cannot take the state from under a deployment that is up.
//! - The reader has the volumes read-only, so reading through it needs no lock. It is never started.

use std::sync::Arc;

use bollard::models::VolumeCreateRequest;
use shipway_exec::Result;
use tokio::sync::OnceCell;

use crate::engine::body::{Access, unless_stopped, volume_mount};
use crate::engine::containers::{Containers, Removal};
use crate::engine::result::DockerResult;
use crate::engine::volumes::Volumes;
use crate::image::pause::PauseImage;
use crate::names::{Names, role};
use crate::observe::container::{Container, Status};
use crate::observe::snapshot::{Observed, Snapshot};

pub(crate) const STATE_FOLDER: &str = "/state";
pub(crate) const FILES_FOLDER: &str = "/files";

/// The state is mounted here too. The engine serves one read of a container at a time, each in about 80 ms, so one read
/// takes both the state and the index. The reader cannot make this folder, so the keeper has the same mount.
const STATE_IN_INDEX: &str = "/files/index/state";

pub(crate) struct Keeper {
    containers: Arc<Containers>,
    volumes: Arc<Volumes>,
    pause: Arc<PauseImage>,
    snapshot: Arc<Snapshot>,
    names: Arc<Names>,
    ensured: OnceCell<()>,
}

impl Keeper {
    pub fn new(
        containers: Arc<Containers>,
        volumes: Arc<Volumes>,
        pause: Arc<PauseImage>,
        snapshot: Arc<Snapshot>,
        names: Arc<Names>,
    ) -> Self {
        Self { containers, volumes, pause, snapshot, names, ensured: OnceCell::new() }
    }

    /// Makes sure of the keeper and the reader, once in a run. Gives the keeper's name.
    pub async fn ensure(&self) -> Result<String> {
        self.ensured.get_or_try_init(|| self.repair()).await?;
        Ok(self.names.own(role::KEEPER))
    }

    /// Also if this run has had a keeper: it may have been stopped since, at a killed run's request.
    pub async fn ensure_again(&self) -> Result<()> {
        self.repair().await?;
        self.ensured.get_or_init(async || ()).await;
        Ok(())
    }

    /// Whether the keeper and the reader are as a deployment that is up has them.
    pub fn is_in_place(&self, observed: &Observed) -> bool {
        let has_keeper = observed.with_role(role::KEEPER).is_some_and(|keeper| keeper.is_up() || !self.pause.can_run());
        has_keeper && observed.with_role(role::READER).is_some_and(is_usable_reader)
    }

    /// Removes the keeper and the reader, if they are among `containers`.
    pub async fn remove(&self, containers: &[Container]) -> Result<()> {
        let remove = async |role| {
            let Some(container) = containers.iter().find(|container| container.role() == role) else { return Ok(()) };
            // The engine lists a container as running while it kills it for a removal. If this run were killed then,
            // the next would write through a keeper that is being removed.
            if container.is_up() {
                self.containers.stop(&container.id).await?;
            }
            self.containers.remove(&container.id, Removal::KeepVolumes).await
        };
        tokio::try_join!(remove(role::KEEPER), remove(role::READER)).map(drop)
    }

    /// Makes the keeper and the reader, where they were not observed as they should be.
    async fn repair(&self) -> Result<()> {
        let keeper = self.snapshot.lock().with_role(role::KEEPER).cloned();
        let reader = self.snapshot.lock().with_role(role::READER).cloned();
        // A keeper that does not run may be one that a killed run has asked the engine to remove. On a processor
        // for which there is no idle program, it never runs, and is replaced each time.
        let needs_keeper = !keeper.as_ref().is_some_and(Container::is_up);
        let needs_reader = !reader.as_ref().is_some_and(is_usable_reader);
        if !needs_keeper && !needs_reader {
            return Ok(());
        }

        tokio::try_join!(self.ensure_volume(role::STATE), self.ensure_volume(role::FILES))?;
        let new_keeper = async { if needs_keeper { self.replace_keeper(keeper.as_ref()).await } else { Ok(()) } };
        let new_reader =
            async { if needs_reader { self.replace(role::READER, reader.as_ref()).await } else { Ok(()) } };
        tokio::try_join!(new_keeper, new_reader).map(drop)
    }

    async fn ensure_volume(&self, role: &str) -> Result<()> {
        let name = self.names.own(role);
        let volume = self.volumes.ensure(&name, role, VolumeCreateRequest::default()).await?;
        self.snapshot.lock().volumes.insert(name, volume);
        Ok(())
    }

    async fn replace_keeper(&self, old: Option<&Container>) -> Result<()> {
        self.replace(role::KEEPER, old).await?;
        if self.pause.can_run() {
            let name = self.names.own(role::KEEPER);
            self.containers.start(&name).await.cannot("start the container that holds the state")?;
        }
        Ok(())
    }

    /// Creates the keeper or the reader, in the place of `old`.
    async fn replace(&self, own_role: &str, old: Option<&Container>) -> Result<()> {
        if let Some(old) = old {
            self.containers.remove(&old.id, Removal::KeepVolumes).await?;
        }
        let access = if own_role == role::READER { Access::ReadOnly } else { Access::ReadWrite };
        let mount = |role, folder| volume_mount(&self.names, &self.names.own(role), role, folder, access);
        let mounts = vec![
            mount(role::STATE, STATE_FOLDER),
            mount(role::FILES, FILES_FOLDER),
            mount(role::STATE, STATE_IN_INDEX),
        ];
        let mut body = self.pause.idle_container(self.names.labels(own_role), mounts).await?;
        if own_role == role::KEEPER {
            body.host_config.get_or_insert_default().restart_policy = Some(unless_stopped());
        }
        let created = self.containers.create(&self.names.own(own_role), body).await;
        created.cannot("create a container that holds the state").map(drop)
    }
}

fn is_usable_reader(reader: &Container) -> bool {
    !matches!(reader.status, Status::REMOVING | Status::DEAD)
}
