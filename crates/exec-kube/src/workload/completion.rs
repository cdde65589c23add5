//! Follows a Job or a step's pod to its end, and shows its log as it runs.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::future::FusedFuture;
use futures::{FutureExt, StreamExt};
use shipway_exec::Run;
use shipway_ops::lines::Tail;
use shipway_readiness::{Verdict, verdict};
use shipway_schema::Json;
use shipway_workload::Completion;

use super::pods::container_state;
use super::wait::{Unready, Wait, Waiter};
use super::watched::WatchedObject;
use crate::api::{Api, Served, pod_log};
use crate::cluster::Mirrors;

/// How long the rest of a log may take to arrive once its container has succeeded.
const LOG_DELAY: Duration = Duration::from_secs(2);

pub(crate) struct Followed<'a> {
    pub served: &'a Served,
    pub live: Arc<Json>,
    /// The one whose log is shown.
    pub container: &'a str,
    pub title: &'a str,
    pub timeout: Duration,
    pub show: &'a (dyn Fn(&str) + Sync),
}

pub(crate) struct LogFollower {
    pub api: Arc<Api>,
    pub mirrors: Arc<Mirrors>,
    pub waiter: Arc<Waiter>,
}

impl LogFollower {
    pub async fn complete(&self, followed: Followed<'_>, run: &Run<'_>) -> Completion {
        let mut tail = Tail::default();
        let ended = run.interruptible(self.follow(&followed, &mut tail, run).map(Ok)).await;
        match ended.unwrap_or_else(|interrupted| Err(interrupted.into())) {
            Ok(()) => Completion::Succeeded(tail.lines()),
            Err(Unready::Failed(error)) => Completion::Failed(error),
            Err(Unready::Overdue(error)) => Completion::Overdue(error),
            Err(Unready::Unobserved(error)) => Completion::Unobserved(error),
        }
    }

    async fn follow(&self, followed: &Followed<'_>, tail: &mut Tail, run: &Run<'_>) -> Result<(), Unready> {
        let Followed { served, container, title, timeout, .. } = *followed;
        let watched = WatchedObject::start(&self.mirrors, served, Arc::clone(&followed.live)).await?;
        let mut showing = pin!(self.show_log(followed, watched, tail).fuse());
        let judge = |object: &Json| has_completed(served, object, container);
        let wait = Wait { timeout, judge: &judge, ..Wait::new(served, Arc::clone(&followed.live), title, run) };
        let mut waiting = pin!(self.waiter.wait(wait, run));
        loop {
            tokio::select! {
                ended = &mut waiting => break drop(ended?),
                _ = &mut showing, if !showing.is_terminated() => {}
            }
        }
        if !showing.is_terminated() {
            drop(tokio::time::timeout(LOG_DELAY, showing).await);
        }
        Ok(())
    }

    /// It gives up quietly, since a log that cannot be read is no failure of the program.
    async fn show_log(&self, followed: &Followed<'_>, mut watched: WatchedObject, tail: &mut Tail) {
        let has_started = |pod: &Arc<Json>| {
            let state = container_state(pod, followed.container);
            !state["running"].is_null() || !state["terminated"].is_null()
        };
        let pod = loop {
            if let Some(pod) = watched.new_pods(&watched.object()).into_iter().find(has_started) {
                break pod;
            }
            if watched.changed().await.is_err() {
                return;
            }
        };
        let Ok(lines) = pod_log(&self.api, &pod, followed.container, "follow=true").await else { return };
        let mut lines = pin!(lines);
        while let Some(Ok(line)) = lines.next().await {
            (followed.show)(&line);
            tail.push(line);
        }
    }
}

/// A step is over when its own container is, since another holds its result and keeps the pod running.
fn has_completed(served: &Served, object: &Json, container: &str) -> Verdict {
    match container_state(object, container)["terminated"]["exitCode"].as_i64() {
        Some(0) => Verdict::Ready,
        Some(code) => Verdict::Failed(format!("it exited with code {code}")),
        None if served.kind == "Pod" && object["status"]["phase"] != "Failed" => Verdict::pending("running"),
        None => match verdict(object) {
            Verdict::Pending(_) if object["spec"]["suspend"] != true => Verdict::pending("running"),
            other => other,
        },
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_step_is_over_when_its_own_container_is() {
        let judged = |state| {
            let status = json!({
                "phase": "Running",
                "conditions": [{ "type": "Ready", "status": "True" }],
                "containerStatuses": [
                    { "name": "holder", "state": { "running": {} } },
                    { "name": "step", "state": state },
                ],
            });
            has_completed(
                &Served::known("Pod"),
                &json!({ "apiVersion": "v1", "kind": "Pod", "status": status }),
                "step",
            )
        };
        assert_eq!(judged(json!({ "running": {} })), Verdict::pending("running"));
        assert_eq!(judged(json!({ "terminated": { "exitCode": 0 } })), Verdict::Ready);
        assert_eq!(judged(json!({ "terminated": { "exitCode": 3 } })), Verdict::failed("it exited with code 3"));
    }
}
