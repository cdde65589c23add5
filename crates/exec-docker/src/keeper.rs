//! The keeper and the reader: two idle containers through which the state and files volumes are written and read.
//!
//! The archive API reaches a volume only through a container. An engine that removes a container while that API is at
//! work on it may delete the content of every volume that the container can write to. So the two jobs are kept apart:
//!
//! - The keeper is only written through, and only by the run that holds the lock. It runs, so that
//!   `docker system prune --volumes` cannot take the state from under a deployment that is up.
//! - The reader has the volumes read-only, so reading through it needs no lock. It is never started.

use bollard::models::{Mount, RestartPolicy, RestartPolicyNameEnum, Volume, VolumeCreateRequest};
use shipway_exec::{Error, Result};

use crate::engine::{DockerResult, Engine};
use crate::names::{label, role};
use crate::observe::{Container, Observed, Status};

pub(crate) const STATE_FOLDER: &str = "/state";
pub(crate) const FILES_FOLDER: &str = "/files";

/// The state is mounted here too. The engine serves one read of a container at a time, each in about 80 ms, so one read
/// takes both the state and the index. The reader cannot make this folder, so the keeper has the same mount.
const STATE_IN_INDEX: &str = "/files/index/state";

pub(crate) fn unless_stopped() -> Option<RestartPolicy> {
    Some(RestartPolicy { name: Some(RestartPolicyNameEnum::UNLESS_STOPPED), maximum_retry_count: None })
}

impl Engine {
    /// Creates a volume with a new instance mark, or gives the one of this name if it is the deployment's.
    pub async fn ensure_volume(&self, name: &str, role: &str, request: VolumeCreateRequest) -> Result<Volume> {
        let mut labels = self.names.labels(role);
        labels.insert(label::INSTANCE.into(), shipway_ops::random_hex(8)?);
        let request = VolumeCreateRequest { name: Some(name.to_owned()), labels: Some(labels), ..request };
        let creating = async { self.changing().await?.create_volume(request).await };
        let volume = creating.await.cannot(format_args!("create the volume {name}"))?;
        let is_own = if role == role::DATA { self.names.owns(&volume.labels) } else { self.may_be_own(&volume) };
        self.check_owner("volume", name, is_own)?;
        self.observed().volumes.insert(name.to_owned(), volume.clone());
        Ok(volume)
    }

    /// A volume that was restored from a copy has no labels, and none can be added to it. So one that has a name of
    /// Shipway's, or that the state names, is the deployment's unless its labels say that it is another's.
    pub fn may_be_own(&self, volume: &Volume) -> bool {
        volume.labels.is_empty() || self.names.owns(&volume.labels)
    }

    pub fn check_owner(&self, kind: &str, name: &str, is_owned: bool) -> Result<()> {
        if is_owned {
            return Ok(());
        }
        let restored =
            if kind == "volume" { ". If it was restored from a copy, restore the state's volume too" } else { "" };
        Err(Error::refused(format!("the {kind} {name} exists, and is not this deployment's"))
            .hint(format!("Shipway does not touch what it does not own, so give the stack another name{restored}")))
    }

    /// The keeper's name, once it is there.
    pub async fn keeper(&self) -> Result<String> {
        let name = self.names.own(role::KEEPER);
        self.keeper.get_or_try_init(|| self.hold_state()).await?;
        Ok(name)
    }

    /// Makes the keeper and the reader, where they were not observed as they should be.
    pub async fn hold_state(&self) -> Result<()> {
        let keeper = self.observed().with_role(role::KEEPER).cloned();
        let reader = self.observed().with_role(role::READER).cloned();
        // A keeper that does not run may be one that a killed run has asked the engine to remove. On a processor
        // for which there is no idle program, it never runs, and is replaced each time.
        let needs_keeper = !keeper.as_ref().is_some_and(Container::is_up);
        let needs_reader = !reader.as_ref().is_some_and(is_sound_reader);
        if !needs_keeper && !needs_reader {
            return Ok(());
        }

        let own_volume = async |role| self.ensure_volume(&self.names.own(role), role, Default::default()).await;
        tokio::try_join!(own_volume(role::STATE), own_volume(role::FILES))?;
        let new_keeper = async {
            if needs_keeper {
                self.replace_idle(role::KEEPER, keeper.as_ref()).await?;
                if self.can_pause() {
                    self.start(&self.names.own(role::KEEPER))
                        .await
                        .cannot("start the container that holds the state")?;
                }
            }
            Ok(())
        };
        let new_reader = async {
            if needs_reader {
                self.replace_idle(role::READER, reader.as_ref()).await?;
            }
            Ok(())
        };
        tokio::try_join!(new_keeper, new_reader).map(drop)
    }

    /// Creates the keeper or the reader, in the place of `old`.
    async fn replace_idle(&self, own_role: &str, old: Option<&Container>) -> Result<()> {
        if let Some(old) = old {
            self.remove(&old.id).await?;
        }
        let read_only = own_role == role::READER;
        let mount = |role, folder| -> Mount { self.volume_mount(&self.names.own(role), role, folder, read_only) };
        let mounts = vec![
            mount(role::STATE, STATE_FOLDER),
            mount(role::FILES, FILES_FOLDER),
            mount(role::STATE, STATE_IN_INDEX),
        ];
        let mut body = self.idle_container(self.names.labels(own_role), mounts).await?;
        if own_role == role::KEEPER {
            body.host_config.get_or_insert_default().restart_policy = unless_stopped();
        }
        self.create(&self.names.own(own_role), body).await.cannot("create a container that holds the state").map(drop)
    }

    /// Whether the keeper and the reader are as a deployment that is up has them.
    pub fn is_state_held(&self, observed: &Observed) -> bool {
        let has_keeper = observed.with_role(role::KEEPER).is_some_and(|keeper| keeper.is_up() || !self.can_pause());
        has_keeper && observed.with_role(role::READER).is_some_and(is_sound_reader)
    }

    /// Removes the keeper and the reader, if they are among `containers`.
    pub async fn release_state(&self, containers: &[Container]) -> Result<()> {
        let remove = async |role| {
            let Some(container) = containers.iter().find(|container| container.role() == role) else { return Ok(()) };
            // The engine lists a container as running while it kills it for a removal. If this run were killed then,
            // the next would write through a keeper that is being removed.
            if container.is_up() {
                self.stop(&container.id).await?;
            }
            self.remove(&container.id).await
        };
        tokio::try_join!(remove(role::KEEPER), remove(role::READER)).map(drop)
    }

    /// Waits for a write that a killed run has sent. The engine shows a container only between two writes to it.
    pub async fn await_earlier_write(&self) -> Result<()> {
        let inspected = self.docker.inspect_container(&self.names.own(role::KEEPER), None).await;
        inspected.unless(404).cannot("look at the container that holds the state").map(drop)
    }
}

fn is_sound_reader(reader: &Container) -> bool {
    !matches!(reader.status, Status::REMOVING | Status::DEAD)
}
