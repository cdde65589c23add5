//! The target `docker`: what it can do, and the way to its deployments.

use std::sync::Arc;

use async_trait::async_trait;
use bollard::query_parameters::ListVolumesOptions;
use shipway_exec::{Backend, Connection, Result, Run, Target};
use shipway_ops::Builder;
use shipway_schema::spec::BuildSpec;
use shipway_schema::{Capabilities, ContainedKeys, Deployment, Json};

use crate::backend::DockerBackend;
use crate::engine::client::filters;
use crate::engine::connect::connect;
use crate::engine::result::DockerResult;
use crate::image::push::build_and_push;
use crate::names::{STATE_SUFFIX, deployment_of};
use crate::options::{self, ContainerOptions, VolumeOptions};
use crate::parts::Parts;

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
        options::schema_of::<ContainerOptions>()
    }

    fn volume_schema(&self) -> Json {
        options::schema_of::<VolumeOptions>()
    }

    async fn list(&self, connection: &Connection) -> Result<Vec<(Deployment, Option<String>)>> {
        let docker = connect(connection.place.context.as_deref()).await?.docker;
        // By name, since a volume that was restored from a copy has no labels.
        let options = ListVolumesOptions { filters: filters("name", [STATE_SUFFIX.to_owned()]) };
        let listed = docker.list_volumes(Some(options)).await.cannot("list volumes")?;
        let deployments = listed.volumes.iter().flatten().filter_map(|volume| deployment_of(&volume.name));
        Ok(deployments.map(|deployment| (deployment, None)).collect())
    }

    async fn connect(&self, connection: Connection) -> Result<Arc<dyn Backend>> {
        let connected = connect(connection.place.context.as_deref()).await?;
        Ok(Arc::new(DockerBackend { parts: Parts::new(connected, connection) }))
    }
}

#[async_trait]
impl Builder for DockerTarget {
    async fn push(
        &self,
        connection: &Connection,
        spec: &BuildSpec,
        platform: &str,
        name: &str,
        run: &Run<'_>,
    ) -> Result<String> {
        build_and_push(connection, spec, platform, name, run).await
    }
}
