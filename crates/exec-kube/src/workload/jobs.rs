//! Lets Jobs run to their end.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde_json::json;
use shipway_exec::{Result, Run};
use shipway_readiness::{Verdict, verdict};
use shipway_schema::Json;
use shipway_workload::Completion;
use shipway_workload::job::{Age, Follower, JobRun, RunState, await_earlier};

use super::completion::{Followed, LogFollower};
use super::poll::poll;
use crate::api::fields::{annotation_of, is_terminating, name, namespace, text, uid};
use crate::api::{Api, Form, ReplyExt, Served};
use crate::cluster::Mirrors;
use crate::objects::Deleter;
use crate::owner::{ObjectOwner, annotation};

fn state_of(job: &Json) -> RunState {
    if is_terminating(job) {
        return RunState::Over;
    }
    match verdict(job) {
        Verdict::Pending(_) if job["spec"]["suspend"] != true => RunState::Running,
        Verdict::Ready => RunState::Succeeded,
        _ => RunState::Over,
    }
}

pub(crate) fn job_run(job: Arc<Json>, age: Age) -> JobRun<Arc<Json>> {
    let state = state_of(&job);
    let timeout = annotation_of(&job, annotation::TIMEOUT).parse().ok().map(Duration::from_millis);
    JobRun { handle: job, age, state, timeout }
}

pub(crate) struct JobFollower {
    pub api: Arc<Api>,
    pub owner: Arc<ObjectOwner>,
    pub mirrors: Arc<Mirrors>,
    pub deleter: Arc<Deleter>,
    pub logs: Arc<LogFollower>,
}

impl JobFollower {
    /// Follows a Job to its end, or to that of `timeout`.
    pub async fn complete(&self, job: &Arc<Json>, title: &str, timeout: Duration, run: &Run<'_>) -> Result<Completion> {
        let served = &Served::known("Job");
        let container = text(job, "/spec/template/spec/containers/0/name");
        let followed =
            Followed { served, live: Arc::clone(job), container, title, timeout, show: &|line| run.log(line) };
        let completion = self.logs.complete(followed, run).await;
        if let Completion::Overdue(_) = completion {
            // A watch that was cut off has not seen it end.
            let now = self.api.get(&served.path_of(job)).await.unless(&[404]).cannot(format!("read {title}"))?;
            if now.is_some_and(|now| verdict(&now).is_ready()) {
                return Ok(Completion::Succeeded(Vec::new()));
            }
        }
        Ok(completion)
    }

    /// Lets those of `jobs` end that are the deployment's.
    pub async fn await_earlier(&self, jobs: Vec<Arc<Json>>, title: &str, run: &Run<'_>) -> Result<()> {
        let own = jobs.into_iter().filter(|job| self.owner.owns(job));
        let runs: Vec<_> = own.map(|job| job_run(job, Age::Outdated)).collect();
        await_earlier(self, &runs, title, run).await?;
        Ok(())
    }

    /// Lets the Jobs that a CronJob is running end. They lack the deployment's labels, so no watch has them.
    pub async fn await_scheduled(&self, cron_job: &Json, run: &Run<'_>) -> Result<()> {
        let served = Served::known("Job");
        let listed = self.api.list(&served.all_in(namespace(cron_job)), Form::Metadata).await;
        let mut jobs = listed.unless(&[403]).cannot("list the Jobs")?.unwrap_or_default();
        jobs.retain(|job| job["metadata"]["ownerReferences"][0]["uid"] == uid(cron_job));
        if jobs.is_empty() {
            return Ok(());
        }
        // Else the next may have started by the time that these have ended.
        let path = Served::known("CronJob").path_of(cron_job);
        let suspended = self.api.patch(&path, &json!({ "spec": { "suspend": true } })).await;
        suspended.unless(&[404]).cannot(format!("suspend {}", name(cron_job)))?;
        for job in &jobs {
            let has_ended = async || {
                let read = self.api.get(&served.path_of(job)).await;
                let live = read.unless(&[404]).cannot(format!("read {}", name(job)))?;
                Ok(live.is_none_or(|live| !matches!(state_of(&live), RunState::Running)))
            };
            let waited = run.interruptible(poll(&format!("Job {} to end", name(job)), cron_job, run, has_ended)).await;
            waited.map_err(|error| error.hint("run it again once that Job has ended"))?;
        }
        Ok(())
    }
}

#[async_trait]
impl Follower for JobFollower {
    type Handle = Arc<Json>;

    async fn follow(&self, job: &Arc<Json>, title: &str, timeout: Duration, run: &Run<'_>) -> Result<Completion> {
        let completion = self.complete(job, title, timeout, run).await;
        // Whoever lists the Jobs next would wait for this one again.
        self.mirrors.forget(|served| *served == Served::known("Job"));
        completion
    }

    async fn stop(&self, job: &Arc<Json>) -> Result<()> {
        self.deleter.begin(&Served::known("Job"), job, None).await?;
        Ok(())
    }
}
