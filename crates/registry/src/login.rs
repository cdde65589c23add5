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
    match std::env::var_os("DOCKER_CONFIG") {
        Some(folder) => folder.into(),
        None => std::env::home_dir().unwrap_or_default().join(".docker"),
    }
}

/// A helper that is missing or broken gives no credentials, so that public images still pull.
pub async fn login(registry: &str) -> Login {
    let server = if registry == HUB { HUB_LOGIN } else { registry }.to_owned();
    let look_up = {
        let server = server.clone();
        move || docker_credential::get_credential(&server)
    };
    let found = tokio::task::spawn_blocking(look_up).await;

    let usual_hint = format!("check the image's name and tag; a private one needs `docker login {registry}`");
    let hint = match &found {
        Ok(Err(
            CredentialRetrievalError::HelperCommunicationError | CredentialRetrievalError::MalformedHelperResponse,
        )) => {
            let helper = helper_name(&server);
            format!("the credential helper docker-credential-{helper} could not be run; a private image needs it")
        }
        Ok(Err(CredentialRetrievalError::HelperFailure { .. })) => {
            format!("{usual_hint} (docker-credential-{} gave no credentials)", helper_name(&server))
        }
        _ => usual_hint,
    };
    Login { server, credential: found.ok().and_then(Result::ok), hint }
}

/// The credential helper that Docker's settings name for `server`.
fn helper_name(server: &str) -> String {
    let text = std::fs::read_to_string(config_folder().join("config.json")).unwrap_or_default();
    let config: Json = serde_json::from_str(&text).unwrap_or_default();
    config["credHelpers"][server].as_str().or(config["credsStore"].as_str()).unwrap_or_default().to_owned()
}
