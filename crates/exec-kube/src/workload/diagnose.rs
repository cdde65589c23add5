//! Gathers why an object is not ready: its conditions, its events and its pods' last lines.

use std::sync::Arc;

use futures::TryStreamExt;
use shipway_exec::{Error, Reason};
use shipway_ops::lines::TAIL;
use shipway_readiness::{Crash, Persistence, explain, unmet_conditions, verdict};
use shipway_schema::Json;

use crate::api::fields::{container_statuses, main_container, namespace, text, title, uid};
use crate::api::refusal::{LogAuthor, repeats, warning_persistence};
use crate::api::{Api, Form, Served, encoded, pod_log};

const WARNINGS_SHOWN: usize = 4;

/// Which start of a container a log is of.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Incarnation {
    Current,
    Previous,
}

pub(crate) struct Diagnoser {
    pub api: Arc<Api>,
}

impl Diagnoser {
    /// What keeps a pod from being created, or from mounting its files. Only events tell that.
    pub(super) async fn obstacle(&self, pod_owner: Option<Arc<Json>>, pods: &[Arc<Json>]) -> Option<String> {
        let is_creating = |pod: &&Arc<Json>| pod["status"]["phase"] == "Pending" && !pod["spec"]["nodeName"].is_null();
        let subject = if pods.is_empty() { pod_owner? } else { Arc::clone(pods.iter().find(is_creating)?) };
        let last = self.warnings(&subject).await.pop()?;
        (warning_persistence(&last) == Persistence::Lasting).then(|| explain(&last))
    }

    /// The error for a crash, with its log. `when` ends its message.
    pub(super) async fn crashed(&self, title: &str, pod: &Json, crash: &Crash, when: &str) -> Error {
        let incarnations = if crash.is_running {
            [Incarnation::Previous, Incarnation::Current]
        } else {
            [Incarnation::Current, Incarnation::Previous]
        };
        let mut log = Vec::new();
        // The container may have been restarted since its status was written.
        for incarnation in incarnations {
            log = self.tail(pod, &crash.container, incarnation).await;
            if !log.is_empty() {
                break;
            }
        }
        log.extend(crash.message.clone());
        let subject = if main_container(pod) == crash.container {
            title.to_owned()
        } else {
            format!("container {:?} of {title}", crash.container)
        };
        let memory = if crash.out_of_memory { " (out of memory)" } else { "" };
        Error::failed(format!("{subject} exited with code {}{memory}{when}", crash.code))
            .with_log(log)
            .because(Reason::Exited(crash.code as i32))
    }

    /// The error "`headline`: `cause`", with what else is known of the object and of one of its pods.
    pub(super) async fn unready(&self, headline: &str, cause: &str, object: &Json, pods: &[Arc<Json>]) -> Error {
        let pod = pods.iter().find(|pod| !verdict(pod).is_ready()).or(pods.first());
        let mut log = reports(object, &self.warnings(object).await, cause);
        if let Some(pod) = pod {
            if uid(pod) != uid(object) {
                log.extend(reports(pod, &self.warnings(pod).await, cause));
            }
            let unready = container_statuses(pod).find(|status| status["ready"] != true);
            let container = unready.map_or(main_container(pod), |status| text(status, "/name"));
            log.extend(self.tail(pod, container, Incarnation::Current).await);
        }
        Error { log, ..Error::failed(format!("{headline}: {cause}")) }
    }

    /// The last warnings about an object. A user who may not read events goes without.
    async fn warnings(&self, object: &Json) -> Vec<Json> {
        let selector = encoded(&format!("involvedObject.uid={},type=Warning", uid(object)));
        let path = format!("{}?fieldSelector={selector}", Served::known("Event").collection(namespace(object)));
        let mut events = self.api.list(&path, Form::Whole).await.unwrap_or_default();
        events.sort_by(|one, other| text(one, "/lastTimestamp").cmp(text(other, "/lastTimestamp")));
        events.split_off(events.len().saturating_sub(WARNINGS_SHOWN))
    }

    async fn tail(&self, pod: &Json, container: &str, incarnation: Incarnation) -> Vec<String> {
        let query = format!("tailLines={TAIL}&previous={}", incarnation == Incarnation::Previous);
        let Ok(log) = pod_log(&self.api, pod, container, &query).await else { return Vec::new() };
        let mut lines: Vec<String> = log.try_collect().await.unwrap_or_default();
        lines.retain(|line| LogAuthor::of(line) == LogAuthor::Container);
        lines
    }
}

/// A line for each unmet condition and warning of `subject` that adds something to `cause`.
fn reports(subject: &Json, warnings: &[Json], cause: &str) -> Vec<String> {
    let mut lines = Vec::new();
    for condition in unmet_conditions(subject) {
        // A pod's `Ready` says the same as its `ContainersReady`.
        if condition.name != "ContainersReady" && !repeats(&condition.explanation, cause) {
            lines.push(format!("{}={} {}", condition.name, condition.status, condition.explanation));
        }
    }
    for warning in warnings.iter().map(explain) {
        if !repeats(&warning, cause) {
            lines.push(format!("event {warning}"));
        }
    }
    lines.dedup();
    lines.iter().map(|line| format!("{}: {line}", title(subject))).collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_diagnosis_says_each_thing_once() {
        let unmet =
            |name, reason, message| json!({ "type": name, "status": "False", "reason": reason, "message": message });
        let conditions =
            [unmet("PodScheduled", "Unschedulable", "no room"), unmet("ContainersReady", "Unready", "web")];
        let pod = json!({ "kind": "Pod", "metadata": { "name": "web-0" }, "status": { "conditions": conditions } });
        let warning = |reason, message| json!({ "reason": reason, "message": message });
        let warnings = [warning("FailedScheduling", "no room"), warning("Evicted", "full"), warning("Evicted", "full")];
        assert_eq!(reports(&pod, &warnings, "Unschedulable: no room"), ["Pod web-0: event Evicted: full"]);
    }
}
