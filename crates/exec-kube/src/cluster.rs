//! One deployment in one cluster: what its executors share.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use serde_json::json;
use shipway_exec::{Connection, Result};
use shipway_schema::{Deployment, Digest, Json, OpId};
use tokio::sync::OnceCell;

use crate::api::{Api, Failure, Reply, ReplyExt, encoded, text, uid};
use crate::holdings::ClaimOwners;
use crate::kinds::Served;
use crate::mirror::{Mirror, View};
use crate::verdict::Verdict;

pub(crate) mod label {
    pub use shipway_schema::labels::{DEPLOYMENT, NAME};

    /// What an object is for, where that is not plain from its kind.
    pub const ROLE: &str = "shipway.dev/role";
    /// Tells deployments of one name in several namespaces apart, on what they make outside their own.
    pub const HOME: &str = "shipway.dev/home";
    /// On the pod of a service that has a volume.
    pub const HAS_DATA: &str = "shipway.dev/has-data";
    /// On the pods that stand in while a Deployment is deleted and made again.
    pub const STAND_IN: &str = "shipway.dev/stand-in";
}

pub(crate) mod annotation {
    pub const OP: &str = "shipway.dev/op";
    /// A keyed digest of the object as it was applied.
    pub const DIGEST: &str = "shipway.dev/digest";
    /// On a namespace that was there before the deployment, and so outlives it.
    pub const ADOPTED: &str = "shipway.dev/adopted";
    /// On a workload that was stopped for its successor: how many replicas it had.
    pub const STOPPED: &str = "shipway.dev/stopped-replicas";
    /// In milliseconds: the timeout that a Job was started with.
    pub const TIMEOUT: &str = "shipway.dev/timeout";
    pub const HOLDER: &str = "shipway.dev/holder";
}

pub(crate) mod role {
    pub const SERVICE: &str = "service";
    pub const JOB: &str = "job";
    pub const STEP: &str = "step";
    /// A ConfigMap or Secret that is named from its content, and swept once nothing uses it.
    pub const CONTENT: &str = "content";
    pub const STATE: &str = "state";
    pub const LOCK: &str = "lock";
}

pub(crate) fn label_of<'a>(object: &'a Json, key: &str) -> &'a str {
    object["metadata"]["labels"][key].as_str().unwrap_or_default()
}

pub(crate) fn annotation_of<'a>(object: &'a Json, key: &str) -> &'a str {
    object["metadata"]["annotations"][key].as_str().unwrap_or_default()
}

/// The op that made an object.
pub(crate) fn op_of(object: &Json) -> OpId {
    annotation_of(object, annotation::OP).into()
}

/// Whose objects they are.
#[derive(Clone)]
pub(crate) struct Owner {
    pub deployment: Deployment,
    /// The namespace that holds the state.
    pub home: String,
}

impl Owner {
    pub fn new(connection: &Connection) -> Self {
        let deployment = connection.deployment.clone();
        Self { home: connection.place.namespace.clone().unwrap_or_else(|| deployment.default_namespace()), deployment }
    }

    /// The labels of all that it makes, and `more`.
    pub fn labels(&self, more: &[(&str, &str)]) -> Json {
        let own = self.deployment.labels().into_iter().chain([(label::HOME, self.home.clone())]);
        own.chain(more.iter().map(|(key, value)| (*key, (*value).to_owned()))).collect()
    }

    pub fn owns(&self, object: &Json) -> bool {
        label_of(object, label::DEPLOYMENT) == self.deployment.id() && label_of(object, label::HOME) == self.home
    }

    /// The query for what it owns, with more terms of a label selector after a comma.
    pub fn query(&self, more: &str) -> String {
        format!(
            "?labelSelector={}",
            encoded(&format!("{}={},{}={}{more}", label::DEPLOYMENT, self.deployment.id(), label::HOME, self.home))
        )
    }

    /// The start of an object of one of the kinds that Shipway itself uses.
    pub fn object(&self, kind: &str, name: &str, labels: &[(&str, &str)]) -> Json {
        json!({ "apiVersion": Served::known(kind).api_version, "kind": kind, "metadata": { "name": name, "labels": self.labels(labels) } })
    }

    /// The name of one of Shipway's own objects. State is found by it: never change this.
    pub fn own_name(&self, what: &str) -> String {
        format!("shipway.{}.{}.{what}", self.deployment.stack, self.deployment.environment)
    }
}

/// Values that are fetched once, by whoever asks first.
pub(crate) struct Memo<K, V>(Mutex<HashMap<K, Arc<OnceCell<V>>>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    pub async fn get<F: Future<Output = V>>(&self, key: K, fetch: impl FnOnce() -> F) -> V {
        let cell = Arc::clone(self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(key).or_default());
        cell.get_or_init(fetch).await.clone()
    }

    pub fn forget(&self, is_stale: impl Fn(&K) -> bool) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).retain(|key, _| !is_stale(key));
    }
}

pub(crate) struct Cluster {
    pub api: Api,
    pub owner: Owner,
    /// Whether it holds the state.
    pub is_main: bool,
    pub groups: Memo<String, Reply<Arc<Vec<Served>>>>,
    pub mirrors: Memo<(Served, String, View), Reply<Arc<Mirror>>>,
    /// By an object's digest and its live version.
    pub verdicts: Memo<(Digest, String), Result<Verdict>>,
    pub objections: Memo<Digest, Option<Failure>>,
    /// What this run has applied, by path. A mirror may not have seen it yet.
    pub applied: Mutex<HashMap<String, Arc<Json>>>,
    /// By path: other tools' workloads as they were before this run adopted them.
    pub adopted: Mutex<HashMap<String, Arc<Json>>>,
    /// By namespace.
    pub claim_owners: Memo<String, Result<Option<Arc<ClaimOwners>>>>,
    has_looked_again: AtomicBool,
    version: OnceCell<Json>,
    identity: OnceCell<String>,
    pub scales_up: OnceCell<bool>,
}

impl Cluster {
    pub fn new(api: Api, owner: Owner, is_main: bool) -> Self {
        let (groups, mirrors, verdicts, objections, applied, version, identity, scales_up) = Default::default();
        let (adopted, claim_owners, has_looked_again) = Default::default();
        Self {
            api,
            owner,
            is_main,
            adopted,
            claim_owners,
            has_looked_again,
            groups,
            mirrors,
            verdicts,
            objections,
            applied,
            version,
            identity,
            scales_up,
        }
    }

    pub fn forget_all(&self) {
        self.groups.forget(|_| true);
        self.verdicts.forget(|_| true);
        self.claim_owners.forget(|_| true);
        self.forget_objects();
        self.has_looked_again.store(false, Ordering::Relaxed);
    }

    /// Makes the next lists fresh ones, once for all who ask at the end of a run.
    pub fn look_again(&self) {
        if !self.has_looked_again.swap(true, Ordering::Relaxed) {
            self.forget_objects();
        }
    }

    fn forget_objects(&self) {
        self.mirrors.forget(|_| true);
        self.applied.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }

    pub async fn version(&self) -> Result<&Json> {
        self.version
            .get_or_try_init(async || self.api.get("/version").await)
            .await
            .cannot("ask the cluster for its version")
    }

    /// Whether it is Kubernetes 1.`minor` or newer.
    pub async fn is_at_least(&self, minor: u32) -> Result<bool> {
        Ok(text(self.version().await?, "/minor").trim_end_matches('+').parse().is_ok_and(|own: u32| own >= minor))
    }

    /// The UID of `kube-system`. One who may not read that knows the cluster by its address and certificate.
    pub async fn identity(&self) -> Result<&str> {
        let ask = async || {
            let system =
                self.api.get("/api/v1/namespaces/kube-system").await.unless(&[403, 404]).map_err(|failure| {
                    let error =
                        failure.cannot(format!("reach the cluster {} at {}", self.api.context, self.api.server));
                    if error.hint.is_some() {
                        error
                    } else {
                        error.hint(format!("try `kubectl --context {} version`", self.api.context))
                    }
                })?;
            Ok(system.map_or_else(|| self.api.fingerprint.short(32).to_owned(), |system| uid(&system).to_owned()))
        };
        self.identity.get_or_try_init(ask).await.map(String::as_str)
    }
}
