//! Runs a job to completion, and keeps its CronJob if it has a schedule. A Job stays until the next run, for its logs.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use shipway_exec::{Connection, Preview, Result, Run};
use shipway_schema::spec::JobSpec;
use shipway_schema::{Action, Json, Outputs};
use shipway_workload::job::{Age, Follower, JobDriver, JobRun, title};
use shipway_workload::{Completion, differences};

use super::workload_objects::WorkloadObjects;
use crate::api::fields::{label_of, name, uid};
use crate::cluster::Mirrors;
use crate::make::JobObjects;
use crate::objects::{Applier, Deleter, Diff, DiffSummary, Differ, Wanted, unwanted};
use crate::owner::{annotation, label, op_of};
use crate::parts::Parts;
use crate::workload::{JobFollower, job_run};

pub(crate) struct Jobs {
    objects: WorkloadObjects,
    mirrors: Arc<Mirrors>,
    differ: Arc<Differ>,
    applier: Arc<Applier>,
    deleter: Arc<Deleter>,
    follower: Arc<JobFollower>,
}

impl Jobs {
    pub fn new(parts: &Parts, connection: &Connection) -> Self {
        Self {
            objects: WorkloadObjects::new(parts, connection),
            mirrors: parts.mirrors.clone(),
            differ: parts.differ.clone(),
            applier: parts.applier.clone(),
            deleter: parts.deleter.clone(),
            follower: parts.job_follower.clone(),
        }
    }

    /// The op's CronJobs, but for the `wanted` one.
    async fn stale_cron_jobs(&self, wanted: Option<&Wanted>, run: &Run<'_>) -> Result<Vec<Arc<Json>>> {
        let live = self.mirrors.made_by(&run.op().id, &["CronJob"]).await?;
        Ok(unwanted(live, wanted.map(std::slice::from_ref).unwrap_or_default()))
    }

    /// Deletes Jobs and CronJobs of the op, once what they have started has ended.
    async fn remove_objects(&self, spec: &JobSpec, objects: &[Arc<Json>], run: &Run<'_>) -> Result<()> {
        if objects.is_empty() {
            return Ok(());
        }
        let mut jobs = self.mirrors.own("Job").await?;
        jobs.retain(|job| objects.iter().any(|object| goes_with(job, object)));
        self.follower.await_earlier(jobs, &title(spec), run).await?;
        self.deleter.delete_all(objects, run).await
    }
}

/// Whether deleting `object` deletes `job`.
fn goes_with(job: &Json, object: &Json) -> bool {
    let owner = &job["metadata"]["ownerReferences"][0];
    uid(object) == uid(job) || (owner["kind"] == "CronJob" && owner["name"] == name(object))
}

/// `None` for a Job that is none of this op's concern.
fn age_of(job: &Json, wanted: &Wanted, run: &Run<'_>) -> Option<Age> {
    if name(job) == wanted.name() {
        return Some(if wanted.has_digest(job) { Age::Current } else { Age::Outdated });
    }
    let is_of_an_entry = !label_of(job, label::NAME).is_empty();
    (is_of_an_entry && run.is_undeclared(op_of(job).as_str())).then_some(Age::Undeclared)
}

/// For a job that need not run, but whose CronJob changes.
fn schedule_change(summary: &DiffSummary, run: &Run<'_>) -> Preview {
    if !run.was_deployed() {
        return Preview::new(Action::Create);
    }
    let changes = differences::describe(&run.differences());
    Preview::new(Action::Update).with(if changes.is_empty() { summary.drift() } else { changes })
}

#[async_trait]
impl Follower for Jobs {
    type Handle = Arc<Json>;

    async fn follow(&self, job: &Arc<Json>, title: &str, timeout: Duration, run: &Run<'_>) -> Result<Completion> {
        self.follower.follow(job, title, timeout, run).await
    }

    async fn stop(&self, job: &Arc<Json>) -> Result<()> {
        self.follower.stop(job).await
    }
}

#[async_trait]
impl JobDriver for Jobs {
    const HOST: &'static str = "the cluster";

    async fn preview(&self, spec: &JobSpec, mut preview: Preview, run: &Run<'_>) -> Result<Preview> {
        let JobObjects { contents, job, cron_job } = self.objects.job(spec, run).await?;
        if preview.action != Action::None {
            // This refuses a name that is another's.
            self.differ.existing(&job, run).await?;
        }
        let had_schedule = run.record().and_then(|record| record.op.job()?.schedule()).is_some();
        if cron_job.is_none() && !had_schedule {
            return Ok(preview);
        }
        let stale = self.stale_cron_jobs(cron_job.as_ref(), run).await?;
        let scheduled: Vec<_> = match cron_job {
            Some(cron_job) => [cron_job].into_iter().chain(contents).collect(),
            None => Vec::new(),
        };
        let summary =
            if run.is_certain() { self.differ.summarize(&scheduled, run).await? } else { DiffSummary::uncertain() };
        if preview.action == Action::None && (summary.is_changed || !stale.is_empty()) {
            preview = schedule_change(&summary, run);
        }
        preview.outputs = summary.marks;
        Ok(preview)
    }

    async fn provide(&self, spec: &JobSpec, run: &Run<'_>) -> Result<Outputs> {
        let JobObjects { contents, cron_job, .. } = self.objects.job(spec, run).await?;
        let mut marks = self.applier.ensure_all(&contents, run).await?;
        marks.extend(self.applier.ensure_all(cron_job.as_slice(), run).await?);
        let stale = self.stale_cron_jobs(cron_job.as_ref(), run).await?;
        self.remove_objects(spec, &stale, run).await?;
        // Marks keep contents from being swept, which only a CronJob needs.
        Ok(if cron_job.is_some() { marks } else { Outputs::new() })
    }

    async fn runs(&self, spec: &JobSpec, run: &Run<'_>) -> Result<Vec<JobRun<Arc<Json>>>> {
        let wanted = self.objects.job(spec, run).await?.job;
        let jobs = self.mirrors.own("Job").await?;
        Ok(jobs.into_iter().filter_map(|job| age_of(&job, &wanted, run).map(|age| job_run(job, age))).collect())
    }

    async fn start(&self, spec: &JobSpec, title: &str, run: &Run<'_>) -> Result<(Arc<Json>, Completion)> {
        let mut job = self.objects.job(spec, run).await?.job;
        let diff = self.differ.existing(&job, run).await?.map_or(Diff::Missing, Diff::rerun);
        // It is no part of the digest, since another timeout is no reason to run again.
        job.body["metadata"]["annotations"][annotation::TIMEOUT] = run.timeout().as_millis().to_string().into();
        let live = self.applier.carry_out(&job, diff, title, run).await?;
        let completion = self.follower.complete(&live, title, run.timeout(), run).await?;
        Ok((live, completion))
    }

    async fn remove(&self, spec: &JobSpec, run: &Run<'_>) -> Result<()> {
        let objects = self.mirrors.ever_made_by(&run.op().id, &["Job", "CronJob"]).await?;
        self.remove_objects(spec, &objects, run).await
    }
}
