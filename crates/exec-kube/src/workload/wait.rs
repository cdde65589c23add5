//! Waits on watches until an object is ready, and ends early when its pods show that it will not be.

use std::sync::Arc;
use std::time::{Duration, Instant};

use shipway_exec::{CrashWatch, Error, Result, Run};
use shipway_readiness::{Crash, Trouble, Verdict, verdict};
use shipway_schema::Json;
use shipway_workload::crash::survive;

use super::diagnose::Diagnoser;
use super::pods::{is_server, listed_pods, trouble, why_unready};
use super::routes::await_routes;
use super::watched::WatchedObject;
use crate::api::fields::{is_terminating, kind, name};
use crate::api::{Api, Served};
use crate::cluster::{ClusterInfo, MirrorView, Mirrors};
use crate::objects::{Deleter, is_stopped_by_hand};
use crate::owner::ObjectOwner;

/// How long trouble that may be transient must last to count as one failed try.
const GRACE: Duration = Duration::from_secs(2);

/// What to wait for.
pub(crate) struct Wait<'a> {
    pub served: &'a Served,
    /// As it was applied or listed. An older copy in a mirror does not count.
    pub live: Arc<Json>,
    pub title: &'a str,
    pub timeout: Duration,
    /// How long a workload's pods must have run, at the least.
    pub min_uptime: Duration,
    pub judge: &'a (dyn Fn(&Json) -> Verdict + Sync),
}

impl<'a> Wait<'a> {
    /// By the usual rules, and for as long as the op may wait.
    pub fn new(served: &'a Served, live: Arc<Json>, title: &'a str, run: &Run<'_>) -> Self {
        Self { served, live, title, timeout: run.timeout(), min_uptime: Duration::ZERO, judge: &verdict }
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

pub(crate) struct Waiter {
    /// For the server's clock.
    pub api: Arc<Api>,
    pub owner: Arc<ObjectOwner>,
    pub info: Arc<ClusterInfo>,
    pub mirrors: Arc<Mirrors>,
    pub deleter: Arc<Deleter>,
    pub diagnoser: Diagnoser,
}

impl Waiter {
    /// Whether there is nothing to wait for, by what was listed.
    pub async fn is_ready(&self, wait: &Wait<'_>) -> Result<bool> {
        if !(wait.judge)(&wait.live).is_ready() {
            return Ok(false);
        }
        if !is_server(&wait.live) {
            return Ok(true);
        }
        let pods = listed_pods(&self.mirrors, &self.owner, &wait.live).await?;
        Ok(pods.is_none_or(|pods| why_unready(&wait.live, &pods, wait.min_uptime, self.api.now()).is_none()))
    }

    /// Gives the object as it was when it was ready.
    pub async fn wait(&self, wait: Wait<'_>, run: &Run<'_>) -> Result<Arc<Json>, Unready> {
        if self.is_ready(&wait).await? {
            return Ok(wait.live);
        }
        run.release_slot();
        let deadline = Instant::now() + wait.timeout;
        let watched = WatchedObject::start(&self.mirrors, wait.served, Arc::clone(&wait.live)).await?;
        let waiting = Waiting {
            waiter: self,
            wait,
            run,
            watched,
            deadline,
            tries: run.crash_watch(),
            crashes: 0,
            clear_since: Instant::now(),
        };
        waiting.until_ready().await
    }

    /// By the usual rules.
    pub async fn await_ready(&self, served: &Served, live: Arc<Json>, title: &str, run: &Run<'_>) -> Result<()> {
        self.wait(Wait::new(served, live, title, run), run).await?;
        Ok(())
    }

    /// For a workload that this run did not change, and that is most likely ready.
    pub async fn confirm(&self, wait: Wait<'_>, run: &Run<'_>) -> Result<()> {
        if self.is_ready(&wait).await? {
            return Ok(());
        }
        self.wait(wait, run).await?;
        await_routes(run).await
    }

    /// Makes sure that the workload which was applied as `wanted` still serves, at the end of a run.
    pub async fn recheck(&self, wanted: &Json, namespace: &str, title: &str, run: &Run<'_>) -> Result<()> {
        self.mirrors.refresh_once();
        let served = Served::known(kind(wanted));
        let broken =
            |how: &str| Error::failed(format!("{title} was ready earlier, and {how} since")).hint("run it again");
        let live = self.mirrors.find(&served, namespace, name(wanted), MirrorView::Own).await?;
        let live = live.filter(|live| !is_terminating(live)).ok_or_else(|| broken("was deleted"))?;
        if is_stopped_by_hand(&live) && wanted["spec"]["replicas"] != 0 {
            return Err(broken("was scaled to 0"));
        }
        self.confirm(Wait::new(&served, live, title, run), run).await
    }
}

/// The object and its new pods at one moment.
struct Snapshot {
    object: Arc<Json>,
    pods: Vec<Arc<Json>>,
}

struct PodTrouble<'a> {
    pod: &'a Json,
    trouble: Trouble,
}

impl Snapshot {
    /// Any other trouble goes before a crash, and of crashes the most frequent.
    fn worst_trouble(&self) -> Option<PodTrouble<'_>> {
        let troubles = self.pods.iter().filter_map(|pod| Some(PodTrouble { pod, trouble: trouble(pod)? }));
        troubles.max_by_key(|found| match &found.trouble {
            Trouble::Crashed(crash) => crash.count,
            _ => u64::MAX,
        })
    }
}

/// One wait while it lasts.
struct Waiting<'a> {
    waiter: &'a Waiter,
    wait: Wait<'a>,
    run: &'a Run<'a>,
    watched: WatchedObject,
    deadline: Instant,
    /// Each crash uses one up, and so does an obstacle for each [`GRACE`] that it lasts.
    tries: CrashWatch<'a>,
    /// How many have been counted as tries.
    crashes: u64,
    /// When it was last known to have no obstacle, or one was last counted.
    clear_since: Instant,
}

impl Waiting<'_> {
    async fn until_ready(mut self) -> Result<Arc<Json>, Unready> {
        let mut was_listed = false;
        let mut shown = String::new();
        loop {
            let is_listed = self.watched.is_listed();
            if was_listed && !is_listed {
                let message = format!("{} was deleted before it was ready", self.wait.title);
                return Err(Unready::Failed(Error::failed(message).hint("run it again")));
            }
            was_listed = is_listed;

            let object = self.watched.object();
            let verdict = self.verdict(&object);
            let now = Snapshot { pods: self.watched.new_pods(&object), object };
            let pending = match verdict {
                Verdict::Ready => return Ok(now.object),
                Verdict::Failed(why) => return Err(self.failed(&now, &why).await),
                Verdict::Pending(why) => why,
            };
            for stuck in self.watched.stuck_pods(&now.object) {
                self.waiter.deleter.begin(&Served::known("Pod"), &stuck, None).await?;
            }
            let why = self.check_pods(&now).await?.unwrap_or(pending);
            if Instant::now() > self.deadline {
                return Err(self.timed_out(&now, &why).await);
            }
            if why != shown {
                self.run.progress(&why);
                shown = why;
            }
            self.watched.changed().await?;
        }
    }

    /// The judge's answer, corrected by what the pods show and by what someone else may have done during the wait.
    fn verdict(&self, object: &Json) -> Verdict {
        let judged = (self.wait.judge)(object);
        if !is_server(object) {
            return judged;
        }
        if is_stopped_by_hand(object) && self.wait.live["spec"]["replicas"] != 0 {
            return Verdict::failed("it was scaled to 0");
        }
        if !judged.is_ready() {
            return judged;
        }
        let pods = self.watched.all_pods(object);
        why_unready(object, &pods, self.wait.min_uptime, self.waiter.api.now()).map_or(judged, Verdict::Pending)
    }

    /// Fails if the pods will not start. Gives what is being waited for, where they tell that better than the status.
    async fn check_pods(&mut self, now: &Snapshot) -> Result<Option<String>, Unready> {
        let Some(PodTrouble { pod, trouble }) = now.worst_trouble() else { return self.check_events(now).await };
        match trouble {
            Trouble::Hopeless(cause) => Err(self.cannot_start(now, &cause).await),
            Trouble::Crashed(crash) => {
                // A Job's own limit says how often it may fail.
                if self.wait.served.kind == "Job" || pod["spec"]["restartPolicy"] != "Always" {
                    return self.check_events(now).await;
                }
                self.count_crashes(pod, &crash).await?;
                Ok(Some(format!("exited with code {}; waiting to start it again", crash.code)))
            }
            Trouble::Unschedulable(cause) => {
                // Its predecessor may be all that is in its way.
                if self.watched.all_pods(&now.object).iter().any(|pod| is_terminating(pod)) {
                    self.clear_since = Instant::now();
                    return Ok(Some(cause));
                }
                if self.waiter.info.adds_nodes().await {
                    return Ok(Some(cause));
                }
                self.count_obstacle(now, cause).await
            }
            Trouble::Blocked(cause) => self.count_obstacle(now, cause).await,
        }
    }

    /// Only events tell that a pod cannot be created, or cannot mount something.
    async fn check_events(&mut self, now: &Snapshot) -> Result<Option<String>, Unready> {
        if !self.wait.served.has_pods() || self.clear_since.elapsed() <= GRACE {
            return Ok(None);
        }
        match self.waiter.diagnoser.obstacle(self.watched.pod_owner(&now.object), &now.pods).await {
            Some(cause) => self.count_obstacle(now, cause).await,
            None => {
                self.clear_since = Instant::now();
                Ok(None)
            }
        }
    }

    async fn count_obstacle(&mut self, now: &Snapshot, cause: String) -> Result<Option<String>, Unready> {
        if self.clear_since.elapsed() <= GRACE {
            return Ok(None);
        }
        if !self.tries.try_again().await {
            return Err(self.cannot_start(now, &cause).await);
        }
        self.clear_since = Instant::now();
        Ok(Some(cause))
    }

    /// Of the crashes that are new since the last look, at most two count.
    async fn count_crashes(&mut self, pod: &Json, crash: &Crash) -> Result<(), Unready> {
        while self.crashes < crash.count {
            self.crashes = (self.crashes + 1).max(crash.count - 1);
            let error = self.waiter.diagnoser.crashed(self.wait.title, pod, crash, " before it was ready").await;
            survive(error, &mut self.tries, self.run).await.map_err(Unready::Failed)?;
        }
        Ok(())
    }

    async fn failed(&self, now: &Snapshot, why: &str) -> Unready {
        Unready::Failed(match now.worst_trouble() {
            Some(PodTrouble { pod, trouble: Trouble::Crashed(crash) }) => {
                self.waiter.diagnoser.crashed(self.wait.title, pod, &crash, "").await
            }
            _ => self.diagnose(now, "failed", why).await,
        })
    }

    async fn cannot_start(&self, now: &Snapshot, cause: &str) -> Unready {
        Unready::Overdue(self.diagnose(now, "cannot start", cause).await)
    }

    async fn timed_out(&self, now: &Snapshot, why: &str) -> Unready {
        let ends = matches!(self.wait.served.kind.as_str(), "Job" | "Pod");
        let what = if ends { "did not complete" } else { "was not ready" };
        let error = self.diagnose(now, &format!("{what} within {} s", self.wait.timeout.as_secs_f64()), why).await;
        Unready::Overdue(error.hint("if it is only slow, raise its `timeout`"))
    }

    async fn diagnose(&self, now: &Snapshot, what: &str, cause: &str) -> Error {
        self.waiter.diagnoser.unready(&format!("{} {what}", self.wait.title), cause, &now.object, &now.pods).await
    }
}
