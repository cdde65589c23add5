//! Deploys to Kubernetes: services, jobs and providers' steps as workloads, and any manifests as they are.

mod adoption;
mod api;
mod apply;
mod backend;
mod client;
mod cluster;
mod completion;
mod config;
mod diagnose;
mod handover;
mod holdings;
mod image;
mod inspect;
mod job;
mod kinds;
mod lock;
mod mirror;
mod namespace;
mod object;
mod patch;
mod pod;
mod pods;
mod render;
mod rollout;
mod service;
mod state;
mod step;
mod sweep;
mod verdict;
mod volume;
mod wait;
mod workloads;

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use shipway_exec::{Backend, Connection, Rendered, Result, Target};
use shipway_ops::Builder;
use shipway_schema::{Deployment, Json, Plan, Secret};

pub use api::has_kubeconfig;

/// The target `kube`.
pub struct KubeTarget {
    builder: Arc<dyn Builder>,
}

impl KubeTarget {
    pub fn new(builder: impl Builder + 'static) -> Self {
        Self { builder: Arc::new(builder) }
    }
}

#[async_trait]
impl Target for KubeTarget {
    fn name(&self) -> &'static str {
        "kube"
    }

    fn container_schema(&self) -> Json {
        patch::container_schema()
    }

    fn volume_schema(&self) -> Json {
        patch::object_schema()
    }

    async fn connect(&self, connection: Connection) -> Result<Arc<dyn Backend>> {
        Ok(Arc::new(backend::Kube::connect(connection, Arc::clone(&self.builder)).await?))
    }

    async fn list(&self, connection: &Connection) -> Result<Vec<(Deployment, Option<String>)>> {
        state::deployments(connection).await
    }

    fn render(
        &self,
        connection: &Connection,
        plan: &Plan,
        secrets: Option<&BTreeMap<String, Option<Secret>>>,
    ) -> Result<Rendered> {
        render::render(connection, plan, secrets)
    }
}
