//! Builds images for a target that runs elsewhere.

use std::sync::Arc;

use bollard::query_parameters::{PushImageOptions, RemoveImageOptions};
use futures::StreamExt;
use shipway_exec::{Connection, Error, Result, Run};
use shipway_ops::lease::Heartbeat;
use shipway_registry::{Reference, login};
use shipway_schema::spec::BuildSpec;

use crate::engine::client::Client;
use crate::engine::connect::connect;
use crate::engine::refusal::pushed_digest_in;
use crate::engine::result::DockerResult;
use crate::image::builder::{Destination, ImageBuilder};
use crate::image::local::LocalImages;
use crate::image::pull::credentials;

/// Gives the digest that the image has in its registry.
pub(crate) async fn build_and_push(
    connection: &Connection,
    spec: &BuildSpec,
    platform: &str,
    name: &str,
    run: &Run<'_>,
) -> Result<String> {
    // The connection's context is the other target's, so it says nothing of the engine.
    let connected = connect(None).await.map_err(|error| error.note("It builds the stack's images."))?;
    let client = Arc::new(Client::new(connected.docker, Heartbeat::default()));
    let builder = ImageBuilder {
        client: client.clone(),
        images: Arc::new(LocalImages::new(client.clone())),
        mirrors: connection.mirrors.clone(),
        folder: connection.folder.clone(),
    };
    builder.build(spec, name, Destination::Elsewhere { platform }, run).await?;
    let pushed = run.interruptible(push(&client, name, run)).await;
    // The build cache keeps its layers.
    drop(client.direct().remove_image(name, None::<RemoveImageOptions>, None).await);
    pushed
}

async fn push(client: &Client, name: &str, run: &Run<'_>) -> Result<String> {
    let registry = Reference::parse(name).registry;
    let (repository, tag) = name.rsplit_once(':').unwrap_or((name, "latest"));
    let options = PushImageOptions { tag: Some(tag.to_owned()), ..Default::default() };
    let mut events = client.patient().push_image(repository, Some(options), credentials(&login(&registry).await));
    let mut digest = None;
    run.progress(format!("pushing to {registry}"));
    while let Some(event) = events.next().await {
        let event = event.cannot(format_args!("push {name}")).map_err(|error| {
            error.hint(format!("check the environment's `registry`, and `docker login {registry}`"))
        })?;
        if digest.is_none() {
            digest = event.status.as_deref().and_then(pushed_digest_in).map(str::to_owned);
        }
    }
    digest.ok_or_else(|| Error::failed(format!("the engine pushed {name}, but gave no digest")))
}
