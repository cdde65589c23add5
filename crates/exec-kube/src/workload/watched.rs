//! An object and its pods, as the watches have them.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::select_all;
use shipway_exec::Result;
use shipway_readiness::verdict;
use shipway_schema::Json;
use tokio::sync::watch;

use super::pods::{belongs_to, trouble};
use crate::api::fields::{annotation_of, is_observed, is_terminating, kind, label_of, name, namespace, text, uid};
use crate::api::{ReplyExt, Served, cannot};
use crate::cluster::{Mirror, MirrorView, Mirrors, ObjectIndex};

/// How long to wait for a change before deadlines and uptimes are looked at again.
const TICK: Duration = Duration::from_millis(500);
const DEPLOYMENT_REVISION: &str = "deployment.kubernetes.io/revision";
const POD_REVISION: &str = "controller-revision-hash";

pub(crate) struct WatchedObject {
    /// As it was applied or listed. An older copy in a mirror does not count.
    live: Arc<Json>,
    objects: Feed,
    /// For a kind that makes pods.
    pods: Option<Feed>,
    /// For a Deployment.
    replica_sets: Option<Feed>,
}

struct Feed {
    index: watch::Receiver<ObjectIndex>,
    /// A mirror's watch ends when it is dropped.
    _mirror: Arc<Mirror>,
}

impl Feed {
    fn of(mirror: Arc<Mirror>) -> Self {
        Self { index: mirror.follow(), _mirror: mirror }
    }
}

impl WatchedObject {
    pub async fn start(mirrors: &Mirrors, served: &Served, live: Arc<Json>) -> Result<Self> {
        let within = namespace(&live);
        let (objects, pods, replica_sets) = tokio::try_join!(
            mirror(mirrors, served, within, MirrorView::Own),
            mirror_if(served.makes_pods(), mirrors, "Pod", within),
            mirror_if(served.has_pods() && served.kind == "Deployment", mirrors, "ReplicaSet", within),
        )?;
        Ok(Self {
            live,
            objects: Feed::of(objects),
            pods: pods.map(Feed::of),
            replica_sets: replica_sets.map(Feed::of),
        })
    }

    /// Ends when anything has changed, or after a while.
    pub async fn changed(&mut self) -> Result<()> {
        let mut feeds: Vec<_> =
            [&mut self.objects].into_iter().chain(&mut self.pods).chain(&mut self.replica_sets).collect();
        let changes: Vec<_> = feeds.iter_mut().map(|feed| feed.index.changed().boxed()).collect();
        drop(tokio::time::timeout(TICK, select_all(changes)).await);
        match feeds.iter().find_map(|feed| feed.index.borrow().failure.clone()) {
            Some(failure) => Err(cannot(format!("watch {}", name(&self.live)), &failure)),
            None => Ok(()),
        }
    }

    /// The mirror's copy of this very object.
    fn listed(&self) -> Option<Arc<Json>> {
        let seen = self.objects.index.borrow().get(namespace(&self.live), name(&self.live));
        seen.filter(|seen| uid(seen) == uid(&self.live))
    }

    pub(super) fn is_listed(&self) -> bool {
        self.listed().is_some()
    }

    /// The newest that is known of it.
    pub fn object(&self) -> Arc<Json> {
        let generation = |object: &Json| object["metadata"]["generation"].as_i64();
        match self.listed() {
            Some(seen) if generation(&seen) >= generation(&self.live) => seen,
            _ => Arc::clone(&self.live),
        }
    }

    /// What makes the pods: the object itself, or a Deployment's newest ReplicaSet.
    pub(super) fn pod_owner(&self, object: &Arc<Json>) -> Option<Arc<Json>> {
        let Some(sets) = &self.replica_sets else { return Some(Arc::clone(object)) };
        if !is_observed(object) {
            return None;
        }
        let revision = annotation_of(object, DEPLOYMENT_REVISION);
        let sets = sets.index.borrow().owned_by(uid(object));
        sets.into_iter().find(|set| annotation_of(set, DEPLOYMENT_REVISION) == revision)
    }

    /// Those of every version, and those that are terminating.
    pub(super) fn all_pods(&self, object: &Json) -> Vec<Arc<Json>> {
        let Some(pods) = &self.pods else { return Vec::new() };
        pods.index.borrow().select(|pod| belongs_to(pod, object))
    }

    /// Those of its current version. For a pod, that is the pod itself.
    pub(super) fn new_pods(&self, object: &Arc<Json>) -> Vec<Arc<Json>> {
        if kind(object) == "Pod" {
            return vec![Arc::clone(object)];
        }
        let Some(owner) = self.pod_owner(object) else { return Vec::new() };
        let mut pods = self.pods_owned_by(&owner);
        pods.retain(|pod| !is_terminating(pod) && is_current(pod, object));
        pods
    }

    /// A StatefulSet replaces no pod that is not ready, so one of a broken revision would block the one that mends it.
    pub(super) fn stuck_pods(&self, object: &Json) -> Vec<Arc<Json>> {
        if !rolls_all_pods(object) || !is_observed(object) {
            return Vec::new();
        }
        let mut pods = self.pods_owned_by(object);
        pods.retain(|pod| is_stuck(pod, object));
        pods
    }

    fn pods_owned_by(&self, owner: &Json) -> Vec<Arc<Json>> {
        self.pods.as_ref().map(|pods| pods.index.borrow().owned_by(uid(owner))).unwrap_or_default()
    }
}

async fn mirror(mirrors: &Mirrors, served: &Served, namespace: &str, view: MirrorView) -> Result<Arc<Mirror>> {
    mirrors.get(served, namespace, view).await.cannot(format!("list {}", served.plural))
}

/// It has all of the namespace, since what a controller makes may lack the deployment's labels.
async fn mirror_if(is_needed: bool, mirrors: &Mirrors, kind: &str, namespace: &str) -> Result<Option<Arc<Mirror>>> {
    if !is_needed {
        return Ok(None);
    }
    mirror(mirrors, &Served::known(kind), namespace, MirrorView::All).await.map(Some)
}

/// A StatefulSet and a DaemonSet own the pods of all their versions, and tell them apart by a label.
fn is_current(pod: &Json, workload: &Json) -> bool {
    match kind(workload) {
        "StatefulSet" => {
            is_observed(workload) && label_of(pod, POD_REVISION) == text(workload, "/status/updateRevision")
        }
        "DaemonSet" => {
            let generation = annotation_of(workload, "deprecated.daemonset.template.generation");
            label_of(pod, "pod-template-generation") == generation
        }
        _ => true,
    }
}

fn rolls_all_pods(object: &Json) -> bool {
    let strategy = &object["spec"]["updateStrategy"];
    let partition = strategy["rollingUpdate"]["partition"].as_i64().unwrap_or_default();
    kind(object) == "StatefulSet" && strategy["type"] != "OnDelete" && partition == 0
}

fn is_stuck(pod: &Json, set: &Json) -> bool {
    let revision = label_of(pod, POD_REVISION);
    if is_terminating(pod) || revision == text(set, "/status/updateRevision") || verdict(pod).is_ready() {
        return false;
    }
    // A pod of the revision that last worked may only be starting.
    revision != text(set, "/status/currentRevision") || trouble(pod).is_some()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_unready_pod_is_stuck_if_its_revision_is_neither_the_new_one_nor_the_last_that_worked() {
        let set = json!({ "status": { "currentRevision": "worked", "updateRevision": "new" } });
        let is_stuck = |revision| {
            let pod =
                json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "labels": { POD_REVISION: revision } } });
            is_stuck(&pod, &set)
        };
        assert_eq!(["worked", "broken", "new"].map(is_stuck), [false, true, false]);
    }
}
