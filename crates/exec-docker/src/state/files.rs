//! The files volume: runtime configs, and the files and temporary folders that pods mount.
//!
//! ```text
//! index/configs/NAME/   a runtime config
//! index/pods/POD        says that pods/POD is in use
//! pods/POD/N            one mount
//! ```
//! The index is small, so one read tells what is stored.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bollard::models::{Mount, MountType};
use shipway_exec::{Error, Result};
use tokio::sync::oneshot;

use crate::engine::archive::Archive;
use crate::engine::body::{Access, volume_mount};
use crate::engine::info::EngineInfo;
use crate::engine::transfer::Transfer;
use crate::names::{Names, label, role};
use crate::observe::snapshot::Snapshot;
use crate::state::keeper::{FILES_FOLDER, Keeper};

pub(crate) const CONFIGS: &str = "index/configs";
pub(crate) const POD_INDEX: &str = "index/pods";
pub(crate) const PODS: &str = "pods";

/// Engine 26 can mount a part of a volume.
const SUBPATH_API: usize = 45;

/// The writes that wait for the next upload.
#[derive(Default)]
struct UploadBatch {
    archive: Archive,
    waiters: Vec<oneshot::Sender<Result<()>>>,
}

pub(crate) struct FilesVolume {
    keeper: Arc<Keeper>,
    transfer: Arc<Transfer>,
    snapshot: Arc<Snapshot>,
    info: Arc<EngineInfo>,
    names: Arc<Names>,
    batch: Mutex<UploadBatch>,
    /// Held by the one who uploads.
    turn: tokio::sync::Mutex<()>,
}

impl FilesVolume {
    pub fn new(
        keeper: Arc<Keeper>,
        transfer: Arc<Transfer>,
        snapshot: Arc<Snapshot>,
        info: Arc<EngineInfo>,
        names: Arc<Names>,
    ) -> Self {
        Self { keeper, transfer, snapshot, info, names, batch: Mutex::default(), turn: Default::default() }
    }

    /// Makes sure that the volume is there.
    pub async fn ensure(&self) -> Result<()> {
        self.keeper.ensure().await.map(drop)
    }

    /// An upload takes about as long for many files as for one, so those that arrive during one share the next.
    pub async fn write(&self, archive: Archive) -> Result<()> {
        let (sender, mut receiver) = oneshot::channel();
        {
            let mut batch = self.batch();
            batch.archive.append(archive);
            batch.waiters.push(sender);
        }
        // Ops that start together get to add theirs.
        tokio::task::yield_now().await;
        tokio::select! {
            biased;
            sent = &mut receiver => sent.unwrap_or_else(|_| Err(Error::interrupted())),
            _turn = self.turn.lock() => self.upload_batch().await,
        }
    }

    /// Replaces a pod's folder with `content`, and notes in the index that it is in use.
    pub async fn write_pod(&self, pod: &str, content: Archive) -> Result<()> {
        let mark = format!("{POD_INDEX}/{pod}");
        let folder = format!("{PODS}/{pod}");
        let mut archive = Archive::default();
        archive.file(&mark, 0o600, "").erase(&folder).folder(&folder, 0o755).append(content);
        self.write(archive).await?;
        self.snapshot.lock().index.insert(mark, Vec::new());
        Ok(())
    }

    /// Tells this files volume from an earlier one, whose folders running containers may still have mounted.
    pub fn instance(&self) -> String {
        let observed = self.snapshot.lock();
        let volume = observed.volumes.get(&self.names.own(role::FILES));
        volume.and_then(|volume| volume.labels.get(label::INSTANCE)).cloned().unwrap_or_default()
    }

    /// Mounts one file or folder of the files volume, and none of the others.
    pub fn mount(&self, path: &str, target: &str, access: Access) -> Result<Mount> {
        let name = self.names.own(role::FILES);
        let mut mount = volume_mount(&self.names, &name, role::FILES, target, access);
        if self.info.has_api(SUBPATH_API) {
            mount.volume_options.get_or_insert_default().subpath = Some(path.to_owned());
            return Ok(mount);
        }
        let root = self.snapshot.lock().volumes.get(&name).map(|volume| volume.mountpoint.clone());
        let root = root.ok_or_else(|| Error::failed(format!("the volume {name} is gone")).hint("run it again"))?;
        Ok(Mount { typ: Some(MountType::BIND), source: Some(format!("{root}/{path}")), volume_options: None, ..mount })
    }

    fn batch(&self) -> MutexGuard<'_, UploadBatch> {
        self.batch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn upload_batch(&self) -> Result<()> {
        let batch = std::mem::take(&mut *self.batch());
        let result = self.upload(&batch.archive).await;
        for waiter in batch.waiters {
            // One that was interrupted does not listen.
            drop(waiter.send(result.clone()));
        }
        result
    }

    async fn upload(&self, archive: &Archive) -> Result<()> {
        self.transfer.upload(&self.keeper.ensure().await?, FILES_FOLDER, archive).await
    }
}
