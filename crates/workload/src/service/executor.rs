//! The executor of `ensure-service`, over a target's driver.

use async_trait::async_trait;
use shipway_exec::{Error, Executor, Outputs, Preview, Result, Run};
use shipway_schema::spec::{ServiceSpec, op_type};

use super::preview::{Observation, Recorded, decide};
use super::rollout::{Rollout, roll_out};
use crate::check;

/// Runs services in one target.
#[async_trait]
pub trait ServiceDriver: Send + Sync + 'static {
    /// Refuses what the target cannot run, and holds the rest against what the target has. It writes nothing.
    async fn observe(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<Observation>;

    async fn rollout<'a>(&'a self, spec: &'a ServiceSpec, run: &'a Run<'a>) -> Result<Box<dyn Rollout + 'a>>;

    /// Waits for the replicas that no rollout of this run has seen ready.
    async fn confirm(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<()>;

    /// Looks at it afresh at the end of a run, and fails if it has broken since it was ready.
    async fn recheck(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<()>;

    async fn remove(&self, run: &Run<'_>) -> Result<()>;
}

pub struct EnsureService<D>(pub D);

pub fn title(spec: &ServiceSpec) -> String {
    format!("service {:?}", spec.workload.name.as_str())
}

/// An error that shows a part of the log says where the rest is.
fn with_log_hint(error: Error, spec: &ServiceSpec) -> Error {
    if error.log.is_empty() || error.hint.is_some() {
        return error;
    }
    error.hint(format!("shipway logs {}", spec.workload.name))
}

#[async_trait]
impl<D: ServiceDriver> Executor for EnsureService<D> {
    type Spec = ServiceSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_SERVICE;

    async fn preview(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<Preview> {
        check::service(spec, run)?;
        Ok(decide(self.0.observe(spec, run).await?, Recorded::of(run)))
    }

    async fn execute(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<Outputs> {
        let mut rollout = self.0.rollout(spec, run).await?;
        roll_out(rollout.as_mut()).await.map_err(|error| with_log_hint(error, spec))
    }

    async fn ready(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<()> {
        self.0.confirm(spec, run).await.map_err(|error| with_log_hint(error, spec))
    }

    async fn recheck(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<()> {
        self.0.recheck(spec, run).await.map_err(|error| with_log_hint(error, spec))
    }

    async fn delete(&self, _: &ServiceSpec, run: &Run<'_>) -> Result<()> {
        self.0.remove(run).await
    }
}
