//! Replaces a service's pods so that no request fails, and leaves the old ones serving if the new ones do not.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use dashmap::DashMap;
use futures::future::{join_all, try_join_all};
use shipway_exec::{Outputs, Result, Run};
use shipway_schema::OpId;
use shipway_schema::spec::ServiceSpec;
use shipway_workload::service::{Fallback, Previous, Rollout, Strategy};

use crate::compose::adoption::Adoption;
use crate::engine::containers::{Containers, Removal};
use crate::engine::result::DockerResult;
use crate::names::role;
use crate::observe::container::Container;
use crate::observe::lister::Lister;
use crate::observe::snapshot::Snapshot;
use crate::options::ContainerOptions;
use crate::pod::control::PodControl;
use crate::pod::factory::{PodFactory, PodRequest};
use crate::pod::model::Pod;
use crate::service::readiness::{PodReadiness, PodWatcher, Standing};
use crate::service::survey::PodSurvey;
use crate::service::switch::NameSwitch;
use crate::service::takeover::Takeovers;
use crate::volume::unnamed::UnnamedVolumes;

/// A client that looked up the old address, and whose first packet fell into the reconnection, resends it after 1 s.
const DRAIN: Duration = Duration::from_millis(1100);

/// What the rollouts of all services share.
pub(crate) struct Rollouts {
    pub factory: Arc<PodFactory>,
    pub pods: Arc<PodControl>,
    pub containers: Arc<Containers>,
    pub watcher: PodWatcher,
    pub switch: NameSwitch,
    pub takeovers: Arc<Takeovers>,
    pub adoption: Arc<Adoption>,
    pub unnamed: Arc<UnnamedVolumes>,
    pub lister: Arc<Lister>,
    pub snapshot: Arc<Snapshot>,
    /// The services that were started, and whose wait is still to come, each with its probation.
    pub deferred_waits: Arc<DashMap<OpId, Duration>>,
}

impl Rollouts {
    /// `survey` was made of `containers`, which are all of the deployment's.
    pub(super) fn begin<'a>(
        &'a self,
        spec: &'a ServiceSpec,
        survey: PodSurvey,
        containers: &[Container],
        run: &'a Run<'a>,
    ) -> Result<PodRollout<'a>> {
        let is_client =
            |other: &Container| other.is_up() && other.role() == role::MAIN && !other.belongs_to(&run.op().id);
        Ok(PodRollout {
            shared: self,
            spec,
            options: ContainerOptions::of(&spec.workload.main)?,
            survey,
            run,
            readiness: self.watcher.readiness(spec, run),
            has_clients: containers.iter().any(is_client),
            created: Vec::new(),
        })
    }

    /// The probation of a service that its rollout has only started. The caller has to wait for it.
    pub(super) fn take_deferred_wait(&self, op: &OpId) -> Option<Duration> {
        self.deferred_waits.remove(op).map(|(_, probation)| probation)
    }
}

pub(super) struct PodRollout<'a> {
    shared: &'a Rollouts,
    spec: &'a ServiceSpec,
    options: ContainerOptions,
    survey: PodSurvey,
    run: &'a Run<'a>,
    readiness: PodReadiness<'a>,
    /// Whether another service or job runs, and so may have looked up the old address.
    has_clients: bool,
    created: Vec<Pod>,
}

#[async_trait]
impl Rollout for PodRollout<'_> {
    async fn prepare(&mut self) -> Result<()> {
        self.shared.pods.remove_all(&Vec::from_iter(&self.survey.broken)).await?;
        let created = self.create_missing().await;
        self.created = created.map_err(|error| self.previous_among(&self.survey.outgoing).explain(error))?;
        Ok(())
    }

    async fn stop_predecessors(&mut self) -> Result<()> {
        let pods = self.to_stop();
        let adopted = &self.survey.adopted;
        if pods.is_empty() && adopted.is_empty() {
            return Ok(());
        }
        self.run.progress("stopping the previous version");
        for giver in self.givers() {
            self.shared.takeovers.add_giver(giver);
        }
        let pods = try_join_all(pods.iter().map(|pod| self.shared.pods.stop(pod)));
        let adopted = try_join_all(adopted.iter().map(|container| self.shared.containers.stop(&container.id)));
        tokio::try_join!(pods, adopted).map(drop)
    }

    async fn start(&mut self) -> Result<()> {
        let survey = &self.survey;
        let probation = survey.probation(self.run);
        let has_predecessor = !self.to_stop().is_empty() || !survey.outgoing.is_empty() || !survey.adopted.is_empty();
        // With nothing to go back to, those that only want it started need not wait until it is ready.
        if self.options.is_standalone() && !has_predecessor {
            try_join_all(self.created.iter().map(|pod| self.shared.pods.start(pod, self.title()))).await?;
            self.shared.deferred_waits.insert(self.run.op().id.clone(), probation);
            return Ok(());
        }
        self.readiness.bring_up(&self.created, &survey.current, probation).await
    }

    async fn route(&mut self) -> Result<()> {
        let switch = &self.shared.switch;
        let name = &self.spec.workload.name;
        if !self.options.is_standalone() {
            let new = self.created.iter().chain(&self.survey.current);
            try_join_all(new.map(|pod| switch.promote(pod, name, self.title()))).await?;
        }
        if self.has_clients && !self.serving().is_empty() && self.spec.replicas != Some(0) {
            self.run.progress("draining the previous version");
            try_join_all(self.serving().iter().map(|pod| switch.demote(pod, name, self.title()))).await?;
            tokio::time::sleep(DRAIN).await;
        }
        Ok(())
    }

    async fn retire(&mut self) -> Result<Outputs> {
        self.remove_predecessors().await?;
        // Its predecessor had the `container_name` until here.
        if let Some(name) = &self.options.container_name
            && let Some(pod) = self.created.first().or(self.survey.current.first())
        {
            self.shared.pods.rename(pod, name).await?;
        }
        // Only a list tells the names of the new pods' unnamed volumes.
        let mut serving = Vec::new();
        if self.may_have_unnamed_volumes().await? {
            serving = Pod::of_op(&self.shared.lister.containers().await?, &self.run.op().id);
            serving.retain(|pod| pod.version == self.survey.version);
        }
        Ok(self.survey.outputs(&serving, self.run))
    }

    fn fallback(&self) -> Fallback {
        if self.serving().is_empty() && self.adopted_to_restart().is_empty() {
            Fallback::GoesOnAlone
        } else {
            Fallback::NeedsThisRun
        }
    }

    /// The new pods are stopped and not removed, for their logs.
    async fn go_back(&mut self) -> Result<Previous> {
        // What has given its port to another service comes back at the end of the run, if it can.
        let mut pods = self.to_stop();
        pods.retain(|pod| !self.shared.takeovers.has_given(pod));
        let adopted = self.adopted_to_restart();

        let restarts_previous = !self.survey.stopped.is_empty() || !adopted.is_empty();
        let mut failed = Vec::from_iter(&self.created);
        if restarts_previous {
            // Pods that an interrupted run has started would share the data with the version that comes back.
            failed.extend(&self.survey.current);
        }
        if self.survey.has_data || restarts_previous {
            try_join_all(failed.iter().map(|pod| self.shared.pods.stop(pod))).await?;
        } else {
            try_join_all(failed.iter().map(|pod| self.shared.pods.kill(pod))).await?;
        }

        if pods.is_empty() && adopted.is_empty() {
            return Ok(self.previous_among(self.serving()));
        }
        self.start_again(&pods, &adopted).await?;
        Ok(Previous::StartedAgain)
    }
}

impl PodRollout<'_> {
    fn title(&self) -> &str {
        &self.readiness.title
    }

    /// The old pods that go on serving until the new ones are ready.
    fn serving(&self) -> &[Pod] {
        match self.survey.strategy {
            Strategy::StartFirst => &self.survey.outgoing,
            Strategy::StopFirst => &[],
        }
    }

    /// The pods that must not run while the new ones start.
    fn to_stop(&self) -> Vec<&Pod> {
        let outgoing = match self.survey.strategy {
            Strategy::StartFirst => &[],
            Strategy::StopFirst => &self.survey.outgoing[..],
        };
        outgoing.iter().chain(&self.survey.conflicting).chain(&self.survey.stopped).collect()
    }

    /// The pods of other services that are still declared, and give up a port in this run.
    fn givers(&self) -> Vec<&Pod> {
        self.survey.conflicting.iter().filter(|pod| !self.run.is_undeclared(&pod.op)).collect()
    }

    /// Compose's containers that ran before this rollout, or that an earlier one may have stopped.
    fn adopted_to_restart(&self) -> Vec<&Container> {
        self.survey.adopted.iter().filter(|container| container.is_active() || self.run.is_unfinished()).collect()
    }

    /// Creates the missing pods, and starts none.
    async fn create_missing(&self) -> Result<Vec<Pod>> {
        let survey = &self.survey;
        let earlier = survey.outgoing.iter().chain(&survey.stopped).chain(&survey.broken);
        let predecessors: Vec<_> = earlier.flat_map(Pod::listed).chain(&survey.adopted).collect();
        let compose_networks = self.shared.adoption.shared_networks(&self.spec.workload, &predecessors).await?;
        let creations = survey.missing.iter().map(|&replica| self.create_replica(replica, &compose_networks));
        // All are awaited, so that no request is still under way when one has failed.
        join_all(creations).await.into_iter().collect()
    }

    async fn create_replica(&self, replica: u32, compose_networks: &BTreeMap<String, Vec<String>>) -> Result<Pod> {
        let address = if self.options.is_standalone() {
            None
        } else {
            let vacated = self.vacated_address(replica);
            Some(self.shared.snapshot.lock().reserve_address(vacated)?)
        };
        // While another pod answers to the name, a new one gets it only when it is ready.
        let is_name_free = self.serving().is_empty() && self.survey.current.is_empty();
        let request = PodRequest {
            workload: &self.spec.workload,
            version: &self.survey.version,
            replica,
            address,
            alias: is_name_free.then_some(&self.spec.workload.name),
            ports: &self.spec.ports,
            inherited: &self.survey.inherited,
            compose_networks,
        };
        self.shared.factory.create(&request, self.run).await
    }

    /// Clients that keep an address, as nginx does, find the new pod where the old one was.
    fn vacated_address(&self, replica: u32) -> Option<Ipv4Addr> {
        let stopping = self.to_stop().into_iter().filter(|pod| pod.belongs_to(&self.run.op().id));
        let predecessors = self.survey.broken.iter().chain(stopping).filter(|pod| pod.replica == replica);
        let address = predecessors.filter_map(|pod| pod.address).next_back()?;
        self.serving().iter().all(|pod| pod.address != Some(address)).then_some(address)
    }

    async fn remove_predecessors(&self) -> Result<()> {
        let survey = &self.survey;
        let containers = &self.shared.containers;
        try_join_all(survey.adopted.iter().map(|adopted| containers.remove(&adopted.id, Removal::KeepVolumes))).await?;
        let own: Vec<_> = survey.outgoing.iter().chain(&survey.stopped).collect();
        if self.givers().is_empty() {
            if !self.serving().is_empty() {
                self.run.progress("stopping the previous version");
            }
            return self.shared.pods.remove_all(&own).await;
        }
        // They are kept until the run ends, in case a giver has to come back.
        for pod in &own {
            // Its `container_name` is for its successor.
            self.shared.pods.rename(pod, &pod.name).await?;
        }
        let undeclared = survey.conflicting.iter().filter(|pod| self.run.is_undeclared(&pod.op));
        let replaced = own.into_iter().chain(undeclared).cloned().collect();
        self.shared.takeovers.keep_replaced(self.run.op().id.as_str(), replaced);
        Ok(())
    }

    async fn may_have_unnamed_volumes(&self) -> Result<bool> {
        let mut may_have = false;
        for container in Vec::from_iter(self.spec.workload.containers()) {
            may_have |= self.shared.unnamed.paths(container).await?.is_none_or(|paths| !paths.is_empty());
        }
        Ok(may_have)
    }

    async fn start_again(&self, pods: &[&Pod], adopted: &[&Container]) -> Result<()> {
        let run = self.run;
        run.progress("starting the previous version again");
        try_join_all(pods.iter().map(|pod| self.shared.pods.start(pod, self.title()))).await?;
        let started = try_join_all(adopted.iter().map(|container| self.shared.containers.start(&container.id))).await;
        started.cannot("start Compose's container")?;

        let (own, others): (Vec<&Pod>, Vec<&Pod>) = pods.iter().partition(|pod| pod.belongs_to(&run.op().id));
        if let Some(spec) = run.recorded_spec::<ServiceSpec>() {
            let previous = self.shared.watcher.readiness(&spec, run);
            run.interruptible(try_join_all(own.iter().map(|pod| previous.confirm(pod, Standing::Proven)))).await?;
        }
        let mut unprobed: Vec<_> = others.into_iter().filter_map(Pod::listed_main).collect();
        unprobed.extend(adopted);
        self.shared.pods.check_stay_up(&unprobed).await
    }

    /// `untouched` are the old pods that this rollout has not stopped.
    fn previous_among(&self, untouched: &[Pod]) -> Previous {
        let is_serving = untouched.iter().any(|pod| !self.shared.takeovers.has_given(pod));
        if is_serving { Previous::StillServing } else { Previous::Absent }
    }
}
