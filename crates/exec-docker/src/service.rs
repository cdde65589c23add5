//! Keeps a service's pods as its spec says. `survey` tells what must change, and `rollout` changes it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::future::try_join_all;
use shipway_exec::{Detail, Error, Result, Run};
use shipway_schema::spec::{ProbeSpec, ServiceSpec};
use shipway_workload::crash::STAYS_UP;
use shipway_workload::service::{Observation, Predecessor, Rollout, ServiceDriver, Strategy};

use crate::engine::Engine;
use crate::names::label;
use crate::observe::{Container, Status};
use crate::pod::Pod;
use crate::readiness::{Readiness, may_end};
use crate::rollout::PodRollout;
use crate::standalone::options_of;
use crate::survey::{Fault, Survey, fixed_ports};
use crate::unnamed::Unnamed;

/// How long the engine is given to start a container again that has crashed during a run.
const RESTARTS_WITHIN: Duration = Duration::from_secs(15);

pub(crate) struct Services(pub Arc<Engine>);

/// The one container of a service that may do its work and end, if it has ended well.
fn ended<'s>(spec: &ServiceSpec, survey: &'s Survey) -> Option<&'s Container> {
    let ([pod], [_]) = (&survey.broken[..], &survey.missing[..]) else { return None };
    pod.seen().find(|main| may_end(spec) && pod.version == survey.version && main.exit_code() == Some(0))
}

/// One that ended well and at once was not stopped by anybody.
fn has_done_its_work(spec: &ServiceSpec, survey: &Survey) -> bool {
    ended(spec, survey).and_then(|main| main.vitals.as_ref()?.life()).is_some_and(|life| life < STAYS_UP)
}

fn faults(survey: &Survey, run: &Run<'_>) -> Vec<Detail> {
    // A pod gets its name at the end of its rollout.
    let faults = survey.faults.iter().filter(|fault| **fault != Fault::Nameless || !run.is_unfinished());
    faults.map(|fault| fault.describe().into()).collect()
}

/// Why a service whose spec is as it was, and whose pods have no fault, has to change.
fn gap(survey: &Survey) -> Detail {
    if survey.missing.is_empty() {
        "a container of another version is left".into()
    } else if survey.outgoing.is_empty() {
        Fault::Removed.describe().into()
    } else {
        "what it mounts has moved or was made anew".into()
    }
}

fn predecessors(survey: &Survey) -> Vec<Predecessor> {
    let predecessor = |name: &String, is_active: bool| Predecessor {
        detail: Detail::TakesOverFrom(name.clone()),
        strategy: is_active.then_some(Strategy::StopFirst),
    };
    let rivals = survey.rivals.iter().map(|rival| predecessor(&rival.op, true));
    rivals.chain(survey.twins.iter().map(|twin| predecessor(&twin.name, twin.is_active()))).collect()
}

impl Services {
    fn check(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<()> {
        crate::pod::check(&spec.workload, run)?;
        if options_of(&spec.workload)?.is_standalone()
            && matches!(spec.ready, Some(ProbeSpec::Http { .. } | ProbeSpec::Tcp { .. }))
        {
            return Err(Error::refused(format!(
                "{} has Compose's keys for networks, names or restarts, so it cannot be probed from outside",
                run.op().description
            ))
            .hint("write ready: { exec: [...] }, or ready: { running: true }"));
        }
        if spec.replicas > Some(1) && !fixed_ports(spec)?.is_empty() {
            return Err(Error::refused(format!(
                "{} has several replicas, and only one can publish a port",
                run.op().description
            ))
            .hint("write `publish: 0` for a free port each, or put a proxy in front"));
        }
        Ok(())
    }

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
        if run.op().id.is_entry() && !options_of(&spec.workload)?.is_standalone() {
            let paths = self.0.unnamed_paths(main).await?.unwrap_or_default();
            let unmounted = paths.iter().filter(|path| !main.volumes.keys().any(|mount| mount.starts_with(*path)));
            notes.extend(unmounted.map(|path| {
                format!("it keeps data in {path}, in an unnamed volume. A volume or `temporary` that you mount there starts empty")
            }));
        }
        Ok(notes)
    }

    async fn own_containers(&self, run: &Run<'_>) -> Result<Vec<Container>> {
        self.0.containers_with_vitals(|container| container.label(label::OP) == run.op().id.as_str()).await
    }
}

#[async_trait]
impl ServiceDriver for Services {
    async fn observe(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<Observation> {
        self.check(spec, run)?;
        let containers = self.0.observed().containers.clone();
        let survey = Survey::new(&self.0, &containers, spec, run).await?;
        if let Some(giver) = survey.rivals.iter().find(|rival| !run.is_undeclared(&rival.op) && !run.has_op(&rival.op))
        {
            let message =
                format!("{} wants a port that {} has, which this run leaves alone", run.op().description, giver.op);
            return Err(Error::refused(message).hint("deploy the two together"));
        }
        let is_whole = survey.missing.is_empty() && survey.broken.is_empty() && survey.faults.is_empty();
        let has_others = !survey.outgoing.is_empty() || !survey.stopped.is_empty();
        let is_probed_anew = run.differences().iter().any(|difference| difference.path[0] == "ready");
        let matches_spec = (is_whole || has_done_its_work(spec, &survey)) && !has_others && !is_probed_anew;

        let mut consequences = Vec::new();
        if !survey.missing.is_empty() {
            let earlier =
                Unnamed::default().with_those_of(survey.stopped.iter().chain(&survey.outgoing).flat_map(Pod::seen));
            consequences.extend(self.0.unnamed_gaps(&earlier, &survey.inherited).await?.into_iter().map(Detail::Text));
        }
        let replaces = !survey.missing.is_empty() && !survey.outgoing.is_empty();
        Ok(Observation {
            matches_spec,
            faults: faults(&survey, run),
            gaps: vec![gap(&survey)],
            adoptions: Vec::new(),
            replacement: replaces.then_some(survey.strategy),
            predecessors: predecessors(&survey),
            consequences,
            outputs: survey.outputs(&survey.current, run),
            notes: self.notes(spec, run).await?,
        })
    }

    async fn rollout<'a>(&'a self, spec: &'a ServiceSpec, run: &'a Run<'a>) -> Result<Box<dyn Rollout + 'a>> {
        let containers = self.own_containers(run).await?;
        Ok(Box::new(PodRollout::new(&self.0, spec, &containers, run).await?))
    }

    /// A rollout mostly ends only when its pods are ready. Pods that were there already are asked again.
    async fn confirm(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<()> {
        let readiness = Readiness::new(&self.0, spec, run);
        if let Some((_, probation)) = self.0.unproven.remove(&run.op().id) {
            let pods = Pod::of(&self.0.containers().await?, run);
            return readiness.bring_up(&pods, &[], probation).await;
        }
        if run.was_executed() {
            return Ok(());
        }
        let pods = Pod::of(&self.0.observed().containers, run);
        let confirmations: Vec<_> = pods.iter().map(|pod| readiness.confirm(pod, run.was_ready())).collect();
        try_join_all(confirmations).await.map(drop)
    }

    async fn recheck(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<()> {
        let (engine, deadline) = (&self.0, Instant::now() + RESTARTS_WITHIN);
        let mut survey = Survey::of_own(engine, &engine.last_look().await?, spec, run)?;
        // Many apps exit while a peer is restarted, and come back by themselves.
        while survey.faults.contains(&Fault::Crashing) && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(100)).await;
            survey = Survey::of_own(engine, &self.own_containers(run).await?, spec, run)?;
        }
        let readiness = Readiness::new(engine, spec, run);
        if survey.missing.is_empty() && survey.faults.is_empty() || ended(spec, &survey).is_some() {
            let restarted = survey.current.iter().filter(|pod| !readiness.probation(pod).is_zero());
            return try_join_all(restarted.map(|pod| readiness.confirm(pod, true)).collect::<Vec<_>>()).await.map(drop);
        }
        let fault = survey.faults.first().copied().unwrap_or(Fault::Removed).describe();
        let error = Error::failed(format!("{} was ready earlier, and now {fault}", readiness.title));
        let down = survey.broken.iter().flat_map(Pod::lasting).find(|member| member.status() != Status::RUNNING);
        let log = match down {
            Some(member) => engine.tail(&member.id).await,
            None => Vec::new(),
        };
        Err(error.with_log(log).hint("run it again"))
    }

    async fn remove(&self, run: &Run<'_>) -> Result<()> {
        self.0.remove_workload(run).await
    }
}
