//! Reads and writes files in a container or its volumes, through the engine's archive API.

use std::collections::BTreeMap;
use std::io::{self, Read};

use bollard::models::ContainerStateStatusEnum;
use bollard::query_parameters::{DownloadFromContainerOptions, UploadToContainerOptions};
use futures::StreamExt;
use shipway_exec::{Error, RESULT_LIMIT, Result, ResultExt};
use tar::EntryType;

use crate::engine::{DockerResult, Engine};

/// The content of regular files, by their paths.
pub(crate) type Files = BTreeMap<String, Vec<u8>>;

/// Things to write, in order. Each replaces what stands at its path, except that two folders merge.
#[derive(Default)]
pub(crate) struct Archive(Vec<(String, EntryType, u32, Vec<u8>)>);

impl Archive {
    pub fn file(&mut self, path: impl Into<String>, mode: u32, content: impl Into<Vec<u8>>) -> &mut Self {
        self.0.push((path.into(), EntryType::Regular, mode, content.into()));
        self
    }

    pub fn folder(&mut self, path: impl Into<String>, mode: u32) -> &mut Self {
        self.0.push((path.into(), EntryType::Directory, mode, Vec::new()));
        self
    }

    /// The API cannot delete. A link to nothing takes the place of what was there, and reads as absent.
    pub fn erase(&mut self, path: impl Into<String>) -> &mut Self {
        self.0.push((path.into(), EntryType::Symlink, 0o777, Vec::new()));
        self
    }

    pub fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn to_tar(&self) -> io::Result<Vec<u8>> {
        let (mut tar, now) = (tar::Builder::new(Vec::new()), jiff::Timestamp::now().as_second().max(0) as u64);
        for (path, kind, mode, content) in &self.0 {
            let mut header = tar::Header::new_gnu();
            header.set_entry_type(*kind);
            header.set_mode(*mode);
            header.set_uid(0);
            header.set_gid(0);
            header.set_mtime(now);
            header.set_size(content.len() as u64);
            match kind {
                EntryType::Symlink => tar.append_link(&mut header, path, ".absent")?,
                _ => tar.append_data(&mut header, path, content.as_slice())?,
            }
        }
        tar.into_inner()
    }
}

impl Engine {
    pub async fn upload(&self, container: &str, folder: &str, archive: &Archive) -> Result<()> {
        let tar = ResultExt::cannot(archive.to_tar(), "pack files")?;
        let options = UploadToContainerOptions { path: folder.to_owned(), ..Default::default() };
        let docker = DockerResult::cannot(self.changing().await, "write to a container")?;
        let uploaded = docker.upload_to_container(container, Some(options), bollard::body_full(tar.into())).await;
        DockerResult::cannot(uploaded, format_args!("write to {folder} in a container"))
    }

    /// The regular files at or below `path`, by their paths from its last step on. Reading ends after about `limit`
    /// bytes, so the last file may be cut. Gives `None` if the container is gone, or is being removed.
    pub async fn download(&self, id: &str, path: &str, limit: usize) -> Result<Option<Files>> {
        let read = self.read_archive(id, path, limit).await;
        // During a removal the engine answers with any of several errors, or with only some of the files. A name would
        // not do for this check, since another container may have it by now.
        match self.id_unless_removed(id).await? {
            Some(_) => read.map(Some),
            None => Ok(None),
        }
    }

    /// A container's ID, or `None` if it is gone or is being removed.
    pub async fn id_unless_removed(&self, container: &str) -> Result<Option<String>> {
        use ContainerStateStatusEnum::{DEAD, REMOVING};
        let inspected = self.docker.inspect_container(container, None).await.unless(404);
        let Some(found) = DockerResult::cannot(inspected, "look at a container")? else { return Ok(None) };
        let is_going = matches!(found.state.and_then(|state| state.status), Some(REMOVING | DEAD));
        Ok(if is_going { None } else { found.id })
    }

    /// What a step has written to the file at `path`, if anything. One that is too long is cut.
    pub async fn download_result(&self, id: &str, path: &str) -> Result<Option<Vec<u8>>> {
        let Some(mut files) = self.download(id, path, RESULT_LIMIT + 4096).await? else {
            return Err(Error::failed("a step's container was removed before its result was read").hint("run it again"));
        };
        Ok(files.remove("result.json"))
    }

    async fn read_archive(&self, container: &str, path: &str, limit: usize) -> Result<Files> {
        let options = DownloadFromContainerOptions { path: path.to_owned() };
        let (mut chunks, mut tar) = (self.docker.download_from_container(container, Some(options)), Vec::new());
        while let Some(chunk) = chunks.next().await.filter(|_| tar.len() <= limit) {
            match DockerResult::cannot(chunk.unless(404), format_args!("read {path} in a container"))? {
                Some(chunk) => tar.extend_from_slice(&chunk),
                None => return Ok(Files::new()),
            }
        }
        ResultExt::cannot(unpack(&tar, tar.len() > limit), format_args!("unpack {path}"))
    }
}

fn unpack(tar: &[u8], is_cut: bool) -> io::Result<Files> {
    let mut files = BTreeMap::new();
    for entry in tar::Archive::new(tar).entries()?.take_while(|entry| entry.is_ok() || !is_cut) {
        let mut entry = entry?;
        if entry.header().entry_type().is_file() {
            let mut content = Vec::new();
            entry.read_to_end(&mut content)?;
            files.insert(entry.path()?.to_string_lossy().into_owned(), content);
        }
    }
    Ok(files)
}
