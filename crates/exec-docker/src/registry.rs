//! Images' names, mirrors, and the user's credentials for a registry.

use std::collections::BTreeMap;

use bollard::auth::DockerCredentials;
use docker_credential::{CredentialRetrievalError, DockerCredential};
use shipway_schema::Json;

const HUB: &str = "docker.io";
/// The key under which `docker login` stores Docker Hub.
const HUB_LOGIN: &str = "https://index.docker.io/v1/";

/// An image's name in full.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct Reference {
    pub registry: String,
    /// The repository, with its tag or digest.
    path: String,
}

impl Reference {
    pub fn parse(text: &str) -> Self {
        let named = text.split_once('/').filter(|(first, _)| first.contains(['.', ':']) || *first == "localhost");
        let (registry, path) = named.unwrap_or((HUB, text));
        let registry = if ["index.docker.io", "registry-1.docker.io"].contains(&registry) { HUB } else { registry };
        let library = if registry == HUB && !path.contains('/') { "library/" } else { "" };
        // With no tag, the engine would pull every one.
        let tag = if path.contains([':', '@']) { "" } else { ":latest" };
        Self { registry: registry.to_owned(), path: format!("{library}{path}{tag}") }
    }

    pub fn mirrored(&self, mirrors: &BTreeMap<String, String>) -> Option<Self> {
        Some(Self::parse(&format!("{}/{}", mirrors.get(&self.registry)?.trim_end_matches('/'), self.path)))
    }
}

impl std::fmt::Display for Reference {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}/{}", self.registry, self.path)
    }
}

/// What the user has for a registry.
pub(crate) struct Login {
    pub credentials: Option<DockerCredentials>,
    /// What to try if the registry refuses.
    pub hint: String,
}

/// A helper that is missing or broken gives no credentials, so that public images still pull.
pub(crate) async fn login(registry: &str) -> Login {
    let server = if registry == HUB { HUB_LOGIN } else { registry }.to_owned();
    let mut login = Login {
        credentials: None,
        hint: format!("check the image's name and tag; a private one needs `docker login {registry}`"),
    };
    let asked = server.clone();
    match tokio::task::spawn_blocking(move || docker_credential::get_credential(&asked)).await {
        Ok(Ok(credential)) => {
            let credentials =
                login.credentials.insert(DockerCredentials { serveraddress: Some(server), ..Default::default() });
            match credential {
                DockerCredential::IdentityToken(token) => credentials.identitytoken = Some(token),
                DockerCredential::UsernamePassword(user, password) => {
                    (credentials.username, credentials.password) = (Some(user), Some(password))
                }
            }
        }
        Ok(Err(
            CredentialRetrievalError::HelperCommunicationError | CredentialRetrievalError::MalformedHelperResponse,
        )) => {
            login.hint = format!(
                "the credential helper docker-credential-{} could not be run; a private image needs it",
                helper(&server)
            );
        }
        Ok(Err(CredentialRetrievalError::HelperFailure { .. })) => {
            login.hint += &format!(" (docker-credential-{} gave no credentials)", helper(&server));
        }
        _ => {}
    }
    login
}

fn helper(server: &str) -> String {
    let text = std::fs::read_to_string(crate::connect::config_folder().join("config.json")).unwrap_or_default();
    let config: Json = serde_json::from_str(&text).unwrap_or_default();
    config["credHelpers"][server].as_str().or(config["credsStore"].as_str()).unwrap_or_default().to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mirror_stands_in_for_its_registry_alone() {
        let mirrors = [("docker.io".to_owned(), "localhost:5000".to_owned())].into();
        let mirrored = |text| Reference::parse(text).mirrored(&mirrors).map(|reference| reference.to_string());
        assert_eq!(mirrored("nginx").unwrap(), "localhost:5000/library/nginx:latest");
        assert_eq!(mirrored("index.docker.io/acme/app@sha256:ab").unwrap(), "localhost:5000/acme/app@sha256:ab");
        assert_eq!(mirrored("ghcr.io/acme/app:1"), None);
        assert_eq!(Reference::parse("localhost:5000/app").to_string(), "localhost:5000/app:latest");
    }
}
