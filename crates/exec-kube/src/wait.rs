//! Waits on watches until an object is ready, and ends early when its pods show that it will not be.

use std::sync::{Arc, PoisonError};
use std::time::{Duration, Instant};

use futures::FutureExt;
use futures::future::{select_all, try_join_all};
use shipway_exec::{Error, Result, Run};
use shipway_readiness::{Trouble, Verdict as Readiness, trouble};
use shipway_schema::Json;
use shipway_workload::crash::survive;
use tokio::sync::watch;

use crate::api::{ReplyExt, is_leaving, items, name, text, uid};
use crate::cluster::{Cluster, annotation_of, label_of};
use crate::kinds::Served;
use crate::mirror::{self, Mirror, View};
use crate::pods::{doubt, is_of, is_server};
use crate::verdict::is_stopped_by_hand;

/// How long trouble that may pass must last to count as one failed try.
pub(crate) const GRACE: Duration = Duration::from_secs(2);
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
    /// How long a workload's pods must have run, at the least.
    pub stays_up: Duration,
    pub judge: &'a (dyn Fn(&Json) -> Readiness + Sync),
}

impl<'a> Wait<'a> {
    /// By the usual rules, and for as long as the op may wait.
    pub fn new(served: &'a Served, live: Arc<Json>, title: &'a str, run: &Run<'_>) -> Self {
        Self {
            served,
            live,
            title,
            timeout: run.timeout(),
            stays_up: Duration::ZERO,
            judge: &shipway_readiness::verdict,
        }
    }
}

/// How a wait ended without success.
pub(crate) enum Unready {
    /// The object has failed, or is gone.
    Failed(Error),
    /// It cannot start, or its time is over.
    Overdue(Error),
    /// Nothing is known of it.
    Unobserved(Error),
}

impl From<Error> for Unready {
    fn from(error: Error) -> Self {
        Self::Unobserved(error)
    }
}

impl From<Unready> for Error {
    fn from(unready: Unready) -> Self {
        let (Unready::Failed(error) | Unready::Overdue(error) | Unready::Unobserved(error)) = unready;
        error
    }
}

/// An object and its new pods, as the watches have them.
pub(crate) struct Watched {
    live: Arc<Json>,
    feeds: Vec<watch::Receiver<mirror::Objects>>,
    /// A mirror's watch ends when it is dropped.
    _mirrors: Vec<Arc<Mirror>>,
}

impl Watched {
    fn is_listed(&self) -> bool {
        let seen = self.feeds[0].borrow().get(text(&self.live, "/metadata/namespace"), name(&self.live));
        seen.is_some_and(|seen| uid(&seen) == uid(&self.live))
    }

    /// Those of every version, and those that are leaving.
    fn all_pods(&self, object: &Json) -> Vec<Arc<Json>> {
        self.feeds.get(1).map(|pods| pods.borrow().select(|pod| is_of(pod, object))).unwrap_or_default()
    }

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
                && shipway_readiness::verdict(pod) != Readiness::Ready
                && (trouble(pod).is_some()
                    || label_of(pod, "controller-revision-hash") != text(status, "/currentRevision"))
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
                .cannot(format!("list {}", served.plural))
        };
        let mirrors = try_join_all(wanted.iter().map(follow).collect::<Vec<_>>()).await?;
        Ok(Watched { live, feeds: mirrors.iter().map(|mirror| mirror.follow()).collect(), _mirrors: mirrors })
    }

    pub async fn await_ready(&self, served: &Served, live: Arc<Json>, title: &str, run: &Run<'_>) -> Result<()> {
        self.wait(Wait::new(served, live, title, run), run).await?;
        Ok(())
    }

    /// Makes sure that the workload which was applied as `wanted` still serves, at the end of a run.
    pub async fn recheck(&self, wanted: &Json, namespace: &str, title: &str, run: &Run<'_>) -> Result<()> {
        self.look_again();
        let served = Served::known(text(wanted, "/kind"));
        let broken =
            |how: &str| Error::failed(format!("{title} was ready earlier, and {how} since")).hint("run it again");
        let live = self.find(&served, namespace, name(wanted), View::Own).await?;
        let live = live.filter(|live| !is_leaving(live)).ok_or_else(|| broken("was deleted"))?;
        if is_stopped_by_hand(&live) && wanted["spec"]["replicas"] != 0 {
            return Err(broken("was scaled to 0"));
        }
        self.confirm(Wait::new(&served, live, title, run), run).await
    }

    /// For a workload that this run did not change, and that is most likely ready.
    pub async fn confirm(&self, wait: Wait<'_>, run: &Run<'_>) -> Result<()> {
        if self.is_ready(&wait).await? {
            return Ok(());
        }
        self.wait(wait, run).await?;
        await_routes(run).await
    }

    /// Whether there is nothing to wait for, by what was listed.
    pub async fn is_ready(&self, wait: &Wait<'_>) -> Result<bool> {
        if (wait.judge)(&wait.live) != Readiness::Ready {
            return Ok(false);
        }
        let pods = if is_server(&wait.live) { self.pods_of(&wait.live).await? } else { None };
        Ok(pods.is_none_or(|pods| doubt(&wait.live, &pods, wait.stays_up, self.api.now()).is_none()))
    }

    /// What someone else may have done to the object during the wait, and what its pods add to its status.
    fn second_opinion(&self, wait: &Wait<'_>, watched: &Watched, object: &Json, verdict: Readiness) -> Readiness {
        match verdict {
            _ if !is_server(object) => verdict,
            _ if is_stopped_by_hand(object) && wait.live["spec"]["replicas"] != 0 => {
                Readiness::Failed("it was scaled to 0".into())
            }
            Readiness::Ready => doubt(object, &watched.all_pods(object), wait.stays_up, self.api.now())
                .map_or(Readiness::Ready, Readiness::Pending),
            verdict => verdict,
        }
    }

    /// Gives the object as it was when it was ready.
    pub async fn wait(&self, wait: Wait<'_>, run: &Run<'_>) -> Result<Arc<Json>, Unready> {
        if self.is_ready(&wait).await? {
            return Ok(wait.live);
        }
        let Wait { served, title, timeout, judge, .. } = wait;
        run.release_slot();
        let (deadline, mut watched) = (Instant::now() + timeout, self.watch(served, Arc::clone(&wait.live)).await?);
        let (mut tries, mut crashes, mut told, mut calm_since) = (run.crash_watch(), 0, String::new(), Instant::now());
        let mut was_listed = false;
        loop {
            if was_listed && !watched.is_listed() {
                return Err(Unready::Failed(
                    Error::failed(format!("{title} was deleted before it was ready")).hint("run it again"),
                ));
            }
            was_listed = watched.is_listed();
            let object = watched.object();
            let (verdict, pods) =
                (self.second_opinion(&wait, &watched, &object, judge(&object)), watched.pods(&object));
            let trouble = pods
                .iter()
                .filter_map(|pod| Some((pod, trouble(pod)?)))
                .max_by_key(|(_, trouble)| if let Trouble::Crashed(crash) = trouble { crash.count } else { u64::MAX });
            let explain = async |message: String| self.diagnose(Error::failed(message), &object, &pods).await;
            let cannot_start =
                async |cause: String| Unready::Overdue(explain(format!("{title} cannot start: {cause}")).await);
            let mut why = match (verdict, &trouble) {
                (Readiness::Ready, _) => return Ok(object),
                (Readiness::Failed(_), Some((pod, Trouble::Crashed(crash)))) => {
                    return Err(Unready::Failed(self.crashed(title, pod, crash, "").await));
                }
                (Readiness::Failed(why), _) => {
                    return Err(Unready::Failed(explain(format!("{title} failed: {why}")).await));
                }
                (Readiness::Pending(why), _) => why,
            };
            for stuck in watched.stuck_pods(&object) {
                self.begin_delete(&Served::known("Pod"), &stuck, None).await?;
            }
            let mut obstacle = None;
            match trouble {
                Some((_, Trouble::Hopeless(cause))) => return Err(cannot_start(cause).await),
                // A Job's own limit says how often it may fail.
                Some((pod, Trouble::Crashed(crash)))
                    if served.kind != "Job" && pod["spec"]["restartPolicy"] == "Always" =>
                {
                    while crashes < crash.count {
                        crashes = (crashes + 1).max(crash.count - 1);
                        let error = self.crashed(title, pod, &crash, " before it was ready").await;
                        survive(error, &mut tries, run).await.map_err(Unready::Failed)?;
                    }
                    why = format!("exited with code {}; waiting to start it again", crash.code);
                }
                // Its predecessor may be all that is in its way.
                Some((_, Trouble::Unschedulable(cause)))
                    if watched.all_pods(&object).iter().any(|pod| is_leaving(pod)) =>
                {
                    (why, calm_since) = (cause, Instant::now());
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
                    return Err(cannot_start(cause).await);
                }
                (why, calm_since) = (cause, Instant::now());
            }
            if Instant::now() > deadline {
                let what =
                    if served.kind == "Job" || served.kind == "Pod" { "did not complete" } else { "was not ready" };
                let error = explain(format!("{title} {what} within {} s: {why}", timeout.as_secs_f64())).await;
                return Err(Unready::Overdue(error.hint("if it is only slow, raise its `timeout`")));
            }
            if why != told {
                run.progress(&why);
                told = why;
            }
            watched.changed().await?;
        }
    }
}
