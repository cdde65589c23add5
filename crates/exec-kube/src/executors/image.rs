//! On a cluster an image is run by its digest, so that every node and every restart gets the same one.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use shipway_exec::{Connection, Error, Executor, Preview, Private, Result, Run};
use shipway_ops::Builder;
use shipway_registry::{Answer, Reference};
use shipway_schema::spec::{BuildSpec, ImageSpec, op_type, output};
use shipway_schema::{Action, Json, Outputs};

use crate::api::fields::label_of;
use crate::api::{ReplyExt, Served};
use crate::cluster::{ClusterInfo, MirrorView, Mirrors};
use crate::make::image::{built_outputs, mirrored, outputs, platform_of, pushed_name};
use crate::memo::Memo;
use crate::parts::Parts;

/// Of an image that could not be pinned: why.
const UNPINNED: Private<String> = Private::new("unpinned");

/// What registries have answered, by an image's name.
#[derive(Default)]
pub(crate) struct Tags(Memo<String, Answer>);

impl Tags {
    async fn look_up(&self, name: &str) -> Answer {
        self.0.get(name.to_owned(), async || shipway_registry::look_up(&Reference::parse(name)).await).await
    }
}

/// What the op gave last time, unless the run is to ask again.
fn kept_outputs<'r>(run: &Run<'r>) -> Option<&'r Outputs> {
    if run.refreshes() { None } else { run.recorded_outputs() }
}

pub(crate) struct EnsureImage {
    connection: Arc<Connection>,
    tags: Arc<Tags>,
}

impl EnsureImage {
    pub fn new(connection: Arc<Connection>, tags: Arc<Tags>) -> Self {
        Self { connection, tags }
    }

    async fn pin(&self, spec: &ImageSpec, run: &Run<'_>) -> Result<Outputs> {
        if let Some(pinned) = &spec.pinned {
            return Ok(outputs(&pinned.reference, &pinned.id));
        }
        if let Some(kept) = kept_outputs(run) {
            return Ok(kept.clone());
        }
        let name = mirrored(&self.connection, &spec.reference);
        if name.contains('@') {
            return Ok(outputs(&name, &name));
        }
        match self.tags.look_up(&name).await {
            Answer::Digest(digest) => Ok(outputs(&format!("{name}@{digest}"), &digest)),
            Answer::Absent => {
                Err(Error::failed(format!("the registry has no image {name}")).hint("check its name and tag"))
            }
            Answer::Unknown(why) => Ok(run.recorded_outputs().cloned().unwrap_or_else(|| unpinned(&name, why))),
        }
    }
}

fn unpinned(name: &str, why: String) -> Outputs {
    let mut outputs = outputs(name, name);
    outputs.extend([UNPINNED.output(&why)]);
    outputs
}

#[async_trait]
impl Executor for EnsureImage {
    type Spec = ImageSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_IMAGE;

    async fn preview(&self, spec: &ImageSpec, run: &Run<'_>) -> Result<Preview> {
        let mut preview = Preview::unchanged(self.pin(spec, run).await?);
        if let Some(why) = UNPINNED.read(Some(&preview.outputs)) {
            preview.notes.push(format!("used as written, and not pinned to a digest: {why}"));
        }
        Ok(preview)
    }

    async fn execute(&self, spec: &ImageSpec, run: &Run<'_>) -> Result<Outputs> {
        self.pin(spec, run).await
    }
}

pub(crate) struct BuildImage {
    connection: Arc<Connection>,
    builder: Arc<dyn Builder>,
    tags: Arc<Tags>,
    info: Arc<ClusterInfo>,
    mirrors: Arc<Mirrors>,
}

/// What a build is to become.
struct PushTarget {
    platform: String,
    name: String,
    /// The op's outputs, if the image is there already.
    pushed: Option<Outputs>,
}

impl BuildImage {
    pub fn new(parts: &Parts, connection: Arc<Connection>, builder: Arc<dyn Builder>, tags: Arc<Tags>) -> Self {
        Self { connection, builder, tags, info: parts.info.clone(), mirrors: parts.mirrors.clone() }
    }

    async fn target(&self, spec: &BuildSpec, run: &Run<'_>) -> Result<PushTarget> {
        let kept = kept_outputs(run);
        let default_platform = match kept.and_then(|outputs| outputs.get(output::ID)?.value.as_str()) {
            Some(id) => platform_of(id).to_owned(),
            None => self.cluster_platform().await?,
        };
        let platform = spec.platform.clone().unwrap_or(default_platform);
        let name = pushed_name(&self.connection, spec, &platform)?;
        let kept_reference = kept.and_then(|outputs| outputs.get(output::REFERENCE));
        let pushed = if kept_reference.is_some_and(|reference| reference.expose().starts_with(&format!("{name}@"))) {
            kept.cloned()
        } else if let Answer::Digest(digest) = self.tags.look_up(&name).await {
            Some(built_outputs(&name, &digest, &platform))
        } else {
            None
        };
        Ok(PushTarget { platform, name, pushed })
    }

    /// That of most nodes. A user who may not list them goes by the API server's.
    async fn cluster_platform(&self) -> Result<String> {
        let served = Served {
            api_version: "v1".into(),
            kind: "Node".into(),
            plural: "nodes".into(),
            is_namespaced: false,
            has_status: false,
        };
        let mirror = self.mirrors.get(&served, "", MirrorView::Foreign).await.unless(&[403]).cannot("list nodes")?;
        let nodes = mirror.map(|mirror| mirror.now().all()).unwrap_or_default();
        match commonest_architecture(&nodes) {
            Some(architecture) => Ok(format!("linux/{architecture}")),
            None => Ok(self.info.platform().await?.to_owned()),
        }
    }
}

fn commonest_architecture(nodes: &[Arc<Json>]) -> Option<&str> {
    let mut counts = BTreeMap::<_, usize>::new();
    for node in nodes {
        if label_of(node, "kubernetes.io/os") == "linux" {
            *counts.entry(label_of(node, "kubernetes.io/arch")).or_default() += 1;
        }
    }
    counts.into_iter().max_by_key(|(_, count)| *count).map(|(architecture, _)| architecture)
}

#[async_trait]
impl Executor for BuildImage {
    type Spec = BuildSpec;
    const OP_TYPE: &'static str = op_type::BUILD_IMAGE;

    async fn preview(&self, spec: &BuildSpec, run: &Run<'_>) -> Result<Preview> {
        if let Some(pinned) = &spec.pinned {
            return Ok(Preview::unchanged(outputs(&pinned.reference, &pinned.id)));
        }
        let target = self.target(spec, run).await?;
        if let Some(outputs) = target.pushed {
            return Ok(Preview::unchanged(outputs));
        }
        let action = if run.was_deployed() { Action::Update } else { Action::Create };
        Ok(Preview::new(action).details([format!("pushed as {}", target.name)]))
    }

    async fn execute(&self, spec: &BuildSpec, run: &Run<'_>) -> Result<Outputs> {
        let PushTarget { platform, name, .. } = self.target(spec, run).await?;
        let digest = self.builder.push(&self.connection, spec, &platform, &name, run).await?;
        Ok(built_outputs(&name, &digest, &platform))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn why_an_image_is_unpinned_keeps_its_stored_spelling() {
        assert_eq!(json!(unpinned("app:1", "no answer".into()))[".unpinned"], json!({ "value": "no answer" }));
    }

    #[test]
    fn an_image_is_built_for_most_of_the_linux_nodes() {
        let node = |os, architecture| {
            Arc::new(
                json!({ "metadata": { "labels": { "kubernetes.io/os": os, "kubernetes.io/arch": architecture } } }),
            )
        };
        let mut nodes = vec![node("windows", "amd64"); 3];
        assert_eq!(commonest_architecture(&nodes), None);
        nodes.extend([node("linux", "arm64"), node("linux", "amd64"), node("linux", "arm64")]);
        assert_eq!(commonest_architecture(&nodes), Some("arm64"));
    }
}
