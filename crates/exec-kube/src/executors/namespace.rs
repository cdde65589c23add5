//! The ops that come to a namespace.

use std::sync::Arc;

use async_trait::async_trait;
use shipway_exec::{Executor, Preview, Result, Run};
use shipway_schema::manifest::NamespaceSpec;
use shipway_schema::spec::{NetworkSpec, op_type};
use shipway_schema::{Action, Outputs};

use crate::objects::Namespaces;
use crate::parts::Parts;

/// The deployment's own namespace, which is all the network that its pods need, is made with the lock.
pub(crate) struct EnsureNetwork;

#[async_trait]
impl Executor for EnsureNetwork {
    type Spec = NetworkSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_NETWORK;

    async fn preview(&self, _: &NetworkSpec, _: &Run<'_>) -> Result<Preview> {
        Ok(Preview::new(Action::None))
    }

    async fn execute(&self, _: &NetworkSpec, _: &Run<'_>) -> Result<Outputs> {
        Ok(Outputs::new())
    }
}

pub(crate) struct EnsureNamespace {
    namespaces: Arc<Namespaces>,
}

impl EnsureNamespace {
    pub fn new(parts: &Parts) -> Self {
        Self { namespaces: parts.namespaces.clone() }
    }
}

#[async_trait]
impl Executor for EnsureNamespace {
    type Spec = NamespaceSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_NAMESPACE;

    async fn preview(&self, spec: &NamespaceSpec, _: &Run<'_>) -> Result<Preview> {
        let is_missing = self.namespaces.is_missing(&spec.name).await;
        Ok(Preview::new(if is_missing { Action::Create } else { Action::None }))
    }

    async fn execute(&self, spec: &NamespaceSpec, _: &Run<'_>) -> Result<Outputs> {
        self.namespaces.ensure(&spec.name).await?;
        Ok(Outputs::new())
    }

    async fn delete(&self, spec: &NamespaceSpec, _: &Run<'_>) -> Result<()> {
        self.namespaces.remove_unless_home(&spec.name).await?;
        Ok(())
    }
}
