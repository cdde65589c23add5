use serde_json::{Value as Json, json};

use super::*;

fn of(api_version: &str, kind: &str, spec: Json, status: Json) -> &'static str {
    let object = json!({
        "apiVersion": api_version,
        "kind": kind,
        "metadata": { "generation": 2 },
        "spec": spec,
        "status": status,
    });
    match verdict(&object) {
        Verdict::Ready => "ready",
        Verdict::Pending(_) => "pending",
        Verdict::Failed(_) => "failed",
    }
}

fn with(name: &str, status: &str, reason: &str) -> Json {
    json!({ "observedGeneration": 2, "conditions": [{ "type": name, "status": status, "reason": reason }] })
}

#[test]
fn what_is_paused_or_suspended_is_not_ready_for_that() {
    let paused = |all, new| {
        let status = json!({
            "observedGeneration": 2,
            "replicas": all,
            "updatedReplicas": new,
            "readyReplicas": 1,
            "availableReplicas": 1,
        });
        of("apps/v1", "Deployment", json!({ "paused": true }), status)
    };
    assert_eq!([paused(1, 0), paused(2, 1), paused(1, 1)], ["failed", "failed", "ready"]);
    assert_eq!(of("batch/v1", "Job", json!({ "suspend": true }), json!({})), "pending");
}

#[test]
fn rollout_is_ready_only_when_its_new_pods_are() {
    let deployment = |seen, all, new, ready| {
        let status = json!({
            "observedGeneration": seen,
            "replicas": all,
            "updatedReplicas": new,
            "readyReplicas": ready,
            "availableReplicas": ready,
        });
        of("apps/v1", "Deployment", json!({ "replicas": 2 }), status)
    };
    assert_eq!(deployment(2, 2, 2, 2), "ready");
    assert_eq!(
        [deployment(1, 2, 2, 2), deployment(2, 2, 0, 2), deployment(2, 4, 2, 2), deployment(2, 2, 2, 1)],
        ["pending"; 4]
    );
    assert_eq!(of("apps/v1", "Deployment", json!({ "replicas": 0 }), json!({})), "pending");
    assert_eq!(
        of("apps/v1", "Deployment", json!({}), with("Progressing", "False", "ProgressDeadlineExceeded")),
        "failed"
    );

    let set = |strategy, new| {
        let status = json!({ "observedGeneration": 2, "replicas": 3, "readyReplicas": 3, "updatedReplicas": new });
        of("apps/v1", "StatefulSet", json!({ "replicas": 3, "updateStrategy": strategy }), status)
    };
    assert_eq!([set(json!({}), 2), set(json!({}), 3)], ["pending", "ready"]);
    assert_eq!(
        [set(json!({ "rollingUpdate": { "partition": 1 } }), 2), set(json!({ "type": "OnDelete" }), 0)],
        ["ready"; 2]
    );
}

#[test]
fn job_must_complete_and_a_failed_pod_fails() {
    let job = |status| of("batch/v1", "Job", json!({}), status);
    assert_eq!(
        [job(json!({ "active": 1 })), job(with("Complete", "True", "")), job(with("Failed", "True", ""))],
        ["pending", "ready", "failed"]
    );
    assert_eq!(
        ["Running", "Succeeded", "Failed"].map(|phase| of("v1", "Pod", json!({}), json!({ "phase": phase }))),
        ["pending", "ready", "failed"]
    );
}

#[test]
fn custom_kinds_go_by_their_conditions() {
    let custom = |status| of("example.com/v1", "Deployment", json!({}), status);
    assert_eq!([custom(Json::Null), custom(with("Ready", "True", ""))], ["ready"; 2]);
    let stale = json!({ "conditions": [{ "type": "Ready", "status": "True", "observedGeneration": 1 }] });
    assert_eq!(
        [custom(with("Ready", "False", "")), custom(with("Reconciling", "True", "")), custom(stale)],
        ["pending"; 3]
    );
    assert_eq!(custom(with("Stalled", "True", "")), "failed");
}

#[test]
fn only_a_lasting_pull_failure_is_hopeless() {
    let status = json!({ "state": { "waiting": { "reason": "ErrImagePull", "message": "no" } } });
    let pod = json!({ "status": { "containerStatuses": [status] } });
    assert_eq!(trouble(&pod, |_, _| Persistence::Lasting), Some(Trouble::Hopeless("ErrImagePull: no".into())));
    assert_eq!(trouble(&pod, |_, _| Persistence::Transient), None);
}

#[test]
fn a_pod_that_waits_at_a_scheduling_gate_is_not_unschedulable() {
    let unscheduled = |reason| {
        let pod = json!({ "status": with("PodScheduled", "False", reason) });
        trouble(&pod, |_, _| Persistence::Lasting)
    };
    assert_eq!(unscheduled("Unschedulable"), Some(Trouble::Unschedulable("Unschedulable".into())));
    assert_eq!(unscheduled("SchedulingGated"), None);
}

#[test]
fn clean_exit_is_a_crash_only_where_the_container_must_last() {
    let exited = |policy| {
        let status = json!({ "name": "a", "restartCount": 1, "state": { "terminated": { "exitCode": 0 } } });
        let pod = json!({ "spec": { "restartPolicy": policy }, "status": { "containerStatuses": [status] } });
        trouble(&pod, |_, _| Persistence::Lasting)
    };
    assert!(matches!(exited("Always"), Some(Trouble::Crashed(Crash { count: 2, code: 0, .. }))));
    assert_eq!(exited("Never"), None);
}
