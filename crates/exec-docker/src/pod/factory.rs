//! Creates a pod's containers.

use std::collections::{BTreeMap, HashMap};
use std::net::Ipv4Addr;
use std::sync::Arc;

use bollard::models::{ContainerCreateBody, EndpointSettings};
use futures::future::try_join_all;
use shipway_exec::{Result, Run};
use shipway_schema::Name;
use shipway_schema::spec::{CONFIG_FOLDER, ContainerSpec, PortSpec, WorkloadSpec};

use crate::compose::standalone::Standalone;
use crate::engine::body::{Access, endpoint, join_network};
use crate::engine::containers::Containers;
use crate::engine::networks::Networks;
use crate::engine::result::DockerResult;
use crate::image::pause::PauseImage;
use crate::names::{Names, label, role};
use crate::options::ContainerOptions;
use crate::pod::body::{Bodies, apply_ports};
use crate::pod::files::PodFiles;
use crate::pod::model::{Member, Pod};
use crate::state::files::{CONFIGS, FilesVolume};
use crate::volume::unnamed_set::UnnamedSet;

/// All that a new pod is made from.
pub(crate) struct PodRequest<'a> {
    pub workload: &'a WorkloadSpec,
    pub version: &'a str,
    pub replica: u32,
    pub address: Option<Ipv4Addr>,
    /// The name by which others find it from the start.
    pub alias: Option<&'a Name>,
    pub ports: &'a BTreeMap<Name, PortSpec>,
    /// The unnamed volumes of its predecessors.
    pub inherited: &'a UnnamedSet,
    /// The networks that it shares with Compose's containers, each with its names there.
    pub compose_networks: &'a BTreeMap<String, Vec<String>>,
}

/// One container of a workload's spec.
struct MemberSpec<'a> {
    role: &'static str,
    /// Empty for the main container.
    name: &'a str,
    container: &'a ContainerSpec,
}

/// A member that is ready to be created.
struct NewMember<'a> {
    role: &'static str,
    name: &'a str,
    body: ContainerCreateBody,
}

pub(crate) struct PodFactory {
    pub containers: Arc<Containers>,
    pub networks: Arc<Networks>,
    pub pause: Arc<PauseImage>,
    pub files: Arc<FilesVolume>,
    pub bodies: Arc<Bodies>,
    pub standalone: Standalone,
    pub names: Arc<Names>,
}

impl PodFactory {
    /// Creates a pod's containers, and starts none.
    pub async fn create(&self, request: &PodRequest<'_>, run: &Run<'_>) -> Result<Pod> {
        let workload = request.workload;
        let mut pod = Pod {
            name: self.names.pod(&workload.name, request.replica, request.version),
            op: run.op().id.to_string(),
            replica: request.replica,
            version: request.version.to_owned(),
            address: request.address,
            members: Vec::new(),
        };
        let mut files = PodFiles::new(&self.files, &pod.name);
        let mut new_members = self.new_members(&pod, request, &mut files, run)?;
        files.upload().await?;

        let anchor =
            if workload.sidecars.is_empty() { None } else { Some(self.create_anchor(&pod, request, run).await?) };
        for member in new_members.iter_mut().filter(|member| member.role != role::INIT) {
            if let Some(anchor) = &anchor {
                member.body.host_config.get_or_insert_default().network_mode = Some(format!("container:{}", anchor.id));
            } else {
                self.connect(&mut member.body, request)?;
            }
        }
        let mut attachments = Vec::new();
        if ContainerOptions::of(&workload.main)?.is_standalone()
            && let Some(main) = new_members.last_mut()
        {
            attachments = self.standalone.configure(&mut main.body, workload, request.compose_networks, run).await?;
        }

        let creations: Vec<_> = new_members.into_iter().map(|member| self.create_member(&pod, member, run)).collect();
        let created = try_join_all(creations).await?;
        pod.members = anchor.into_iter().chain(created).collect();
        for attachment in attachments {
            let connected = self.networks.connect(&attachment.network, &pod.members[0].id, attachment.endpoint).await;
            connected.cannot(format!("connect to the network {}", attachment.network))?;
        }
        Ok(pod)
    }

    /// In the order in which they start. Only the init containers have their network yet.
    fn new_members<'a>(
        &self,
        pod: &Pod,
        request: &PodRequest<'a>,
        files: &mut PodFiles<'_>,
        run: &Run<'_>,
    ) -> Result<Vec<NewMember<'a>>> {
        let workload = request.workload;
        let config = format!("{CONFIGS}/{}", workload.config.expose());
        let config = self.files.mount(&config, CONFIG_FOLDER, Access::ReadOnly)?;
        let mut members = Vec::new();
        for MemberSpec { role, name, container } in member_specs(workload) {
            let labels = self.labels(pod, workload, role, name, run);
            let mut body = self.bodies.of(container, labels, files.add(container, run)?)?;
            body.stop_timeout = workload.stop_timeout_ms.map(|timeout| timeout.div_ceil(1000) as i64);
            body.host_config.get_or_insert_default().mounts.get_or_insert_default().push(config.clone());
            request.inherited.mount(&mut body, request.replica, name);
            if role == role::INIT {
                // It runs before the pod has its address, and must not answer to the service's name.
                ContainerOptions::of(container)?.apply_network(&mut body);
                join_network(&mut body, self.names.network(), EndpointSettings::default());
            }
            members.push(NewMember { role, name, body });
        }
        Ok(members)
    }

    fn labels(
        &self,
        pod: &Pod,
        workload: &WorkloadSpec,
        role: &str,
        member: &str,
        run: &Run<'_>,
    ) -> HashMap<String, String> {
        let of_the_pod = [
            (label::NAME, workload.name.to_string()),
            (label::OP, pod.op.clone()),
            (label::POD, pod.name.clone()),
            (label::REPLICA, pod.replica.to_string()),
            (label::VERSION, pod.version.clone()),
            (label::CONFIG, workload.config.expose().to_owned()),
            (label::TIMEOUT, run.timeout().as_millis().to_string()),
            (label::CONTAINER, member.to_owned()),
            (label::ADDRESS, pod.address.map(|address| address.to_string()).unwrap_or_default()),
        ];
        let mut labels = self.names.labels(role);
        for (key, value) in of_the_pod {
            if !value.is_empty() {
                labels.insert(key.to_owned(), value);
            }
        }
        labels
    }

    /// Gives the pod's address, names and ports to the container that has its network namespace.
    fn connect(&self, body: &mut ContainerCreateBody, request: &PodRequest<'_>) -> Result<()> {
        ContainerOptions::of(&request.workload.main)?.apply_network(body);
        join_network(body, self.names.network(), endpoint(request.address, request.alias));
        apply_ports(body, request.ports);
        Ok(())
    }

    async fn create_anchor(&self, pod: &Pod, request: &PodRequest<'_>, run: &Run<'_>) -> Result<Member> {
        let labels = self.labels(pod, request.workload, role::ANCHOR, "", run);
        let mut body = self.pause.idle_container(labels, Vec::new()).await?;
        self.connect(&mut body, request)?;
        self.create_member(pod, NewMember { role: role::ANCHOR, name: "", body }, run).await
    }

    async fn create_member(&self, pod: &Pod, member: NewMember<'_>, run: &Run<'_>) -> Result<Member> {
        let container = match member.role {
            role::MAIN => pod.name.clone(),
            role::ANCHOR => format!("{}_shipway_anchor", pod.name),
            _ => format!("{}_{}", pod.name, member.name),
        };
        let created = self.containers.create(&container, member.body).await;
        let id = created.cannot(format_args!("create a container of {}", run.op().description))?;
        Ok(Member { id, role: member.role.to_owned(), name: member.name.to_owned(), listed: None })
    }
}

/// In the order in which they start.
fn member_specs(workload: &WorkloadSpec) -> Vec<MemberSpec<'_>> {
    let mut specs = Vec::new();
    for init in &workload.init {
        specs.push(MemberSpec { role: role::INIT, name: init.name.as_str(), container: &init.container });
    }
    for sidecar in &workload.sidecars {
        specs.push(MemberSpec { role: role::SIDECAR, name: sidecar.name.as_str(), container: &sidecar.container });
    }
    specs.push(MemberSpec { role: role::MAIN, name: "", container: &workload.main });
    specs
}
