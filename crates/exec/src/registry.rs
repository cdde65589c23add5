//! Executors by op type, for each site.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use shipway_schema::spec::OpType;
use shipway_schema::{Op, Outputs, Retention, Site};

use crate::{Error, Executor, Preview, Result, Run};

/// The executors of one site.
#[derive(Default, Clone)]
pub struct Registry(BTreeMap<&'static str, Arc<dyn AnyExecutor>>);

impl Registry {
    pub fn register<E: Executor>(&mut self, executor: E) -> &mut Self {
        self.0.insert(E::OP_TYPE, Arc::new(executor));
        self
    }

    /// Adds all of `other`'s executors, in the place of those that serve the same types.
    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    pub fn op_types(&self) -> impl Iterator<Item = (String, OpType)> {
        self.0.iter().map(|(name, executor)| ((*name).to_owned(), executor.op_type()))
    }
}

#[derive(Default, Clone)]
pub struct Sites(BTreeMap<Site, Registry>);

impl Sites {
    pub fn at(&mut self, site: Site) -> &mut Registry {
        self.0.entry(site).or_default()
    }

    pub async fn observe(&self) -> Result<()> {
        let executors = self.0.values().flat_map(|registry| registry.0.values());
        futures::future::try_join_all(executors.map(|executor| executor.observe())).await.map(drop)
    }

    pub(crate) fn executor(&self, op: &Op) -> Result<&dyn AnyExecutor> {
        let registry = self.0.get(&op.site);
        registry.and_then(|registry| registry.0.get(op.op_type.as_str())).map(Arc::as_ref).ok_or_else(|| {
            let known: Vec<_> = registry.into_iter().flat_map(|registry| registry.0.keys().copied()).collect();
            Error::refused(format!("{} has the op type {:?}, which no executor here serves", op.id, op.op_type))
                .hint(format!("the registered types are: {}", known.join(", ")))
        })
    }
}

/// An executor that takes its spec from the run, as JSON.
#[async_trait]
pub(crate) trait AnyExecutor: Send + Sync {
    fn op_type(&self) -> OpType;
    fn retention(&self, run: &Run<'_>) -> Result<Retention>;
    async fn observe(&self) -> Result<()>;
    async fn preview(&self, run: &Run<'_>) -> Result<Preview>;
    async fn execute(&self, run: &Run<'_>) -> Result<Outputs>;
    async fn ready(&self, run: &Run<'_>) -> Result<()>;
    async fn recheck(&self, run: &Run<'_>) -> Result<()>;
    async fn has_succeeded(&self, run: &Run<'_>) -> Result<bool>;
    async fn delete(&self, run: &Run<'_>) -> Result<()>;
}

fn spec<E: Executor>(run: &Run<'_>) -> Result<E::Spec> {
    let refuse = |error| Error::refused(format!("the spec of {} is not one for {}: {error}", run.op().id, E::OP_TYPE));
    E::Spec::deserialize(run.spec()).map_err(refuse)
}

#[async_trait]
impl<E: Executor> AnyExecutor for E {
    fn op_type(&self) -> OpType {
        OpType::of::<E::Spec>(E::OUTPUTS)
    }

    fn retention(&self, run: &Run<'_>) -> Result<Retention> {
        Ok(Executor::retention(self, &spec::<E>(run)?))
    }

    async fn observe(&self) -> Result<()> {
        Executor::observe(self).await
    }

    async fn preview(&self, run: &Run<'_>) -> Result<Preview> {
        Executor::preview(self, &spec::<E>(run)?, run).await
    }

    async fn execute(&self, run: &Run<'_>) -> Result<Outputs> {
        Executor::execute(self, &spec::<E>(run)?, run).await
    }

    async fn ready(&self, run: &Run<'_>) -> Result<()> {
        Executor::ready(self, &spec::<E>(run)?, run).await
    }

    async fn recheck(&self, run: &Run<'_>) -> Result<()> {
        Executor::recheck(self, &spec::<E>(run)?, run).await
    }

    async fn has_succeeded(&self, run: &Run<'_>) -> Result<bool> {
        Executor::has_succeeded(self, &spec::<E>(run)?, run).await
    }

    async fn delete(&self, run: &Run<'_>) -> Result<()> {
        Executor::delete(self, &spec::<E>(run)?, run).await
    }
}
