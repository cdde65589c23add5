//! Deploys to a Docker engine, 20.10 or newer, through its API alone: the engine may be on another machine.

mod adoption;
mod archive;
mod backend;
mod build;
mod config;
mod connect;
mod container;
mod dockerfile;
mod engine;
mod files;
mod image;
mod inspect;
mod job;
mod keeper;
mod lock;
mod names;
mod network;
mod observe;
mod options;
mod pause;
mod pod;
mod prepare;
mod probe;
mod push;
mod rollout;
mod service;
mod standalone;
mod step;
mod sweep;
mod volume;

use std::sync::Arc;

use async_trait::async_trait;
use bollard::query_parameters::ListVolumesOptions;
use shipway_exec::{Backend, Connection, Result, Target};
use shipway_schema::{Deployment, Json};

use crate::engine::DockerResult;

/// The target `docker`.
pub struct DockerTarget;

#[async_trait]
impl Target for DockerTarget {
    fn name(&self) -> &'static str {
        "docker"
    }

    fn container_schema(&self) -> Json {
        options::container_schema()
    }

    fn volume_schema(&self) -> Json {
        options::volume_schema()
    }

    async fn list(&self, connection: &Connection) -> Result<Vec<(Deployment, Option<String>)>> {
        let (docker, ..) = connect::connect(connection.place.context.as_deref()).await?;
        let filters =
            Some([("label".to_owned(), vec![format!("{}={}", names::label::ROLE, names::role::STATE)])].into());
        let listed = docker.list_volumes(Some(ListVolumesOptions { filters })).await.cannot("list volumes")?;
        Ok(listed
            .volumes
            .iter()
            .flatten()
            .filter_map(|volume| Some((Deployment::labelled(|key| volume.labels.get(key).map(String::as_str))?, None)))
            .collect())
    }

    async fn connect(&self, connection: Connection) -> Result<Arc<dyn Backend>> {
        Ok(Arc::new(engine::Engine::connect(connection).await?))
    }
}
