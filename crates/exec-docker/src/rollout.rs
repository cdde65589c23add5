//! Replaces a service's pods so that no request fails, and leaves the old ones serving if the new ones do not.
//!
//! Others find a service by a network alias, and the engine can change an alias only by reconnecting. So a new pod
//! starts with none. Once it is ready it is reconnected with the alias, and then the old one without it. Each keeps its
//! address and is frozen meanwhile, so its connections see a pause and nothing else.

use std::time::Duration;

use bollard::models::{ContainerUpdateBody, NetworkConnectRequest, NetworkDisconnectRequest};
use futures::FutureExt;
use futures::future::{join_all, select_all, try_join_all};
use shipway_exec::{CrashWatch, Error, ErrorKind, Result, Run};
use shipway_schema::spec::{ProbeSpec, ServiceSpec};
use tokio::sync::Mutex;

use crate::engine::{DockerResult, Engine, Exit};
use crate::keeper::unless_stopped;
use crate::names::role;
use crate::pod::{Member, Placement, Pod, endpoint};
use crate::service::Survey;
use crate::standalone::options_of;

/// How long a service with no probe must stay up.
pub(crate) const STAYS_UP: Duration = Duration::from_secs(2);
/// A client that looked up the old address, and whose first packet fell into the reconnection, resends it after 1 s.
const DRAIN: Duration = Duration::from_millis(1100);

pub(crate) struct Rollout<'a> {
    engine: &'a Engine,
    spec: &'a ServiceSpec,
    run: &'a Run<'a>,
    title: String,
    is_standalone: bool,
}

enum Try<'p> {
    Ready,
    Crashed(&'p Member, Exit),
}

impl<'a> Rollout<'a> {
    pub fn new(engine: &'a Engine, spec: &'a ServiceSpec, run: &'a Run<'a>) -> Self {
        Self {
            engine,
            spec,
            run,
            is_standalone: options_of(&spec.workload).is_ok_and(|options| options.is_standalone()),
            title: format!("service {:?}", spec.workload.name.as_str()),
        }
    }

    pub async fn carry_out(&self, survey: Survey, has_clients: bool) -> Result<()> {
        let (engine, run) = (self.engine, self.run);
        engine.remove_pods(&survey.wrecks).await?;
        let halted: Vec<_> = survey
            .outgoing
            .iter()
            .filter(|_| survey.stops_first)
            .chain(&survey.rivals)
            .chain(&survey.resting)
            .collect();
        let serving = if survey.stops_first { &[][..] } else { &survey.outgoing };

        let twins = engine.twins(&self.spec.workload, run).await?;
        let create = async |&replica: &u32| {
            // Clients that keep an address, as nginx does, find the new pod where the old one was.
            let vacated = survey.wrecks.iter().chain(survey.outgoing.iter().filter(|_| survey.stops_first));
            let taken = |address| survey.outgoing.iter().any(|pod| !survey.stops_first && pod.address == Some(address));
            let wanted = vacated
                .filter(|pod| pod.replica == replica)
                .filter_map(|pod| pod.address)
                .next_back()
                .filter(|&address| !taken(address));
            let earlier = survey
                .outgoing
                .iter()
                .chain(&survey.resting)
                .chain(&survey.wrecks)
                .find(|pod| pod.replica == replica && pod.is_standalone());
            let earlier = earlier.and_then(|pod| pod.seen().next()).or(twins.get(replica as usize - 1));
            let inherited = earlier.map(|container| container.unnamed.clone()).unwrap_or_default();
            let is_named = serving.is_empty() && survey.current.is_empty();
            let placement = Placement {
                replica,
                address: (!self.is_standalone).then(|| engine.reserve_address(wanted)).transpose()?,
                is_named,
                ports: &self.spec.ports,
                inherited,
            };
            engine.create_pod(&self.spec.workload, &survey.version, &placement, run).await
        };
        let created = join_all(survey.missing.iter().map(create).collect::<Vec<_>>()).await;
        let created = created
            .into_iter()
            .collect::<Result<Vec<_>>>()
            .map_err(|error| self.with_notes(error, !survey.outgoing.is_empty()))?;

        engine.retire(&twins).await?;
        if !halted.is_empty() {
            run.progress("stopping the previous version");
            try_join_all(halted.iter().map(|pod| engine.stop_pod(pod)).collect::<Vec<_>>()).await?;
        }
        // With nothing to go back to, those that only want it started need not wait until it is ready.
        if self.is_standalone && halted.is_empty() && survey.outgoing.is_empty() {
            try_join_all(created.iter().map(|pod| engine.start_pod(pod, &self.title)).collect::<Vec<_>>()).await?;
            engine.unproven.insert(run.op().id.clone());
            return self.christen(&created, &survey).await;
        }
        if let Err(error) = self.bring_up(&created, &survey.current).await {
            // What a cut run has started stands in the way of what rests.
            let unproven = [&created[..], if survey.resting.is_empty() { &[] } else { &survey.current }].concat();
            return Err(self.back_out(error, &unproven, &halted, !serving.is_empty()).await);
        }
        try_join_all(created.iter().chain(&survey.current).map(|pod| self.promote(pod)).collect::<Vec<_>>()).await?;

        if has_clients && !serving.is_empty() && self.spec.replicas != Some(0) {
            run.progress("draining the previous version");
            try_join_all(serving.iter().map(|pod| self.set_alias(pod, false)).collect::<Vec<_>>()).await?;
            tokio::time::sleep(DRAIN).await;
        }
        if !survey.outgoing.is_empty() {
            run.progress("stopping the previous version");
        }
        engine.remove_pods(survey.outgoing.iter().chain(&survey.resting).collect::<Vec<_>>()).await?;
        self.christen(&created, &survey).await
    }

    async fn christen(&self, created: &[Pod], survey: &Survey) -> Result<()> {
        match created.first().or(survey.current.first()) {
            Some(pod) => self.engine.christen(pod, &self.spec.workload).await,
            None => Ok(()),
        }
    }

    /// Waits for pods that were only started.
    pub async fn prove(&self, pods: &[Pod]) -> Result<()> {
        self.bring_up(pods, &[]).await.map_err(|error| self.with_notes(error, false))
    }

    /// Its own probe, or else its image's if it asks for that.
    async fn probe(&self) -> Result<Option<ProbeSpec>> {
        if !self.spec.asks_image {
            return Ok(self.spec.ready.clone());
        }
        let check = self
            .engine
            .local_image(self.spec.workload.main.image.reference.expose())
            .await?
            .map(|image| image.healthcheck)
            .unwrap_or_default();
        let shell = match check.first().map(String::as_str) {
            Some("CMD") => &[][..],
            Some("CMD-SHELL") => &["/bin/sh", "-c"],
            _ => return Ok(None),
        };
        Ok(Some(ProbeSpec::Exec(
            shell.iter().copied().chain(check[1..].iter().map(String::as_str)).map(Into::into).collect(),
        )))
    }

    /// Starts the `created` pods, and waits until they and the `running` ones are ready.
    async fn bring_up(&self, created: &[Pod], running: &[Pod]) -> Result<()> {
        // The replicas crash for one reason, so one of them speaks for all.
        let (first, others) = (Mutex::new(self.run.crash_watch()), created.iter().skip(1));
        let lead = async {
            let Some(pod) = created.first() else { return Ok(()) };
            self.launch(pod, Some(&mut *first.lock().await)).await
        };
        let follow = async |pod| {
            if self.launch(pod, None).await.is_ok() {
                return Ok(());
            }
            self.launch(pod, Some(&mut *first.lock().await)).await
        };
        let all = async {
            let followers = try_join_all(others.map(follow).collect::<Vec<_>>());
            tokio::try_join!(
                lead,
                followers,
                try_join_all(running.iter().map(|pod| self.confirm(pod)).collect::<Vec<_>>())
            )
        };
        self.run.interruptible(all).await.map(drop)
    }

    /// Runs a pod's init containers, starts the rest, and restarts what crashes for as long as `crashes` allows.
    async fn launch(&self, pod: &Pod, mut crashes: Option<&mut CrashWatch<'_>>) -> Result<()> {
        for init in pod.with_role(role::INIT) {
            self.run.progress(format!("running init container {}", init.name));
            loop {
                self.engine.start_member(init, &self.title).await?;
                self.run.release_slot();
                match tokio::time::timeout(self.run.timeout(), self.engine.exit(&init.id)).await {
                    Ok(Ok(Exit { code: 0, .. })) => break,
                    Ok(exit) => self.survive(init, exit?, crashes.as_deref_mut()).await?,
                    Err(_) => return Err(self.timed_out(init, "did not complete", "").await),
                }
            }
        }
        loop {
            self.run.progress("starting");
            self.engine.start_pod(pod, &self.title).await?;
            self.run.release_slot();
            match self.watch(pod, STAYS_UP).await? {
                Try::Ready => return Ok(()),
                // To Compose, a service may do its work and end.
                Try::Crashed(_, Exit { code: 0, .. }) if self.is_standalone && self.spec.ready.is_none() => {
                    return Ok(());
                }
                Try::Crashed(member, exit) => self.survive(member, exit, crashes.as_deref_mut()).await?,
            }
        }
    }

    /// Shows a crash, and ends when it is time to try again.
    async fn survive(&self, member: &Member, exit: Exit, crashes: Option<&mut CrashWatch<'_>>) -> Result<()> {
        let ending = if member.role == role::INIT { "" } else { " before it was ready" };
        let error = Error::failed(format!("{} {exit}{ending}", member.title(&self.title)))
            .with_log(self.engine.news(&member.id).await);
        let Some(crashes) = crashes else { return Err(error) };
        if crashes.crashes() == 0 {
            self.run.warn(format!("{error}; starting it again"), &error.log);
        }
        self.run.progress(format!("{exit}; waiting to start it again"));
        if crashes.try_again().await { Ok(()) } else { Err(error) }
    }

    /// Waits until a pod is ready, or one of its containers exits.
    async fn watch<'p>(&self, pod: &'p Pod, stays_up: Duration) -> Result<Try<'p>> {
        let (address, probe) = (pod.address.unwrap_or(std::net::Ipv4Addr::UNSPECIFIED), self.probe().await?);
        let Some(main) = pod.main() else {
            return Err(Error::failed(format!("a container of {} is gone", self.title)).hint("run it again"));
        };
        let exits = pod
            .lasting()
            .map(|member| self.engine.exit(&member.id).map(move |exit| Ok(Try::Crashed(member, exit?))).boxed());
        let (exits, mut why_not) = (select_all(exits.collect::<Vec<_>>()), String::new());
        // A sidecar has no probe, so it too must stay up.
        let stays_up = tokio::time::sleep(if probe.is_none() || !self.spec.workload.sidecars.is_empty() {
            stays_up
        } else {
            Duration::ZERO
        });
        let ready = async {
            let probed = match &probe {
                Some(probe) => {
                    tokio::time::timeout(
                        self.run.timeout(),
                        self.engine.await_probe(probe, &main.id, address, &mut why_not, self.run),
                    )
                    .await
                }
                None => Ok(Ok(())),
            };
            stays_up.await;
            probed
        };
        let ready = tokio::select! {
            biased;
            (crash, ..) = exits => return crash,
            ready = ready => ready,
        };
        match ready {
            Ok(ready) => ready.map(|()| Try::Ready),
            Err(_) => Err(self.timed_out(main, "was not ready", &why_not).await),
        }
    }

    async fn timed_out(&self, member: &Member, what: &str, why: &str) -> Error {
        let (seconds, colon) = (self.run.timeout().as_secs_f64(), if why.is_empty() { "" } else { ": " });
        Error::failed(format!("{} {what} within {seconds} s{colon}{why}", member.title(&self.title)))
            .with_log(self.engine.news(&member.id).await)
            .hint(format!(
                "if it is only slow, raise its `timeout`{}",
                if why.contains("no connection") { ". It must listen on 0.0.0.0, not on localhost" } else { "" }
            ))
    }

    /// Makes sure that a pod which this run did not start is ready.
    pub async fn confirm(&self, pod: &Pod) -> Result<()> {
        let is_proven = self.run.record().is_some_and(|record| record.attempt.is_none());
        if is_proven && self.spec.ready.is_none() {
            return Ok(());
        }
        match self.watch(pod, if is_proven { Duration::ZERO } else { STAYS_UP }).await? {
            Try::Ready => Ok(()),
            Try::Crashed(member, exit) => {
                let error = Error::failed(format!("{} {exit}", member.title(&self.title)));
                Err(self.with_notes(error.with_log(self.engine.tail(&member.id).await), false))
            }
        }
    }

    /// Lets a ready pod be found by name, and lets the engine restart it from now on.
    async fn promote(&self, pod: &Pod) -> Result<()> {
        if self.is_standalone {
            return Ok(());
        }
        let update = async |member: &Member| {
            let body = ContainerUpdateBody { restart_policy: unless_stopped(), ..Default::default() };
            self.engine
                .docker
                .update_container(&member.id, body)
                .await
                .cannot(format_args!("set the restart policy of {}", self.title))
        };
        try_join_all(pod.lasting().map(update).collect::<Vec<_>>()).await?;
        self.set_alias(pod, true).await
    }

    async fn set_alias(&self, pod: &Pod, is_wanted: bool) -> Result<()> {
        let (docker, network, name) = (&self.engine.docker, &self.engine.names.prefix, &self.spec.workload.name);
        let what = format!("reconnect {}", self.title);
        let Some(connected) = pod.connected() else { return Ok(()) };
        let inspected = docker.inspect_container(&connected.id, None).await.cannot(&what)?;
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
        let frozen = join_all(pod.lasting().map(|member| docker.pause_container(&member.id)).collect::<Vec<_>>()).await;
        let reconnected = async {
            docker
                .disconnect_network(network, NetworkDisconnectRequest { container: connected.id.clone(), force: None })
                .await?;
            docker
                .connect_network(network, NetworkConnectRequest { container: connected.id.clone(), endpoint_config })
                .await
        };
        let reconnected = reconnected.await;
        let thawing = pod
            .lasting()
            .zip(frozen)
            .filter(|(_, frozen)| frozen.is_ok())
            .map(|(member, _)| docker.unpause_container(&member.id));
        let thawed = try_join_all(thawing.collect::<Vec<_>>()).await;
        reconnected.and(thawed.map(drop)).cannot(&what)
    }

    /// Stops the new pods, and brings back those that were stopped for them. The new ones stay, for their logs.
    async fn back_out(&self, error: Error, created: &[Pod], halted: &[&Pod], is_old_serving: bool) -> Error {
        if error.kind == ErrorKind::Interrupted && !is_old_serving {
            return error;
        }
        let restore = async {
            try_join_all(
                created
                    .iter()
                    .map(|pod| self.engine.abort_pod(pod, self.spec.workload.has_volume()))
                    .collect::<Vec<_>>(),
            )
            .await?;
            let previous = self.run.recorded_spec::<ServiceSpec>();
            for pod in halted {
                self.run.progress("starting the previous version again");
                self.engine.start_pod(pod, &self.title).await?;
                if let Some(spec) = previous.as_ref().filter(|_| pod.op == self.run.op().id.as_str()) {
                    let old = Rollout::new(self.engine, spec, self.run);
                    self.run.interruptible(old.confirm(pod)).await?;
                }
            }
            Ok::<_, Error>(())
        };
        match restore.await {
            Ok(()) if halted.is_empty() => self.with_notes(error, is_old_serving),
            Ok(()) => self.with_notes(error, false).note("The previous version was started again, and is serving."),
            Err(second) => {
                self.with_notes(error, false).note(format!("The previous version could not be brought back: {second}."))
            }
        }
    }

    fn with_notes(&self, mut error: Error, is_old_serving: bool) -> Error {
        if !error.log.is_empty() {
            error.hint.get_or_insert_with(|| format!("shipway logs {}", self.spec.workload.name));
        }
        if is_old_serving { error.note("The previous version is still serving.") } else { error }
    }
}
