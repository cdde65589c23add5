//! The rule for each kind. Some built-in kinds have their own, and all others go by their conditions.

use serde_json::Value as Json;

use crate::conditions::{condition, conditions, explain};
use crate::verdict::Verdict;

const UNSEEN: &str = "its controller has not seen the change";

/// A number of pods in a workload's status.
#[derive(Clone, Copy)]
struct Counter {
    field: &'static str,
    /// What the counted pods are, for a message.
    adjective: &'static str,
}

const UPDATED: Counter = Counter { field: "updatedReplicas", adjective: "new" };
const READY: Counter = Counter { field: "readyReplicas", adjective: "ready" };
const AVAILABLE: Counter = Counter { field: "availableReplicas", adjective: "available" };

pub fn verdict(object: &Json) -> Verdict {
    if !object["metadata"]["deletionTimestamp"].is_null() {
        return Verdict::pending("it is being deleted");
    }
    if is_stale(&object["status"], object) {
        return Verdict::pending(UNSEEN);
    }
    built_in(object).unwrap_or_else(|| by_conditions(object))
}

/// Whether a status or a condition describes an earlier generation of `object`.
fn is_stale(report: &Json, object: &Json) -> bool {
    let observed = report["observedGeneration"].as_i64();
    let current = object["metadata"]["generation"].as_i64();
    observed.zip(current).is_some_and(|(observed, current)| observed < current)
}

fn built_in(object: &Json) -> Option<Verdict> {
    let group = object["apiVersion"].as_str()?.rsplit_once('/').map_or("", |(group, _)| group);
    Some(match (group, object["kind"].as_str()?) {
        ("apps", "Deployment") => deployment(object),
        ("apps", "ReplicaSet") | ("", "ReplicationController") => {
            by_counters(object, replicas(object), &[READY, AVAILABLE])
        }
        ("apps", "StatefulSet") => stateful_set(object),
        ("apps", "DaemonSet") => daemon_set(object),
        ("batch", "Job") => job(object),
        ("", "Pod") => pod(object),
        ("", "PersistentVolumeClaim") => claim(object),
        ("", "Service") if lacks_address(object) => Verdict::pending("it has no address"),
        ("apiextensions.k8s.io", "CustomResourceDefinition") => definition(object),
        ("apiregistration.k8s.io", "APIService") => ready_once(object, "Available", "it is not available"),
        _ => return None,
    })
}

fn by_conditions(object: &Json) -> Verdict {
    let is_decisive = |condition: &Json| condition["type"] == "Ready" || condition["type"] == "Stalled";
    if conditions(object).any(|condition| is_decisive(condition) && is_stale(condition, object)) {
        return Verdict::pending(UNSEEN);
    }
    if let Some(stalled) = condition(object, "Stalled", "True") {
        return Verdict::Failed(explain(stalled));
    }
    let unready = condition(object, "Ready", "False")
        .or_else(|| condition(object, "Ready", "Unknown"))
        .or_else(|| condition(object, "Reconciling", "True"));
    match unready {
        Some(unready) => Verdict::Pending(explain(unready)),
        None => Verdict::Ready,
    }
}

fn count(workload: &Json, field: &str) -> i64 {
    workload["status"][field].as_i64().unwrap_or_default()
}

fn replicas(workload: &Json) -> i64 {
    workload["spec"]["replicas"].as_i64().unwrap_or(1)
}

fn is_observed(workload: &Json) -> bool {
    !workload["status"]["observedGeneration"].is_null()
}

fn updates_on_delete(workload: &Json) -> bool {
    workload["spec"]["updateStrategy"]["type"] == "OnDelete"
}

/// Ready once each counter has reached `wanted`, and no other pod is left.
fn by_counters(workload: &Json, wanted: i64, counters: &[Counter]) -> Verdict {
    if !is_observed(workload) {
        return Verdict::pending("its controller has not seen it");
    }
    for counter in counters {
        let reached = count(workload, counter.field);
        if reached < wanted {
            return Verdict::Pending(format!("{reached} of {wanted} pods are {}", counter.adjective));
        }
    }
    let all = count(workload, "replicas");
    if all > wanted {
        return Verdict::Pending(format!("{} old pods are still serving", all - wanted));
    }
    Verdict::Ready
}

fn deployment(object: &Json) -> Verdict {
    let wanted = replicas(object);
    let updated = count(object, UPDATED.field);
    let has_yet_to_roll = count(object, "replicas") > updated || (updated == 0 && wanted > 0);
    if object["spec"]["paused"] == true && is_observed(object) && has_yet_to_roll {
        return Verdict::failed("its rollout is paused");
    }
    if let Some(progress) = condition(object, "Progressing", "False")
        && progress["reason"] == "ProgressDeadlineExceeded"
    {
        return Verdict::Failed(explain(progress));
    }
    by_counters(object, wanted, &[UPDATED, READY, AVAILABLE])
}

fn stateful_set(object: &Json) -> Verdict {
    let must_stay_up = object["spec"]["minReadySeconds"].as_i64() > Some(0);
    let counters: &[Counter] = if must_stay_up { &[READY, AVAILABLE] } else { &[READY] };
    let counted = by_counters(object, replicas(object), counters);
    if !counted.is_ready() || updates_on_delete(object) {
        return counted;
    }
    let held_back = object["spec"]["updateStrategy"]["rollingUpdate"]["partition"].as_i64().unwrap_or_default();
    let to_update = replicas(object) - held_back;
    let updated = count(object, UPDATED.field);
    if updated < to_update {
        return Verdict::Pending(format!("{updated} of {to_update} pods are new"));
    }
    Verdict::Ready
}

fn daemon_set(object: &Json) -> Verdict {
    let updated = Counter { field: "updatedNumberScheduled", ..UPDATED };
    let ready = Counter { field: "numberReady", ..READY };
    let available = Counter { field: "numberAvailable", ..AVAILABLE };
    let wanted = count(object, "desiredNumberScheduled");
    if updates_on_delete(object) {
        by_counters(object, wanted, &[ready, available])
    } else {
        by_counters(object, wanted, &[updated, ready, available])
    }
}

fn job(object: &Json) -> Verdict {
    let met = |name| condition(object, name, "True");
    if let Some(failed) = met("Failed").or_else(|| met("FailureTarget")) {
        Verdict::Failed(explain(failed))
    } else if met("Complete").is_some() || met("SuccessCriteriaMet").is_some() {
        Verdict::Ready
    } else if object["spec"]["suspend"] == true {
        Verdict::pending("it is suspended")
    } else {
        Verdict::pending("it has not completed")
    }
}

fn pod(object: &Json) -> Verdict {
    let status = &object["status"];
    match status["phase"].as_str() {
        Some("Succeeded") => Verdict::Ready,
        Some("Failed") if status["reason"].is_null() => Verdict::failed("it failed"),
        Some("Failed") => Verdict::Failed(explain(status)),
        _ => ready_once(object, "Ready", "its containers are not ready"),
    }
}

fn claim(object: &Json) -> Verdict {
    match object["status"]["phase"].as_str() {
        Some("Bound") => Verdict::Ready,
        Some("Lost") => Verdict::failed("its volume is lost"),
        _ => Verdict::pending("it is not bound"),
    }
}

fn lacks_address(service: &Json) -> bool {
    let spec = &service["spec"];
    spec["type"] == "LoadBalancer" && spec["clusterIP"].as_str().is_none_or(str::is_empty)
}

fn definition(object: &Json) -> Verdict {
    match condition(object, "NamesAccepted", "False") {
        Some(conflict) => Verdict::Failed(explain(conflict)),
        None => ready_once(object, "Established", "it is not established"),
    }
}

/// Ready once the condition `name` is `True`.
fn ready_once(object: &Json, name: &str, until_then: &str) -> Verdict {
    if condition(object, name, "True").is_some() { Verdict::Ready } else { Verdict::pending(until_then) }
}
