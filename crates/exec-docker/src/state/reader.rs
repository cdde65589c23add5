//! Reads the state and the index of the files volume, with or without the lock.

use std::sync::Arc;
use std::time::{Duration, Instant};

use shipway_exec::{Error, Result, Stored};
use tokio::sync::Mutex;

use crate::engine::archive::FileContents;
use crate::engine::body::{Access, volume_mount};
use crate::engine::containers::Containers;
use crate::engine::transfer::Transfer;
use crate::engine::volumes::Volumes;
use crate::names::{Names, ObjectKind, not_owned, role};
use crate::state::keeper::{FILES_FOLDER, STATE_FOLDER};
use crate::state::lock::Locker;
use crate::state::scratch::Scratch;

const INDEX_FOLDER: &str = "/files/index";

/// How often a volume is read through a new container, where another run's sweep removes that container meanwhile.
const SCRATCH_TRIES: usize = 3;

/// How long a read waits for another run to make the reader, or to finish without one.
const READER_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Content {
    State,
    Index,
}

impl Content {
    /// What a file is part of that was read through the reader.
    fn at(path: &str) -> Self {
        if path.starts_with("index/state/") { Self::State } else { Self::Index }
    }

    /// The role of its volume.
    fn role(self) -> &'static str {
        match self {
            Self::State => role::STATE,
            Self::Index => role::FILES,
        }
    }

    /// Where its volume is mounted.
    fn mount_point(self) -> &'static str {
        match self {
            Self::State => STATE_FOLDER,
            Self::Index => FILES_FOLDER,
        }
    }

    fn folder(self) -> &'static str {
        match self {
            Self::State => STATE_FOLDER,
            Self::Index => INDEX_FOLDER,
        }
    }
}

/// A read through the reader.
struct SharedRead {
    began: Instant,
    files: Option<FileContents>,
}

pub(crate) struct StateReader {
    containers: Arc<Containers>,
    volumes: Arc<Volumes>,
    transfer: Arc<Transfer>,
    scratch: Arc<Scratch>,
    locker: Arc<Locker>,
    names: Arc<Names>,
    last_read: Mutex<Option<SharedRead>>,
}

impl StateReader {
    pub fn new(
        containers: Arc<Containers>,
        volumes: Arc<Volumes>,
        transfer: Arc<Transfer>,
        scratch: Arc<Scratch>,
        locker: Arc<Locker>,
        names: Arc<Names>,
    ) -> Self {
        Self { containers, volumes, transfer, scratch, locker, names, last_read: Mutex::default() }
    }

    pub async fn state(&self) -> Result<Vec<Stored>> {
        let files = self.read(Content::State).await?;
        Ok(files.into_iter().filter_map(|(path, bytes)| piece(&path, bytes)).collect())
    }

    pub async fn index(&self) -> Result<FileContents> {
        self.read(Content::Index).await
    }

    async fn read(&self, content: Content) -> Result<FileContents> {
        let began = Instant::now();
        loop {
            if let Some(mut files) = self.read_through_reader().await {
                files.retain(|path, _| Content::at(path) == content);
                return Ok(files);
            }
            // A run that has no reader is about to make one, or to remove the volumes. A scratch container would keep
            // it from that, and the engine makes a volume again if a new container names it.
            if began.elapsed() > READER_TIMEOUT || !self.locker.is_held_by_another_run().await? {
                return self.read_through_scratch(content).await;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }

    /// The index with the state in it, or `None` if there is no reader that works. Those who ask together share one
    /// read.
    async fn read_through_reader(&self) -> Option<FileContents> {
        let asked = Instant::now();
        let mut last_read = self.last_read.lock().await;
        if let Some(shared) = last_read.take()
            && shared.began > asked
        {
            return shared.files;
        }
        // Lets the other one ask before this read begins.
        tokio::task::yield_now().await;
        let began = Instant::now();
        // The reader only saves time. A fault that is not its own shows again in the slower way.
        let files = self.download_from_reader().await.ok().flatten();
        *last_read = Some(SharedRead { began, files: files.clone() });
        files
    }

    async fn download_from_reader(&self) -> Result<Option<FileContents>> {
        match self.containers.id_unless_removed(&self.names.own(role::READER)).await? {
            Some(reader) => self.transfer.download(&reader, INDEX_FOLDER, usize::MAX).await,
            None => Ok(None),
        }
    }

    async fn read_through_scratch(&self, content: Content) -> Result<FileContents> {
        let name = self.names.own(content.role());
        for _ in 0..SCRATCH_TRIES {
            let Some(volume) = self.volumes.find(&name).await? else { return Ok(FileContents::new()) };
            if !self.names.may_own(&volume.labels) {
                return Err(not_owned(ObjectKind::Volume, &name));
            }
            let mount = volume_mount(&self.names, &name, content.role(), content.mount_point(), Access::ReadOnly);
            let read = async |scratch: &str| self.transfer.download(scratch, content.folder(), usize::MAX).await;
            let Some(files) = self.scratch.with(mount, read).await? else { continue };

            let is_restored_state = content == Content::State && volume.labels.is_empty();
            if is_restored_state && !files.keys().any(|path| piece(path, Vec::new()).is_some()) {
                let message = format!("the volume {name} was not made by Shipway, and has no state at its top");
                return Err(Error::refused(message)
                    .note("It was left as it is.")
                    .hint("copy the state into it so that its folders 0 and 1 are at the top"));
            }
            return Ok(files);
        }
        Err(Error::failed(format!("cannot read the volume {name}: something removes each container that reads it")))
    }
}

/// The piece of the state in a file, if its path ends in `state/SLOT/NUMBER`.
fn piece(path: &str, bytes: Vec<u8>) -> Option<Stored> {
    let (_, below) = path.split_once("state/")?;
    let (slot, number) = below.split_once('/')?;
    Some(Stored { slot: slot.parse().ok()?, number: number.parse().ok()?, bytes })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_piece_is_found_through_the_reader_or_a_scratch_container_and_only_at_the_top() {
        let place = |path| piece(path, Vec::new()).map(|piece| (piece.slot, piece.number));
        assert_eq!(place("index/state/1/12"), Some((1, 12)));
        assert_eq!(place("state/0/0"), Some((0, 0)));
        assert_eq!(place("state/backup/0/0"), None);
    }
}
