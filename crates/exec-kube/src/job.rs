//! Runs a job to completion, and keeps its CronJob if it has a schedule. A Job stays until the next run, for its logs.

use std::sync::Arc;

use async_trait::async_trait;
use shipway_exec::{Executor, Preview, Result, Run};
use shipway_ops::workload::{JobOutcome, differences, preview_job};
use shipway_readiness::Verdict as Readiness;
use shipway_schema::spec::{JobSpec, op_type};
use shipway_schema::{Action, Json, Outputs, Retention};

use crate::api::{ReplyExt, is_leaving, name, uid};
use crate::apply::Survey;
use crate::backend::Kube;
use crate::cluster::{annotation, annotation_of, label, label_of};
use crate::completion::{is_running, own_timeout};
use crate::mirror::View;
use crate::service::Objects;
use crate::verdict::{Verdict, Wanted};

pub(crate) struct RunJob(pub Arc<Kube>);

fn title(spec: &JobSpec) -> String {
    format!("job {:?}", spec.workload.name.as_str())
}

impl RunJob {
    async fn run_once(&self, spec: &JobSpec, mut job: Wanted, run: &Run<'_>) -> Result<()> {
        let (cluster, title) = (&self.0.main, title(spec));
        let is_asked_again = run.is_named() && run.op().runs_on_demand();
        // The Job of a run that was cut off is awaited. It must not run twice.
        let is_resumable = |live: &Json| {
            let has_succeeded = !is_leaving(live) && shipway_readiness::verdict(live) == Readiness::Ready;
            job.has_digest(live) && (is_running(live) || has_succeeded && run.resumes() && !is_asked_again)
        };
        let verdict = match cluster.claim(&job.served, &job.namespace, job.name(), run).await? {
            Some(live) if is_resumable(&live) => Verdict::Unchanged(live),
            Some(live) => Verdict::Immutable(live, Vec::new()),
            None => Verdict::Missing,
        };
        // A job that has left the stack may be this one under its old name.
        let mut earlier = cluster.own("Job").await?;
        earlier.retain(|other| {
            let op = annotation_of(other, annotation::OP);
            let is_replaced = matches!(&verdict, Verdict::Immutable(live, _) if uid(live) == uid(other));
            is_replaced || !label_of(other, label::NAME).is_empty() && run.is_undeclared(op)
        });
        cluster.await_earlier(earlier, &title, run).await?;

        // It is no part of the digest, since another timeout is no reason to run again.
        job.body["metadata"]["annotations"][annotation::TIMEOUT] = run.timeout().as_millis().to_string().into();
        let live = cluster.carry_out(&job, verdict, &title, run).await?;
        let timeout = own_timeout(&live).unwrap_or_default().max(run.timeout());
        let outcome = cluster.complete_job(live, &title, timeout, run).await?;
        if let JobOutcome::Unobserved(_) = outcome {
            run.warn(format!("{title} goes on in the cluster"), &[]);
        }
        outcome.into_result().map(drop)
    }

    /// Deletes the op's Job and CronJob, or only the latter, once what they have started has ended.
    async fn remove(&self, spec: &JobSpec, objects: &[Arc<Json>], run: &Run<'_>) -> Result<()> {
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
impl Executor for RunJob {
    type Spec = JobSpec;
    const OP_TYPE: &'static str = op_type::RUN_JOB;

    fn retention(&self, _: &JobSpec) -> Retention {
        Retention::Memory
    }

    async fn preview(&self, spec: &JobSpec, run: &Run<'_>) -> Result<Preview> {
        let cluster = &self.0.main;
        let mut preview = preview_job(spec, run)?;
        let Objects { contents, workload, routes } = self.0.make(run, |maker| maker.job(spec)).await?;
        if preview.action != Action::None {
            cluster.claim(&workload.served, &workload.namespace, workload.name(), run).await?;
        }
        let had_schedule = run.record().is_some_and(|record| !record.op.spec["schedule"].is_null());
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
                let told = Some(differences(run)).filter(|told| !told.is_empty()).unwrap_or_else(|| survey.drift());
                preview = if run.was_deployed() {
                    Preview::new(Action::Update).details(told)
                } else {
                    Preview::new(Action::Create)
                };
            }
            preview.outputs = survey.marks;
        }
        Ok(preview)
    }

    async fn execute(&self, spec: &JobSpec, run: &Run<'_>) -> Result<Outputs> {
        let cluster = &self.0.main;
        let Objects { contents, workload, routes } = self.0.make(run, |maker| maker.job(spec)).await?;
        let mut marks = cluster.ensure_all(&contents, run).await?;
        marks.extend(cluster.ensure_all(&routes, run).await?);
        self.remove(spec, &cluster.others_of_op(&["CronJob"], &routes, run).await?, run).await?;
        if preview_job(spec, run)?.action != Action::None {
            self.run_once(spec, workload, run).await?;
        }
        Ok(if spec.schedule.is_some() { marks } else { Outputs::new() })
    }

    async fn has_succeeded(&self, spec: &JobSpec, run: &Run<'_>) -> Result<bool> {
        let (cluster, job) = (&self.0.main, self.0.make(run, |maker| maker.job(spec)).await?.workload);
        let live = cluster.find(&job.served, &job.namespace, job.name(), View::Own).await?;
        let Some(live) = live.filter(|live| job.has_digest(live)) else { return Ok(false) };
        cluster.await_earlier(vec![live], &title(spec), run).await?;
        let ended = cluster.api.get(&job.path()).await.unless(&[404]).cannot(format!("read {}", title(spec)))?;
        // Its removal comes next, and would wait for it again by what was listed before.
        cluster.mirrors.forget(|(kind, ..)| *kind == job.served);
        Ok(ended.is_some_and(|ended| shipway_readiness::verdict(&ended) == Readiness::Ready))
    }

    async fn delete(&self, spec: &JobSpec, run: &Run<'_>) -> Result<()> {
        self.remove(spec, &self.0.main.others_of_op(&["Job", "CronJob"], &[], run).await?, run).await
    }
}
