//! Pulls images, from their registry's mirror where it has one.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use backon::{ExponentialBuilder, Retryable};
use bollard::auth::DockerCredentials;
use bollard::errors::Error as DockerError;
use bollard::models::CreateImageInfo;
use bollard::query_parameters::CreateImageOptions;
use futures::TryStreamExt;
use shipway_exec::{Error, Result, Run};
use shipway_registry::{DockerCredential, Login, Reference, login};

use crate::engine::client::Client;
use crate::engine::refusal::{LayerPhase, Refusal};
use crate::engine::result::failure;
use crate::image::local::LocalImages;

/// A login in the engine's terms.
pub(crate) fn credentials(login: &Login) -> Option<DockerCredentials> {
    let server = DockerCredentials { serveraddress: Some(login.server.clone()), ..Default::default() };
    Some(match login.credential.as_ref()? {
        DockerCredential::IdentityToken(token) => DockerCredentials { identitytoken: Some(token.clone()), ..server },
        DockerCredential::UsernamePassword(user, password) => {
            DockerCredentials { username: Some(user.clone()), password: Some(password.clone()), ..server }
        }
    })
}

pub(crate) struct Pulled {
    /// The name that it has in the engine.
    pub name: String,
    pub id: String,
}

pub(crate) struct Puller {
    pub client: Arc<Client>,
    pub images: Arc<LocalImages>,
    pub mirrors: BTreeMap<String, String>,
}

impl Puller {
    /// The image's name at its registry's mirror.
    pub fn mirrored_name(&self, written: &str) -> Option<String> {
        Reference::parse(written).mirrored(&self.mirrors).map(|mirrored| mirrored.to_string())
    }

    /// The name by which the engine has an image, under its own or its mirror's. One that it lacks is pulled.
    pub async fn find_or_pull(&self, written: &str, run: &Run<'_>) -> Result<String> {
        for name in [written.to_owned()].into_iter().chain(self.mirrored_name(written)) {
            if self.images.find(&name).await?.is_some() {
                return Ok(name);
            }
        }
        Ok(self.pull(written, None, run).await?.name)
    }

    pub async fn pull(&self, written: &str, platform: Option<&str>, run: &Run<'_>) -> Result<Pulled> {
        let own = Reference::parse(written);
        let mirrored = own.mirrored(&self.mirrors);
        let name = mirrored.as_ref().map_or_else(|| written.to_owned(), ToString::to_string);
        let source = mirrored.unwrap_or(own);
        let login = login(&source.registry).await;

        let backoff = ExponentialBuilder::new().with_min_delay(Duration::from_millis(250));
        let is_transient = |error: &DockerError| Refusal::of_pull(error) == Refusal::RegistryUnavailable;
        let attempt = || self.pull_once(&source, platform, &login, run);
        if let Err(error) = attempt.retry(backoff).when(is_transient).await {
            return Err(failure(error, format_args!("pull {name}")).hint(&login.hint));
        }

        self.images.forget(&name);
        match self.images.find(&name).await? {
            Some(image) => Ok(Pulled { name, id: image.id }),
            None => Err(Error::failed(format!("{name} was pulled, but the engine does not have it"))),
        }
    }

    async fn pull_once(
        &self,
        source: &Reference,
        platform: Option<&str>,
        login: &Login,
        run: &Run<'_>,
    ) -> Result<(), DockerError> {
        let options = CreateImageOptions {
            from_image: Some(source.to_string()),
            platform: platform.unwrap_or_default().to_owned(),
            ..Default::default()
        };
        let mut events = self.client.patient().create_image(Some(options), None, credentials(login));
        let mut progress = PullProgress::default();
        run.progress("pulling");
        while let Some(event) = events.try_next().await? {
            if let Some(text) = progress.update(event) {
                run.progress(text);
            }
        }
        Ok(())
    }
}

/// By each layer's ID.
#[derive(Default)]
struct PullProgress(HashMap<String, LayerBytes>);

struct LayerBytes {
    downloaded: i64,
    total: i64,
}

impl PullProgress {
    /// Gives the text to show, if the event tells of a layer's progress.
    fn update(&mut self, event: CreateImageInfo) -> Option<String> {
        let counts = event.progress_detail?;
        let current = counts.current?;
        let total = counts.total?;
        let (verb, downloaded) = match LayerPhase::of(event.status.as_deref()) {
            LayerPhase::Downloading => ("pulling", current),
            LayerPhase::Unpacking => ("unpacking", total),
        };
        self.0.insert(event.id?, LayerBytes { downloaded, total });
        let downloaded: i64 = self.0.values().map(|layer| layer.downloaded).sum();
        let total: i64 = self.0.values().map(|layer| layer.total).sum();
        Some(format!("{verb} {} of {} MB", downloaded / 1_000_000, total / 1_000_000))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn progress_adds_up_the_layers_and_does_not_fall_back_while_one_is_unpacked() {
        let mut progress = PullProgress::default();
        let mut update = |id: &str, status: &str, megabytes: i64| {
            let counts = json!({ "current": megabytes * 1_000_000, "total": 10_000_000 });
            let event = json!({ "id": id, "status": status, "progressDetail": counts });
            progress.update(serde_json::from_value(event).unwrap()).unwrap()
        };
        assert_eq!(update("a", "Downloading", 4), "pulling 4 of 10 MB");
        assert_eq!(update("b", "Downloading", 3), "pulling 7 of 20 MB");
        assert_eq!(update("a", "Extracting", 1), "unpacking 13 of 20 MB");
    }
}
