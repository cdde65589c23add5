//! What the shared lifecycle of services asks of Docker.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::future::try_join_all;
use shipway_exec::{Detail, Error, Result, Run};
use shipway_schema::spec::{ProbeSpec, ServiceSpec};
use shipway_workload::crash::STAYS_UP;
use shipway_workload::service::{Observation, Predecessor, Rollout, ServiceDriver, Strategy};

use crate::engine::logs::Logs;
use crate::observe::container::{Container, Status};
use crate::observe::lister::Lister;
use crate::observe::snapshot::Snapshot;
use crate::options::ContainerOptions;
use crate::pod::check::check_workload;
use crate::pod::model::Pod;
use crate::pod::teardown::Teardown;
use crate::service::claims::FixedPort;
use crate::service::fault::PodFault;
use crate::service::readiness::{PodWatcher, Standing, may_end};
use crate::service::rollout::Rollouts;
use crate::service::survey::PodSurvey;
use crate::service::surveyor::Surveyor;
use crate::volume::unnamed::UnnamedVolumes;
use crate::volume::unnamed_set::UnnamedSet;

/// How long the engine is given to start a container again that has crashed during a run.
const RESTARTS_WITHIN: Duration = Duration::from_secs(15);

pub(crate) struct Services {
    pub surveyor: Surveyor,
    pub rollouts: Rollouts,
    pub watcher: PodWatcher,
    pub teardown: Arc<Teardown>,
    pub unnamed: Arc<UnnamedVolumes>,
    pub logs: Arc<Logs>,
    pub lister: Arc<Lister>,
    pub snapshot: Arc<Snapshot>,
}

#[async_trait]
impl ServiceDriver for Services {
    async fn observe(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<Observation> {
        check_service(spec, &run.op().description)?;
        let containers = self.snapshot.lock().containers.clone();
        let survey = self.surveyor.survey(&containers, spec, run).await?;
        check_givers_are_deployed(&survey, run)?;

        let is_whole = survey.missing.is_empty() && survey.broken.is_empty() && survey.faults.is_empty();
        let has_others = !survey.outgoing.is_empty() || !survey.stopped.is_empty();
        let has_new_probe = run.differences().iter().any(|difference| difference.path[0] == "ready");
        let matches_spec = (is_whole || has_done_its_work(spec, &survey)) && !has_others && !has_new_probe;

        let mut losses = Vec::new();
        if !survey.missing.is_empty() {
            let earlier = UnnamedSet::default().with_those_of(survey.previous_containers());
            losses = self.unnamed.describe_losses(&earlier, &survey.inherited).await?;
        }
        let replaces = !survey.missing.is_empty() && !survey.outgoing.is_empty();
        Ok(Observation {
            matches_spec,
            faults: faults(&survey, run),
            gaps: vec![gap(&survey)],
            adoptions: Vec::new(),
            replacement: replaces.then_some(survey.strategy),
            predecessors: predecessors(&survey),
            consequences: losses.into_iter().map(Detail::Text).collect(),
            outputs: survey.outputs(&survey.current, run),
            notes: self.notes(spec, run).await?,
        })
    }

    async fn rollout<'a>(&'a self, spec: &'a ServiceSpec, run: &'a Run<'a>) -> Result<Box<dyn Rollout + 'a>> {
        let containers = self.containers_with_own_vitals(run).await?;
        let survey = self.surveyor.survey(&containers, spec, run).await?;
        Ok(Box::new(self.rollouts.begin(spec, survey, &containers, run)?))
    }

    /// A rollout mostly ends only when its pods are ready. Pods that were there already are asked again.
    async fn confirm(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<()> {
        let op = &run.op().id;
        let readiness = self.watcher.readiness(spec, run);
        if let Some(probation) = self.rollouts.take_deferred_wait(op) {
            let pods = Pod::of_op(&self.lister.containers().await?, op);
            return readiness.bring_up(&pods, &[], probation).await;
        }
        if run.was_executed() {
            return Ok(());
        }
        let pods = Pod::of_op(&self.snapshot.lock().containers, op);
        let standing = if run.was_ready() { Standing::Proven } else { Standing::Unproven };
        try_join_all(pods.iter().map(|pod| readiness.confirm(pod, standing))).await.map(drop)
    }

    async fn recheck(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<()> {
        let deadline = Instant::now() + RESTARTS_WITHIN;
        let mut survey = self.surveyor.own_pods(&self.lister.final_containers().await?, spec, run)?;
        // Many apps exit while a peer is restarted, and come back by themselves.
        while survey.faults.contains(&PodFault::Crashing) && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(100)).await;
            survey = self.surveyor.own_pods(&self.containers_with_own_vitals(run).await?, spec, run)?;
        }
        let readiness = self.watcher.readiness(spec, run);
        let is_whole = survey.missing.is_empty() && survey.faults.is_empty();
        if !is_whole && ended_well(spec, &survey).is_none() {
            return Err(self.lost_readiness(&readiness.title, &survey).await);
        }
        let restarted: Vec<_> = survey.current.iter().filter(|pod| !readiness.probation(pod).is_zero()).collect();
        try_join_all(restarted.iter().map(|pod| readiness.confirm(pod, Standing::Proven))).await.map(drop)
    }

    async fn remove(&self, run: &Run<'_>) -> Result<()> {
        self.teardown.remove_workload(run).await
    }
}

impl Services {
    /// Says which keys do not apply here, and which data has no volume of the stack's.
    async fn notes(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        if spec.ports.values().any(|port| port.ingress.is_some()) {
            notes.push("`ingress` applies to clusters".to_owned());
        }
        if spec.live.is_some() {
            notes.push("`live` applies to clusters; Docker restarts a container only when it exits".to_owned());
        }
        let main = &spec.workload.main;
        if run.op().id.is_entry() && !ContainerOptions::of(main)?.is_standalone() {
            let paths = self.unnamed.paths(main).await?.unwrap_or_default();
            let unmounted = paths.iter().filter(|path| !main.volumes.keys().any(|mount| mount.starts_with(*path)));
            notes.extend(unmounted.map(|path| {
                format!("it keeps data in {path}, in an unnamed volume. A volume or `temporary` that you mount there starts empty")
            }));
        }
        Ok(notes)
    }

    async fn containers_with_own_vitals(&self, run: &Run<'_>) -> Result<Vec<Container>> {
        self.lister.containers_with_vitals(|container| container.belongs_to(&run.op().id)).await
    }

    async fn lost_readiness(&self, title: &str, survey: &PodSurvey) -> Error {
        let fault = survey.faults.first().copied().unwrap_or(PodFault::Removed).describe();
        let down = survey.broken.iter().flat_map(Pod::long_running).find(|member| member.status() != Status::RUNNING);
        let log = match down {
            Some(member) => self.logs.tail(&member.id).await,
            None => Vec::new(),
        };
        Error::failed(format!("{title} was ready earlier, and now {fault}")).with_log(log).hint("run it again")
    }
}

/// Refuses what a service cannot have on Docker. An error calls it `what`.
fn check_service(spec: &ServiceSpec, what: &str) -> Result<()> {
    check_workload(&spec.workload, what)?;
    let is_probed_from_outside = matches!(spec.ready, Some(ProbeSpec::Http { .. } | ProbeSpec::Tcp { .. }));
    if is_probed_from_outside && ContainerOptions::of(&spec.workload.main)?.is_standalone() {
        let message =
            format!("{what} has Compose's keys for networks, names or restarts, so it cannot be probed from outside");
        return Err(Error::refused(message).hint("write ready: { exec: [...] }, or ready: { running: true }"));
    }
    if spec.replicas > Some(1) && !FixedPort::all_of(spec)?.is_empty() {
        return Err(Error::refused(format!("{what} has several replicas, and only one can publish a port"))
            .hint("write `publish: 0` for a free port each, or put a proxy in front"));
    }
    Ok(())
}

/// A service that gives up its port is stopped, and only its own op can give it a successor.
fn check_givers_are_deployed(survey: &PodSurvey, run: &Run<'_>) -> Result<()> {
    for other in &survey.conflicting {
        if !run.is_undeclared(&other.op) && !run.has_op(&other.op) {
            let message =
                format!("{} wants a port that {} has, which this run leaves alone", run.op().description, other.op);
            return Err(Error::refused(message).hint("deploy the two together"));
        }
    }
    Ok(())
}

/// The one container of a service that may do its work and end, if it has ended well.
fn ended_well<'s>(spec: &ServiceSpec, survey: &'s PodSurvey) -> Option<&'s Container> {
    let [pod] = survey.broken.as_slice() else { return None };
    if survey.missing.len() != 1 || pod.version != survey.version || !may_end(spec) {
        return None;
    }
    pod.listed().find(|container| container.exit_code == Some(0))
}

/// One that ended well and at once was not stopped by anybody.
fn has_done_its_work(spec: &ServiceSpec, survey: &PodSurvey) -> bool {
    ended_well(spec, survey).and_then(|main| main.vitals.as_ref()?.life()).is_some_and(|life| life < STAYS_UP)
}

fn faults(survey: &PodSurvey, run: &Run<'_>) -> Vec<Detail> {
    let mut faults = survey.faults.clone();
    // A pod gets its name at the end of its rollout.
    if run.is_unfinished() {
        faults.remove(&PodFault::NoAlias);
    }
    faults.into_iter().map(|fault| fault.describe().into()).collect()
}

/// Why a service whose spec is as it was, and whose pods have no fault, has to change.
fn gap(survey: &PodSurvey) -> Detail {
    if survey.missing.is_empty() {
        "a container of another version is left".into()
    } else if survey.outgoing.is_empty() {
        PodFault::Removed.describe().into()
    } else {
        "what it mounts has moved or was made anew".into()
    }
}

fn predecessors(survey: &PodSurvey) -> Vec<Predecessor> {
    let mut predecessors = Vec::new();
    for pod in &survey.conflicting {
        let detail = Detail::TakesOverFrom(pod.op.clone());
        predecessors.push(Predecessor { detail, strategy: Some(Strategy::StopFirst) });
    }
    for container in &survey.adopted {
        let detail = Detail::TakesOverFrom(container.name.clone());
        predecessors.push(Predecessor { detail, strategy: container.is_active().then_some(Strategy::StopFirst) });
    }
    predecessors
}
