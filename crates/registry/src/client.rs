//! A registry's API, with the user's credentials and with retries.

use oci_client::errors::DigestError;
use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bytes::Bytes;
use futures::TryStreamExt;

use oci_client::client::{Client, ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::manifest::{
    IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE, OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE,
};
use oci_client::secrets::RegistryAuth;
use shipway_exec::{Error, Result, ResultExt};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::sync::OnceCell;
use tokio_util::io::{ReaderStream, StreamReader};

use crate::reference::HUB;
use crate::{DockerCredential, Reference, login};

const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Clone)]
pub enum Answer {
    Digest(String),
    /// The registry says that it has no such image.
    Absent,
    /// It cannot be reached from here, or will not say.
    Unknown(String),
}

/// As for Docker, only a registry on this machine is spoken to without TLS.
fn client(registry: &str) -> Client {
    let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
    let is_local = host == "localhost"
        || host.trim_matches(['[', ']']).parse::<std::net::IpAddr>().is_ok_and(|ip| ip.is_loopback());
    let protocol = if is_local { ClientProtocol::Http } else { ClientProtocol::Https };
    Client::new(ClientConfig {
        protocol,
        connect_timeout: Some(PATIENCE / 2),
        read_timeout: Some(PATIENCE * 3),
        ..ClientConfig::default()
    })
}

const MANIFESTS: [&str; 4] =
    [OCI_IMAGE_INDEX_MEDIA_TYPE, OCI_IMAGE_MEDIA_TYPE, IMAGE_MANIFEST_LIST_MEDIA_TYPE, IMAGE_MANIFEST_MEDIA_TYPE];

type Reply<T> = Result<T, OciDistributionError>;

/// Clients for any number of registries. Credentials are read once for each.
#[derive(Default)]
pub struct Registries {
    /// A Docker `config.json`, in the place of the user's.
    config: Option<String>,
    sessions: Mutex<HashMap<String, Arc<OnceCell<Session>>>>,
}

#[derive(Clone)]
struct Session {
    client: Client,
    auth: RegistryAuth,
    hint: String,
}

fn has_code(error: &OciDistributionError, is_wanted: impl Fn(&OciErrorCode) -> bool) -> bool {
    matches!(error, OciDistributionError::RegistryError { envelope, .. } if envelope.errors.iter().any(|error| is_wanted(&error.code)))
}

fn is_absent(error: &OciDistributionError) -> bool {
    has_code(error, |code| {
        matches!(code, OciErrorCode::ManifestUnknown | OciErrorCode::NameUnknown | OciErrorCode::NotFound)
    }) || matches!(error, OciDistributionError::ServerError { code: 404, .. })
}

fn passes(error: &OciDistributionError) -> bool {
    match error {
        OciDistributionError::ServerError { code, .. } => *code == 429 || *code >= 500,
        OciDistributionError::RequestError(error) => {
            error.status().map_or(!error.is_connect() && !error.is_timeout(), |status| {
                status.as_u16() == 429 || status.is_server_error()
            })
        }
        other => has_code(other, |code| matches!(code, OciErrorCode::Toomanyrequests)),
    }
}

impl Registries {
    pub fn with_config(config: Option<String>) -> Self {
        Self { config, ..Self::default() }
    }

    async fn session(&self, registry: &str) -> Session {
        let cell = Arc::clone(
            self.sessions.lock().unwrap_or_else(PoisonError::into_inner).entry(registry.to_owned()).or_default(),
        );
        let open = async || {
            let (credential, hint) = match &self.config {
                Some(config) => (
                    docker_credential::get_credential_from_reader(config.as_bytes(), registry).ok(),
                    "check its name and tag, and the pull secrets".to_owned(),
                ),
                None => {
                    let login = login(registry).await;
                    (login.credential, login.hint)
                }
            };
            let auth = match credential {
                Some(DockerCredential::UsernamePassword(user, password)) => RegistryAuth::Basic(user, password),
                // Registries that hand out such a token take it as the password of this user.
                Some(DockerCredential::IdentityToken(token)) => {
                    RegistryAuth::Basic("00000000-0000-0000-0000-000000000000".into(), token)
                }
                None => RegistryAuth::Anonymous,
            };
            let client = client(registry);
            client.store_auth_if_needed(if registry == HUB { "index.docker.io" } else { registry }, &auth).await;
            Session { client, auth, hint }
        };
        cell.get_or_init(open).await.clone()
    }

    /// Gives `None` if the registry has no such thing.
    async fn call<T, F: Future<Output = Reply<T>>>(
        &self,
        image: &Reference,
        what: &str,
        request: impl Fn(Session, oci_client::Reference) -> F,
    ) -> Result<Option<T>> {
        let parsed: oci_client::Reference = image.to_string().parse().map_err(|_| {
            Error::refused(format!("{image} is not a valid reference")).hint("write REGISTRY/NAME:TAG in lowercase")
        })?;
        let session = self.session(&image.registry).await;
        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(200)).with_max_times(5);
        match (|| request(session.clone(), parsed.clone())).retry(backoff).when(passes).await {
            Err(error) if is_absent(&error) => Ok(None),
            Err(OciDistributionError::DigestError(error)) => {
                Err(Error::refused(format!("{image} came with the wrong digest: {error}")))
            }
            // A blob's stream reports a wrong digest as its last chunk.
            Err(OciDistributionError::IoError(error))
                if error.get_ref().is_some_and(|cause| cause.is::<DigestError>()) =>
            {
                Err(Error::refused(format!("{image} came with the wrong digest: {error}")))
            }
            other => other.map(Some).cannot(format!("{what} {image}")).map_err(|error| error.hint(session.hint)),
        }
    }

    pub async fn manifest(&self, image: &Reference) -> Result<Option<Bytes>> {
        self.call(image, "fetch", async |session, image| {
            Ok(session.client.pull_manifest_raw(&image, &session.auth, &MANIFESTS).await?.0)
        })
        .await
    }

    pub async fn put_manifest(&self, image: &Reference, bytes: Bytes, media_type: &str) -> Result<()> {
        let header: http::HeaderValue = media_type.parse().cannot("name a manifest's type")?;
        let put = async |session: Session, image| {
            session.client.push_manifest_raw(&image, bytes.clone(), header.clone()).await
        };
        self.call(image, "push", put)
            .await?
            .map(drop)
            .ok_or_else(|| Error::failed(format!("the registry has no repository for {image}")))
    }

    /// Writes a blob to `file`. More than `size` bytes are not taken.
    pub async fn blob(&self, image: &Reference, digest: &str, size: u64, file: &Path) -> Result<()> {
        let fetch = async |session: Session, image| {
            let chunks = session.client.pull_blob_stream(&image, digest).await?;
            let mut out = tokio::fs::File::create(file).await?;
            tokio::io::copy(&mut StreamReader::new(chunks).take(size + 1), &mut out).await?;
            Ok(out.flush().await?)
        };
        self.call(image, "fetch a blob of", fetch)
            .await?
            .ok_or_else(|| Error::failed(format!("the registry lacks the blob {digest} of {image}")))
    }

    pub async fn has_blob(&self, image: &Reference, digest: &str) -> Result<bool> {
        Ok(self
            .call(image, "ask for a blob of", async |session, image| session.client.blob_exists(&image, digest).await)
            .await?
            .unwrap_or_default())
    }

    pub async fn put_blob(&self, image: &Reference, digest: &str, file: &Path) -> Result<()> {
        let put = async |session: Session, image| {
            let file = tokio::fs::File::open(file).await?;
            let size = file.metadata().await?.len();
            session
                .client
                .push_blob_stream(
                    &image,
                    ReaderStream::with_capacity(file, 1 << 18).map_err(Into::into),
                    digest,
                    Some(size),
                )
                .await
        };
        self.call(image, "push a blob of", put)
            .await?
            .map(drop)
            .ok_or_else(|| Error::failed(format!("the registry has no repository for {image}")))
    }
}

pub async fn look_up(image: &Reference) -> Answer {
    match Registries::default()
        .call(image, "ask for", async |session, image| {
            session.client.fetch_manifest_digest(&image, &session.auth).await
        })
        .await
    {
        Ok(Some(digest)) => Answer::Digest(digest),
        Ok(None) => Answer::Absent,
        Err(_) => Answer::Unknown(format!("{} cannot be asked from here", image.registry)),
    }
}
