//! A pod: the containers of one replica of a service, or of one run of a job.
//!
//! With sidecars, an idle anchor holds the network namespace, so that any of the others can restart alone.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;

use bollard::models::{ContainerCreateBody, EndpointIpamConfig, EndpointSettings, NetworkingConfig, PortBinding};
use futures::future::try_join_all;
use shipway_exec::{Error, Result, Run};
use shipway_schema::Name;
use shipway_schema::spec::{CONFIG_FOLDER, ContainerSpec, PortSpec, WorkloadSpec};

use crate::container::PodFiles;
use crate::engine::{DockerResult, Engine};
use crate::files::CONFIGS;
use crate::names::{label, role};
use crate::observe::{Container, Status};
use crate::options::{self, ContainerOptions};
use crate::standalone::options_of;
use crate::unnamed::Unnamed;
use crate::vitals::Vitals;

#[derive(Clone)]
pub(crate) struct Pod {
    pub name: String,
    pub op: String,
    pub replica: u32,
    pub version: String,
    /// Only a service's pod has one of its own choosing.
    pub address: Option<Ipv4Addr>,
    /// In the order in which they start: anchor, init containers, sidecars, main.
    pub members: Vec<Member>,
}

#[derive(Clone)]
pub(crate) struct Member {
    pub id: String,
    pub role: String,
    /// An init container's or sidecar's name.
    pub name: String,
    /// As it was listed. A container that this run made has none.
    pub seen: Option<Container>,
}

impl Member {
    /// What an error calls it, given what the workload is called.
    pub fn title(&self, workload: &str) -> String {
        match self.role.as_str() {
            role::INIT => format!("init container {:?} of {workload}", self.name),
            role::SIDECAR => format!("sidecar {:?} of {workload}", self.name),
            _ => workload.to_owned(),
        }
    }

    pub fn vitals(&self) -> Option<&Vitals> {
        self.seen.as_ref()?.vitals.as_ref()
    }

    pub fn status(&self) -> Status {
        self.seen.as_ref().map_or(Status::CREATED, |seen| seen.status)
    }
}

impl Pod {
    /// Groups containers into their pods.
    pub fn all<'c>(containers: impl IntoIterator<Item = &'c Container>) -> Vec<Self> {
        let mut pods = BTreeMap::new();
        for container in containers.into_iter().filter(|container| !container.label(label::POD).is_empty()) {
            let pod = pods.entry(container.label(label::POD)).or_insert_with(|| Self {
                name: container.label(label::POD).to_owned(),
                op: container.label(label::OP).to_owned(),
                replica: container.label(label::REPLICA).parse().unwrap_or_default(),
                version: container.label(label::VERSION).to_owned(),
                address: container.label(label::ADDRESS).parse().ok(),
                members: Vec::new(),
            });
            let (role, name) = (container.role().to_owned(), container.label(label::CONTAINER).to_owned());
            pod.members.push(Member { id: container.id.clone(), role, name, seen: Some(container.clone()) });
        }
        let order = |member: &Member| {
            [role::ANCHOR, role::INIT, role::SIDECAR].iter().position(|role| *role == member.role).unwrap_or(3)
        };
        pods.values_mut().for_each(|pod| pod.members.sort_by_key(order));
        pods.into_values().collect()
    }

    pub fn of<'c>(containers: impl IntoIterator<Item = &'c Container>, run: &Run<'_>) -> Vec<Self> {
        Self::all(containers.into_iter().filter(|container| container.label(label::OP) == run.op().id.as_str()))
    }

    pub fn with_role(&self, role: &str) -> impl Iterator<Item = &Member> {
        self.members.iter().filter(move |member| member.role == role)
    }

    pub fn main(&self) -> Option<&Member> {
        self.with_role(role::MAIN).next()
    }

    /// The container that is connected to the network.
    pub fn connected(&self) -> Option<&Member> {
        self.with_role(role::ANCHOR).next().or_else(|| self.main())
    }

    /// All but the init containers.
    pub fn lasting(&self) -> impl DoubleEndedIterator<Item = &Member> {
        self.members.iter().filter(|member| member.role != role::INIT)
    }

    pub fn is_standalone(&self) -> bool {
        self.seen().any(|container| !container.label(label::STANDALONE).is_empty())
    }

    pub fn is_up(&self) -> bool {
        self.main().and_then(|main| main.seen.as_ref()).is_some_and(Container::is_up)
    }

    /// Whether any of its programs runs, or the engine is about to run it again.
    pub fn is_active(&self) -> bool {
        self.seen().any(|container| container.role() != role::ANCHOR && container.is_active())
    }

    pub fn seen(&self) -> impl Iterator<Item = &Container> {
        self.members.iter().filter_map(|member| member.seen.as_ref())
    }
}

/// Where a new pod stands in the network.
pub(crate) struct Placement<'a> {
    pub replica: u32,
    pub address: Option<Ipv4Addr>,
    /// Whether others find it by its workload's name from the start.
    pub is_named: bool,
    pub ports: &'a BTreeMap<Name, PortSpec>,
    /// The unnamed volumes of its predecessors.
    pub inherited: &'a Unnamed,
    /// See [`Engine::compose_networks`].
    pub compose_networks: &'a BTreeMap<String, Vec<String>>,
}

pub(crate) fn endpoint(address: Option<Ipv4Addr>, alias: Option<&Name>) -> EndpointSettings {
    EndpointSettings {
        ipam_config: address
            .map(|address| EndpointIpamConfig { ipv4_address: Some(address.to_string()), ..Default::default() }),
        aliases: alias.map(|alias| vec![alias.to_string()]),
        ..Default::default()
    }
}

/// Refuses what a pod cannot have on Docker.
pub(crate) fn check(workload: &WorkloadSpec, run: &Run<'_>) -> Result<()> {
    if options_of(workload)?.is_standalone() && !(workload.sidecars.is_empty() && workload.init.is_empty()) {
        return Err(Error::refused(format!(
            "{} has Compose's keys for networks, names or restarts, so it can have no other containers",
            run.op().description
        ))
        .hint("remove one or the other"));
    }
    for sidecar in &workload.sidecars {
        if options::read::<ContainerOptions>(sidecar.container.options.as_ref())?.sets_network() {
            let message = format!("sidecar {:?} of {} shares its network", sidecar.name.as_str(), run.op().description);
            return Err(Error::refused(message)
                .hint("move `hostname`, `dns` and `extra_hosts` to the main container's `docker` block"));
        }
    }
    Ok(())
}

impl Engine {
    /// A digest of all that a pod is made from. `more` is what the workload's spec does not hold.
    pub fn version(&self, workload: &WorkloadSpec, more: impl serde::Serialize, run: &Run<'_>) -> Result<String> {
        let mut binds = Vec::new();
        for container in workload.containers() {
            binds.extend(
                options::read::<ContainerOptions>(container.options.as_ref())?
                    .binds(&self.folder)
                    .into_iter()
                    .map(|bind| bind.source),
            );
        }
        let all = serde_json::json!([run.op().id, workload, more, binds, self.files_instance()]);
        Ok(run.digest(all.to_string()).short(8).to_owned())
    }

    pub fn join_network(&self, body: &mut ContainerCreateBody, endpoint: EndpointSettings) {
        let network = self.names.prefix.clone();
        body.host_config.get_or_insert_default().network_mode = Some(network.clone());
        body.networking_config = Some(NetworkingConfig { endpoints_config: Some([(network, endpoint)].into()) });
    }

    fn place(&self, body: &mut ContainerCreateBody, workload: &WorkloadSpec, placement: &Placement<'_>) -> Result<()> {
        options::read::<ContainerOptions>(workload.main.options.as_ref())?.apply_network(body);
        self.join_network(body, endpoint(placement.address, placement.is_named.then_some(&workload.name)));
        let key = |port: &PortSpec| format!("{}/{}", port.port, port.protocol.as_str());
        body.exposed_ports = Some(placement.ports.values().map(key).collect());
        let bindings = placement.ports.values().filter_map(|port| {
            let address = port.publish?;
            let host_port = (address.port() != 0).then(|| address.port().to_string());
            Some((key(port), Some(vec![PortBinding { host_ip: Some(address.ip().to_string()), host_port }])))
        });
        body.host_config.get_or_insert_default().port_bindings = Some(bindings.collect());
        Ok(())
    }

    /// Creates a pod's containers, and starts none.
    pub async fn create_pod(
        &self,
        workload: &WorkloadSpec,
        version: &str,
        placement: &Placement<'_>,
        run: &Run<'_>,
    ) -> Result<Pod> {
        let name = self.names.pod(&workload.name, placement.replica, version);
        let op = run.op().id.to_string();
        let labels = |role: &str, container: &str| -> HashMap<String, String> {
            let more = [
                (label::NAME, workload.name.to_string()),
                (label::OP, op.clone()),
                (label::POD, name.clone()),
                (label::REPLICA, placement.replica.to_string()),
                (label::VERSION, version.to_owned()),
                (label::CONFIG, workload.config.expose().to_owned()),
                (label::TIMEOUT, run.timeout().as_millis().to_string()),
                (label::CONTAINER, container.to_owned()),
                (label::ADDRESS, placement.address.map(|address| address.to_string()).unwrap_or_default()),
            ];
            let more =
                more.into_iter().filter(|(_, value)| !value.is_empty()).map(|(key, value)| (key.to_owned(), value));
            self.names.labels(role).into_iter().chain(more).collect()
        };

        let named = |role, all: &'_ [shipway_schema::spec::NamedContainerSpec]| -> Vec<(&str, String, ContainerSpec)> {
            all.iter().map(|named| (role, named.name.to_string(), named.container.clone())).collect()
        };
        let specs = [
            named(role::INIT, &workload.init),
            named(role::SIDECAR, &workload.sidecars),
            vec![(role::MAIN, String::new(), workload.main.clone())],
        ];
        let (mut files, mut bodies) = (PodFiles::new(&name), Vec::new());
        let config = self.files_mount(&format!("{CONFIGS}/{}", workload.config.expose()), CONFIG_FOLDER, true)?;
        for (role, container, spec) in specs.into_iter().flatten() {
            let mut body = self.container_body(&spec, labels(role, &container), &mut files, run)?;
            body.stop_timeout = workload.stop_timeout_ms.map(|timeout| timeout.div_ceil(1000) as i64);
            body.host_config.get_or_insert_default().mounts.get_or_insert_default().push(config.clone());
            placement.inherited.mount(&mut body, placement.replica, &container);
            if role == role::INIT {
                // It runs before the pod has its address, and must not answer to the service's name.
                options::read::<ContainerOptions>(spec.options.as_ref())?.apply_network(&mut body);
                self.join_network(&mut body, EndpointSettings::default());
            }
            bodies.push((role, container, body));
        }
        files.upload(self).await?;

        let create = async |role: &str, container: String, body| {
            let suffix = [container.as_str(), if role == role::ANCHOR { "shipway_anchor" } else { "" }].concat();
            let full = if suffix.is_empty() { name.clone() } else { format!("{name}_{suffix}") };
            let id = self
                .create(&full, body)
                .await
                .cannot(format_args!("create a container of {}", run.op().description))?;
            Ok::<_, Error>(Member { id, role: role.to_owned(), name: container, seen: None })
        };
        let mut members = Vec::new();
        if !workload.sidecars.is_empty() {
            let mut anchor = self.idle_container(labels(role::ANCHOR, ""), Vec::new()).await?;
            self.place(&mut anchor, workload, placement)?;
            members.push(create(role::ANCHOR, String::new(), anchor).await?);
        }
        for (_, _, body) in bodies.iter_mut().filter(|(role, ..)| *role != role::INIT) {
            match members.first() {
                Some(anchor) => {
                    body.host_config.get_or_insert_default().network_mode = Some(format!("container:{}", anchor.id))
                }
                None => self.place(body, workload, placement)?,
            }
        }
        let more_networks =
            match bodies.last_mut().filter(|_| options_of(workload).is_ok_and(|options| options.is_standalone())) {
                Some((.., body)) => self.stand_alone(body, workload, placement, run).await?,
                None => Vec::new(),
            };
        members.extend(
            try_join_all(bodies.into_iter().map(|(role, container, body)| create(role, container, body))).await?,
        );
        for (network, endpoint) in more_networks {
            let request = bollard::models::NetworkConnectRequest {
                container: members[0].id.clone(),
                endpoint_config: Some(endpoint),
            };
            let connecting = async { self.changing().await?.connect_network(&network, request).await };
            connecting.await.cannot(format!("connect to the network {network}"))?;
        }
        Ok(Pod {
            name,
            op,
            replica: placement.replica,
            version: version.to_owned(),
            address: placement.address,
            members,
        })
    }

    pub async fn start_member(&self, member: &Member, workload: &str) -> Result<()> {
        let mut started = self.start(&member.id).await;
        let meets_an_endpoint = |error: &bollard::errors::Error| {
            ["already exists in network", "Address already in use"].iter().any(|sign| error.to_string().contains(sign))
        };
        if started.as_ref().is_err_and(meets_an_endpoint) {
            self.drop_dead_endpoints(&self.names.prefix).await?;
            started = self.start(&member.id).await;
        }
        started.cannot(format_args!("start {}", member.title(workload))).map_err(|error| {
            let is_taken =
                ["address already in use", "port is already allocated"].iter().any(|sign| error.message.contains(sign));
            if is_taken { error.hint("something else has that port; stop it, or `publish` another") } else { error }
        })
    }

    /// Starts all but the init containers.
    pub async fn start_pod(&self, pod: &Pod, workload: &str) -> Result<()> {
        for member in pod.lasting() {
            self.start_member(member, workload).await?;
        }
        Ok(())
    }

    /// The main container stops first, since it may need its sidecars until it has.
    pub async fn stop_pod(&self, pod: &Pod) -> Result<()> {
        for member in pod.members.iter().rev() {
            if member.status() == Status::PAUSED {
                self.unpause(&member.id).await?;
            }
            self.stop(&member.id).await?;
        }
        Ok(())
    }

    /// Ends a pod that has failed. One with no data has nothing to save, so nobody waits out its stop timeout.
    pub async fn abort_pod(&self, pod: &Pod, has_data: bool) -> Result<()> {
        if !has_data {
            // A container that is not running refuses the signal, and is as wanted.
            let docker = self.changing().await.cannot("stop a container")?;
            futures::future::join_all(
                pod.members.iter().map(|member| docker.kill_container(&member.id, None)).collect::<Vec<_>>(),
            )
            .await;
        }
        self.stop_pod(pod).await
    }

    /// Removes pods as they were listed.
    pub async fn remove_pods<'p>(&self, pods: impl IntoIterator<Item = &'p Pod>) -> Result<()> {
        let remove = async |pod: &Pod| {
            self.stop_pod(pod).await?;
            try_join_all(pod.seen().map(|container| self.remove_listed(container)).collect::<Vec<_>>()).await
        };
        try_join_all(pods.into_iter().map(remove).collect::<Vec<_>>()).await.map(drop)
    }

    /// Removes every pod of the run's op.
    pub async fn remove_workload(&self, run: &Run<'_>) -> Result<()> {
        run.release_slot();
        let pods = Pod::of(&self.containers().await?, run);
        self.remove_pods(&pods).await?;
        self.delete_unnamed(&pods.iter().flat_map(Pod::seen).collect::<Vec<_>>(), run).await
    }
}
