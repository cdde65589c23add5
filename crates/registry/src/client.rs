//! Asks a registry what a tag means.

use std::time::Duration;

use oci_client::client::{Client, ClientConfig, ClientProtocol};
use oci_client::errors::{OciDistributionError, OciErrorCode};
use oci_client::secrets::RegistryAuth;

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
        read_timeout: Some(PATIENCE),
        ..ClientConfig::default()
    })
}

pub async fn look_up(image: &Reference) -> Answer {
    let Ok(parsed) = image.to_string().parse() else { return Answer::Unknown("its name is not valid".into()) };
    let auth = match login(&image.registry).await.credential {
        Some(DockerCredential::UsernamePassword(user, password)) => RegistryAuth::Basic(user, password),
        _ => RegistryAuth::Anonymous,
    };
    match client(&image.registry).fetch_manifest_digest(&parsed, &auth).await {
        Ok(digest) => Answer::Digest(digest),
        Err(OciDistributionError::RegistryError { envelope, .. })
            if envelope
                .errors
                .iter()
                .any(|error| matches!(error.code, OciErrorCode::ManifestUnknown | OciErrorCode::NameUnknown)) =>
        {
            Answer::Absent
        }
        Err(OciDistributionError::RequestError(_)) => {
            Answer::Unknown(format!("{} cannot be reached from here", image.registry))
        }
        Err(_) => Answer::Unknown(format!("{} would not say what it means", image.registry)),
    }
}
