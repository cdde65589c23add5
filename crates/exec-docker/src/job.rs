//! Runs a job to completion. Its containers stay until its next run, for their logs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use shipway_exec::{Error, Executor, Preview, Result, Run};
use shipway_ops::lines::Tail;
use shipway_ops::workload::{JobOutcome, preview_job};
use shipway_schema::spec::{JobSpec, op_type};
use shipway_schema::{Outputs, Retention};

use crate::engine::{DockerResult, Engine};
use crate::names::{label, role};
use crate::observe::{Container, Status};
use crate::pod::{Member, Placement, Pod};
use crate::unnamed::Unnamed;

pub(crate) struct RunJob(pub Arc<Engine>);

/// The init container or the main one that is running.
fn working(pod: &Pod) -> Option<&Member> {
    let is_working = |member: &&Member| member.seen.as_ref().is_some_and(Container::is_up);
    pod.with_role(role::INIT).chain(pod.main()).find(is_working)
}

fn has_ended_well(pod: &Pod) -> bool {
    pod.main().and_then(|main| main.seen.as_ref()?.exit_code()) == Some(0)
}

fn title(spec: &JobSpec) -> String {
    format!("job {:?}", spec.workload.name.as_str())
}

impl RunJob {
    /// The pod of a run that was cut off, if it is still running or has succeeded since. The job must not run twice.
    fn resumable<'p>(pods: &'p [Pod], version: &str, run: &Run<'_>) -> Option<&'p Pod> {
        let is_asked_again = run.is_named() && run.op().runs_on_demand();
        pods.iter().find(|pod| {
            pod.version == version && (pod.is_up() || run.resumes() && has_ended_well(pod) && !is_asked_again)
        })
    }

    /// Waits for a container that an earlier run started.
    async fn rejoin(&self, member: &Member, title: &str, timeout: Duration, run: &Run<'_>) -> Result<JobOutcome> {
        if member.status() == Status::PAUSED {
            self.0.unpause(&member.id).await?;
        }
        Ok(self.0.complete(&member.id, &member.title(title), timeout, &|line| run.log(line), run).await)
    }

    /// Lets earlier runs end, each within the timeout that it was started with. How they end no longer matters.
    async fn await_earlier(&self, pods: &[&Pod], title: &str, run: &Run<'_>) -> Result<()> {
        let title = format!("the earlier run of {title}");
        for pod in pods {
            let Some(member) = working(pod) else { continue };
            run.warn(format!("{title} has not ended; waiting for it"), &[]);
            match self.rejoin(member, &title, own_timeout(pod).unwrap_or(run.timeout()), run).await? {
                JobOutcome::Succeeded(_) => {}
                JobOutcome::Failed(error) => run.warn(error.message, &[]),
                JobOutcome::Overdue(error) => {
                    run.warn(format!("{error}, and is stopped"), &[]);
                    self.0.abort_pod(pod, false).await?;
                }
                JobOutcome::Unobserved(error) => return Err(error),
            }
        }
        Ok(())
    }

    async fn await_own(&self, spec: &JobSpec, run: &Run<'_>) -> Result<()> {
        let pods = Pod::of(&self.0.containers().await?, run);
        self.await_earlier(&pods.iter().collect::<Vec<_>>(), &title(spec), run).await
    }

    async fn run_anew(&self, pod: &Pod, title: &str, run: &Run<'_>) -> Result<JobOutcome> {
        let (engine, mut outcome) = (&self.0, JobOutcome::Succeeded(Vec::new()));
        for member in pod.with_role(role::INIT).chain(pod.main()).collect::<Vec<_>>() {
            let started = if member.role == role::INIT {
                engine.start_member(member, title).await
            } else {
                engine.start_pod(pod, title).await
            };
            if let Err(error) = started {
                // The engine may have started it, and only its answer was lost.
                let state = engine
                    .docker
                    .inspect_container(&member.id, None)
                    .await
                    .cannot(format_args!("start {title}"))?
                    .state;
                if state.is_none_or(|state| state.running != Some(true)) {
                    return Ok(JobOutcome::Failed(error));
                }
            }
            outcome =
                engine.complete(&member.id, &member.title(title), run.timeout(), &|line| run.log(line), run).await;
            if !matches!(outcome, JobOutcome::Succeeded(_)) {
                break;
            }
        }
        Ok(outcome)
    }
}

fn own_timeout(pod: &Pod) -> Option<Duration> {
    pod.seen().next()?.label(label::TIMEOUT).parse().ok().map(Duration::from_millis)
}

#[async_trait]
impl Executor for RunJob {
    type Spec = JobSpec;
    const OP_TYPE: &'static str = op_type::RUN_JOB;

    fn retention(&self, _: &JobSpec) -> Retention {
        Retention::Memory
    }

    async fn preview(&self, spec: &JobSpec, run: &Run<'_>) -> Result<Preview> {
        crate::pod::check(&spec.workload, run)?;
        let mut preview = preview_job(spec, run)?;
        if spec.schedule.is_some() {
            preview.notes.push(format!(
                "`schedule` applies to clusters; on Docker, `shipway up {}` runs it",
                spec.workload.name
            ));
        }
        Ok(preview)
    }

    async fn execute(&self, spec: &JobSpec, run: &Run<'_>) -> Result<Outputs> {
        let (engine, title) = (&self.0, title(spec));
        let version = engine.version(&spec.workload, &spec.instances, run)?;
        let containers = engine.containers().await?;
        let pods = Pod::of(&containers, run);
        let resumed = Self::resumable(&pods, &version, run);
        let earlier: Vec<_> =
            pods.iter().filter(|pod| resumed.is_none_or(|resumed| resumed.name != pod.name)).collect();
        // A job that has left the stack may be this one under its old name.
        let left = Pod::all(
            containers.iter().filter(|other| other.is_of_a_job() && run.is_undeclared(other.label(label::OP))),
        );
        self.await_earlier(&earlier.iter().copied().chain(&left).collect::<Vec<_>>(), &title, run).await?;
        engine.remove_pods(earlier).await?;

        let (pod, outcome) = match resumed.and_then(|pod| Some((pod, pod.main()?))) {
            Some((pod, main)) => {
                let timeout = own_timeout(pod).unwrap_or_default().max(run.timeout());
                (pod.clone(), self.rejoin(main, &title, timeout, run).await?)
            }
            None => {
                let placement = Placement {
                    replica: 1,
                    address: None,
                    is_named: false,
                    ports: &BTreeMap::new(),
                    inherited: &Unnamed::default(),
                    compose_networks: &BTreeMap::new(),
                };
                let pod = engine.create_pod(&spec.workload, &version, &placement, run).await?;
                let outcome = self.run_anew(&pod, &title, run).await?;
                (pod, outcome)
            }
        };
        match outcome {
            JobOutcome::Succeeded(_) => {
                engine.abort_pod(&pod, spec.workload.has_volume()).await.map(|()| Outputs::new())
            }
            JobOutcome::Failed(mut error) | JobOutcome::Overdue(mut error) => {
                // Asked to stop, it might exit with 0, and the next run would take that for a success.
                engine.abort_pod(&pod, false).await?;
                error.hint.get_or_insert_with(|| format!("shipway logs {}", spec.workload.name));
                Err(error)
            }
            JobOutcome::Unobserved(error) => {
                run.warn(format!("{title} goes on in the engine"), &[]);
                Err(error)
            }
        }
    }

    async fn has_succeeded(&self, spec: &JobSpec, run: &Run<'_>) -> Result<bool> {
        self.await_own(spec, run).await?;
        let version = self.0.version(&spec.workload, &spec.instances, run)?;
        Ok(Pod::of(&self.0.containers().await?, run).iter().any(|pod| pod.version == version && has_ended_well(pod)))
    }

    async fn delete(&self, spec: &JobSpec, run: &Run<'_>) -> Result<()> {
        self.await_own(spec, run).await?;
        self.0.remove_workload(run).await
    }
}

impl Engine {
    /// Shows a started container's log as it runs, and waits until it has ended.
    pub async fn complete(
        &self,
        container: &str,
        title: &str,
        timeout: Duration,
        show: &(dyn Fn(&str) + Sync),
        run: &Run<'_>,
    ) -> JobOutcome {
        run.release_slot();
        run.progress("running");
        let mut tail = Tail::default();
        let follow = async {
            // A log driver that cannot be read from is no reason to fail.
            let mut lines = std::pin::pin!(self.log(container, true, None));
            while let Some(Ok(line)) = lines.next().await {
                show(&line);
                tail.push(line);
            }
        };
        let ended = async { tokio::join!(self.exit(container), follow).0.map(Some) };
        let exit =
            match run.interruptible(async { tokio::time::timeout(timeout, ended).await.unwrap_or(Ok(None)) }).await {
                Ok(exit) => exit,
                Err(error) => return JobOutcome::Unobserved(error),
            };
        // Following a log can miss the last lines of a container that ends quickly.
        let (followed, last) = (tail.lines(), self.tail(container).await);
        let shown = (0..=last.len()).rev().find(|&count| followed.ends_with(&last[..count])).unwrap_or_default();
        last[shown..].iter().for_each(|line| show(line));
        let log = if last.is_empty() { followed } else { last };
        match exit {
            Some(exit) if exit.code == 0 => JobOutcome::Succeeded(log),
            Some(exit) => JobOutcome::Failed(Error::failed(format!("{title} {exit}")).with_log(log)),
            None => JobOutcome::timed_out(title, timeout, log),
        }
    }
}
