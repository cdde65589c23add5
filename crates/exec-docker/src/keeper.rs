//! The keeper: an idle container that holds the state and files volumes.
//!
//! The archive API reaches a volume only through a container. This one runs, so that `docker system prune --volumes`
//! cannot take the state from under a deployment that is up.

use async_trait::async_trait;
use bollard::models::Mount;
use bollard::models::{RestartPolicy, RestartPolicyNameEnum, Volume, VolumeCreateRequest};
use shipway_exec::{Error, Result, Store, Stored};
use std::collections::BTreeMap;
use std::time::Instant;

use crate::archive::Archive;
use crate::engine::{DockerResult, Engine};
use crate::names::{label, role};

const STATE_FOLDER: &str = "/state";
pub(crate) const FILES_FOLDER: &str = "/files";

/// The state is mounted here too. The engine serves one read of a container at a time, each in about 80 ms, so one read
/// takes both the state and the index.
const STATE_IN_INDEX: &str = "/files/index/state";

type Files = BTreeMap<String, Vec<u8>>;

/// The last read of the keeper, and when it began.
pub(crate) type LastRead = tokio::sync::Mutex<Option<(Instant, Option<Files>)>>;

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
        self.keeper.get_or_try_init(|| self.ensure_keeper(&name)).await?;
        Ok(name)
    }

    async fn ensure_keeper(&self, name: &str) -> Result<()> {
        let found = self.observed().with_role(role::KEEPER).cloned();
        if found.is_none() {
            let volume = async |role, folder| {
                let volume = self.ensure_volume(&self.names.own(role), role, VolumeCreateRequest::default()).await?;
                Ok::<_, Error>(self.volume_mount(&volume.name, role, folder, false))
            };
            let (state, files) =
                tokio::try_join!(volume(role::STATE, STATE_FOLDER), volume(role::FILES, FILES_FOLDER))?;
            let again = Mount { target: Some(STATE_IN_INDEX.into()), ..state.clone() };
            let mut body = self.idle_container(self.names.labels(role::KEEPER), vec![state, files, again]).await?;
            body.host_config.get_or_insert_default().restart_policy = unless_stopped();
            self.create(name, body).await.cannot("create the container that holds the state")?;
        }
        if self.can_pause() && !found.is_some_and(|keeper| keeper.is_up()) {
            self.start(name).await.cannot("start the container that holds the state")?;
        }
        Ok(())
    }

    /// Those who ask together share one read.
    async fn read_keeper(&self) -> Result<Option<Files>> {
        let (asked, mut last) = (Instant::now(), self.last_read.lock().await);
        if let Some((_, files)) = last.take().filter(|(began, _)| *began > asked) {
            return Ok(files);
        }
        tokio::task::yield_now().await;
        let (began, files) = (
            Instant::now(),
            self.download(&self.names.own(role::KEEPER), &format!("{FILES_FOLDER}/index"), usize::MAX).await?,
        );
        *last = Some((began, files.clone()));
        Ok(files)
    }

    /// Reads the state or the index, also when there is no keeper.
    pub async fn read_kept(&self, role: &str, folder: &str, path: &str) -> Result<Files> {
        if let Some(files) = self.read_keeper().await? {
            let is_wanted = |path: &str| path.starts_with("index/state/") == (role == role::STATE);
            return Ok(files.into_iter().filter(|(path, _)| is_wanted(path)).collect());
        }
        let name = self.names.own(role);
        let Some(volume) = self.docker.inspect_volume(&name).await.unless(404).cannot("look for a volume")? else {
            return Ok(Default::default());
        };
        self.check_owner("volume", &name, self.may_be_own(&volume))?;
        let read = async |reader: &str| self.download(reader, path, usize::MAX).await;
        let files = self.with_scratch(self.volume_mount(&name, role, folder, true), read).await?.unwrap_or_default();
        if role == role::STATE && volume.labels.is_empty() && !files.keys().any(|path| piece_at(path).is_some()) {
            return Err(Error::refused(format!(
                "the volume {name} was not made by Shipway, and has no state at its top"
            ))
            .note("It was left as it is.")
            .hint("copy the state into it so that its folders 0 and 1 are at the top"));
        }
        Ok(files)
    }
}

/// The slot and the number of the piece at a path that leads through the state's folder.
fn piece_at(path: &str) -> Option<(u8, u32)> {
    let (slot, number) = path.split_once("state/")?.1.split_once('/')?;
    Some((slot.parse().ok()?, number.parse().ok()?))
}

#[async_trait]
impl Store for Engine {
    async fn read(&self) -> Result<Vec<Stored>> {
        let files = self.read_kept(role::STATE, STATE_FOLDER, STATE_FOLDER).await?;
        let pieces = files.into_iter().filter_map(|(path, bytes)| {
            let (slot, number) = piece_at(&path)?;
            Some(Stored { slot, number, bytes })
        });
        Ok(pieces.collect())
    }

    async fn write(&self, piece: Stored) -> Result<()> {
        self.heartbeat.confirm().await?;
        let (slot, mut archive) = (piece.slot.to_string(), Archive::default());
        if piece.number == 0 {
            archive.erase(&slot).folder(&slot, 0o700);
        }
        archive.file(format!("{slot}/{}", piece.number), 0o600, piece.bytes);
        self.upload(&self.keeper().await?, STATE_FOLDER, &archive).await
    }

    async fn confirm_lock(&self) -> Result<()> {
        self.heartbeat.fence().await
    }
}
