//! Runs a job to completion. Its containers stay until its next run, for their logs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::StreamExt;
use shipway_exec::{Error, Preview, Reason, Result, Run};
use shipway_ops::lines::Tail;
use shipway_schema::spec::JobSpec;
use shipway_workload::Completion;
use shipway_workload::job::{Age, Follower, JobDriver, JobRun, RunState};

use crate::engine::{DockerResult, Engine};
use crate::names::{label, role};
use crate::observe::{Container, Status};
use crate::pod::{Member, Placement, Pod};
use crate::unnamed::Unnamed;

pub(crate) struct Jobs(pub Arc<Engine>);

/// The init container or the main one that is running.
fn working(pod: &Pod) -> Option<&Member> {
    let is_working = |member: &&Member| member.seen.as_ref().is_some_and(Container::is_up);
    pod.with_role(role::INIT).chain(pod.main()).find(is_working)
}

fn job_run(pod: Pod, age: Age) -> JobRun<Pod> {
    let state = if pod.is_up() {
        RunState::Running
    } else if working(&pod).is_some() {
        RunState::Orphaned
    } else if pod.main().and_then(|main| main.seen.as_ref()?.exit_code()) == Some(0) {
        RunState::Succeeded
    } else {
        RunState::Over
    };
    let timeout = pod.seen().next().and_then(|container| container.label(label::TIMEOUT).parse().ok());
    JobRun { handle: pod, age, state, timeout: timeout.map(Duration::from_millis) }
}

impl Jobs {
    /// Runs the init containers and then the job's own, each to its end.
    async fn run_members(&self, pod: &Pod, title: &str, run: &Run<'_>) -> Result<Completion> {
        let engine = &self.0;
        let mut completion = Completion::Succeeded(Vec::new());
        for member in pod.with_role(role::INIT).chain(pod.main()).collect::<Vec<_>>() {
            let started = if member.role == role::INIT {
                engine.start_member(member, title).await
            } else {
                engine.start_pod(pod, title).await
            };
            if let Err(error) = started {
                // The engine may have started it, and only its answer was lost.
                let inspected = engine.docker.inspect_container(&member.id, None).await;
                let state = inspected.cannot(format_args!("start {title}"))?.state;
                if state.is_none_or(|state| state.running != Some(true)) {
                    return Ok(Completion::Failed(error));
                }
            }
            completion =
                engine.complete(&member.id, &member.title(title), run.timeout(), &|line| run.log(line), run).await;
            if !matches!(completion, Completion::Succeeded(_)) {
                break;
            }
        }
        Ok(completion)
    }
}

#[async_trait]
impl Follower for Jobs {
    type Handle = Pod;

    async fn follow(&self, pod: &Pod, title: &str, timeout: Duration, run: &Run<'_>) -> Result<Completion> {
        let Some(member) = working(pod).or(pod.main()) else {
            return Ok(Completion::Failed(Error::failed(format!("a container of {title} is gone"))));
        };
        if member.status() == Status::PAUSED {
            self.0.unpause(&member.id).await?;
        }
        Ok(self.0.complete(&member.id, &member.title(title), timeout, &|line| run.log(line), run).await)
    }

    /// It is killed. Asked to stop, it might exit with 0, and the next run would take that for a success.
    async fn stop(&self, pod: &Pod) -> Result<()> {
        self.0.abort_pod(pod, false).await
    }
}

#[async_trait]
impl JobDriver for Jobs {
    const HOST: &'static str = "the engine";

    async fn preview(&self, spec: &JobSpec, mut preview: Preview, run: &Run<'_>) -> Result<Preview> {
        crate::pod::check(&spec.workload, run)?;
        if spec.schedule.is_some() {
            let name = &spec.workload.name;
            preview.notes.push(format!("`schedule` applies to clusters; on Docker, `shipway up {name}` runs it"));
        }
        Ok(preview)
    }

    async fn runs(&self, spec: &JobSpec, run: &Run<'_>) -> Result<Vec<JobRun<Pod>>> {
        let version = self.0.version(&spec.workload, &spec.instances, run)?;
        let containers = self.0.containers().await?;
        let age = |pod: &Pod| match pod.op == run.op().id.as_str() {
            true if pod.version == version => Some(Age::Current),
            true => Some(Age::Outdated),
            false => run.is_undeclared(&pod.op).then_some(Age::Undeclared),
        };
        let pods = Pod::all(containers.iter().filter(|container| container.is_of_a_job()));
        Ok(pods.into_iter().filter_map(|pod| age(&pod).map(|age| job_run(pod, age))).collect())
    }

    async fn discard(&self, ended: &[&Pod]) -> Result<()> {
        self.0.remove_pods(ended.to_vec()).await
    }

    async fn start(&self, spec: &JobSpec, title: &str, run: &Run<'_>) -> Result<(Pod, Completion)> {
        let placement = Placement {
            replica: 1,
            address: None,
            is_named: false,
            ports: &BTreeMap::new(),
            inherited: &Unnamed::default(),
            compose_networks: &BTreeMap::new(),
        };
        let version = self.0.version(&spec.workload, &spec.instances, run)?;
        let pod = self.0.create_pod(&spec.workload, &version, &placement, run).await?;
        let completion = self.run_members(&pod, title, run).await?;
        Ok((pod, completion))
    }

    async fn wind_up(&self, spec: &JobSpec, pod: &Pod, completion: &Completion) -> Result<()> {
        let has_succeeded = matches!(completion, Completion::Succeeded(_));
        self.0.abort_pod(pod, has_succeeded && spec.workload.has_volume()).await
    }

    async fn remove(&self, _: &JobSpec, run: &Run<'_>) -> Result<()> {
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
    ) -> Completion {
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
                Err(error) => return Completion::Unobserved(error),
            };
        // Following a log can miss the last lines of a container that ends quickly.
        let (followed, last) = (tail.lines(), self.tail(container).await);
        let shown = (0..=last.len()).rev().find(|&count| followed.ends_with(&last[..count])).unwrap_or_default();
        last[shown..].iter().for_each(|line| show(line));
        let log = if last.is_empty() { followed } else { last };
        match exit {
            Some(exit) if exit.code == 0 => Completion::Succeeded(log),
            Some(exit) => Completion::Failed(
                Error::failed(format!("{title} {exit}")).with_log(log).because(Reason::Exited(exit.code as i32)),
            ),
            None => Completion::timed_out(title, timeout, log),
        }
    }
}
