//! Keeps a service's pods as its spec says. This file decides what must change; `rollout` changes it.

use crate::rollout::STAYS_UP;
use std::collections::BTreeSet;
use std::sync::Arc;

use async_trait::async_trait;
use futures::future::try_join_all;
use shipway_exec::{Error, Executor, Preview, Result, Run};
use shipway_ops::workload::differences;
use shipway_schema::spec::{PortSpec, ProbeSpec, ServiceSpec, op_type};
use shipway_schema::{Action, Impact, Output, Outputs};

use crate::engine::Engine;
use crate::names::role;
use crate::observe::{Container, Status};
use crate::options::{self, ContainerOptions};
use crate::pod::Pod;
use crate::rollout::Rollout;
use crate::standalone::options_of;

pub(crate) struct EnsureService(pub Arc<Engine>);

/// The output that tells which pods were ready last.
const VERSION: &str = ".version";

/// A service's pods, sorted by what becomes of them.
pub(crate) struct Survey {
    pub version: String,
    /// Of this version, and whole.
    pub current: Vec<Pod>,
    /// The replicas that have no current pod.
    pub missing: Vec<u32>,
    /// Up, and to be replaced or scaled away.
    pub outgoing: Vec<Pod>,
    /// Stopped for an update that was cut off. They come back if it fails.
    pub resting: Vec<Pod>,
    /// Of no use: stopped, or of this version and broken.
    pub wrecks: Vec<Pod>,
    /// Other services' pods that hold a port, a volume or a name which this one takes over.
    pub rivals: Vec<Pod>,
    /// The outgoing pods must stop before the new ones start.
    pub stops_first: bool,
    /// How pods of this version are broken.
    pub faults: BTreeSet<String>,
}

fn fixed_ports(spec: &ServiceSpec) -> impl Iterator<Item = &PortSpec> {
    spec.ports.values().filter(|port| port.publish.is_some_and(|address| address.port() != 0))
}

fn holds_port_of(pod: &Pod, spec: &ServiceSpec) -> bool {
    pod.seen().flat_map(|container| &container.ports).any(|held| {
        fixed_ports(spec).any(|wanted| {
            let held_on = held.ip.as_ref().and_then(|ip| ip.parse::<std::net::IpAddr>().ok());
            let overlaps = |to: std::net::SocketAddr| {
                held_on.is_none_or(|ip| ip == to.ip() || ip.is_unspecified() || to.ip().is_unspecified())
            };
            held.typ.is_some_and(|protocol| protocol.as_ref() == wanted.protocol.as_str())
                && wanted.publish.is_some_and(|to| held.public_port == Some(to.port()) && overlaps(to))
        })
    })
}

fn holds_volume_of(pod: &Pod, spec: &ServiceSpec) -> bool {
    let mut wanted = spec.workload.containers().flat_map(|container| container.volumes.values());
    wanted.any(|volume| pod.seen().any(|container| container.volumes.iter().any(|held| held == volume.name.expose())))
}

/// Why a pod of the wanted version does not serve.
fn fault(pod: &Pod, spec: &ServiceSpec) -> Option<&'static str> {
    let sidecars = spec.workload.sidecars.len();
    let address = pod.connected().and_then(|member| member.seen.as_ref()?.address);
    let states = || pod.lasting().map(|member| member.status());
    if pod.main().is_none() || pod.lasting().count() != 1 + sidecars + usize::from(sidecars > 0) {
        Some("a container was removed")
    } else if states().any(|status| status == Status::RESTARTING) {
        Some("a container keeps crashing")
    } else if states().any(|status| status == Status::PAUSED) {
        Some("a container is paused")
    } else if states().any(|status| status != Status::RUNNING) {
        Some("a container is stopped")
    } else {
        (address != pod.address && !pod.is_standalone()).then_some("a container left the network")
    }
}

impl Survey {
    fn outputs(&self) -> Outputs {
        [(VERSION.into(), Output::plain(self.version.as_str()))].into()
    }

    pub fn new(engine: &Engine, containers: &[Container], spec: &ServiceSpec, run: &Run<'_>) -> Result<Self> {
        let bindings: Vec<_> = spec.ports.values().map(|port| (port.port, port.protocol, port.publish)).collect();
        let (version, replicas) = (engine.version(&spec.workload, bindings, run)?, spec.replicas.unwrap_or(1));
        let (mut current, mut outgoing, mut wrecks, mut faults) = (Vec::new(), Vec::new(), Vec::new(), BTreeSet::new());
        let (mut resting, proven) =
            (Vec::new(), run.recorded_outputs().and_then(|outputs| outputs.get(VERSION)).map(Output::expose));
        let is_unfinished = run.record().is_some_and(|record| record.attempt.is_some());
        for pod in Pod::of(containers, run) {
            let is_wanted = pod.version == version && pod.replica <= replicas;
            match fault(&pod, spec).filter(|_| is_wanted) {
                Some(fault) => {
                    faults.insert(fault.to_owned());
                    wrecks.push(pod);
                }
                None if is_wanted => current.push(pod),
                None if pod.is_up() => outgoing.push(pod),
                None if is_unfinished && proven.as_ref() == Some(&pod.version) => resting.push(pod),
                None => wrecks.push(pod),
            }
        }
        let missing: Vec<_> =
            (1..=replicas).filter(|replica| current.iter().all(|pod| pod.replica != *replica)).collect();

        // Two servers on one data folder corrupt it. So a renamed service waits for its old self too.
        let mut rivals = if missing.is_empty() { Vec::new() } else { Pod::all(containers) };
        rivals.retain(|pod| {
            let has_name = || {
                pod.seen().any(|container| container.label(crate::names::label::NAME) == spec.workload.name.as_str())
            };
            pod.is_up()
                && pod.op != run.op().id.as_str()
                && (holds_port_of(pod, spec)
                    || run.is_undeclared(&pod.op) && (holds_volume_of(pod, spec) || has_name()))
        });
        let must_stop = spec.workload.has_volume()
            || outgoing.iter().any(|pod| holds_port_of(pod, spec))
            || options::read::<ContainerOptions>(spec.workload.main.options.as_ref())?.stops_first();
        let stops_first = must_stop && !missing.is_empty();
        Ok(Self { version, current, missing, outgoing, resting, wrecks, rivals, stops_first, faults })
    }
}

impl EnsureService {
    fn check(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<()> {
        crate::pod::check(&spec.workload, run)?;
        shipway_ops::workload::check_service(spec, run)?;
        if options_of(&spec.workload)?.is_standalone()
            && matches!(spec.ready, Some(ProbeSpec::Http { .. } | ProbeSpec::Tcp { .. }))
        {
            return Err(Error::refused(format!(
                "{} has Compose's keys for networks, names or restarts, so it cannot be probed from outside",
                run.op().description
            ))
            .hint("write ready: { exec: [...] }, or ready: { running: true }"));
        }
        if spec.replicas > Some(1) && fixed_ports(spec).next().is_some() {
            return Err(Error::refused(format!(
                "{} has several replicas, and only one can publish a port",
                run.op().description
            ))
            .hint("write `publish: 0` for a free port each, or put a proxy in front"));
        }
        Ok(())
    }

    /// To Compose, a service may do its work and end. One that ended well and at once was not stopped by anybody.
    async fn has_done_its_work(&self, spec: &ServiceSpec, survey: &Survey) -> bool {
        let ([pod], [_], None) = (&survey.wrecks[..], &survey.missing[..], &spec.ready) else { return false };
        let Some(main) =
            pod.seen().find(|main| pod.is_standalone() && pod.version == survey.version && main.exit_code() == Some(0))
        else {
            return false;
        };
        let state = self
            .0
            .docker
            .inspect_container(&main.id, None)
            .await
            .ok()
            .and_then(|found| found.state)
            .unwrap_or_default();
        let [started, finished] =
            [state.started_at, state.finished_at].map(|time| time?.parse::<jiff::Timestamp>().ok());
        started
            .zip(finished)
            .is_some_and(|(started, finished)| finished.duration_since(started).unsigned_abs() < STAYS_UP)
    }

    /// Says which keys do not apply here, and which data would not last.
    async fn notes(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        notes.extend(
            spec.ports.values().any(|port| port.ingress.is_some()).then(|| "`ingress` applies to clusters".to_owned()),
        );
        notes.extend(
            spec.live
                .is_some()
                .then(|| "`live` applies to clusters; Docker restarts a container only when it exits".to_owned()),
        );
        let main = &spec.workload.main;
        if run.op().id.is_entry() && !options_of(&spec.workload)?.is_standalone() && main.image.reference.is_known() {
            let binds = options::read::<ContainerOptions>(main.options.as_ref())?.binds(&self.0.folder);
            let mounted: Vec<_> =
                main.volumes.keys().chain(&main.temporary).chain(binds.iter().flat_map(|bind| &bind.target)).collect();
            let declared =
                self.0.local_image(main.image.reference.expose()).await?.map(|image| image.volumes).unwrap_or_default();
            let unkept = declared
                .iter()
                .filter(|path| !mounted.iter().any(|mount| mount.starts_with(path.trim_end_matches('/'))));
            notes.extend(unkept.map(|path| {
                format!(
                    "its image keeps data in {path}, which lasts through an update only with a volume mounted there"
                )
            }));
        }
        Ok(notes)
    }
}

#[async_trait]
impl Executor for EnsureService {
    type Spec = ServiceSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_SERVICE;

    async fn preview(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<Preview> {
        self.check(spec, run)?;
        let containers = self.0.observed().containers.clone();
        let survey = Survey::new(&self.0, &containers, spec, run)?;
        let is_unfinished = run.record().is_some_and(|record| record.attempt.is_some());
        let is_whole =
            survey.missing.is_empty() && survey.wrecks.is_empty() || self.has_done_its_work(spec, &survey).await;
        let is_settled = is_whole && survey.outgoing.is_empty() && !is_unfinished;

        let is_probed_anew = run.differences().iter().any(|difference| difference.path[0] == "ready");
        let mut preview = if is_settled && !is_probed_anew {
            Preview::unchanged(survey.outputs())
        } else if !run.was_deployed() {
            Preview::new(Action::Create)
        } else {
            let mut details = differences(run);
            if details.is_empty() && run.is_certain() {
                details.extend(survey.faults.iter().cloned());
                let cause = match survey.outgoing.is_empty() {
                    _ if is_unfinished => "its last deploy did not finish",
                    true => "a container was removed",
                    false => "what it mounts has moved or was made anew",
                };
                details.extend(details.is_empty().then(|| cause.to_owned()));
            }
            Preview::new(Action::Update).details(details)
        };
        let replaces = !survey.missing.is_empty() && !survey.outgoing.is_empty();
        preview.impact = replaces.then_some(if survey.stops_first { Impact::Downtime } else { Impact::RollingRestart });
        if !survey.rivals.is_empty() {
            preview.impact = Some(Impact::Downtime);
            preview.details.extend(survey.rivals.iter().map(|rival| format!("takes over from {}", rival.op)));
        }
        preview.details.extend(
            self.0.twins(&spec.workload, run).await?.iter().map(|twin| format!("takes over from {}", twin.name)),
        );
        preview.notes = self.notes(spec, run).await?;
        Ok(preview)
    }

    async fn execute(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<Outputs> {
        let containers = self.0.containers().await?;
        let survey = Survey::new(&self.0, &containers, spec, run)?;
        let has_clients = containers.iter().any(|other| {
            other.is_up() && other.role() == role::MAIN && other.label(crate::names::label::OP) != run.op().id.as_str()
        });
        let outputs = survey.outputs();
        Rollout::new(&self.0, spec, run).carry_out(survey, has_clients).await.map(|()| outputs)
    }

    /// A rollout ends only when its pods are ready. Pods that were there already are asked again.
    async fn ready(&self, spec: &ServiceSpec, run: &Run<'_>) -> Result<()> {
        if self.0.unproven.remove(&run.op().id).is_some() {
            return Rollout::new(&self.0, spec, run).prove(&Pod::of(&self.0.containers().await?, run)).await;
        }
        if run.was_executed() {
            return Ok(());
        }
        let (pods, rollout) = (Pod::of(&self.0.observed().containers, run), Rollout::new(&self.0, spec, run));
        try_join_all(pods.iter().map(|pod| rollout.confirm(pod)).collect::<Vec<_>>()).await.map(drop)
    }

    async fn delete(&self, _: &ServiceSpec, run: &Run<'_>) -> Result<()> {
        self.0.remove_workload(run).await
    }
}
