//! Stores a runtime config.

use std::sync::Arc;

use async_trait::async_trait;
use shipway_exec::{Executor, Preview, Result, Run};
use shipway_ops::RuntimeConfig;
use shipway_schema::spec::{RuntimeConfigSpec, op_type, output};
use shipway_schema::{Output, Outputs};

use crate::make::{config_reference, runtime_config};
use crate::objects::{Applier, Differ, Wanted};
use crate::owner::ObjectOwner;
use crate::parts::Parts;

/// An old config is swept once no pod or ReplicaSet uses it, so this needs no `delete`.
pub(crate) struct EnsureRuntimeConfig {
    owner: Arc<ObjectOwner>,
    differ: Arc<Differ>,
    applier: Arc<Applier>,
}

impl EnsureRuntimeConfig {
    pub fn new(parts: &Parts) -> Self {
        Self { owner: parts.owner.clone(), differ: parts.differ.clone(), applier: parts.applier.clone() }
    }

    fn wanted(&self, spec: &RuntimeConfigSpec, config: &RuntimeConfig, run: &Run<'_>) -> Wanted {
        Wanted::at_home(&self.owner, runtime_config(&self.owner, &spec.name, config), run)
    }
}

fn outputs(config: &RuntimeConfig, mut marks: Outputs) -> Outputs {
    marks.insert(output::NAME.into(), Output::plain(config_reference(config)));
    marks
}

#[async_trait]
impl Executor for EnsureRuntimeConfig {
    type Spec = RuntimeConfigSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_RUNTIME_CONFIG;

    async fn preview(&self, spec: &RuntimeConfigSpec, run: &Run<'_>) -> Result<Preview> {
        let config = RuntimeConfig::new(spec, run);
        if !run.is_certain() {
            return Ok(config.preview(false, run));
        }
        let summary = self.differ.summarize(&[self.wanted(spec, &config, run)], run).await?;
        Ok(config.preview(!summary.is_changed, run).outputs(outputs(&config, summary.marks)))
    }

    async fn execute(&self, spec: &RuntimeConfigSpec, run: &Run<'_>) -> Result<Outputs> {
        let config = RuntimeConfig::new(spec, run);
        let marks = self.applier.ensure_all(&[self.wanted(spec, &config, run)], run).await?;
        Ok(outputs(&config, marks))
    }
}
