//! Makes the parts that serve one deployment, and hands each the others that it needs. Nothing here makes a request.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use dashmap::DashMap;
use shipway_exec::{Connection, Sites};
use shipway_ops::lease::Heartbeat;
use shipway_schema::{OpId, Site};
use shipway_workload::job::RunJob;
use shipway_workload::service::EnsureService;

use crate::compose::adoption::Adoption;
use crate::compose::standalone::Standalone;
use crate::engine::client::Client;
use crate::engine::connect::Connected;
use crate::engine::containers::Containers;
use crate::engine::execs::Execs;
use crate::engine::info::EngineInfo;
use crate::engine::logs::Logs;
use crate::engine::networks::Networks;
use crate::engine::transfer::Transfer;
use crate::engine::volumes::Volumes;
use crate::image::build::BuildImage;
use crate::image::builder::ImageBuilder;
use crate::image::ensure::EnsureImage;
use crate::image::local::LocalImages;
use crate::image::pause::PauseImage;
use crate::image::pull::Puller;
use crate::inspect::inside::DockerInside;
use crate::inspect::inspector::Inspector;
use crate::job::completion::Completions;
use crate::job::driver::Jobs;
use crate::job::one_off::OneOffs;
use crate::job::prepare::PrepareProvider;
use crate::names::Names;
use crate::network::ensure::EnsureNetwork;
use crate::network::own::OwnNetwork;
use crate::network::side::SideNetworks;
use crate::observe::lister::Lister;
use crate::observe::snapshot::Snapshot;
use crate::pod::body::Bodies;
use crate::pod::control::PodControl;
use crate::pod::factory::PodFactory;
use crate::pod::teardown::Teardown;
use crate::pod::version::Versions;
use crate::probe::prober::Prober;
use crate::probe::probes::Probes;
use crate::service::driver::Services;
use crate::service::readiness::PodWatcher;
use crate::service::rollout::Rollouts;
use crate::service::surveyor::Surveyor;
use crate::service::switch::NameSwitch;
use crate::service::takeover::Takeovers;
use crate::state::config::EnsureRuntimeConfig;
use crate::state::files::FilesVolume;
use crate::state::keeper::Keeper;
use crate::state::lock::Locker;
use crate::state::reader::StateReader;
use crate::state::scratch::Scratch;
use crate::state::writer::StateWriter;
use crate::sweep::sweeper::Sweeper;
use crate::volume::ensure::EnsureVolume;
use crate::volume::unnamed::UnnamedVolumes;

/// The parts that send requests, and what was observed. All others are built on them.
pub(crate) struct EngineParts {
    pub names: Arc<Names>,
    pub info: Arc<EngineInfo>,
    pub heartbeat: Heartbeat,
    pub lister: Arc<Lister>,
    pub snapshot: Arc<Snapshot>,
    pub images: Arc<LocalImages>,
    client: Arc<Client>,
    containers: Arc<Containers>,
    volumes: Arc<Volumes>,
    networks: Arc<Networks>,
    transfer: Arc<Transfer>,
    logs: Arc<Logs>,
    execs: Arc<Execs>,
    puller: Arc<Puller>,
    pause: Arc<PauseImage>,
}

impl EngineParts {
    fn new(connected: Connected, connection: &Connection) -> Self {
        let names = Arc::new(Names::new(&connection.deployment));
        let info = Arc::new(connected.info);
        let heartbeat = Heartbeat::default();
        let client = Arc::new(Client::new(connected.docker, heartbeat.clone()));
        let containers = Arc::new(Containers { client: client.clone(), names: names.clone() });
        let images = Arc::new(LocalImages::new(client.clone()));
        Self {
            lister: Arc::new(Lister::new(client.clone(), info.clone(), names.clone())),
            snapshot: Arc::default(),
            volumes: Arc::new(Volumes { client: client.clone(), names: names.clone() }),
            networks: Arc::new(Networks { client: client.clone(), containers: containers.clone() }),
            transfer: Arc::new(Transfer { client: client.clone(), containers: containers.clone() }),
            logs: Arc::new(Logs::new(client.clone())),
            execs: Arc::new(Execs { client: client.clone() }),
            puller: Arc::new(Puller {
                client: client.clone(),
                images: images.clone(),
                mirrors: connection.mirrors.clone(),
            }),
            pause: Arc::new(PauseImage::new(client.clone(), images.clone(), names.clone(), info.architecture())),
            names,
            info,
            heartbeat,
            client,
            containers,
            images,
        }
    }
}

/// The parts of `state`.
pub(crate) struct StateParts {
    pub locker: Arc<Locker>,
    pub reader: StateReader,
    pub writer: StateWriter,
    keeper: Arc<Keeper>,
    scratch: Arc<Scratch>,
    files: Arc<FilesVolume>,
}

impl StateParts {
    fn new(engine: &EngineParts) -> Self {
        let EngineParts { client, containers, volumes, transfer, pause, snapshot, info, names, heartbeat, .. } = engine;
        let keeper =
            Arc::new(Keeper::new(containers.clone(), volumes.clone(), pause.clone(), snapshot.clone(), names.clone()));
        let scratch = Arc::new(Scratch { containers: containers.clone(), pause: pause.clone(), names: names.clone() });
        let locker = Arc::new(Locker {
            client: client.clone(),
            containers: containers.clone(),
            pause: pause.clone(),
            info: info.clone(),
            names: names.clone(),
            heartbeat: heartbeat.clone(),
        });
        let reader = StateReader::new(
            containers.clone(),
            volumes.clone(),
            transfer.clone(),
            scratch.clone(),
            locker.clone(),
            names.clone(),
        );
        let writer = StateWriter { keeper: keeper.clone(), transfer: transfer.clone(), heartbeat: heartbeat.clone() };
        let files = FilesVolume::new(keeper.clone(), transfer.clone(), snapshot.clone(), info.clone(), names.clone());
        Self { locker, reader, writer, keeper, scratch, files: Arc::new(files) }
    }
}

/// The parts that services, jobs and steps share.
pub(crate) struct WorkloadParts {
    pub unnamed: Arc<UnnamedVolumes>,
    pub takeovers: Arc<Takeovers>,
    deferred_waits: Arc<DashMap<OpId, Duration>>,
    network: Arc<OwnNetwork>,
    side_networks: Arc<SideNetworks>,
    adoption: Arc<Adoption>,
    bodies: Arc<Bodies>,
    versions: Arc<Versions>,
    factory: Arc<PodFactory>,
    pods: Arc<PodControl>,
    teardown: Arc<Teardown>,
    probes: Arc<Probes>,
    completions: Arc<Completions>,
}

impl WorkloadParts {
    fn new(engine: &EngineParts, files: &Arc<FilesVolume>, folder: PathBuf) -> Self {
        let EngineParts { client, containers, networks, lister, snapshot, names, .. } = engine;
        let unnamed = Arc::new(UnnamedVolumes {
            volumes: engine.volumes.clone(),
            images: engine.images.clone(),
            snapshot: snapshot.clone(),
            folder: folder.clone(),
        });
        let side_networks = Arc::new(SideNetworks::new(client.clone(), networks.clone(), names.clone()));
        let bodies = Arc::new(Bodies { names: names.clone(), folder: folder.clone() });
        let pods =
            Arc::new(PodControl { containers: containers.clone(), networks: networks.clone(), names: names.clone() });
        let standalone = Standalone { side_networks: side_networks.clone(), names: names.clone() };
        let factory = PodFactory {
            containers: containers.clone(),
            networks: networks.clone(),
            pause: engine.pause.clone(),
            files: files.clone(),
            bodies: bodies.clone(),
            standalone,
            names: names.clone(),
        };
        let prober = Prober::new(
            containers.clone(),
            engine.puller.clone(),
            snapshot.clone(),
            engine.info.clone(),
            names.clone(),
        );
        Self {
            takeovers: Arc::new(Takeovers::new(lister.clone(), pods.clone())),
            deferred_waits: Arc::default(),
            network: Arc::new(OwnNetwork { networks: networks.clone(), lister: lister.clone(), names: names.clone() }),
            adoption: Arc::new(Adoption {
                client: client.clone(),
                containers: containers.clone(),
                names: names.clone(),
            }),
            versions: Arc::new(Versions { files: files.clone(), folder }),
            factory: Arc::new(factory),
            teardown: Arc::new(Teardown { lister: lister.clone(), pods: pods.clone(), unnamed: unnamed.clone() }),
            probes: Arc::new(Probes { execs: engine.execs.clone(), prober }),
            completions: Arc::new(Completions { containers: containers.clone(), logs: engine.logs.clone() }),
            unnamed,
            side_networks,
            bodies,
            pods,
        }
    }
}

/// Only the backend has this, and no part does. The types that its methods make keep no state of their own.
pub(crate) struct Parts {
    pub engine: EngineParts,
    pub state: StateParts,
    pub workload: WorkloadParts,
    connection: Connection,
}

impl Parts {
    pub fn new(connected: Connected, connection: Connection) -> Self {
        let engine = EngineParts::new(connected, &connection);
        let state = StateParts::new(&engine);
        let workload = WorkloadParts::new(&engine, &state.files, connection.folder.clone());
        Self { engine, state, workload, connection }
    }

    pub fn executors(&self) -> Sites {
        let Self { engine, state, .. } = self;
        let mut sites = Sites::new(Arc::new(self.inside()));
        sites.at(Site::Builder).register(self.build_image());
        let main = sites.at(Site::Main);
        main.register(EnsureRuntimeConfig { files: state.files.clone(), snapshot: engine.snapshot.clone() })
            .register(EnsureImage { images: engine.images.clone(), puller: engine.puller.clone() })
            .register(RunJob(self.jobs()))
            .register(self.ensure_network())
            .register(self.prepare_provider())
            .register(EnsureService(self.services()))
            .register(self.ensure_volume());
        shipway_ops::register(main);
        sites
    }

    pub fn inspector(&self) -> Inspector {
        Inspector {
            lister: self.engine.lister.clone(),
            logs: self.engine.logs.clone(),
            execs: self.engine.execs.clone(),
        }
    }

    pub fn sweeper(&self) -> Sweeper {
        Sweeper {
            containers: self.engine.containers.clone(),
            volumes: self.engine.volumes.clone(),
            images: self.engine.images.clone(),
            network: self.workload.network.clone(),
            side_networks: self.workload.side_networks.clone(),
            keeper: self.state.keeper.clone(),
            files: self.state.files.clone(),
            lister: self.engine.lister.clone(),
            snapshot: self.engine.snapshot.clone(),
            names: self.engine.names.clone(),
        }
    }

    fn inside(&self) -> DockerInside {
        DockerInside {
            one_offs: self.one_offs(),
            probes: self.workload.probes.clone(),
            lister: self.engine.lister.clone(),
            info: self.engine.info.clone(),
        }
    }

    fn one_offs(&self) -> OneOffs {
        OneOffs {
            containers: self.engine.containers.clone(),
            transfer: self.engine.transfer.clone(),
            logs: self.engine.logs.clone(),
            completions: self.workload.completions.clone(),
            bodies: self.workload.bodies.clone(),
            files: self.state.files.clone(),
            puller: self.engine.puller.clone(),
            snapshot: self.engine.snapshot.clone(),
            names: self.engine.names.clone(),
            heartbeat: self.engine.heartbeat.clone(),
        }
    }

    fn build_image(&self) -> BuildImage {
        BuildImage {
            builder: self.image_builder(),
            images: self.engine.images.clone(),
            info: self.engine.info.clone(),
            names: self.engine.names.clone(),
        }
    }

    fn image_builder(&self) -> ImageBuilder {
        ImageBuilder {
            client: self.engine.client.clone(),
            images: self.engine.images.clone(),
            mirrors: self.connection.mirrors.clone(),
            folder: self.connection.folder.clone(),
        }
    }

    fn ensure_network(&self) -> EnsureNetwork {
        EnsureNetwork {
            network: self.workload.network.clone(),
            containers: self.engine.containers.clone(),
            lister: self.engine.lister.clone(),
            snapshot: self.engine.snapshot.clone(),
            names: self.engine.names.clone(),
        }
    }

    fn ensure_volume(&self) -> EnsureVolume {
        EnsureVolume {
            volumes: self.engine.volumes.clone(),
            containers: self.engine.containers.clone(),
            transfer: self.engine.transfer.clone(),
            scratch: self.state.scratch.clone(),
            adoption: self.workload.adoption.clone(),
            lister: self.engine.lister.clone(),
            snapshot: self.engine.snapshot.clone(),
            names: self.engine.names.clone(),
        }
    }

    fn prepare_provider(&self) -> PrepareProvider {
        PrepareProvider {
            containers: self.engine.containers.clone(),
            transfer: self.engine.transfer.clone(),
            completions: self.workload.completions.clone(),
            bodies: self.workload.bodies.clone(),
            names: self.engine.names.clone(),
        }
    }

    fn jobs(&self) -> Jobs {
        Jobs {
            factory: self.workload.factory.clone(),
            pods: self.workload.pods.clone(),
            containers: self.engine.containers.clone(),
            completions: self.workload.completions.clone(),
            versions: self.workload.versions.clone(),
            teardown: self.workload.teardown.clone(),
            lister: self.engine.lister.clone(),
        }
    }

    fn services(&self) -> Services {
        Services {
            surveyor: self.surveyor(),
            rollouts: self.rollouts(),
            watcher: self.watcher(),
            teardown: self.workload.teardown.clone(),
            unnamed: self.workload.unnamed.clone(),
            logs: self.engine.logs.clone(),
            lister: self.engine.lister.clone(),
            snapshot: self.engine.snapshot.clone(),
        }
    }

    fn surveyor(&self) -> Surveyor {
        Surveyor {
            versions: self.workload.versions.clone(),
            adoption: self.workload.adoption.clone(),
            unnamed: self.workload.unnamed.clone(),
            names: self.engine.names.clone(),
            folder: self.connection.folder.clone(),
        }
    }

    fn rollouts(&self) -> Rollouts {
        Rollouts {
            factory: self.workload.factory.clone(),
            pods: self.workload.pods.clone(),
            containers: self.engine.containers.clone(),
            watcher: self.watcher(),
            switch: self.name_switch(),
            takeovers: self.workload.takeovers.clone(),
            adoption: self.workload.adoption.clone(),
            unnamed: self.workload.unnamed.clone(),
            lister: self.engine.lister.clone(),
            snapshot: self.engine.snapshot.clone(),
            deferred_waits: self.workload.deferred_waits.clone(),
        }
    }

    fn watcher(&self) -> PodWatcher {
        PodWatcher {
            containers: self.engine.containers.clone(),
            pods: self.workload.pods.clone(),
            probes: self.workload.probes.clone(),
            logs: self.engine.logs.clone(),
            images: self.engine.images.clone(),
            info: self.engine.info.clone(),
        }
    }

    fn name_switch(&self) -> NameSwitch {
        NameSwitch {
            client: self.engine.client.clone(),
            networks: self.engine.networks.clone(),
            info: self.engine.info.clone(),
            names: self.engine.names.clone(),
        }
    }
}
