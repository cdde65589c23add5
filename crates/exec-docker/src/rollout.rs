//! Replaces a service's pods so that no request fails, and leaves the old ones serving if the new ones do not.
//!
//! Others find a service by a network alias, and the engine can change an alias only by reconnecting. So a new pod
//! starts with none. Once it is ready it is reconnected with the alias, and then the old one without it. Each keeps its
//! address and is frozen meanwhile, so its connections see a pause and nothing else.

use std::time::Duration;

use async_trait::async_trait;
use bollard::models::{ContainerUpdateBody, NetworkConnectRequest, NetworkDisconnectRequest};
use futures::future::{join_all, try_join_all};
use shipway_exec::{Outputs, Result, Run};
use shipway_schema::spec::ServiceSpec;
use shipway_workload::service::{Fallback, Previous, Rollout, Strategy};

use crate::engine::{DockerResult, Engine};
use crate::keeper::unless_stopped;
use crate::names::{label, role};
use crate::observe::Container;
use crate::pod::{Member, Placement, Pod, endpoint};
use crate::readiness::Readiness;
use crate::standalone::options_of;
use crate::survey::Survey;

/// A client that looked up the old address, and whose first packet fell into the reconnection, resends it after 1 s.
const DRAIN: Duration = Duration::from_millis(1100);

pub(crate) struct PodRollout<'a> {
    engine: &'a Engine,
    spec: &'a ServiceSpec,
    survey: Survey,
    run: &'a Run<'a>,
    readiness: Readiness<'a>,
    is_standalone: bool,
    /// Whether another service or job runs, and so may have looked up the old address.
    has_clients: bool,
    created: Vec<Pod>,
}

#[async_trait]
impl Rollout for PodRollout<'_> {
    async fn prepare(&mut self) -> Result<()> {
        self.engine.remove_pods(&self.survey.broken).await?;
        let created = self.create().await;
        self.created = created.map_err(|error| self.previous_among(&self.survey.outgoing).explain(error))?;
        Ok(())
    }

    async fn stop_predecessors(&mut self) -> Result<()> {
        let (engine, pods, twins) = (self.engine, self.to_stop(), &self.survey.twins);
        if pods.is_empty() && twins.is_empty() {
            return Ok(());
        }
        self.run.progress("stopping the previous version");
        self.givers().for_each(|giver| engine.takeovers().add_giver(giver));
        let pods = try_join_all(pods.iter().map(|pod| engine.stop_pod(pod)).collect::<Vec<_>>());
        let twins = try_join_all(twins.iter().map(|twin| engine.stop(&twin.id)).collect::<Vec<_>>());
        tokio::try_join!(pods, twins).map(drop)
    }

    async fn start(&mut self) -> Result<()> {
        let survey = &self.survey;
        let probation = survey.probation(self.run);
        // With nothing to go back to, those that only want it started need not wait until it is ready.
        if self.is_standalone && self.to_stop().is_empty() && survey.outgoing.is_empty() && survey.twins.is_empty() {
            let starts = self.created.iter().map(|pod| self.engine.start_pod(pod, &self.readiness.title));
            try_join_all(starts.collect::<Vec<_>>()).await?;
            self.engine.unproven.insert(self.run.op().id.clone(), probation);
            return Ok(());
        }
        self.readiness.bring_up(&self.created, &survey.current, probation).await
    }

    async fn route(&mut self) -> Result<()> {
        let new = self.created.iter().chain(&self.survey.current);
        try_join_all(new.map(|pod| self.promote(pod)).collect::<Vec<_>>()).await?;
        if self.has_clients && !self.serving().is_empty() && self.spec.replicas != Some(0) {
            self.run.progress("draining the previous version");
            try_join_all(self.serving().iter().map(|pod| self.set_alias(pod, false)).collect::<Vec<_>>()).await?;
            tokio::time::sleep(DRAIN).await;
        }
        Ok(())
    }

    async fn retire(&mut self) -> Result<Outputs> {
        self.remove_predecessors().await?;
        self.give_container_name(&self.created).await?;

        let mut has_unnamed = false;
        for container in self.spec.workload.containers().collect::<Vec<_>>() {
            has_unnamed |= self.engine.unnamed_paths(container).await?.is_none_or(|paths| !paths.is_empty());
        }
        let mut pods = if has_unnamed { Pod::of(&self.engine.containers().await?, self.run) } else { Vec::new() };
        pods.retain(|pod| pod.version == self.survey.version);
        Ok(self.survey.outputs(&pods, self.run))
    }

    fn fallback(&self) -> Fallback {
        if self.serving().is_empty() && self.twins_to_restart().is_empty() {
            Fallback::GoesOnAlone
        } else {
            Fallback::NeedsThisRun
        }
    }

    /// The new pods are stopped and not removed, for their logs.
    async fn go_back(&mut self) -> Result<Previous> {
        let (engine, survey) = (self.engine, &self.survey);
        // What has given its port to another service comes back at the end of the run, if it can.
        let mut pods = self.to_stop();
        pods.retain(|pod| !engine.takeovers().has_given(pod));
        let twins = self.twins_to_restart();
        // What a run that was cut off has started would share the data with what comes back.
        let has_comeback = !survey.stopped.is_empty() || !twins.is_empty();
        let unproven = self.created.iter().chain(survey.current.iter().filter(|_| has_comeback));
        let has_data = survey.has_data || has_comeback;
        try_join_all(unproven.map(|pod| engine.abort_pod(pod, has_data)).collect::<Vec<_>>()).await?;
        if pods.is_empty() && twins.is_empty() {
            return Ok(self.previous_among(self.serving()));
        }
        self.start_again(&pods, &twins).await?;
        Ok(Previous::StartedAgain)
    }
}

impl<'a> PodRollout<'a> {
    pub async fn new(
        engine: &'a Engine,
        spec: &'a ServiceSpec,
        containers: &[Container],
        run: &'a Run<'a>,
    ) -> Result<Self> {
        let is_client = |other: &Container| {
            other.is_up() && other.role() == role::MAIN && other.label(label::OP) != run.op().id.as_str()
        };
        Ok(Self {
            engine,
            spec,
            survey: Survey::new(engine, containers, spec, run).await?,
            run,
            readiness: Readiness::new(engine, spec, run),
            is_standalone: options_of(&spec.workload)?.is_standalone(),
            has_clients: containers.iter().any(is_client),
            created: Vec::new(),
        })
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
        outgoing.iter().chain(&self.survey.rivals).chain(&self.survey.stopped).collect()
    }

    /// The rivals that are still declared, and give up a port in this run.
    fn givers(&self) -> impl Iterator<Item = &Pod> {
        self.survey.rivals.iter().filter(|rival| !self.run.is_undeclared(&rival.op))
    }

    /// Compose's containers that ran before this rollout, or that an earlier one may have stopped.
    fn twins_to_restart(&self) -> Vec<&Container> {
        self.survey.twins.iter().filter(|twin| twin.is_active() || self.run.is_unfinished()).collect()
    }

    /// Creates the missing pods, and starts none.
    async fn create(&self) -> Result<Vec<Pod>> {
        let (engine, survey, workload) = (self.engine, &self.survey, &self.spec.workload);
        let earlier = survey.outgoing.iter().chain(&survey.stopped).chain(&survey.broken).flat_map(Pod::seen);
        let compose_networks =
            engine.compose_networks(workload, &earlier.chain(&survey.twins).collect::<Vec<_>>()).await?;
        let create = async |&replica: &u32| {
            // Clients that keep an address, as nginx does, find the new pod where the old one was.
            let vacated = survey
                .broken
                .iter()
                .chain(self.to_stop().into_iter().filter(|pod| pod.op == self.run.op().id.as_str()));
            let last = vacated.filter(|pod| pod.replica == replica).filter_map(|pod| pod.address).next_back();
            let wanted = last.filter(|address| self.serving().iter().all(|pod| pod.address != Some(*address)));
            let placement = Placement {
                replica,
                address: (!self.is_standalone).then(|| engine.reserve_address(wanted)).transpose()?,
                is_named: self.serving().is_empty() && survey.current.is_empty(),
                ports: &self.spec.ports,
                inherited: &survey.inherited,
                compose_networks: &compose_networks,
            };
            engine.create_pod(workload, &survey.version, &placement, self.run).await
        };
        join_all(survey.missing.iter().map(create).collect::<Vec<_>>()).await.into_iter().collect()
    }

    async fn remove_predecessors(&self) -> Result<()> {
        let (engine, survey) = (self.engine, &self.survey);
        try_join_all(survey.twins.iter().map(|twin| engine.remove(&twin.id)).collect::<Vec<_>>()).await?;
        let own: Vec<_> = survey.outgoing.iter().chain(&survey.stopped).collect();
        if self.givers().next().is_none() {
            if !self.serving().is_empty() {
                self.run.progress("stopping the previous version");
            }
            return engine.remove_pods(own).await;
        }
        for pod in &own {
            // Its `container_name` is for its successor.
            engine.rename(pod, &pod.name).await?;
        }
        let old_selves = survey.rivals.iter().filter(|rival| self.run.is_undeclared(&rival.op));
        engine
            .takeovers()
            .keep_replaced(self.run.op().id.as_str(), own.into_iter().chain(old_selves).cloned().collect());
        Ok(())
    }

    async fn give_container_name(&self, created: &[Pod]) -> Result<()> {
        match created.first().or(self.survey.current.first()) {
            Some(pod) => self.engine.give_container_name(pod, &self.spec.workload).await,
            None => Ok(()),
        }
    }

    /// Lets a ready pod be found by name, and lets the engine restart it from now on.
    async fn promote(&self, pod: &Pod) -> Result<()> {
        if self.is_standalone {
            return Ok(());
        }
        let update = async |member: &Member| {
            let body = ContainerUpdateBody { restart_policy: unless_stopped(), ..Default::default() };
            self.engine.changing().await?.update_container(&member.id, body).await
        };
        let updated = try_join_all(pod.lasting().map(update).collect::<Vec<_>>()).await;
        updated.cannot(format_args!("set the restart policy of {}", self.readiness.title))?;
        self.set_alias(pod, true).await
    }

    async fn set_alias(&self, pod: &Pod, is_wanted: bool) -> Result<()> {
        let (engine, network, name) = (self.engine, &self.engine.names.prefix, &self.spec.workload.name);
        let what = format!("reconnect {}", self.readiness.title);
        let Some(connected) = pod.connected() else { return Ok(()) };
        let inspected = engine.docker.inspect_container(&connected.id, None).await.cannot(&what)?;
        let current =
            inspected.network_settings.and_then(|settings| settings.networks?.remove(network)).unwrap_or_default();
        if current.aliases.iter().flatten().any(|alias| alias == name.as_str()) == is_wanted {
            return Ok(());
        }
        // Its peers have its hardware address cached.
        let mac_address = current.mac_address.filter(|_| self.engine.has_api(44));
        let endpoint_config =
            Some(bollard::models::EndpointSettings { mac_address, ..endpoint(pod.address, is_wanted.then_some(name)) });

        // Without a freezer, as under some rootless set-ups, it goes on running through the gap.
        let freeze = async |member: &Member| engine.changing().await?.pause_container(&member.id).await;
        let frozen = join_all(pod.lasting().map(freeze).collect::<Vec<_>>()).await;
        let reconnect = async {
            let container = connected.id.clone();
            let leave = NetworkDisconnectRequest { container: container.clone(), force: None };
            engine.changing().await?.disconnect_network(network, leave).await?;
            engine
                .changing()
                .await?
                .connect_network(network, NetworkConnectRequest { container, endpoint_config })
                .await
        };
        let reconnected = reconnect.await;
        let thaw = async |member: &Member| engine.changing().await?.unpause_container(&member.id).await;
        let thawing = pod.lasting().zip(frozen).filter(|(_, frozen)| frozen.is_ok()).map(|(member, _)| thaw(member));
        let thawed = try_join_all(thawing.collect::<Vec<_>>()).await;
        reconnected.and(thawed.map(drop)).cannot(&what)
    }

    async fn start_again(&self, pods: &[&Pod], twins: &[&Container]) -> Result<()> {
        let (engine, run) = (self.engine, self.run);
        run.progress("starting the previous version again");
        try_join_all(pods.iter().map(|pod| engine.start_pod(pod, &self.readiness.title)).collect::<Vec<_>>()).await?;
        try_join_all(twins.iter().map(|twin| engine.start(&twin.id)).collect::<Vec<_>>())
            .await
            .cannot("start Compose's container")?;
        let (own, others): (Vec<&Pod>, Vec<_>) = pods.iter().partition(|pod| pod.op == run.op().id.as_str());
        if let Some(spec) = run.recorded_spec::<ServiceSpec>() {
            let previous = Readiness::new(engine, &spec, run);
            run.interruptible(try_join_all(own.iter().map(|pod| previous.confirm(pod, true)).collect::<Vec<_>>()))
                .await?;
        }
        let others = others.iter().filter_map(|pod| pod.main()?.seen.as_ref());
        engine.stay_up(&others.chain(twins.iter().copied()).collect::<Vec<_>>()).await
    }

    /// `untouched` are the old pods that this rollout has not stopped.
    fn previous_among(&self, untouched: &[Pod]) -> Previous {
        let is_serving = untouched.iter().any(|pod| !self.engine.takeovers().has_given(pod));
        if is_serving { Previous::StillServing } else { Previous::Absent }
    }
}
