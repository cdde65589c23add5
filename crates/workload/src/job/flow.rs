//! The executor of `run-job`, over a target's driver.

use std::time::Duration;

use async_trait::async_trait;
use shipway_exec::{Executor, Outputs, Preview, Result, Retention, Run};
use shipway_schema::spec::{JobSpec, op_type};

use super::decide::{self, Age, Intent, JobRun, RunState};
use crate::{Completion, check};

/// Waits for runs that are in a target.
#[async_trait]
pub trait Follower: Send + Sync {
    /// What the target knows a run by.
    type Handle: Send + Sync;

    /// Shows its log, and waits until it has ended or `timeout` is over. It stops nothing.
    async fn follow(&self, job: &Self::Handle, title: &str, timeout: Duration, run: &Run<'_>) -> Result<Completion>;

    /// Ends a run that is overdue, in such a way that no later deploy can take it for a success.
    async fn stop(&self, job: &Self::Handle) -> Result<()>;
}

/// Runs jobs in one target.
#[async_trait]
pub trait JobDriver: Follower + 'static {
    /// Where a job goes on when nobody watches it, such as `the cluster`.
    const HOST: &'static str;

    /// Refuses what the target cannot run, and adds to `preview` what only the target knows, such as a schedule.
    async fn preview(&self, spec: &JobSpec, preview: Preview, run: &Run<'_>) -> Result<Preview>;

    /// Makes what the job has apart from its runs. Gives the op's outputs.
    async fn provide(&self, _spec: &JobSpec, _run: &Run<'_>) -> Result<Outputs> {
        Ok(Outputs::new())
    }

    /// The job's runs, and those of jobs that have left the stack.
    async fn runs(&self, spec: &JobSpec, run: &Run<'_>) -> Result<Vec<JobRun<Self::Handle>>>;

    /// Removes runs of the job that have ended, unless starting a new one replaces them anyway.
    async fn discard(&self, _ended: &[&Self::Handle]) -> Result<()> {
        Ok(())
    }

    /// Starts a run, and follows it for as long as the op may wait.
    async fn start(&self, spec: &JobSpec, title: &str, run: &Run<'_>) -> Result<(Self::Handle, Completion)>;

    /// Stops what is left of a run that has ended, such as its sidecars. Its log stays.
    async fn wind_up(&self, _spec: &JobSpec, _job: &Self::Handle, _completion: &Completion) -> Result<()> {
        Ok(())
    }

    /// Removes all that the op has. None of its runs is working.
    async fn remove(&self, spec: &JobSpec, run: &Run<'_>) -> Result<()>;
}

pub struct RunJob<D>(pub D);

pub fn title(spec: &JobSpec) -> String {
    format!("job {:?}", spec.workload.name.as_str())
}

/// Lets earlier runs end, each within the timeout that it was started with. Gives the state of each afterwards.
pub async fn await_earlier<F: Follower + ?Sized>(
    follower: &F,
    runs: &[JobRun<F::Handle>],
    title: &str,
    run: &Run<'_>,
) -> Result<Vec<RunState>> {
    let title = format!("the earlier run of {title}");
    let recorded = run.record().and_then(|record| record.op.timeout_ms).map(Duration::from_millis);
    let mut states = Vec::new();
    for earlier in runs {
        if !earlier.state.is_working() {
            states.push(earlier.state);
            continue;
        }
        run.warn_by_name(format!("{title} has not ended; waiting for it"), &[]);
        let timeout = decide::earlier_timeout(earlier.timeout, recorded, run.timeout());
        let completion = follower.follow(&earlier.handle, &title, timeout, run).await?;
        let has_succeeded = earlier.state == RunState::Running && matches!(completion, Completion::Succeeded(_));
        match completion {
            Completion::Succeeded(_) => {}
            Completion::Failed(error) => run.warn_by_name(error.message, &[]),
            Completion::Overdue(error) => {
                follower.stop(&earlier.handle).await?;
                run.warn_by_name(format!("{error}, and is stopped"), &[]);
            }
            Completion::Unobserved(error) => return Err(error),
        }
        states.push(if has_succeeded { RunState::Succeeded } else { RunState::Over });
    }
    Ok(states)
}

impl<D: JobDriver> RunJob<D> {
    async fn run_once(&self, spec: &JobSpec, run: &Run<'_>) -> Result<()> {
        let driver = &self.0;
        let title = title(spec);
        let mut earlier = driver.runs(spec, run).await?;
        let resumed = Intent::of(run).resumable(&earlier).map(|at| earlier.remove(at));
        await_earlier(driver, &earlier, &title, run).await?;
        let own: Vec<_> = earlier.iter().filter(|job| job.age != Age::Undeclared).map(|job| &job.handle).collect();
        driver.discard(&own).await?;

        let (job, completion) = match resumed {
            Some(resumed) => {
                let timeout = decide::resumed_timeout(resumed.timeout, run.timeout());
                let completion = driver.follow(&resumed.handle, &title, timeout, run).await?;
                (resumed.handle, completion)
            }
            None => driver.start(spec, &title, run).await?,
        };
        match &completion {
            Completion::Succeeded(_) | Completion::Failed(_) => driver.wind_up(spec, &job, &completion).await?,
            Completion::Overdue(_) => driver.stop(&job).await?,
            Completion::Unobserved(_) => run.warn_by_name(format!("{title} goes on in {}", D::HOST), &[]),
        }
        match completion {
            Completion::Failed(error) if error.hint.is_none() => {
                Err(error.hint(format!("shipway logs {}", spec.workload.name)))
            }
            other => other.into_result().map(drop),
        }
    }

    /// Lets the job's own runs end. Gives whether one of this spec has succeeded.
    async fn await_own(&self, spec: &JobSpec, run: &Run<'_>) -> Result<bool> {
        let mut own = self.0.runs(spec, run).await?;
        own.retain(|job| job.age != Age::Undeclared);
        let states = await_earlier(&self.0, &own, &title(spec), run).await?;
        Ok(own.iter().zip(states).any(|(job, state)| job.age == Age::Current && state == RunState::Succeeded))
    }
}

#[async_trait]
impl<D: JobDriver> Executor for RunJob<D> {
    type Spec = JobSpec;
    const OP_TYPE: &'static str = op_type::RUN_JOB;

    fn retention(&self, _: &JobSpec) -> Retention {
        Retention::Memory
    }

    async fn preview(&self, spec: &JobSpec, run: &Run<'_>) -> Result<Preview> {
        check::workload(&spec.workload, run)?;
        self.0.preview(spec, decide::preview(run), run).await
    }

    async fn execute(&self, spec: &JobSpec, run: &Run<'_>) -> Result<Outputs> {
        let outputs = self.0.provide(spec, run).await?;
        if Intent::of(run).trigger().is_some() {
            self.run_once(spec, run).await?;
        }
        Ok(outputs)
    }

    async fn has_succeeded(&self, spec: &JobSpec, run: &Run<'_>) -> Result<bool> {
        self.await_own(spec, run).await
    }

    async fn delete(&self, spec: &JobSpec, run: &Run<'_>) -> Result<()> {
        self.await_own(spec, run).await?;
        self.0.remove(spec, run).await
    }
}
