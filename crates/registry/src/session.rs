//! A client for one registry, with the user's credentials for it.

use std::net::IpAddr;
use std::time::Duration;

use docker_credential::DockerCredential;
use oci_client::client::{Client, ClientConfig, ClientProtocol};
use oci_client::secrets::RegistryAuth;

use crate::login::{Login, login};
use crate::reference::HUB;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const READ_TIMEOUT: Duration = Duration::from_secs(30);

/// Registries that hand out an identity token take it as the password of this user.
const TOKEN_USER: &str = "00000000-0000-0000-0000-000000000000";
/// The name under which the client looks for Docker Hub's credentials.
const HUB_HOST: &str = "index.docker.io";

#[derive(Clone)]
pub(crate) struct Session {
    pub client: Client,
    pub auth: RegistryAuth,
    /// What to try if the registry refuses.
    pub hint: String,
}

impl Session {
    /// `config` is a Docker `config.json`, in the place of the user's.
    pub async fn open(registry: &str, config: Option<&str>) -> Self {
        let Login { credential, hint, .. } = match config {
            Some(config) => Login {
                server: registry.to_owned(),
                credential: docker_credential::get_credential_from_reader(config.as_bytes(), registry).ok(),
                hint: "check its name and tag, and the pull secrets".to_owned(),
            },
            None => login(registry).await,
        };
        let auth = match credential {
            Some(DockerCredential::UsernamePassword(user, password)) => RegistryAuth::Basic(user, password),
            Some(DockerCredential::IdentityToken(token)) => RegistryAuth::Basic(TOKEN_USER.into(), token),
            None => RegistryAuth::Anonymous,
        };
        let client = Client::new(ClientConfig {
            protocol: protocol(registry),
            connect_timeout: Some(CONNECT_TIMEOUT),
            read_timeout: Some(READ_TIMEOUT),
            ..ClientConfig::default()
        });
        let host = if registry == HUB { HUB_HOST } else { registry };
        client.store_auth_if_needed(host, &auth).await;
        Self { client, auth, hint }
    }
}

/// As for Docker, only a registry on this machine is spoken to without TLS.
fn protocol(registry: &str) -> ClientProtocol {
    let host = registry.rsplit_once(':').map_or(registry, |(host, _)| host);
    let is_loopback = host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok_and(|address| address.is_loopback());
    if host == "localhost" || is_loopback { ClientProtocol::Http } else { ClientProtocol::Https }
}
