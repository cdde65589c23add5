//! A tag means the engine's image, which is pulled when it is missing.

use std::collections::HashMap;
use std::sync::Arc;

use async_trait::async_trait;
use backon::{ExponentialBuilder, Retryable};
use bollard::auth::DockerCredentials;
use bollard::query_parameters::{CreateImageOptions, InspectImageOptions};
use futures::StreamExt;
use shipway_exec::{Error, Executor, Preview, Result, Run};
use shipway_registry::{DockerCredential, Login, Reference, login};
use shipway_schema::spec::{ImageRef, ImageSpec, op_type, output};
use shipway_schema::{Action, Output, Outputs};

use crate::engine::{DockerResult, Engine};

#[derive(Clone)]
pub(crate) struct LocalImage {
    pub id: String,
    /// The paths that its Dockerfile declares with `VOLUME`.
    pub volumes: Vec<String>,
    /// Its HEALTHCHECK, as Docker has it.
    pub healthcheck: Vec<String>,
}

pub(crate) struct EnsureImage(pub Arc<Engine>);

pub(crate) fn outputs(reference: &str, id: &str) -> Outputs {
    [(output::REFERENCE.into(), Output::plain(reference)), (output::ID.into(), Output::plain(id))].into()
}

impl EnsureImage {
    /// The image under its own name, or the name that it was last found under, or the mirror's.
    async fn find(&self, spec: &ImageSpec, run: &Run<'_>) -> Result<Option<Outputs>> {
        let engine = &self.0;
        let recorded = run.recorded_outputs().and_then(|outputs| Some(outputs.get(output::REFERENCE)?.expose()));
        let mirrored = Reference::parse(&spec.reference).mirrored(&engine.mirrors).map(|mirrored| mirrored.to_string());
        for name in [Some(&spec.reference), recorded.as_ref(), mirrored.as_ref()].into_iter().flatten() {
            let Some(image) = engine.local_image(name).await? else { continue };
            // Another name for the same image is no reason to run a job again.
            return Ok(Some(match &recorded {
                Some(recorded) if engine.local_image(recorded).await?.is_some_and(|same| same.id == image.id) => {
                    outputs(recorded, &image.id)
                }
                _ => outputs(name, &image.id),
            }));
        }
        Ok(None)
    }
}

#[async_trait]
impl Executor for EnsureImage {
    type Spec = ImageSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_IMAGE;

    async fn preview(&self, spec: &ImageSpec, run: &Run<'_>) -> Result<Preview> {
        if let Some(pinned) = &spec.pinned {
            return self.0.pinned(pinned).await;
        }
        Ok(match self.find(spec, run).await? {
            Some(_) if run.refreshes() => Preview::new(Action::Update).details(["pulled again"]),
            Some(outputs) => Preview::unchanged(outputs),
            None => Preview::new(Action::Create).details(["pulled"]),
        })
    }

    async fn execute(&self, spec: &ImageSpec, run: &Run<'_>) -> Result<Outputs> {
        let found = self.find(spec, run).await?;
        match (run.interruptible(self.0.pull(&spec.reference, spec.platform.as_deref(), run)).await, found) {
            (Ok((name, image)), found) => {
                // The image under its own name would hide the mirror's newer one from the next run.
                if name != spec.reference
                    && self.0.local_image(&spec.reference).await?.is_some_and(|own| own.id != image.id)
                {
                    run.warn(format!("the engine's own {} is used, and not the mirror's", spec.reference), &[]);
                    return Ok(found.unwrap_or_default());
                }
                Ok(self.find(spec, run).await?.unwrap_or_else(|| outputs(&name, &image.id)))
            }
            (Err(error), Some(found)) if error.kind == shipway_exec::ErrorKind::Failed => {
                run.warn(format!("{error}; the engine's image is used"), &[]);
                Ok(found)
            }
            (Err(error), _) => Err(error),
        }
    }
}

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

impl Engine {
    /// An image that a saved plan or an earlier revision names: by its name, or by its ID if the name has moved on.
    pub async fn pinned(&self, pinned: &ImageRef<String>) -> Result<Preview> {
        let is_pulled = pinned.id.starts_with("sha256:");
        if self.local_image(&pinned.reference).await?.is_some_and(|image| !is_pulled || image.id == pinned.id) {
            return Ok(Preview::unchanged(outputs(&pinned.reference, &pinned.id)));
        }
        if is_pulled && self.local_image(&pinned.id).await?.is_some() {
            return Ok(Preview::unchanged(outputs(&pinned.id, &pinned.id)));
        }
        Err(Error::refused(format!("the engine no longer has the image {}", pinned.reference))
            .hint("deploy from the stack file"))
    }

    pub async fn local_image(&self, name: &str) -> Result<Option<LocalImage>> {
        if let Some(known) = self.images.get(name).map(|known| known.clone()) {
            return Ok(known);
        }
        let inspected = self.docker.inspect_image(name, None::<InspectImageOptions>).await;
        let image = inspected.unless(404).cannot(format_args!("look for the image {name}"))?.map(|image| LocalImage {
            id: image.id.unwrap_or_default(),
            healthcheck: image.config.as_ref().and_then(|config| config.healthcheck.clone()?.test).unwrap_or_default(),
            volumes: image.config.and_then(|config| config.volumes).unwrap_or_default(),
        });
        self.images.insert(name.to_owned(), image.clone());
        Ok(image)
    }

    /// The name by which the engine has an image, under its own or its mirror's. One that it lacks is pulled.
    pub async fn find_or_pull(&self, written: &str, run: &Run<'_>) -> Result<String> {
        let mirrored = Reference::parse(written).mirrored(&self.mirrors).map(|mirrored| mirrored.to_string());
        for name in [written.to_owned()].into_iter().chain(mirrored) {
            if self.local_image(&name).await?.is_some() {
                return Ok(name);
            }
        }
        Ok(self.pull(written, None, run).await?.0)
    }

    /// Pulls an image, from its registry's mirror if it has one. Gives the name that it has in the engine.
    pub async fn pull(&self, written: &str, platform: Option<&str>, run: &Run<'_>) -> Result<(String, LocalImage)> {
        let own = Reference::parse(written);
        let (name, source) = match own.mirrored(&self.mirrors) {
            Some(mirrored) => (mirrored.to_string(), mirrored),
            None => (written.to_owned(), own),
        };
        let login = login(&source.registry).await;
        let once = async || {
            let options = CreateImageOptions {
                from_image: Some(source.to_string()),
                platform: platform.unwrap_or_default().to_owned(),
                ..Default::default()
            };
            let (mut events, mut layers) =
                (self.patient.create_image(Some(options), None, credentials(&login)), HashMap::new());
            run.progress("pulling");
            while let Some(event) = events.next().await {
                let event = event.cannot(format_args!("pull {name}"))?;
                let Some((layer, detail)) = event.id.zip(event.progress_detail) else { continue };
                let Some((done, total)) = detail.current.zip(detail.total) else { continue };
                let is_download = event.status.as_deref() == Some("Downloading");
                layers.insert(layer, (if is_download { done } else { total }, total));
                let (done, total) = layers.values().fold((0, 0), |sum, layer| (sum.0 + layer.0, sum.1 + layer.1));
                run.progress(format!(
                    "{} {} of {} MB",
                    if is_download { "pulling" } else { "unpacking" },
                    done / 1_000_000,
                    total / 1_000_000
                ));
            }
            Ok(())
        };
        let passes = |error: &Error| {
            ["503", "502", "504", "429", "connection reset", "unexpected EOF"]
                .iter()
                .any(|sign| error.message.contains(&format!(" {sign}")))
        };
        let backoff = ExponentialBuilder::new().with_min_delay(std::time::Duration::from_millis(250));
        once.retry(backoff).when(passes).await.map_err(|error| error.hint(&login.hint))?;

        self.images.remove(&name);
        let image = self.local_image(&name).await?;
        Ok((
            name.clone(),
            image.ok_or_else(|| Error::failed(format!("{name} was pulled, but the engine does not have it")))?,
        ))
    }
}
