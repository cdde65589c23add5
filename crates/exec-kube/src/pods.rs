//! What a workload's pods tell that its status does not.
//!
//! A status counts a pod as ready between two crashes, and a StatefulSet's also while the pod is being deleted.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use shipway_exec::Result;
use shipway_readiness::{Trouble, Verdict as Readiness, trouble};
use shipway_schema::Json;
use shipway_workload::crash::probation;

use crate::api::{ReplyExt, encoded, is_leaving, items, name, namespace, text};
use crate::cluster::{Cluster, label_of};
use crate::kinds::Served;
use crate::mirror::View;

/// The claims that a pod's spec mounts.
pub(crate) fn claims_of(spec: &Json) -> impl Iterator<Item = &str> {
    items(&spec["volumes"]).iter().filter_map(|volume| volume["persistentVolumeClaim"]["claimName"].as_str())
}

pub(crate) fn has_ended(pod: &Json) -> bool {
    ["Succeeded", "Failed"].contains(&text(pod, "/status/phase"))
}

/// Whether it keeps pods running.
pub(crate) fn is_server(object: &Json) -> bool {
    object["apiVersion"] == "apps/v1" && ["Deployment", "StatefulSet", "DaemonSet"].contains(&text(object, "/kind"))
}

pub(crate) fn is_of(pod: &Json, workload: &Json) -> bool {
    let (kind, owner) = (text(pod, "/metadata/ownerReferences/0/kind"), text(pod, "/metadata/ownerReferences/0/name"));
    let is_its_set = || {
        owner.strip_prefix(name(workload)).and_then(|rest| rest.strip_prefix('-'))
            == Some(label_of(pod, "pod-template-hash"))
    };
    match text(workload, "/kind") {
        "Deployment" => kind == "ReplicaSet" && is_its_set(),
        own => kind == own && owner == name(workload),
    }
}

/// Whether it has crashed more than once, and the kubelet is holding it back.
pub(crate) fn keeps_crashing(pod: &Json) -> bool {
    !is_leaving(pod) && matches!(trouble(pod), Some(Trouble::Crashed(crash)) if crash.count > 1 && !crash.is_running)
}

fn statuses(pod: &Json) -> impl Iterator<Item = &Json> {
    ["initContainerStatuses", "containerStatuses"].into_iter().flat_map(|key| items(&pod["status"][key]))
}

fn since(start: &Json, end: Timestamp) -> Option<Duration> {
    Some(end.duration_since(start.as_str()?.parse().ok()?).try_into().unwrap_or_default())
}

/// How long a container must stay up for the way in which it last ended.
fn probation_of(status: &Json) -> Duration {
    let ended =
        [&status["state"]["terminated"], &status["lastState"]["terminated"]].into_iter().find(|it| !it.is_null());
    let life = ended.and_then(|ended| since(&ended["startedAt"], text(ended, "/finishedAt").parse().ok()?));
    // These times are cut to the second.
    life.map(|life| probation(life + Duration::from_secs(1))).unwrap_or_default()
}

/// How long the successor of a pod that keeps crashing must stay up.
pub(crate) fn probation_after(pod: &Json) -> Duration {
    statuses(pod).filter(|status| status["restartCount"] != 0).map(probation_of).max().unwrap_or_default()
}

/// Why the `pods` of a workload whose status is ready do not bear that out. Each must have run for `least`.
pub(crate) fn doubt(workload: &Json, pods: &[Arc<Json>], least: Duration, now: Timestamp) -> Option<String> {
    let is_ready = |pod: &&Arc<Json>| !has_ended(pod) && shipway_readiness::verdict(pod) == Readiness::Ready;
    let ready: Vec<_> = pods.iter().filter(is_ready).collect();
    let wanted = workload["spec"]["replicas"].as_u64().or(workload["status"]["desiredNumberScheduled"].as_u64());
    if let Some(wanted) = wanted.filter(|wanted| *wanted > ready.len() as u64) {
        return Some(format!("{} of {wanted} pods are ready", ready.len()));
    }
    let is_on_probation = |status: &Json| {
        since(&status["state"]["running"]["startedAt"], now)
            .is_some_and(|uptime| uptime < probation_of(status).max(least))
    };
    ready.iter().flat_map(|pod| statuses(pod)).any(is_on_probation).then(|| "it has crashed, and must stay up".into())
}

impl Cluster {
    /// A workload's pods as they were listed. `None` for a user who may not list them.
    pub async fn pods_of(&self, workload: &Json) -> Result<Option<Vec<Arc<Json>>>> {
        // The namespace may have thousands of others.
        let view = if self.owner.owns(&workload["spec"]["template"]) { View::Own } else { View::All };
        let mirror =
            self.mirror(&Served::known("Pod"), namespace(workload), view).await.unless(&[403]).cannot("list pods")?;
        Ok(mirror.map(|mirror| mirror.now().select(|pod| is_of(pod, workload))))
    }

    /// The pods that a label selector finds now.
    pub async fn pods_now(&self, namespace: &str, selector: &str) -> Result<Vec<Json>> {
        let path = format!("{}?labelSelector={}", Served::known("Pod").collection(namespace), encoded(selector));
        Ok(self.api.list(&path, false).await.cannot("list pods")?.0)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn at(second: u32) -> String {
        format!("2030-01-01T00:00:{second:02}Z")
    }

    fn pod(last_life: Option<(u32, u32)>, running_since: u32) -> Json {
        let ended = last_life.map(|(from, to)| json!({ "startedAt": at(from), "finishedAt": at(to) }));
        let container =
            json!({ "state": { "running": { "startedAt": at(running_since) } }, "lastState": { "terminated": ended } });
        let status = json!({ "phase": "Running", "conditions": [{ "type": "Ready", "status": "True" }], "containerStatuses": [container] });
        json!({ "apiVersion": "v1", "kind": "Pod", "status": status })
    }

    #[test]
    fn a_ready_pod_counts_once_it_has_outlived_its_last_crash_and_until_it_is_deleted() {
        let doubt = |pod: Json, now| {
            doubt(&json!({ "spec": { "replicas": 1 } }), &[pod.into()], Duration::ZERO, at(now).parse().unwrap())
        };
        assert_eq!(doubt(pod(None, 10), 10), None);
        assert!(doubt(pod(Some((0, 5)), 10), 16).is_some());
        assert_eq!(doubt(pod(Some((0, 5)), 10), 21), None);
        assert_eq!(doubt(pod(Some((0, 50)), 51), 52), None);
        let mut leaving = pod(None, 0);
        leaving["metadata"]["deletionTimestamp"] = at(9).into();
        assert_eq!(doubt(leaving, 10).as_deref(), Some("0 of 1 pods are ready"));
    }
}
