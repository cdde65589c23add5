//! Executors by op type, for each site.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use shipway_schema::{Kind, Op, OpType, Outputs, Site};
use shipway_state::Retention;

use crate::spec::read_spec;
use crate::{Error, Executor, Inside, Preview, Result, Run};

/// The executors of one site.
#[derive(Default, Clone)]
pub struct Registry(BTreeMap<&'static str, Arc<dyn AnyExecutor>>);

impl Registry {
    /// Takes the place of an executor that serves the same type.
    pub fn register<E: Executor>(&mut self, executor: E) -> &mut Self {
        self.0.insert(E::OP_TYPE, Arc::new(executor));
        self
    }

    /// Registers all of `other`'s executors.
    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    pub fn op_types(&self) -> impl Iterator<Item = (String, OpType)> {
        self.0.iter().map(|(name, executor)| ((*name).to_owned(), executor.op_type()))
    }
}

/// The executors of each site, and their way into the deployment.
#[derive(Default, Clone)]
pub struct Sites {
    registries: BTreeMap<Site, Registry>,
    inside: Option<Arc<dyn Inside>>,
}

impl Sites {
    /// Without `inside`, no provider's step can run in a container.
    pub fn new(inside: Arc<dyn Inside>) -> Self {
        Self { registries: BTreeMap::new(), inside: Some(inside) }
    }

    pub fn at(&mut self, site: Site) -> &mut Registry {
        self.registries.entry(site).or_default()
    }

    pub async fn observe(&self) -> Result<()> {
        let executors = self.registries.values().flat_map(|registry| registry.0.values());
        futures::future::try_join_all(executors.map(|executor| executor.observe())).await?;
        Ok(())
    }

    pub(crate) fn inside(&self) -> Option<&dyn Inside> {
        self.inside.as_deref()
    }

    pub(crate) fn executor(&self, op: &Op) -> Result<&dyn AnyExecutor> {
        let registry = self.registries.get(&op.site);
        if let Some(executor) = registry.and_then(|registry| registry.0.get(op.op_type.as_str())) {
            return Ok(executor.as_ref());
        }
        let known: Vec<_> = registry.into_iter().flat_map(|registry| registry.0.keys().copied()).collect();
        Err(Error::refused(format!("{} has the op type {:?}, which no executor here serves", op.id, op.op_type))
            .hint(format!("the registered types are: {}", known.join(", "))))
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

#[async_trait]
impl<E: Executor> AnyExecutor for E {
    fn op_type(&self) -> OpType {
        OpType { is_contained: E::STAYS_INSIDE, ..OpType::of::<E::Spec>(E::OUTPUTS) }
    }

    fn retention(&self, run: &Run<'_>) -> Result<Retention> {
        Ok(Executor::retention(self, &read_spec(run)?))
    }

    async fn observe(&self) -> Result<()> {
        Executor::observe(self).await
    }

    async fn preview(&self, run: &Run<'_>) -> Result<Preview> {
        let preview = Executor::preview(self, &read_spec(run)?, run).await;
        // No line of progress stands before a plan's error to say whose it is.
        let op = run.op();
        let is_users = op.id.own_kind() == Some(Kind::Ops);
        let name_op =
            |error: Error| if is_users { error.note(format!("This is about {}.", op.description)) } else { error };
        run.unless_folder_was_missed(preview.map_err(name_op))
    }

    async fn execute(&self, run: &Run<'_>) -> Result<Outputs> {
        run.unless_folder_was_missed(Executor::execute(self, &read_spec(run)?, run).await)
    }

    async fn ready(&self, run: &Run<'_>) -> Result<()> {
        run.unless_folder_was_missed(Executor::ready(self, &read_spec(run)?, run).await)
    }

    async fn recheck(&self, run: &Run<'_>) -> Result<()> {
        run.unless_folder_was_missed(Executor::recheck(self, &read_spec(run)?, run).await)
    }

    async fn has_succeeded(&self, run: &Run<'_>) -> Result<bool> {
        run.unless_folder_was_missed(Executor::has_succeeded(self, &read_spec(run)?, run).await)
    }

    async fn delete(&self, run: &Run<'_>) -> Result<()> {
        run.unless_folder_was_missed(Executor::delete(self, &read_spec(run)?, run).await)
    }
}
