//! What a workload's pods tell that its status does not.
//!
//! A status counts a pod as ready between two crashes, and a StatefulSet's also while the pod is being deleted.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use shipway_exec::Result;
use shipway_readiness::{Trouble, verdict};
use shipway_schema::Json;
use shipway_workload::crash::probation;

use crate::api::fields::{container_statuses, has_ended, is_terminating, items, kind, label_of, name, namespace, text};
use crate::api::refusal::start_persistence;
use crate::api::{ReplyExt, Served};
use crate::cluster::{MirrorView, Mirrors};
use crate::owner::ObjectOwner;

/// A workload's pods as they were listed. `None` for a user who may not list them.
pub(crate) async fn listed_pods(
    mirrors: &Mirrors,
    owner: &ObjectOwner,
    workload: &Json,
) -> Result<Option<Vec<Arc<Json>>>> {
    // The namespace may have thousands of others.
    let view = if owner.owns(&workload["spec"]["template"]) { MirrorView::Own } else { MirrorView::All };
    let mirror = mirrors.get(&Served::known("Pod"), namespace(workload), view).await;
    let mirror = mirror.unless(&[403]).cannot("list pods")?;
    Ok(mirror.map(|mirror| mirror.now().select(|pod| belongs_to(pod, workload))))
}

/// Whether it keeps pods running.
pub(crate) fn is_server(object: &Json) -> bool {
    object["apiVersion"] == "apps/v1" && matches!(kind(object), "Deployment" | "StatefulSet" | "DaemonSet")
}

pub(crate) fn belongs_to(pod: &Json, workload: &Json) -> bool {
    let owner_kind = text(pod, "/metadata/ownerReferences/0/kind");
    let owner_name = text(pod, "/metadata/ownerReferences/0/name");
    if kind(workload) != "Deployment" {
        return owner_kind == kind(workload) && owner_name == name(workload);
    }
    // A Deployment names its ReplicaSets `NAME-HASH`.
    let hash = owner_name.strip_prefix(name(workload)).and_then(|rest| rest.strip_prefix('-'));
    owner_kind == "ReplicaSet" && hash == Some(label_of(pod, "pod-template-hash"))
}

/// The state of one of a pod's regular containers, or null.
pub(crate) fn container_state<'a>(pod: &'a Json, container: &str) -> &'a Json {
    let status = items(&pod["status"]["containerStatuses"]).iter().find(|status| status["name"] == container);
    status.map_or(&Json::Null, |status| &status["state"])
}

/// What keeps a pod from starting.
pub(crate) fn trouble(pod: &Json) -> Option<Trouble> {
    shipway_readiness::trouble(pod, start_persistence)
}

/// Whether it has crashed more than once, and the kubelet is holding it back.
pub(crate) fn keeps_crashing(pod: &Json) -> bool {
    !is_terminating(pod)
        && matches!(trouble(pod), Some(Trouble::Crashed(crash)) if crash.count > 1 && !crash.is_running)
}

fn since(start: &Json, end: Timestamp) -> Option<Duration> {
    let start = start.as_str()?.parse().ok()?;
    Some(end.duration_since(start).try_into().unwrap_or_default())
}

/// How long a container had run when it last ended.
fn last_uptime(status: &Json) -> Option<Duration> {
    let endings = [&status["state"]["terminated"], &status["lastState"]["terminated"]];
    let ended = endings.into_iter().find(|ended| !ended.is_null())?;
    since(&ended["startedAt"], text(ended, "/finishedAt").parse().ok()?)
}

/// How long a container must stay up for the way in which it last ended.
fn probation_of(status: &Json) -> Duration {
    // These times are cut to the second.
    last_uptime(status).map(|uptime| probation(uptime + Duration::from_secs(1))).unwrap_or_default()
}

/// How long the successor of a pod that keeps crashing must stay up.
pub(super) fn probation_after(pod: &Json) -> Duration {
    container_statuses(pod).filter(|status| status["restartCount"] != 0).map(probation_of).max().unwrap_or_default()
}

/// Why the `pods` of a workload whose status is ready do not bear that out. Each must have run for `min_uptime`.
pub(super) fn why_unready(workload: &Json, pods: &[Arc<Json>], min_uptime: Duration, now: Timestamp) -> Option<String> {
    let ready: Vec<_> = pods.iter().filter(|pod| !has_ended(pod) && verdict(pod).is_ready()).collect();
    let wanted = workload["spec"]["replicas"].as_u64().or(workload["status"]["desiredNumberScheduled"].as_u64());
    if let Some(wanted) = wanted
        && wanted > ready.len() as u64
    {
        return Some(format!("{} of {wanted} pods are ready", ready.len()));
    }
    let is_on_probation = |status: &Json| {
        let uptime = since(&status["state"]["running"]["startedAt"], now);
        uptime.is_some_and(|uptime| uptime < probation_of(status).max(min_uptime))
    };
    let mut containers = ready.iter().flat_map(|pod| container_statuses(pod));
    containers.any(is_on_probation).then(|| "it has crashed, and must stay up".into())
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
        let container = json!({
            "state": { "running": { "startedAt": at(running_since) } },
            "lastState": { "terminated": ended },
        });
        let status = json!({
            "phase": "Running",
            "conditions": [{ "type": "Ready", "status": "True" }],
            "containerStatuses": [container],
        });
        json!({ "apiVersion": "v1", "kind": "Pod", "status": status })
    }

    #[test]
    fn a_ready_pod_counts_once_it_has_outlived_its_last_crash_and_until_it_is_deleted() {
        let why = |pod: Json, now| {
            why_unready(&json!({ "spec": { "replicas": 1 } }), &[pod.into()], Duration::ZERO, at(now).parse().unwrap())
        };
        assert_eq!(why(pod(None, 10), 10), None);
        assert!(why(pod(Some((0, 5)), 10), 16).is_some());
        assert_eq!(why(pod(Some((0, 5)), 10), 21), None);
        assert_eq!(why(pod(Some((0, 50)), 51), 52), None);
        let mut terminating = pod(None, 0);
        terminating["metadata"]["deletionTimestamp"] = at(9).into();
        assert_eq!(why(terminating, 10).as_deref(), Some("0 of 1 pods are ready"));
    }

    #[test]
    fn a_pod_does_not_belong_to_a_deployment_whose_name_only_starts_its_own() {
        let pod = json!({
            "metadata": {
                "labels": { "pod-template-hash": "7d9" },
                "ownerReferences": [{ "kind": "ReplicaSet", "name": "web-admin-7d9" }],
            },
        });
        let deployment = |name| json!({ "kind": "Deployment", "metadata": { "name": name } });
        assert!(belongs_to(&pod, &deployment("web-admin")));
        assert!(!belongs_to(&pod, &deployment("web")));
    }
}
