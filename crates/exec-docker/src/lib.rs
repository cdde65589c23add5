//! Deploys to a Docker engine, 20.10 or newer, through its API alone: the engine may be on another machine.

mod adoption;
mod archive;
mod backend;
mod build;
mod config;
mod connect;
mod container;
mod dockerfile;
mod endpoints;
mod engine;
mod files;
mod image;
mod inside;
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
mod readiness;
mod rollout;
mod service;
mod standalone;
mod store;
mod survey;
mod sweep;
mod takeover;
mod unnamed;
mod vitals;
mod volume;

use std::sync::Arc;

use async_trait::async_trait;
use bollard::query_parameters::ListVolumesOptions;
use shipway_exec::{Backend, Connection, Result, Target};
use shipway_schema::{Capabilities, ContainedKeys, Deployment, Json};

use crate::engine::DockerResult;

/// The target `docker`.
pub struct DockerTarget;

#[async_trait]
impl Target for DockerTarget {
    fn name(&self) -> &'static str {
        "docker"
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            noun: Some("Docker"),
            runs_prepare_steps: true,
            takes_compose_keys: true,
            contained_keys: ContainedKeys::Only(options::CONTAINED),
            ..Capabilities::default()
        }
    }

    fn container_schema(&self) -> Json {
        options::container_schema()
    }

    fn volume_schema(&self) -> Json {
        options::volume_schema()
    }

    async fn list(&self, connection: &Connection) -> Result<Vec<(Deployment, Option<String>)>> {
        let docker = connect::connect(connection.place.context.as_deref()).await?.docker;
        // By name, since a volume that was restored from a copy has no labels.
        let filters = Some([("name".to_owned(), vec![names::STATE_SUFFIX.to_owned()])].into());
        let listed = docker.list_volumes(Some(ListVolumesOptions { filters })).await.cannot("list volumes")?;
        Ok(listed
            .volumes
            .iter()
            .flatten()
            .filter_map(|volume| Some((names::deployment_of(&volume.name)?, None)))
            .collect())
    }

    async fn connect(&self, connection: Connection) -> Result<Arc<dyn Backend>> {
        Ok(Arc::new(engine::Engine::connect(connection).await?))
    }
}
