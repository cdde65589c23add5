//! Reads the state and the index of the files volume, and writes the state.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use shipway_exec::{Error, Result, Store, Stored};

use crate::archive::{Archive, Files};
use crate::engine::{DockerResult, Engine};
use crate::keeper::{FILES_FOLDER, STATE_FOLDER};
use crate::names::role;

/// The last read through the reader, and when it began.
pub(crate) type LastRead = tokio::sync::Mutex<Option<(Instant, Option<Files>)>>;

/// How often a volume is read through a new container, where another run's sweep removes that container meanwhile.
const TRIES: usize = 3;

/// How long a read waits for another run to make the reader, or to finish without one.
const PATIENCE: Duration = Duration::from_secs(5);

impl Engine {
    /// The index with the state in it, or `None` if there is no reader that works. Those who ask together share one read.
    async fn read_through_reader(&self) -> Option<Files> {
        let asked = Instant::now();
        let mut last = self.last_read.lock().await;
        if let Some((_, files)) = last.take().filter(|(began, _)| *began > asked) {
            return files;
        }
        tokio::task::yield_now().await;
        let began = Instant::now();
        let read = async {
            let Some(reader) = self.id_unless_removed(&self.names.own(role::READER)).await? else { return Ok(None) };
            self.download(&reader, &format!("{FILES_FOLDER}/index"), usize::MAX).await
        };
        // The reader only saves time. A fault that is not its own shows again in the slower way.
        let files = read.await.ok().flatten();
        *last = Some((began, files.clone()));
        files
    }

    async fn read_through_scratch(&self, role: &str, folder: &str, path: &str) -> Result<Files> {
        let name = self.names.own(role);
        for _ in 0..TRIES {
            let Some(volume) = self.docker.inspect_volume(&name).await.unless(404).cannot("look for a volume")? else {
                return Ok(Files::new());
            };
            self.check_owner("volume", &name, self.may_be_own(&volume))?;
            let read = async |scratch: &str| self.download(scratch, path, usize::MAX).await;
            let Some(files) = self.with_scratch(self.volume_mount(&name, role, folder, true), read).await? else {
                continue;
            };
            if role == role::STATE && volume.labels.is_empty() && !files.keys().any(|path| piece_at(path).is_some()) {
                let message = format!("the volume {name} was not made by Shipway, and has no state at its top");
                return Err(Error::refused(message)
                    .note("It was left as it is.")
                    .hint("copy the state into it so that its folders 0 and 1 are at the top"));
            }
            return Ok(files);
        }
        Err(Error::failed(format!("cannot read the volume {name}: something removes each container that reads it")))
    }

    /// Reads the state or the index.
    pub async fn read_kept(&self, role: &str, folder: &str, path: &str) -> Result<Files> {
        let began = Instant::now();
        loop {
            if let Some(mut files) = self.read_through_reader().await {
                files.retain(|path, _| path.starts_with("index/state/") == (role == role::STATE));
                return Ok(files);
            }
            // A run that has no reader is about to make one, or to remove the volumes. A scratch container would keep
            // it from that, and the engine makes a volume again if a new container names it.
            if began.elapsed() > PATIENCE || !self.is_locked_by_another_run().await? {
                return self.read_through_scratch(role, folder, path).await;
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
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
