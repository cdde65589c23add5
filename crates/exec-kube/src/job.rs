//! Runs a job to completion, and keeps its CronJob if it has a schedule. A Job stays until the next run, for its logs.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use shipway_exec::{Preview, Result, Run};
use shipway_schema::spec::JobSpec;
use shipway_schema::{Action, Json, Outputs};
use shipway_workload::job::{Age, Follower, JobDriver, JobRun, title};
use shipway_workload::{Completion, differences};

use crate::api::{name, uid};
use crate::apply::Survey;
use crate::backend::Kube;
use crate::cluster::{annotation, label, label_of, op_of};
use crate::completion::job_run;
use crate::service::Objects;
use crate::verdict::Verdict;

pub(crate) struct Jobs(pub Arc<Kube>);

impl Jobs {
    /// Deletes the op's Job and CronJob, or only the latter, once what they have started has ended.
    async fn remove_objects(&self, spec: &JobSpec, objects: &[Arc<Json>], run: &Run<'_>) -> Result<()> {
        let cluster = &self.0.main;
        if objects.is_empty() {
            return Ok(());
        }
        let mut jobs = cluster.own("Job").await?;
        jobs.retain(|job| {
            let owner = &job["metadata"]["ownerReferences"][0];
            objects
                .iter()
                .any(|object| uid(object) == uid(job) || owner["kind"] == "CronJob" && owner["name"] == name(object))
        });
        cluster.await_earlier(jobs, &title(spec), run).await?;
        cluster.delete_all(objects, run).await
    }
}

#[async_trait]
impl Follower for Jobs {
    type Handle = Arc<Json>;

    async fn follow(&self, job: &Arc<Json>, title: &str, timeout: Duration, run: &Run<'_>) -> Result<Completion> {
        self.0.main.follow(job, title, timeout, run).await
    }

    async fn stop(&self, job: &Arc<Json>) -> Result<()> {
        Follower::stop(&*self.0.main, job).await
    }
}

#[async_trait]
impl JobDriver for Jobs {
    const HOST: &'static str = "the cluster";

    async fn preview(&self, spec: &JobSpec, mut preview: Preview, run: &Run<'_>) -> Result<Preview> {
        let cluster = &self.0.main;
        let Objects { contents, workload, routes } = self.0.make(run, |maker| maker.job(spec)).await?;
        if preview.action != Action::None {
            cluster.claim(&workload.served, &workload.namespace, workload.name(), run).await?;
        }
        let had_schedule =
            run.record().is_some_and(|record| record.op.job().is_some_and(|job| job.schedule().is_some()));
        if spec.schedule.is_some() || had_schedule {
            let stale = cluster.others_of_op(&["CronJob"], &routes, run).await?;
            let all: Vec<_> =
                routes.into_iter().chain(contents.into_iter().filter(|_| spec.schedule.is_some())).collect();
            let survey = if run.is_certain() {
                cluster.survey(&all, run).await?
            } else {
                Survey { is_changed: true, ..Survey::default() }
            };
            if preview.action == Action::None && (survey.is_changed || !stale.is_empty()) {
                let changes = differences::describe(&run.differences());
                let told = if changes.is_empty() { survey.drift() } else { changes };
                preview = if run.was_deployed() {
                    Preview::new(Action::Update).with(told)
                } else {
                    Preview::new(Action::Create)
                };
            }
            preview.outputs = survey.marks;
        }
        Ok(preview)
    }

    async fn provide(&self, spec: &JobSpec, run: &Run<'_>) -> Result<Outputs> {
        let cluster = &self.0.main;
        let Objects { contents, routes, .. } = self.0.make(run, |maker| maker.job(spec)).await?;
        let mut marks = cluster.ensure_all(&contents, run).await?;
        marks.extend(cluster.ensure_all(&routes, run).await?);
        self.remove_objects(spec, &cluster.others_of_op(&["CronJob"], &routes, run).await?, run).await?;
        Ok(if spec.schedule.is_some() { marks } else { Outputs::new() })
    }

    async fn runs(&self, spec: &JobSpec, run: &Run<'_>) -> Result<Vec<JobRun<Arc<Json>>>> {
        let wanted = self.0.make(run, |maker| maker.job(spec)).await?.workload;
        let age = |job: &Json| match name(job) == wanted.name() {
            true if wanted.has_digest(job) => Some(Age::Current),
            true => Some(Age::Outdated),
            false => {
                let is_of_an_entry = !label_of(job, label::NAME).is_empty();
                (is_of_an_entry && run.is_undeclared(op_of(job).as_str())).then_some(Age::Undeclared)
            }
        };
        let jobs = self.0.main.own("Job").await?;
        Ok(jobs.into_iter().filter_map(|job| age(&job).map(|age| job_run(job, age))).collect())
    }

    async fn start(&self, spec: &JobSpec, title: &str, run: &Run<'_>) -> Result<(Arc<Json>, Completion)> {
        let cluster = &self.0.main;
        let mut job = self.0.make(run, |maker| maker.job(spec)).await?.workload;
        // A Job cannot run twice, so the one of its name is replaced.
        let earlier = cluster.claim(&job.served, &job.namespace, job.name(), run).await?;
        let verdict = earlier.map_or(Verdict::Missing, |earlier| Verdict::Immutable(earlier, Vec::new()));
        // It is no part of the digest, since another timeout is no reason to run again.
        job.body["metadata"]["annotations"][annotation::TIMEOUT] = run.timeout().as_millis().to_string().into();
        let live = cluster.carry_out(&job, verdict, title, run).await?;
        let completion = cluster.complete_job(&live, title, run.timeout(), run).await?;
        Ok((live, completion))
    }

    async fn remove(&self, spec: &JobSpec, run: &Run<'_>) -> Result<()> {
        self.remove_objects(spec, &self.0.main.others_of_op(&["Job", "CronJob"], &[], run).await?, run).await
    }
}
