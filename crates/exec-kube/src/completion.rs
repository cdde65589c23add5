//! Follows a Job or a step's pod to its end.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::FusedFuture;
use futures::{FutureExt, StreamExt};
use serde_json::json;
use shipway_exec::{Result, Run};
use shipway_ops::lines::Tail;
use shipway_readiness::Verdict as Readiness;
use shipway_schema::Json;
use shipway_workload::Completion;
use shipway_workload::job::{Age, Follower, JobRun, RunState, await_earlier};

use crate::api::{ReplyExt, is_leaving, items, name, namespace, text, uid};
use crate::cluster::{Cluster, annotation, annotation_of};
use crate::handover::poll;
use crate::kinds::Served;
use crate::wait::{GRACE, Unready, Wait};

pub(crate) struct Followed<'a> {
    pub served: &'a Served,
    pub live: Arc<Json>,
    /// The one whose log is shown.
    pub container: &'a str,
    pub title: &'a str,
    pub timeout: Duration,
    pub show: &'a (dyn Fn(&str) + Sync),
}

pub(crate) fn is_running(job: &Json) -> bool {
    !is_leaving(job)
        && job["spec"]["suspend"] != true
        && matches!(shipway_readiness::verdict(job), Readiness::Pending(_))
}

pub(crate) fn job_run(job: Arc<Json>, age: Age) -> JobRun<Arc<Json>> {
    let state = if is_running(&job) {
        RunState::Running
    } else if !is_leaving(&job) && shipway_readiness::verdict(&job) == Readiness::Ready {
        RunState::Succeeded
    } else {
        RunState::Over
    };
    let timeout = annotation_of(&job, annotation::TIMEOUT).parse().ok().map(Duration::from_millis);
    JobRun { handle: job, age, state, timeout }
}

impl Cluster {
    /// Shows its log as it runs, and waits until it has ended.
    pub async fn complete(&self, followed: Followed<'_>, run: &Run<'_>) -> Completion {
        let mut tail = Tail::default();
        let ended = run.interruptible(self.follow_log(followed, &mut tail, run).map(Ok)).await;
        match ended.unwrap_or_else(|interrupted| Err(interrupted.into())) {
            Ok(()) => Completion::Succeeded(tail.lines()),
            Err(Unready::Failed(error)) => Completion::Failed(error),
            Err(Unready::Overdue(error)) => Completion::Overdue(error),
            Err(Unready::Unobserved(error)) => Completion::Unobserved(error),
        }
    }

    async fn follow_log(&self, followed: Followed<'_>, tail: &mut Tail, run: &Run<'_>) -> Result<(), Unready> {
        let Followed { served, live, container, title, timeout, show } = followed;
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
                Readiness::Pending(_) if object["spec"]["suspend"] != true => Readiness::Pending("running".into()),
                verdict => verdict,
            },
        };
        let mut watched = self.watch(served, Arc::clone(&live)).await?;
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
        let mut follow = pin!(follow.fuse());
        let mut waiting = pin!(self.wait(Wait { timeout, judge: &judge, ..Wait::new(served, live, title, run) }, run));
        loop {
            tokio::select! {
                ended = &mut waiting => break drop(ended?),
                _ = &mut follow, if !follow.is_terminated() => {}
            }
        }
        if !follow.is_terminated() {
            drop(tokio::time::timeout(GRACE, follow).await);
        }
        Ok(())
    }

    /// Follows a Job to its end, or to that of `timeout`.
    pub async fn complete_job(
        &self,
        job: &Arc<Json>,
        title: &str,
        timeout: Duration,
        run: &Run<'_>,
    ) -> Result<Completion> {
        let (served, container) = (&Served::known("Job"), text(job, "/spec/template/spec/containers/0/name"));
        let followed =
            Followed { served, live: Arc::clone(job), container, title, timeout, show: &|line| run.log(line) };
        let completion = self.complete(followed, run).await;
        if let Completion::Overdue(_) = completion {
            // A watch that was cut off has not seen it end.
            let now = self.api.get(&served.path(namespace(job), name(job))).await;
            let now = now.unless(&[404]).cannot(format!("read {title}"))?;
            if now.is_some_and(|now| shipway_readiness::verdict(&now) == Readiness::Ready) {
                return Ok(Completion::Succeeded(Vec::new()));
            }
        }
        Ok(completion)
    }

    /// Lets the Jobs that a CronJob is running end. They lack the deployment's labels, so no watch has them.
    pub async fn await_scheduled(&self, cron_job: &Json, run: &Run<'_>) -> Result<()> {
        let (served, within) = (Served::known("Job"), namespace(cron_job));
        let listed = self.api.list(&(served.collection(within) + "?"), true).await;
        let (mut jobs, _) = listed.unless(&[403]).cannot("list the Jobs")?.unwrap_or_default();
        jobs.retain(|job| job["metadata"]["ownerReferences"][0]["uid"] == uid(cron_job));
        if !jobs.is_empty() {
            // Else the next may have started by the time that these have ended.
            let (path, fields) =
                (Served::known("CronJob").path(within, name(cron_job)), json!({ "spec": { "suspend": true } }));
            self.api.patch(&path, &fields).await.unless(&[404]).cannot(format!("suspend {}", name(cron_job)))?;
        }
        for job in jobs.iter().map(name).collect::<Vec<_>>() {
            let has_ended = async || {
                let live =
                    self.api.get(&served.path(within, job)).await.unless(&[404]).cannot(format!("read {job}"))?;
                Ok(live.is_none_or(|live| !is_running(&live)))
            };
            let waited = run.interruptible(poll(&format!("Job {job} to end"), cron_job, run, has_ended)).await;
            waited.map_err(|error| error.hint("run it again once that Job has ended"))?;
        }
        Ok(())
    }

    /// Lets those of `jobs` end that are the deployment's.
    pub async fn await_earlier(&self, jobs: Vec<Arc<Json>>, title: &str, run: &Run<'_>) -> Result<()> {
        let own = jobs.into_iter().filter(|job| self.owner.owns(job));
        let runs: Vec<_> = own.map(|job| job_run(job, Age::Outdated)).collect();
        await_earlier(self, &runs, title, run).await.map(drop)
    }
}

#[async_trait]
impl Follower for Cluster {
    type Handle = Arc<Json>;

    async fn follow(&self, job: &Arc<Json>, title: &str, timeout: Duration, run: &Run<'_>) -> Result<Completion> {
        let completion = self.complete_job(job, title, timeout, run).await;
        // Whoever lists the Jobs next would wait for this one again.
        self.mirrors.forget(|(served, ..)| *served == Served::known("Job"));
        completion
    }

    async fn stop(&self, job: &Arc<Json>) -> Result<()> {
        self.begin_delete(&Served::known("Job"), job, None).await.map(drop)
    }
}
