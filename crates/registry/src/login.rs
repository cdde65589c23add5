//! The credentials that `docker login` has stored.

use std::path::PathBuf;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use shipway_schema::Json;

use crate::reference::HUB;

/// The key under which `docker login` stores Docker Hub.
const HUB_LOGIN: &str = "https://index.docker.io/v1/";

/// What the user has for a registry.
pub struct Login {
    /// What Docker calls the registry.
    pub server: String,
    pub credential: Option<DockerCredential>,
    /// What to try if the registry refuses.
    pub hint: String,
}

/// Where Docker's settings are.
pub fn config_folder() -> PathBuf {
    std::env::var_os("DOCKER_CONFIG")
        .map_or_else(|| std::env::home_dir().unwrap_or_default().join(".docker"), PathBuf::from)
}

/// A helper that is missing or broken gives no credentials, so that public images still pull.
pub async fn login(registry: &str) -> Login {
    let server = if registry == HUB { HUB_LOGIN } else { registry }.to_owned();
    let (asked, mut hint) =
        (server.clone(), format!("check the image's name and tag; a private one needs `docker login {registry}`"));
    let found = tokio::task::spawn_blocking(move || docker_credential::get_credential(&asked)).await;
    match &found {
        Ok(Err(
            CredentialRetrievalError::HelperCommunicationError | CredentialRetrievalError::MalformedHelperResponse,
        )) => {
            hint = format!(
                "the credential helper docker-credential-{} could not be run; a private image needs it",
                helper(&server)
            );
        }
        Ok(Err(CredentialRetrievalError::HelperFailure { .. })) => {
            hint += &format!(" (docker-credential-{} gave no credentials)", helper(&server));
        }
        _ => {}
    }
    Login { server, credential: found.ok().and_then(Result::ok), hint }
}

fn helper(server: &str) -> String {
    let text = std::fs::read_to_string(config_folder().join("config.json")).unwrap_or_default();
    let config: Json = serde_json::from_str(&text).unwrap_or_default();
    config["credHelpers"][server].as_str().or(config["credsStore"].as_str()).unwrap_or_default().to_owned()
}
