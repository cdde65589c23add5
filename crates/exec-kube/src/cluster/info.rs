//! Facts about a cluster that hold for a whole run. Each is asked once.

use std::sync::Arc;

use futures::future::join_all;
use shipway_exec::{Error, Result};
use shipway_schema::Json;
use tokio::sync::OnceCell;

use crate::api::fields::{text, uid};
use crate::api::{Api, ApiFailure, ReplyExt, cannot};

/// What is there only in a cluster that has an autoscaler for its nodes.
const AUTOSCALER_PATHS: [&str; 3] =
    ["/api/v1/namespaces/kube-system/configmaps/cluster-autoscaler-status", "/apis/karpenter.sh", "/apis/auto.gke.io"];

pub(crate) struct ClusterInfo {
    api: Arc<Api>,
    version: OnceCell<Json>,
    identity: OnceCell<String>,
    adds_nodes: OnceCell<bool>,
}

impl ClusterInfo {
    pub fn new(api: Arc<Api>) -> Self {
        Self { api, version: OnceCell::new(), identity: OnceCell::new(), adds_nodes: OnceCell::new() }
    }

    /// The kubeconfig's name for it.
    pub fn context(&self) -> &str {
        &self.api.context
    }

    async fn version(&self) -> Result<&Json> {
        let ask = async || self.api.get("/version").await;
        self.version.get_or_try_init(ask).await.cannot("ask the cluster for its version")
    }

    /// Whether it is Kubernetes 1.`minor` or newer.
    pub async fn is_at_least(&self, minor: u32) -> Result<bool> {
        let own = text(self.version().await?, "/minor").trim_end_matches('+');
        Ok(own.parse().is_ok_and(|own: u32| own >= minor))
    }

    /// That of the API server, such as `linux/amd64`.
    pub async fn platform(&self) -> Result<&str> {
        Ok(text(self.version().await?, "/platform"))
    }

    /// The UID of `kube-system`. A user who may not read that knows the cluster by its address and certificate.
    pub async fn identity(&self) -> Result<&str> {
        let ask = async || match self.api.get("/api/v1/namespaces/kube-system").await.unless(&[403, 404]) {
            Ok(Some(system)) => Ok(uid(&system).to_owned()),
            Ok(None) => Ok(self.api.fingerprint.short(32).to_owned()),
            Err(failure) => Err(self.unreachable(&failure)),
        };
        self.identity.get_or_try_init(ask).await.map(String::as_str)
    }

    fn unreachable(&self, failure: &ApiFailure) -> Error {
        let error = cannot(format!("reach the cluster {} at {}", self.api.context, self.api.server), failure);
        if error.hint.is_some() {
            return error;
        }
        error.hint(format!("try `kubectl --context {} version`", self.api.context))
    }

    /// Whether the cluster adds nodes for pods that have no room, so that such a pod is worth waiting for.
    pub async fn adds_nodes(&self) -> bool {
        let ask = async || join_all(AUTOSCALER_PATHS.map(|path| self.api.get(path))).await.iter().any(Result::is_ok);
        *self.adds_nodes.get_or_init(ask).await
    }
}
