//! Runs a job to completion. Its containers stay until its next run, for their logs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use shipway_exec::{Error, Preview, Result, Run};
use shipway_schema::spec::JobSpec;
use shipway_workload::Completion;
use shipway_workload::job::{Age, Follower, JobDriver, JobRun, RunState};

use crate::engine::containers::Containers;
use crate::engine::result::DockerResult;
use crate::job::completion::Completions;
use crate::names::{label, role};
use crate::observe::container::Status;
use crate::observe::lister::Lister;
use crate::pod::check::check_workload;
use crate::pod::control::PodControl;
use crate::pod::factory::{PodFactory, PodRequest};
use crate::pod::model::{Member, Pod};
use crate::pod::teardown::Teardown;
use crate::pod::version::Versions;
use crate::volume::unnamed_set::UnnamedSet;

pub(crate) struct Jobs {
    pub factory: Arc<PodFactory>,
    pub pods: Arc<PodControl>,
    pub containers: Arc<Containers>,
    pub completions: Arc<Completions>,
    pub versions: Arc<Versions>,
    pub teardown: Arc<Teardown>,
    pub lister: Arc<Lister>,
}

impl Jobs {
    /// Runs the init containers and then the job's own, each to its end.
    async fn run_members(&self, pod: &Pod, title: &str, run: &Run<'_>) -> Result<Completion> {
        let mut completion = Completion::Succeeded(Vec::new());
        for member in in_sequence(pod) {
            let started = if member.role == role::INIT {
                self.pods.start_member(member, title).await
            } else {
                self.pods.start(pod, title).await
            };
            // The engine may have started it, and only its answer was lost.
            if let Err(error) = started
                && !self.is_running(member, title).await?
            {
                return Ok(Completion::Failed(error));
            }
            completion = self.follow_member(member, title, run.timeout(), run).await;
            if !matches!(completion, Completion::Succeeded(_)) {
                break;
            }
        }
        Ok(completion)
    }

    async fn is_running(&self, member: &Member, title: &str) -> Result<bool> {
        let inspected = self.containers.inspect(&member.id).await.cannot(format_args!("start {title}"))?;
        Ok(inspected.state.is_some_and(|state| state.running == Some(true)))
    }

    async fn follow_member(&self, member: &Member, title: &str, timeout: Duration, run: &Run<'_>) -> Completion {
        self.completions.follow(&member.id, &member.title(title), timeout, &|line| run.log(line), run).await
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
            self.containers.unpause(&member.id).await?;
        }
        Ok(self.follow_member(member, title, timeout, run).await)
    }

    /// It is killed. Asked to stop, it might exit with 0, and the next run would take that for a success.
    async fn stop(&self, pod: &Pod) -> Result<()> {
        self.pods.kill(pod).await
    }
}

#[async_trait]
impl JobDriver for Jobs {
    const HOST: &'static str = "the engine";

    async fn preview(&self, spec: &JobSpec, mut preview: Preview, run: &Run<'_>) -> Result<Preview> {
        check_workload(&spec.workload, &run.op().description)?;
        if spec.schedule.is_some() {
            let name = &spec.workload.name;
            preview.notes.push(format!("`schedule` applies to clusters; on Docker, `shipway up {name}` runs it"));
        }
        Ok(preview)
    }

    async fn runs(&self, spec: &JobSpec, run: &Run<'_>) -> Result<Vec<JobRun<Pod>>> {
        let version = self.versions.of(&spec.workload, &spec.instances, run)?;
        let containers = self.lister.containers().await?;
        let mut runs = Vec::new();
        for pod in Pod::all(containers.iter().filter(|container| container.is_of_a_job())) {
            if pod.belongs_to(&run.op().id) {
                let age = if pod.version == version { Age::Current } else { Age::Outdated };
                runs.push(job_run(pod, age));
            } else if run.is_undeclared(&pod.op) {
                runs.push(job_run(pod, Age::Undeclared));
            }
        }
        Ok(runs)
    }

    async fn discard(&self, ended: &[&Pod]) -> Result<()> {
        self.pods.remove_all(ended).await
    }

    async fn start(&self, spec: &JobSpec, title: &str, run: &Run<'_>) -> Result<(Pod, Completion)> {
        let request = PodRequest {
            workload: &spec.workload,
            version: &self.versions.of(&spec.workload, &spec.instances, run)?,
            replica: 1,
            address: None,
            alias: None,
            ports: &BTreeMap::new(),
            inherited: &UnnamedSet::default(),
            compose_networks: &BTreeMap::new(),
        };
        let pod = self.factory.create(&request, run).await?;
        let completion = self.run_members(&pod, title, run).await?;
        Ok((pod, completion))
    }

    /// Its sidecars get their stop timeout only if they may have data to save.
    async fn wind_up(&self, spec: &JobSpec, pod: &Pod, completion: &Completion) -> Result<()> {
        let has_succeeded = matches!(completion, Completion::Succeeded(_));
        if has_succeeded && spec.workload.has_volume() { self.pods.stop(pod).await } else { self.pods.kill(pod).await }
    }

    async fn remove(&self, _: &JobSpec, run: &Run<'_>) -> Result<()> {
        self.teardown.remove_workload(run).await
    }
}

/// The containers that run one after the other: the init containers, and then the main one.
fn in_sequence(pod: &Pod) -> Vec<&Member> {
    pod.with_role(role::INIT).chain(pod.main()).collect()
}

/// The init container or the main one that is running.
fn working(pod: &Pod) -> Option<&Member> {
    in_sequence(pod).into_iter().find(|member| member.is_up())
}

fn job_run(pod: Pod, age: Age) -> JobRun<Pod> {
    let state = if pod.is_up() {
        RunState::Running
    } else if working(&pod).is_some() {
        RunState::Orphaned
    } else if pod.listed_main().is_some_and(|main| main.exit_code == Some(0)) {
        RunState::Succeeded
    } else {
        RunState::Over
    };
    let timeout = pod.listed().next().and_then(|container| container.label(label::TIMEOUT).parse().ok());
    JobRun { handle: pod, age, state, timeout: timeout.map(Duration::from_millis) }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::container;
    use crate::observe::container::Container;

    #[test]
    fn a_runs_state_follows_its_main_container_and_not_its_sidecars() {
        let running = |role| container(role, &[(label::POD, "migrate")]);
        let state = |other, status, exit_code| {
            let pod = Pod::all(&[running(other), Container { status, exit_code, ..running(role::MAIN) }]).remove(0);
            job_run(pod, Age::Current).state
        };
        assert_eq!(state(role::SIDECAR, Status::RUNNING, None), RunState::Running);
        assert_eq!(state(role::SIDECAR, Status::EXITED, Some(0)), RunState::Succeeded);
        assert_eq!(state(role::SIDECAR, Status::EXITED, Some(1)), RunState::Over);
        assert_eq!(state(role::INIT, Status::CREATED, None), RunState::Orphaned);
    }
}
