//! Reads and writes files in a container or its volumes, through the engine's archive API.

use std::sync::Arc;

use bollard::query_parameters::{DownloadFromContainerOptions, UploadToContainerOptions};
use futures::StreamExt;
use shipway_exec::{Error, RESULT_LIMIT, Result};

use crate::engine::archive::{Archive, FileContents, unpack};
use crate::engine::client::Client;
use crate::engine::containers::Containers;
use crate::engine::result::{DockerResult, NOT_FOUND};

/// Enough for the headers of an archive of one file.
const HEADER_ROOM: usize = 4096;

pub(crate) struct Transfer {
    pub client: Arc<Client>,
    pub containers: Arc<Containers>,
}

impl Transfer {
    pub async fn upload(&self, container: &str, folder: &str, archive: &Archive) -> Result<()> {
        let tar = archive.pack("files")?;
        let options = UploadToContainerOptions { path: folder.to_owned(), ..Default::default() };
        let docker = self.client.changing().await.cannot("write to a container")?;
        let uploaded = docker.upload_to_container(container, Some(options), bollard::body_full(tar.into())).await;
        uploaded.cannot(format_args!("write to {folder} in a container"))
    }

    /// The regular files at or below `path`, by their paths from its last step on. Reading ends after about `limit`
    /// bytes, so the last file may be cut. Gives `None` if the container is gone, or is being removed.
    pub async fn download(&self, id: &str, path: &str, limit: usize) -> Result<Option<FileContents>> {
        let read = self.read_archive(id, path, limit).await;
        // During a removal the engine answers with any of several errors, or with only some of the files. A name would
        // not do for this check, since another container may have it by now.
        match self.containers.id_unless_removed(id).await? {
            Some(_) => read.map(Some),
            None => Ok(None),
        }
    }

    /// What a step has written to the file at `path`, if anything. One that is too long is cut.
    pub async fn download_result(&self, id: &str, path: &str) -> Result<Option<Vec<u8>>> {
        let Some(mut files) = self.download(id, path, RESULT_LIMIT + HEADER_ROOM).await? else {
            return Err(Error::failed("a step's container was removed before its result was read").hint("run it again"));
        };
        Ok(files.remove("result.json"))
    }

    async fn read_archive(&self, container: &str, path: &str, limit: usize) -> Result<FileContents> {
        let options = DownloadFromContainerOptions { path: path.to_owned() };
        let mut chunks = self.client.direct().download_from_container(container, Some(options));
        let mut tar = Vec::new();
        while let Some(chunk) = chunks.next().await
            && tar.len() <= limit
        {
            match chunk.unless(NOT_FOUND).cannot(format_args!("read {path} in a container"))? {
                Some(chunk) => tar.extend_from_slice(&chunk),
                None => return Ok(FileContents::new()),
            }
        }
        unpack(&tar, limit, path)
    }
}
