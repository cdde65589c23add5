//! Builds images for a target that runs elsewhere.

use std::sync::Arc;

use async_trait::async_trait;
use bollard::query_parameters::{PushImageOptions, RemoveImageOptions};
use futures::StreamExt;
use shipway_exec::{Connection, Error, Result, Run};
use shipway_ops::Builder;
use shipway_registry::{Reference, login};
use shipway_schema::spec::BuildSpec;

use crate::DockerTarget;
use crate::build::BuildImage;
use crate::engine::{DockerResult, Engine};
use crate::image::credentials;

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
        // The connection's context is the other target's.
        let local = Connection { place: Default::default(), ..connection.clone() };
        let engine =
            Arc::new(Engine::connect(local).await.map_err(|error| error.note("It builds the stack's images."))?);
        BuildImage(Arc::clone(&engine)).build(spec, name, Some(platform), run).await?;
        let pushed = run.interruptible(push(&engine, name, run)).await;
        // The build cache keeps its layers.
        drop(engine.docker.remove_image(name, None::<RemoveImageOptions>, None).await);
        pushed
    }
}

async fn push(engine: &Engine, name: &str, run: &Run<'_>) -> Result<String> {
    let registry = Reference::parse(name).registry;
    let (repository, tag) = name.rsplit_once(':').unwrap_or((name, "latest"));
    let options = PushImageOptions { tag: Some(tag.to_owned()), ..Default::default() };
    let (mut events, mut digest) =
        (engine.patient.push_image(repository, Some(options), credentials(&login(&registry).await)), None);
    run.progress(format!("pushing to {registry}"));
    while let Some(event) = events.next().await {
        let event = event.cannot(format_args!("push {name}")).map_err(|error| {
            error.hint(format!("check the environment's `registry`, and `docker login {registry}`"))
        })?;
        digest = digest.or_else(|| Some(event.status?.split_once("digest: ")?.1.split(' ').next()?.to_owned()));
    }
    digest.ok_or_else(|| Error::failed(format!("the engine pushed {name}, but gave no digest")))
}
