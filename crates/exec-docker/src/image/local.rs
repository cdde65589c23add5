//! The images that the engine has. It is asked for each name once in a run.

use std::sync::Arc;

use bollard::query_parameters::{InspectImageOptions, RemoveImageOptions};
use dashmap::DashMap;
use shipway_exec::{Error, Preview, Result};
use shipway_schema::spec::{ImageRef, output};
use shipway_schema::{Output, Outputs};

use crate::engine::client::Client;
use crate::engine::result::{CONFLICT, DockerResult, NOT_FOUND};

#[derive(Clone)]
pub(crate) struct LocalImage {
    pub id: String,
    /// The paths that its Dockerfile declares with `VOLUME`.
    pub volumes: Vec<String>,
    /// Its HEALTHCHECK, as Docker has it.
    pub healthcheck: Vec<String>,
}

pub(crate) fn outputs(reference: &str, id: &str) -> Outputs {
    [(output::REFERENCE.into(), Output::plain(reference)), (output::ID.into(), Output::plain(id))].into()
}

pub(crate) struct LocalImages {
    client: Arc<Client>,
    known: DashMap<String, Option<LocalImage>>,
}

impl LocalImages {
    pub fn new(client: Arc<Client>) -> Self {
        Self { client, known: DashMap::new() }
    }

    pub async fn find(&self, name: &str) -> Result<Option<LocalImage>> {
        if let Some(known) = self.known.get(name).map(|known| known.clone()) {
            return Ok(known);
        }
        let inspected = self.client.direct().inspect_image(name, None::<InspectImageOptions>).await;
        let inspected = inspected.unless(NOT_FOUND).cannot(format_args!("look for the image {name}"))?;
        let image = inspected.map(|image| {
            let config = image.config.unwrap_or_default();
            LocalImage {
                id: image.id.unwrap_or_default(),
                volumes: config.volumes.unwrap_or_default(),
                healthcheck: config.healthcheck.and_then(|check| check.test).unwrap_or_default(),
            }
        });
        self.known.insert(name.to_owned(), image.clone());
        Ok(image)
    }

    /// For a name that may mean another image by now.
    pub fn forget(&self, name: &str) {
        self.known.remove(name);
    }

    pub fn forget_all(&self) {
        self.known.clear();
    }

    /// An image that a saved plan or an earlier revision names: by its name, or by its ID if the name has moved on.
    pub async fn preview_pinned(&self, pinned: &ImageRef<String>) -> Result<Preview> {
        let is_pulled = pinned.id.starts_with("sha256:");
        if self.find(&pinned.reference).await?.is_some_and(|image| !is_pulled || image.id == pinned.id) {
            return Ok(Preview::unchanged(outputs(&pinned.reference, &pinned.id)));
        }
        if is_pulled && self.find(&pinned.id).await?.is_some() {
            return Ok(Preview::unchanged(outputs(&pinned.id, &pinned.id)));
        }
        Err(Error::refused(format!("the engine no longer has the image {}", pinned.reference))
            .hint("deploy from the stack file"))
    }

    /// An image that a container of someone else's uses stays.
    pub async fn remove_unused(&self, images: &[String]) -> Result<()> {
        for image in images {
            let docker = self.client.changing_slowly().await?;
            let removed = docker.remove_image(image, None::<RemoveImageOptions>, None).await;
            removed.unless(CONFLICT).unless(NOT_FOUND).cannot("remove an image")?;
        }
        Ok(())
    }
}
