//! On a cluster an image is run by its digest, so that every node and every restart gets the same one.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use shipway_exec::{Connection, Error, Executor, Preview, Result, Run};
use shipway_registry::{Answer, Reference};
use shipway_schema::spec::{BuildSpec, ImageSpec, op_type, output};
use shipway_schema::{Action, Output, Outputs};

use crate::api::{ReplyExt, text};
use crate::backend::Kube;
use crate::cluster::label_of;
use crate::kinds::Served;
use crate::mirror::View;

/// Of an image that could not be pinned: why.
const UNPINNED: &str = ".unpinned";

pub(crate) fn mirrored(connection: &Connection, written: &str) -> String {
    Reference::parse(written)
        .mirrored(&connection.mirrors)
        .map_or_else(|| written.to_owned(), |mirrored| mirrored.to_string())
}

pub(crate) fn outputs(reference: &str, id: &str) -> Outputs {
    [(output::REFERENCE.into(), Output::plain(reference)), (output::ID.into(), Output::plain(id))].into()
}

/// Where a build is pushed.
pub(crate) fn pushed_name(connection: &Connection, spec: &BuildSpec, platform: &str) -> Result<String> {
    let Some(registry) = &connection.place.registry else {
        return Err(Error::refused(format!(
            "the image built from {} needs a registry that the cluster can pull from",
            spec.source.context
        ))
        .hint("set the environment's `registry`, or pass --registry"));
    };
    Ok(format!("{}/{}:{}", registry.trim_end_matches('/'), spec.name, spec.identity(platform).short(20)))
}

pub(crate) struct EnsureImage(pub Arc<Kube>);

impl EnsureImage {
    async fn pinned(&self, spec: &ImageSpec, run: &Run<'_>) -> Result<Outputs> {
        if let Some(pinned) = &spec.pinned {
            return Ok(outputs(&pinned.reference, &pinned.id));
        }
        if let Some(recorded) = run.recorded_outputs().filter(|_| !run.refreshes()) {
            return Ok(recorded.clone());
        }
        let name = mirrored(&self.0.connection, &spec.reference);
        if name.contains('@') {
            return Ok(outputs(&name, &name));
        }
        match self.0.look_up(&name).await {
            Answer::Digest(digest) => Ok(outputs(&format!("{name}@{digest}"), &digest)),
            Answer::Absent => {
                Err(Error::failed(format!("the registry has no image {name}")).hint("check its name and tag"))
            }
            Answer::Unknown(why) => Ok(run.recorded_outputs().cloned().unwrap_or_else(|| {
                outputs(&name, &name).into_iter().chain([(UNPINNED.into(), Output::plain(why))]).collect()
            })),
        }
    }
}

#[async_trait]
impl Executor for EnsureImage {
    type Spec = ImageSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_IMAGE;

    async fn preview(&self, spec: &ImageSpec, run: &Run<'_>) -> Result<Preview> {
        let mut preview = Preview::unchanged(self.pinned(spec, run).await?);
        preview.notes.extend(
            preview
                .outputs
                .get(UNPINNED)
                .map(|why| format!("used as written, and not pinned to a digest: {}", why.expose())),
        );
        Ok(preview)
    }

    async fn execute(&self, spec: &ImageSpec, run: &Run<'_>) -> Result<Outputs> {
        self.pinned(spec, run).await
    }
}

pub(crate) struct BuildImage(pub Arc<Kube>);

impl BuildImage {
    /// The platform, the name to push as, and the outputs if the image is there already.
    async fn find(&self, spec: &BuildSpec, run: &Run<'_>) -> Result<(String, String, Option<Outputs>)> {
        let recorded = run.recorded_outputs().filter(|_| !run.refreshes());
        let platform = match recorded.and_then(|outputs| outputs.get(output::ID)?.value.as_str()?.split(' ').next()) {
            Some(platform) => platform.to_owned(),
            None => self.0.platform().await?,
        };
        let platform = spec.platform.clone().unwrap_or(platform);
        let name = pushed_name(&self.0.connection, spec, &platform)?;
        let is_same = |outputs: &&Outputs| {
            outputs.get(output::REFERENCE).is_some_and(|reference| reference.expose().starts_with(&format!("{name}@")))
        };
        let found = match recorded.filter(is_same) {
            Some(recorded) => Some(recorded.clone()),
            None => {
                if let Answer::Digest(digest) = self.0.look_up(&name).await {
                    Some(built(&name, &digest, &platform))
                } else {
                    None
                }
            }
        };
        Ok((platform, name, found))
    }
}

/// The ID starts with the platform, by which a pod is kept to the nodes that can run it.
fn built(name: &str, digest: &str, platform: &str) -> Outputs {
    outputs(&format!("{name}@{digest}"), &format!("{platform} {digest}"))
}

#[async_trait]
impl Executor for BuildImage {
    type Spec = BuildSpec;
    const OP_TYPE: &'static str = op_type::BUILD_IMAGE;

    async fn preview(&self, spec: &BuildSpec, run: &Run<'_>) -> Result<Preview> {
        if let Some(pinned) = &spec.pinned {
            return Ok(Preview::unchanged(outputs(&pinned.reference, &pinned.id)));
        }
        Ok(match self.find(spec, run).await? {
            (.., Some(outputs)) => Preview::unchanged(outputs),
            (_, name, None) => Preview::new(if run.was_deployed() { Action::Update } else { Action::Create })
                .details([format!("pushed as {name}")]),
        })
    }

    async fn execute(&self, spec: &BuildSpec, run: &Run<'_>) -> Result<Outputs> {
        let (platform, name, _) = self.find(spec, run).await?;
        Ok(built(&name, &self.0.builder.push(&self.0.connection, spec, &platform, &name, run).await?, &platform))
    }
}

impl Kube {
    async fn look_up(&self, name: &str) -> Answer {
        self.tags.get(name.to_owned(), async || shipway_registry::look_up(&Reference::parse(name)).await).await
    }

    /// That of most nodes. One who may not list them goes by the API server's.
    async fn platform(&self) -> Result<String> {
        let nodes = Served {
            api_version: "v1".into(),
            kind: "Node".into(),
            plural: "nodes".into(),
            is_namespaced: false,
            has_status: false,
        };
        let nodes = self
            .main
            .mirror(&nodes, "", View::Foreign)
            .await
            .unless(&[403])
            .cannot("list nodes")?
            .map(|nodes| nodes.now().all())
            .unwrap_or_default();
        let mut counts = BTreeMap::<_, usize>::new();
        nodes
            .iter()
            .filter(|node| label_of(node, "kubernetes.io/os") == "linux")
            .for_each(|node| *counts.entry(label_of(node, "kubernetes.io/arch")).or_default() += 1);
        Ok(match counts.into_iter().max_by_key(|(_, count)| *count) {
            Some((architecture, _)) => format!("linux/{architecture}"),
            None => text(self.main.version().await?, "/platform").to_owned(),
        })
    }
}
