//! Runs a job to completion, and keeps its CronJob if it has a schedule. A Job stays until the next run, for its logs.

use std::sync::Arc;

use async_trait::async_trait;
use shipway_exec::{ErrorKind, Executor, Preview, Result, Run};
use shipway_ops::workload::{differences, preview_job};
use shipway_readiness::Verdict as Readiness;
use shipway_schema::spec::{JobSpec, op_type};
use shipway_schema::{Action, Json, Outputs, Retention};

use crate::api::is_leaving;
use crate::apply::Survey;
use crate::backend::Kube;
use crate::service::Objects;
use crate::verdict::{Verdict, Wanted};

pub(crate) struct RunJob(pub Arc<Kube>);

impl RunJob {
    async fn run_once(&self, spec: &JobSpec, job: &Wanted, run: &Run<'_>) -> Result<()> {
        let (cluster, title) = (&self.0.main, format!("job {:?}", spec.workload.name.as_str()));
        let is_asked_again = run.is_named() && (spec.manual || spec.schedule.is_some());
        // The Job of a run that was cut off is awaited. It must not run twice.
        let is_resumable = |live: &Json| match shipway_readiness::verdict(live) {
            _ if !run.resumes() || is_leaving(live) || !job.has_digest(live) || live["spec"]["suspend"] == true => {
                false
            }
            Readiness::Ready => !is_asked_again,
            verdict => matches!(verdict, Readiness::Pending(_)),
        };
        let verdict = match cluster.claim(&job.served, &job.namespace, job.name(), run).await? {
            Some(live) if is_resumable(&live) => Verdict::Unchanged(live),
            Some(live) => Verdict::Immutable(live, Vec::new()),
            None => Verdict::Missing,
        };
        let live = cluster.carry_out(job, verdict, &title, run).await?;
        let show = |line: &str| run.log(line);
        let completing = cluster.complete(
            &job.served,
            Arc::clone(&live),
            spec.workload.name.as_str(),
            &title,
            run.timeout(),
            &show,
            run,
        );
        match run.interruptible(completing).await {
            Err(error) if error.kind == ErrorKind::Interrupted => {
                run.warn(format!("{title} goes on in the cluster"), &[]);
                Err(error)
            }
            Err(error) => {
                // One that has not ended by itself must not go on unseen, nor pass for a success later.
                let now = cluster.api.get(&job.path()).await.unwrap_or_default();
                if !error.message.contains("exited with code")
                    && !matches!(shipway_readiness::verdict(&now), Readiness::Failed(_))
                {
                    cluster.begin_delete(&job.served, &live).await?;
                }
                Err(error)
            }
            Ok(_) => Ok(()),
        }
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
        let mut preview = preview_job(spec, spec.manual || spec.schedule.is_some(), run)?;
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
                let told = Some(differences(run)).filter(|told| !told.is_empty()).unwrap_or(survey.details);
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
        cluster.delete_all(&cluster.others_of_op(&["CronJob"], &routes, run).await?, run).await?;
        if preview_job(spec, spec.manual || spec.schedule.is_some(), run)?.action != Action::None {
            self.run_once(spec, &workload, run).await?;
        }
        Ok(if spec.schedule.is_some() { marks } else { Outputs::new() })
    }

    async fn delete(&self, _: &JobSpec, run: &Run<'_>) -> Result<()> {
        self.0.main.delete_all(&self.0.main.others_of_op(&["Job", "CronJob"], &[], run).await?, run).await
    }
}
