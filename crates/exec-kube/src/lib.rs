//! Deploys to Kubernetes: services, jobs and providers' steps as workloads, and any manifests as they are.
//!
//! The crate is in layers, each of which uses only those listed before it:
//!
//! | Module | Its job |
//! |---|---|
//! | `api` | requests to an API server, and what its refusals mean |
//! | `owner`, `memo` | a deployment's labels; a cache that ops share |
//! | `make` | specs to objects, with no cluster |
//! | `cluster` | reading: discovery, mirrors of lists, fresh reads |
//! | `objects` | comparing, applying, adopting, deleting and sweeping objects |
//! | `state` | the state's store and the lock |
//! | `workload` | waiting for pods, following Jobs, rolling out and going back |
//! | `inspect` | `status`, `logs`, `exec` and `forward` |
//! | `parts` | builds one of each of the above for a cluster |
//! | `executors` | one for each op type, which takes the parts that it needs |
//! | `backend`, `render` | what the rest of Shipway calls |

mod api;
mod backend;
mod cluster;
mod executors;
mod inspect;
mod make;
mod memo;
mod objects;
mod owner;
mod parts;
mod render;
mod state;
mod workload;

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
            // The current context is whichever was used last, so going by it could deploy to any cluster.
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
        make::container_schema()
    }

    fn volume_schema(&self) -> Json {
        make::object_schema()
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
