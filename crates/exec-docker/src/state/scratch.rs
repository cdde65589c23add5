//! Reaches a volume through a container that lives for one read or write.

use std::sync::Arc;

use bollard::models::Mount;
use shipway_exec::Result;

use crate::engine::containers::{Containers, Removal};
use crate::engine::result::DockerResult;
use crate::image::pause::PauseImage;
use crate::names::{Names, role};

pub(crate) struct Scratch {
    pub containers: Arc<Containers>,
    pub pause: Arc<PauseImage>,
    pub names: Arc<Names>,
}

impl Scratch {
    /// Gives `work` the ID of a container that has `mount`, and is never started.
    pub async fn with<T>(&self, mount: Mount, work: impl AsyncFnOnce(&str) -> Result<T>) -> Result<T> {
        let name = format!("{}_{}", self.names.own(role::SCRATCH), shipway_ops::random_hex(4)?);
        let body = self.pause.idle_container(self.names.labels(role::SCRATCH), vec![mount]).await?;
        let id = self.containers.create(&name, body).await.cannot("create a container to reach a volume")?;
        let result = work(&id).await;
        self.containers.remove(&id, Removal::KeepVolumes).await?;
        result
    }
}
