//! Waits on watches until an object is ready, and ends early when its pods show that it will not be.

use std::pin::pin;
use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use futures::future::{FusedFuture, select_all, try_join_all};
use futures::{FutureExt, StreamExt};
use shipway_exec::{Error, Result, Run};
use shipway_ops::lines::Tail;
use shipway_readiness::{Trouble, Verdict as Readiness, trouble};
use shipway_schema::Json;
use tokio::sync::watch;

use crate::api::{ReplyExt, is_leaving, items, name, text, uid};
use crate::cluster::{Cluster, annotation_of, label_of};
use crate::kinds::Served;
use crate::mirror::{self, View};

/// How long trouble that may pass must last to count as one failed try.
const GRACE: Duration = Duration::from_secs(2);
/// kube-proxy rests for a second between its updates, each of which takes a while itself.
const ROUTING_DELAY: Duration = Duration::from_millis(1500);

/// Whether traffic to a ready object goes by routes that nodes have to learn. An operator's `Ready` may stand for pods.
pub(crate) fn is_routed(served: &Served, object: &Json) -> bool {
    served.api_version == "apps/v1"
        || ["Service", "ReplicationController"].contains(&served.kind.as_str())
        || items(&object["status"]["conditions"]).iter().any(|it| it["type"] == "Ready" && it["status"] == "True")
}

/// Until nodes learn of pods that have become ready, their Service refuses, or leads to the old ones. No object tells
/// when they have.
pub(crate) async fn await_routes(run: &Run<'_>) -> Result<()> {
    run.release_slot();
    run.interruptible(tokio::time::sleep(ROUTING_DELAY).map(Ok)).await
}

pub(crate) struct Wait<'a> {
    pub served: &'a Served,
    /// As it was applied or listed. An older copy in a mirror does not count.
    pub live: Arc<Json>,
    pub title: &'a str,
    pub timeout: Duration,
    pub judge: &'a (dyn Fn(&Json) -> Readiness + Sync),
}

/// An object and its new pods, as the watches have them.
pub(crate) struct Watched {
    live: Arc<Json>,
    feeds: Vec<watch::Receiver<mirror::Objects>>,
}

impl Watched {
    pub fn object(&self) -> Arc<Json> {
        let generation = |object: &Json| object["metadata"]["generation"].as_i64();
        let seen = self.feeds[0].borrow().get(text(&self.live, "/metadata/namespace"), name(&self.live));
        seen.filter(|seen| uid(seen) == uid(&self.live) && generation(seen) >= generation(&self.live))
            .unwrap_or_else(|| Arc::clone(&self.live))
    }

    /// What makes the pods: the object itself, or a Deployment's newest ReplicaSet.
    pub fn maker(&self, object: &Arc<Json>) -> Option<Arc<Json>> {
        const REVISION: &str = "deployment.kubernetes.io/revision";
        let Some(sets) = self.feeds.get(2) else { return Some(Arc::clone(object)) };
        let is_seen = object["status"]["observedGeneration"] == object["metadata"]["generation"];
        sets.borrow()
            .owned_by(uid(object))
            .into_iter()
            .find(|set| is_seen && annotation_of(set, REVISION) == annotation_of(object, REVISION))
    }

    pub fn pods(&self, object: &Arc<Json>) -> Vec<Arc<Json>> {
        let Some((pods, maker)) = self.feeds.get(1).zip(self.maker(object)) else {
            return Vec::from_iter((object["kind"] == "Pod").then(|| Arc::clone(object)));
        };
        let is_new = |pod: &Json| match text(object, "/kind") {
            "StatefulSet" => {
                label_of(pod, "controller-revision-hash") == text(object, "/status/updateRevision")
                    && object["status"]["observedGeneration"] == object["metadata"]["generation"]
            }
            "DaemonSet" => {
                label_of(pod, "pod-template-generation")
                    == annotation_of(object, "deprecated.daemonset.template.generation")
            }
            _ => true,
        };
        pods.borrow().owned_by(uid(&maker)).into_iter().filter(|pod| !is_leaving(pod) && is_new(pod)).collect()
    }

    /// A StatefulSet replaces no pod that is not ready, so one of a broken revision would block the one that mends it.
    fn stuck_pods(&self, object: &Json) -> Vec<Arc<Json>> {
        let (strategy, status) = (&object["spec"]["updateStrategy"], &object["status"]);
        let rolls = object["kind"] == "StatefulSet"
            && strategy["type"] != "OnDelete"
            && strategy["rollingUpdate"]["partition"].as_i64().unwrap_or_default() == 0;
        let Some(pods) =
            self.feeds.get(1).filter(|_| rolls && status["observedGeneration"] == object["metadata"]["generation"])
        else {
            return Vec::new();
        };
        let is_stuck = |pod: &Arc<Json>| {
            !is_leaving(pod)
                && trouble(pod).is_some()
                && label_of(pod, "controller-revision-hash") != text(status, "/updateRevision")
        };
        pods.borrow().owned_by(uid(object)).into_iter().filter(is_stuck).collect()
    }

    /// Ends when anything has changed, or after a while.
    pub async fn changed(&mut self) -> Result<()> {
        let any = select_all(self.feeds.iter_mut().map(|feed| feed.changed().boxed()).collect::<Vec<_>>());
        drop(tokio::time::timeout(GRACE / 4, any).await);
        self.feeds
            .iter()
            .find_map(|feed| feed.borrow().failure.clone())
            .map_or(Ok(()), |failure| Err(failure.cannot(format!("watch {}", name(&self.live)))))
    }
}

impl Cluster {
    /// The deployment's object as this run has applied it, or else as it was listed.
    pub async fn latest(&self, served: &Served, namespace: &str, name: &str) -> Result<Option<Arc<Json>>> {
        let applied =
            self.applied.lock().unwrap_or_else(PoisonError::into_inner).get(&served.path(namespace, name)).cloned();
        if applied.is_some() { Ok(applied) } else { self.find(served, namespace, name, View::Own).await }
    }

    pub async fn watch(&self, served: &Served, live: Arc<Json>) -> Result<Watched> {
        let mut wanted = vec![(served.clone(), View::Own)];
        wanted.extend((served.has_pods() && served.kind != "Pod").then(|| (Served::known("Pod"), View::All)));
        wanted.extend(
            (served.has_pods() && served.kind == "Deployment").then(|| (Served::known("ReplicaSet"), View::All)),
        );
        let follow = async |(served, view): &(Served, View)| {
            self.mirror(served, text(&live, "/metadata/namespace"), *view)
                .await
                .map(|mirror| mirror.follow())
                .cannot(format!("list {}", served.plural))
        };
        let feeds = try_join_all(wanted.iter().map(follow).collect::<Vec<_>>()).await?;
        Ok(Watched { live, feeds })
    }

    pub async fn await_ready(&self, served: &Served, live: Arc<Json>, title: &str, run: &Run<'_>) -> Result<()> {
        self.wait(Wait { served, live, title, timeout: run.timeout(), judge: &shipway_readiness::verdict }, run)
            .await
            .map(drop)
    }

    /// Gives the object as it was when it was ready.
    pub async fn wait(&self, wait: Wait<'_>, run: &Run<'_>) -> Result<Arc<Json>> {
        let Wait { served, live, title, timeout, judge } = wait;
        if judge(&live) == Readiness::Ready {
            return Ok(live);
        }
        run.release_slot();
        let (deadline, mut watched) = (Instant::now() + timeout, self.watch(served, live).await?);
        let (mut tries, mut crashes, mut told, mut calm_since) = (run.crash_watch(), 0, String::new(), Instant::now());
        loop {
            let object = watched.object();
            let (verdict, pods) = (judge(&object), watched.pods(&object));
            let trouble = pods
                .iter()
                .filter_map(|pod| Some((pod, trouble(pod)?)))
                .max_by_key(|(_, trouble)| if let Trouble::Crashed(crash) = trouble { crash.count } else { u64::MAX });
            let fail = async |message: String| Err(self.diagnose(Error::failed(message), &object, &pods).await);
            let mut why = match (verdict, &trouble) {
                (Readiness::Ready, _) => return Ok(object),
                (Readiness::Failed(_), Some((pod, Trouble::Crashed(crash)))) => {
                    return Err(self.crashed(title, pod, crash, "").await);
                }
                (Readiness::Failed(why), _) => return fail(format!("{title} failed: {why}")).await,
                (Readiness::Pending(why), _) => why,
            };
            for stuck in watched.stuck_pods(&object) {
                self.begin_delete(&Served::known("Pod"), &stuck).await?;
            }
            let mut obstacle = None;
            match trouble {
                Some((_, Trouble::Hopeless(cause))) => return fail(format!("{title} cannot start: {cause}")).await,
                // A Job's own limit says how often it may fail.
                Some((pod, Trouble::Crashed(crash)))
                    if served.kind != "Job" && pod["spec"]["restartPolicy"] == "Always" =>
                {
                    while crashes < crash.count {
                        crashes = (crashes + 1).max(crash.count - 1);
                        let error = self.crashed(title, pod, &crash, " before it was ready").await;
                        if tries.crashes() == 0 {
                            run.warn(format!("{error}; starting it again"), &error.log);
                        }
                        if !tries.try_again().await {
                            return Err(error);
                        }
                    }
                    why = format!("exited with code {}; waiting to start it again", crash.code);
                }
                Some((_, Trouble::Unschedulable(cause))) if self.may_scale_up().await => why = cause,
                Some((_, Trouble::Unschedulable(cause) | Trouble::Blocked(cause))) => obstacle = Some(cause),
                _ if !served.has_pods() => {}
                // Only events tell that a pod cannot be created, or cannot mount something.
                _ if calm_since.elapsed() > GRACE => {
                    obstacle = self.obstacle(watched.maker(&object), &pods).await;
                    calm_since = if obstacle.is_some() { calm_since } else { Instant::now() };
                }
                _ => {}
            }
            if let Some(cause) = obstacle.filter(|_| calm_since.elapsed() > GRACE) {
                if !tries.try_again().await {
                    return fail(format!("{title} cannot start: {cause}")).await;
                }
                (why, calm_since) = (cause, Instant::now());
            }
            if Instant::now() > deadline {
                let what =
                    if served.kind == "Job" || served.kind == "Pod" { "did not complete" } else { "was not ready" };
                return fail(format!("{title} {what} within {} s: {why}", timeout.as_secs_f64()))
                    .await
                    .map_err(|error: Error| error.hint("if it is only slow, raise its `timeout`"));
            }
            if why != told {
                run.progress(&why);
                told = why;
            }
            watched.changed().await?;
        }
    }

    /// Shows the log of a Job's or a pod's `container` as it runs, and waits until that has succeeded. Gives its last lines.
    #[allow(clippy::too_many_arguments)]
    pub async fn complete(
        &self,
        served: &Served,
        live: Arc<Json>,
        container: &str,
        title: &str,
        timeout: Duration,
        show: &(dyn Fn(&str) + Sync),
        run: &Run<'_>,
    ) -> Result<Vec<String>> {
        let state = |pod: &Json| {
            items(&pod["status"]["containerStatuses"])
                .iter()
                .find(|status| status["name"] == container)
                .map(|status| status["state"].clone())
                .unwrap_or_default()
        };
        let judge = |object: &Json| match state(object)["terminated"]["exitCode"].as_i64() {
            Some(0) => Readiness::Ready,
            Some(code) => Readiness::Failed(format!("it exited with code {code}")),
            None if served.kind == "Pod" && object["status"]["phase"] != "Failed" => {
                Readiness::Pending("running".into())
            }
            None => match shipway_readiness::verdict(object) {
                Readiness::Pending(_) => Readiness::Pending("running".into()),
                verdict => verdict,
            },
        };
        let (mut watched, mut tail) = (self.watch(served, Arc::clone(&live)).await?, Tail::default());
        let follow = async {
            let pod = loop {
                match watched
                    .pods(&watched.object())
                    .into_iter()
                    .find(|pod| ["running", "terminated"].iter().any(|key| !state(pod)[key].is_null()))
                {
                    Some(pod) => break pod,
                    None => watched.changed().await.ok()?,
                }
            };
            let mut lines = pin!(self.log(&pod, container, "follow=true").await.ok()?);
            while let Some(Ok(line)) = lines.next().await {
                show(&line);
                tail.push(line);
            }
            Some(())
        };
        {
            let (mut follow, waiting) =
                (pin!(follow.fuse()), self.wait(Wait { served, live, title, timeout, judge: &judge }, run));
            tokio::select! { ended = waiting => ended?, _ = async { (&mut follow).await; std::future::pending::<()>().await } => return Ok(Vec::new()), };
            if !follow.is_terminated() {
                drop(tokio::time::timeout(GRACE, follow).await);
            }
        }
        Ok(tail.lines())
    }
}
