//! The files volume: runtime configs, and the files and temporary folders that pods mount.
//!
//! ```text
//! index/configs/NAME/   a runtime config
//! index/pods/POD        says that pods/POD is in use
//! pods/POD/N            one mount
//! ```
//! The index is small, so one read tells what is stored.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use bollard::models::{Mount, MountType};
use shipway_exec::{Error, Result};
use tokio::sync::oneshot;

use crate::archive::Archive;
use crate::engine::Engine;
use crate::keeper::FILES_FOLDER;
use crate::names::{label, role};

pub(crate) const CONFIGS: &str = "index/configs";
pub(crate) const POD_INDEX: &str = "index/pods";
pub(crate) const PODS: &str = "pods";

/// Engine 26 can mount a part of a volume.
const SUBPATH_API: usize = 45;

/// An upload takes about as long for many files as for one, so those that arrive during one share the next.
#[derive(Default)]
pub(crate) struct Uploads {
    waiting: Mutex<(Archive, Vec<oneshot::Sender<Result<()>>>)>,
    turn: tokio::sync::Mutex<()>,
}

impl Engine {
    pub async fn write_files(&self, archive: Archive) -> Result<()> {
        let waiting = || self.uploads.waiting.lock().unwrap_or_else(PoisonError::into_inner);
        let (sender, mut receiver) = oneshot::channel();
        {
            let mut waiting = waiting();
            waiting.0.append(archive);
            waiting.1.push(sender);
        }
        // Ops that start together get to add theirs.
        tokio::task::yield_now().await;
        tokio::select! {
            biased;
            sent = &mut receiver => sent.unwrap_or_else(|_| Err(Error::interrupted())),
            _turn = self.uploads.turn.lock() => {
                let (archive, senders) = std::mem::take(&mut *waiting());
                let result = async { self.upload(&self.keeper().await?, FILES_FOLDER, &archive).await }.await;
                senders.into_iter().for_each(|sender| drop(sender.send(result.clone())));
                result
            }
        }
    }

    pub async fn read_index(&self) -> Result<BTreeMap<String, Vec<u8>>> {
        self.read_kept(role::FILES, FILES_FOLDER, &format!("{FILES_FOLDER}/index")).await
    }

    /// Tells this files volume from an earlier one, whose folders running containers may still have mounted.
    pub fn files_instance(&self) -> String {
        let observed = self.observed();
        let volume = observed.volumes.get(&self.names.own(role::FILES));
        volume.and_then(|volume| volume.labels.get(label::INSTANCE)).cloned().unwrap_or_default()
    }

    /// Mounts one file or folder of the files volume, and none of the others.
    pub fn files_mount(&self, path: &str, target: &str, read_only: bool) -> Result<Mount> {
        let name = self.names.own(role::FILES);
        let mut mount = self.volume_mount(&name, role::FILES, target, read_only);
        if self.has_api(SUBPATH_API) {
            mount.volume_options.get_or_insert_default().subpath = Some(path.to_owned());
            return Ok(mount);
        }
        let root = self.observed().volumes.get(&name).map(|volume| volume.mountpoint.clone());
        let root = root.ok_or_else(|| Error::failed(format!("the volume {name} is gone")).hint("run it again"))?;
        Ok(Mount { typ: Some(MountType::BIND), source: Some(format!("{root}/{path}")), volume_options: None, ..mount })
    }
}
