//! Sorts a service's pods by what must become of them.

use std::collections::BTreeSet;
use std::net::{IpAddr, SocketAddr};
use std::time::Duration;

use shipway_exec::{Outputs, Private, Result, Run};
use shipway_schema::spec::{ServiceSpec, WorkloadSpec};
use shipway_workload::crash::{probation, probation_by_count};
use shipway_workload::service::{Exclusive, Neighbour, Strategy};

use crate::engine::Engine;
use crate::names::{label, role};
use crate::observe::{Container, Status};
use crate::options::{self, ContainerOptions};
use crate::pod::{Member, Pod};
use crate::standalone::options_of;
use crate::unnamed::Unnamed;
use crate::vitals::Vitals;

/// The output that tells which pods were ready last.
const VERSION: Private<String> = Private::new("version");

/// Why a pod of the wanted version does not serve.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fault {
    Removed,
    Crashing,
    Paused,
    Stopped,
    Disconnected,
    /// It still has the network that its anchor had before that was restarted.
    LeftBehind,
    Nameless,
}

impl Fault {
    pub fn describe(self) -> &'static str {
        match self {
            Self::Removed => "a container was removed",
            Self::Crashing => "a container keeps crashing",
            Self::Paused => "a container is paused",
            Self::Stopped => "a container is stopped",
            Self::Disconnected => "a container left the network",
            Self::LeftBehind => "a container lost its network in a restart",
            Self::Nameless => "a container has lost its name in the network",
        }
    }
}

#[derive(Default)]
pub(crate) struct Survey {
    pub version: String,
    /// Of this version, and whole, though one may lack the service's name.
    pub current: Vec<Pod>,
    /// The replicas that have no current pod.
    pub missing: Vec<u32>,
    /// Up, and to be replaced or scaled away.
    pub outgoing: Vec<Pod>,
    /// Of the last version that was ready, and stopped. They come back if their successors fail.
    pub stopped: Vec<Pod>,
    /// Of no use: of a version that failed, or of this one and broken.
    pub broken: Vec<Pod>,
    /// Other services' pods that hold a port, a volume or a name which this one takes over.
    pub rivals: Vec<Pod>,
    /// Compose's containers that it takes the place of.
    pub twins: Vec<Container>,
    /// The unnamed volumes that new pods get.
    pub inherited: Unnamed,
    pub has_data: bool,
    /// How the outgoing pods give way to the new ones.
    pub strategy: Strategy,
    pub faults: BTreeSet<Fault>,
}

/// Each address on the engine's machine that the service wants for itself, with its protocol.
pub(crate) fn fixed_ports(spec: &ServiceSpec) -> Result<Vec<(SocketAddr, String)>> {
    let options = options_of(&spec.workload)?;
    let declared = spec.ports.values().filter_map(|port| Some((port.publish?, port.protocol.as_str())));
    let more = options.published().map(|(address, port)| (address, port.split_once('/').map_or("tcp", |(_, it)| it)));
    let fixed = declared.chain(more).filter(|(address, _)| address.port() != 0);
    Ok(fixed.map(|(address, protocol)| (address, protocol.to_owned())).collect())
}

fn holds_any_port(pod: &Pod, wanted: &[(SocketAddr, String)]) -> bool {
    pod.seen().flat_map(|container| &container.ports).any(|held| {
        let held_on = held.ip.as_ref().and_then(|ip| ip.parse::<IpAddr>().ok());
        wanted.iter().any(|(address, protocol)| {
            held.public_port == Some(address.port())
                && held.typ.is_some_and(|held| held.as_ref() == protocol)
                && held_on.is_none_or(|ip| ip == address.ip() || ip.is_unspecified() || address.ip().is_unspecified())
        })
    })
}

fn holds_any_storage(pod: &Pod, wanted: &[String]) -> bool {
    pod.seen().flat_map(|container| container.volumes.iter().chain(&container.binds)).any(|held| wanted.contains(held))
}

/// The folders and other tools' volumes that a workload may write to.
fn outside_storage(engine: &Engine, workload: &WorkloadSpec) -> Result<Vec<String>> {
    let mut sources = Vec::new();
    for container in workload.containers() {
        sources.extend(options::read::<ContainerOptions>(container.options.as_ref())?.writable_sources(&engine.folder));
    }
    Ok(sources)
}

fn fault(engine: &Engine, pod: &Pod, workload: &WorkloadSpec, options: &ContainerOptions) -> Option<Fault> {
    let sidecars = workload.sidecars.len();
    let has_status = |status| pod.lasting().any(|member| member.status() == status);
    if pod.main().is_none() || pod.lasting().count() != 1 + sidecars + usize::from(sidecars > 0) {
        Some(Fault::Removed)
    } else if has_status(Status::RESTARTING) {
        Some(Fault::Crashing)
    } else if has_status(Status::PAUSED) {
        Some(Fault::Paused)
    } else if pod.lasting().any(|member| member.status() != Status::RUNNING) {
        Some(Fault::Stopped)
    } else {
        network_fault(engine, pod, workload.name.as_str(), options)
    }
}

fn network_fault(engine: &Engine, pod: &Pod, name: &str, options: &ContainerOptions) -> Option<Fault> {
    let connected = pod.connected()?.seen.as_ref()?;
    let networks = engine.networks_of(options);
    let has_its_address = pod.is_standalone() || connected.address == pod.address;
    if !has_its_address || networks.iter().any(|(network, _)| !connected.networks.contains(network)) {
        return Some(Fault::Disconnected);
    }
    let started = |member: &Member| member.vitals()?.started;
    let anchored_at = pod.with_role(role::ANCHOR).next().and_then(started);
    if pod.lasting().filter_map(started).any(|started| Some(started) < anchored_at) {
        return Some(Fault::LeftBehind);
    }
    let vitals = connected.vitals.as_ref()?;
    networks.iter().any(|(network, _)| !vitals.is_known_as(network, name)).then_some(Fault::Nameless)
}

impl Survey {
    /// Sorts the service's own pods, which must have their vitals.
    pub fn of_own(engine: &Engine, containers: &[Container], spec: &ServiceSpec, run: &Run<'_>) -> Result<Self> {
        let bindings: Vec<_> = spec.ports.values().map(|port| (port.port, port.protocol, port.publish)).collect();
        let mut survey = Self { version: engine.version(&spec.workload, bindings, run)?, ..Self::default() };
        let (options, replicas) = (options_of(&spec.workload)?, spec.replicas.unwrap_or(1));
        let proven = VERSION.read(run.recorded_outputs());
        for pod in Pod::of(containers, run) {
            if pod.version == survey.version && pod.replica <= replicas {
                let fault = fault(engine, &pod, &spec.workload, &options);
                survey.faults.extend(fault);
                // A rollout gives a pod the name that it lacks.
                let is_whole = fault.is_none() || fault == Some(Fault::Nameless) && !pod.is_standalone();
                if is_whole { &mut survey.current } else { &mut survey.broken }.push(pod);
            } else if pod.is_up() {
                survey.outgoing.push(pod);
            } else if proven.as_ref() == Some(&pod.version) && pod.version != survey.version && pod.main().is_some() {
                survey.stopped.push(pod);
            } else {
                survey.broken.push(pod);
            }
        }
        survey.missing = (1..=replicas).filter(|at| survey.current.iter().all(|pod| pod.replica != *at)).collect();
        Ok(survey)
    }

    /// Also finds what new pods must take over, and whether that has to stop first.
    pub async fn new(engine: &Engine, containers: &[Container], spec: &ServiceSpec, run: &Run<'_>) -> Result<Self> {
        let (mut survey, workload) = (Self::of_own(engine, containers, spec, run)?, &spec.workload);
        survey.twins = engine.twins(workload, run).await?;
        if survey.missing.is_empty() {
            return Ok(survey);
        }
        let (options, ports, outside) = (options_of(workload)?, fixed_ports(spec)?, outside_storage(engine, workload)?);
        survey.inherited = engine.inheritable(survey.earlier_unnamed(&options, run), workload).await?;
        survey.has_data = workload.has_volume() || !survey.inherited.is_empty() || !outside.is_empty();

        let volumes = workload.containers().flat_map(|container| container.volumes.values());
        let unshared = if options.starts_first() { Vec::new() } else { outside };
        let storage: Vec<_> = volumes.map(|volume| volume.name.expose().to_owned()).chain(unshared.clone()).collect();
        let as_neighbour = |pod: &Pod| Neighbour {
            is_undeclared: run.is_undeclared(&pod.op),
            has_same_name: pod.seen().any(|container| container.label(label::NAME) == workload.name.as_str()),
            shares_storage: holds_any_storage(pod, &storage),
            holds_port: holds_any_port(pod, &ports),
        };
        survey.rivals = Pod::all(containers.iter().filter(|other| other.is_of_a_service()));
        survey.rivals.retain(|pod| {
            pod.is_active() && pod.op != run.op().id.as_str() && as_neighbour(pod).succession().is_some()
        });
        let exclusive = Exclusive {
            storage: workload.has_volume() || !survey.inherited.is_empty() || !unshared.is_empty(),
            port: survey.outgoing.iter().chain(&survey.rivals).any(|pod| holds_any_port(pod, &ports)),
            by_request: options.stops_first(),
        };
        survey.strategy = exclusive.strategy();
        Ok(survey)
    }

    /// Where several have had a volume in one place, that of the pod which served last.
    fn earlier_unnamed(&self, options: &ContainerOptions, run: &Run<'_>) -> Unnamed {
        // To Compose, a service that comes back after `down` starts with new ones.
        let record = run.record().filter(|_| run.was_deployed() || !options.is_standalone());
        let mut unnamed = Unnamed::default().with_those_of(self.broken.iter().flat_map(Pod::seen));
        unnamed.extend(Unnamed::recorded(record));
        let mut unnamed = unnamed.with_those_of(self.stopped.iter().chain(&self.outgoing).flat_map(Pod::seen));
        self.twins.iter().zip(1..).for_each(|(twin, replica)| unnamed.add(twin, replica));
        unnamed
    }

    /// How long new pods must stay up because this version has crashed before.
    pub fn probation(&self, run: &Run<'_>) -> Duration {
        let members = self.broken.iter().filter(|pod| pod.version == self.version).flat_map(Pod::lasting);
        let ended = members.filter(|member| member.status() != Status::RUNNING).filter_map(Member::vitals);
        // A program that a signal ends looks stopped, but nobody stops one that is still being deployed.
        let crashed = ended.filter(|vitals| vitals.has_crashed || vitals.restarts > 0 || run.is_unfinished());
        let owed = |vitals: &Vitals| vitals.life().map_or(probation_by_count(vitals.restarts), probation);
        crashed.map(owed).max().unwrap_or_default()
    }

    /// `pods` are those that serve.
    pub fn outputs(&self, pods: &[Pod], run: &Run<'_>) -> Outputs {
        let all = self.broken.iter().chain(&self.stopped).chain(&self.outgoing).chain(pods).flat_map(Pod::seen);
        let mut outputs = Unnamed::recorded(run.record()).with_those_of(all).to_outputs();
        outputs.extend([VERSION.output(&self.version)]);
        outputs
    }
}
