//! Stores a runtime config as a ConfigMap, or as a Secret if it holds one.

use std::sync::Arc;

use async_trait::async_trait;
use shipway_exec::{Executor, Preview, Result, Run};
use shipway_ops::RuntimeConfig;
use shipway_schema::spec::{RuntimeConfigSpec, op_type, output};
use shipway_schema::{Output, Outputs};

use crate::cluster::Cluster;
use crate::verdict::Wanted;
use crate::workloads::runtime_config;

/// An old config is swept once no pod or ReplicaSet uses it, so this needs no `delete`.
pub(crate) struct EnsureRuntimeConfig(pub Arc<Cluster>);

impl EnsureRuntimeConfig {
    fn wanted(&self, spec: &RuntimeConfigSpec, config: &RuntimeConfig, run: &Run<'_>) -> ([Wanted; 1], Outputs) {
        let (object, name) = runtime_config(&self.0.owner, &spec.name, config);
        ([Wanted::at_home(&self.0.owner, object, run)], [(output::NAME.into(), Output::plain(name))].into())
    }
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
        let (wanted, name) = self.wanted(spec, &config, run);
        let survey = self.0.survey(&wanted, run).await?;
        Ok(config.preview(!survey.is_changed, run).outputs(survey.marks.into_iter().chain(name).collect()))
    }

    async fn execute(&self, spec: &RuntimeConfigSpec, run: &Run<'_>) -> Result<Outputs> {
        let (wanted, name) = self.wanted(spec, &RuntimeConfig::new(spec, run), run);
        Ok(self.0.ensure_all(&wanted, run).await?.into_iter().chain(name).collect())
    }
}
