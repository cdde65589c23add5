//! Builds an image that is missing. Its tag is the build's identity, so any machine can tell that it is there.

use std::sync::Arc;

use async_trait::async_trait;
use shipway_exec::{Executor, Preview, Result, Run};
use shipway_schema::spec::{BuildSpec, op_type};
use shipway_schema::{Action, Outputs};

use crate::engine::info::EngineInfo;
use crate::image::builder::{Destination, ImageBuilder};
use crate::image::local::{LocalImages, outputs};
use crate::names::Names;

/// An old image is swept once nothing uses it, so this needs no `delete`.
pub(crate) struct BuildImage {
    pub builder: ImageBuilder,
    pub images: Arc<LocalImages>,
    pub info: Arc<EngineInfo>,
    pub names: Arc<Names>,
}

struct BuildName {
    tag: String,
    identity: String,
}

impl BuildImage {
    fn name(&self, spec: &BuildSpec) -> BuildName {
        let identity = spec.identity(self.info.architecture());
        let tag = self.names.image(&format!("build/{}", spec.name), identity.short(12));
        BuildName { tag, identity: identity.to_string() }
    }
}

#[async_trait]
impl Executor for BuildImage {
    type Spec = BuildSpec;
    const OP_TYPE: &'static str = op_type::BUILD_IMAGE;

    async fn preview(&self, spec: &BuildSpec, run: &Run<'_>) -> Result<Preview> {
        if let Some(pinned) = &spec.pinned {
            return self.images.preview_pinned(pinned).await;
        }
        let name = self.name(spec);
        let preview = if self.images.find(&name.tag).await?.is_some() {
            Preview::new(Action::None)
        } else if !run.was_deployed() {
            Preview::new(Action::Create)
        } else if run.differences().is_empty() {
            Preview::new(Action::Update).details(["its image was removed"])
        } else {
            Preview::new(Action::Update).details(["its files changed"])
        };
        Ok(preview.outputs(outputs(&name.tag, &name.identity)))
    }

    async fn execute(&self, spec: &BuildSpec, run: &Run<'_>) -> Result<Outputs> {
        let name = self.name(spec);
        self.builder.build(spec, &name.tag, Destination::Here { labels: self.names.owner_labels() }, run).await?;
        Ok(outputs(&name.tag, &name.identity))
    }
}
