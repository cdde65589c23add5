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
mod inside;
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
mod sweep;
mod verdict;
mod volume;
mod wait;
mod workloads;

use std::sync::Arc;

use async_trait::async_trait;
use shipway_exec::{Backend, Connection, Rendered, Result, Target};
use shipway_ops::Builder;
use shipway_schema::{Capabilities, ContainedKeys, Deployment, Json, Plan, RequiredSetting, SecretValues};

pub use api::has_kubeconfig;

/// The target `kube`.
pub struct KubeTarget {
    builder: Arc<dyn Builder>,
}

impl KubeTarget {
    pub const NAME: &'static str = "kube";

    pub fn new(builder: impl Builder + 'static) -> Self {
        Self { builder: Arc::new(builder) }
    }
}

#[async_trait]
impl Target for KubeTarget {
    fn name(&self) -> &'static str {
        Self::NAME
    }

    fn capabilities(&self) -> Capabilities {
        Capabilities {
            noun: Some("a cluster"),
            applies_objects: true,
            renders: true,
            // The current context is whichever was used last, so an environment that went by it could land in any cluster.
            required_settings: &[RequiredSetting {
                key: "context",
                hint: "add context: NAME; `kubectl config get-contexts` lists them",
            }],
            // A patch reaches no further than the cluster's own admission rules allow, and never this machine.
            contained_keys: ContainedKeys::All,
            ..Capabilities::default()
        }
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

    fn render(&self, connection: &Connection, plan: &Plan, secrets: Option<&SecretValues>) -> Result<Rendered> {
        render::render(connection, plan, secrets)
    }
}
