//! A registry's API, with retries.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use futures::TryStreamExt;
use oci_client::errors::OciDistributionError;
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use shipway_exec::{Error, Result, ResultExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::OnceCell;
use tokio_util::io::{ReaderStream, StreamReader};

use crate::failure::{digest_mismatch, is_not_found, is_transient};
use crate::reference::Reference;
use crate::session::Session;

const MANIFEST_TYPES: [&str; 4] =
    [OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE];

const FIRST_RETRY_AFTER: Duration = Duration::from_millis(200);
const MAX_RETRIES: usize = 5;
const UPLOAD_CHUNK_BYTES: usize = 256 << 10;

/// What a registry says of an image's name.
#[derive(Clone)]
pub enum Answer {
    Digest(String),
    /// The registry says that it has no such image.
    Absent,
    /// It cannot be reached from here, or will not say.
    Unknown(String),
}

/// Asks for the digest that an image's name stands for.
pub async fn look_up(image: &Reference) -> Answer {
    let ask = async |session: Session, image| session.client.fetch_manifest_digest(&image, &session.auth).await;
    match Registries::default().call(image, "ask for", ask).await {
        Ok(Some(digest)) => Answer::Digest(digest),
        Ok(None) => Answer::Absent,
        Err(_) => Answer::Unknown(format!("{} cannot be asked from here", image.registry)),
    }
}

/// Clients for any number of registries. Credentials are read once for each.
#[derive(Default)]
pub struct Registries {
    /// A Docker `config.json`, in the place of the user's.
    config: Option<String>,
    sessions: Mutex<HashMap<String, Arc<OnceCell<Session>>>>,
}

impl Registries {
    pub fn with_config(config: Option<String>) -> Self {
        Self { config, ..Self::default() }
    }

    /// Gives `None` if the registry has no such manifest.
    pub async fn manifest(&self, image: &Reference) -> Result<Option<Bytes>> {
        let fetch = async |session: Session, image| {
            let (bytes, _digest) = session.client.pull_manifest_raw(&image, &session.auth, &MANIFEST_TYPES).await?;
            Ok(bytes)
        };
        self.call(image, "fetch", fetch).await
    }

    pub async fn put_manifest(&self, image: &Reference, bytes: Bytes, media_type: &str) -> Result<()> {
        let content_type: http::HeaderValue = media_type.parse().cannot("name a manifest's type")?;
        let put = async |session: Session, image| {
            session.client.push_manifest_raw(&image, bytes.clone(), content_type.clone()).await
        };
        self.call(image, "push", put).await?.ok_or_else(|| no_repository(image))?;
        Ok(())
    }

    /// Writes a blob to `file`. It stops one byte past `size`, so that a registry cannot fill the disk.
    pub async fn blob(&self, image: &Reference, digest: &str, size: u64, file: &Path) -> Result<()> {
        let fetch = async |session: Session, image| {
            let chunks = session.client.pull_blob_stream(&image, digest).await?;
            let mut out = tokio::fs::File::create(file).await?;
            tokio::io::copy(&mut StreamReader::new(chunks).take(size + 1), &mut out).await?;
            Ok(out.flush().await?)
        };
        let fetched = self.call(image, "fetch a blob of", fetch).await?;
        fetched.ok_or_else(|| Error::failed(format!("the registry lacks the blob {digest} of {image}")))
    }

    pub async fn has_blob(&self, image: &Reference, digest: &str) -> Result<bool> {
        let ask = async |session: Session, image| session.client.blob_exists(&image, digest).await;
        let exists = self.call(image, "ask for a blob of", ask).await?;
        Ok(exists.unwrap_or(false))
    }

    pub async fn put_blob(&self, image: &Reference, digest: &str, file: &Path) -> Result<()> {
        let put = async |session: Session, image| {
            let file = tokio::fs::File::open(file).await?;
            let size = file.metadata().await?.len();
            let chunks = ReaderStream::with_capacity(file, UPLOAD_CHUNK_BYTES).map_err(Into::into);
            session.client.push_blob_stream(&image, chunks, digest, Some(size)).await
        };
        self.call(image, "push a blob of", put).await?.ok_or_else(|| no_repository(image))?;
        Ok(())
    }

    /// Gives `None` if the registry has no such thing. `action` completes "cannot … IMAGE" in an error.
    async fn call<T, F: Future<Output = Result<T, OciDistributionError>>>(
        &self,
        image: &Reference,
        action: &str,
        request: impl Fn(Session, oci_client::Reference) -> F,
    ) -> Result<Option<T>> {
        let checked: oci_client::Reference = image.to_string().parse().map_err(|_| {
            Error::refused(format!("{image} is not a valid reference")).hint("write REGISTRY/NAME:TAG in lowercase")
        })?;
        let session = self.session(&image.registry).await;
        let backoff = ExponentialBuilder::new().with_min_delay(FIRST_RETRY_AFTER).with_max_times(MAX_RETRIES);
        let attempt = || request(session.clone(), checked.clone());
        let reply = attempt.retry(backoff).when(is_transient).await;

        if let Err(error) = &reply {
            if is_not_found(error) {
                return Ok(None);
            }
            if let Some(mismatch) = digest_mismatch(error) {
                return Err(Error::refused(format!("{image} came with the wrong digest: {mismatch}")));
            }
        }
        reply.map(Some).cannot(format!("{action} {image}")).map_err(|error| error.hint(session.hint))
    }

    async fn session(&self, registry: &str) -> Session {
        let cell = {
            let mut sessions = self.sessions.lock().unwrap_or_else(PoisonError::into_inner);
            Arc::clone(sessions.entry(registry.to_owned()).or_default())
        };
        cell.get_or_init(|| Session::open(registry, self.config.as_deref())).await.clone()
    }
}

fn no_repository(image: &Reference) -> Error {
    Error::failed(format!("the registry has no repository for {image}"))
}
