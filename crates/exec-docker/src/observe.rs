//! Lists what a deployment has in the engine, with one call for each kind.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::Ipv4Addr;

use bollard::models::{ContainerSummary, ContainerSummaryStateEnum, PortSummary, Volume};
use bollard::query_parameters::{ListContainersOptions, ListImagesOptions, ListNetworksOptions, ListVolumesOptions};
use shipway_exec::Result;
use shipway_schema::{Kind, OpId};

use crate::engine::{DockerResult, Engine};
use crate::names::{label, role};
use crate::network::Network;
use crate::vitals::Vitals;

pub(crate) type Status = ContainerSummaryStateEnum;

#[derive(Default)]
pub(crate) struct Observed {
    pub containers: Vec<Container>,
    /// By name, also those of another owner that have one of the deployment's names.
    pub volumes: HashMap<String, Volume>,
    pub network: Option<Network>,
    /// The tags of its built images and its pause image.
    pub images: Vec<String>,
    /// The content of each file in the index of the files volume, by its path there.
    pub index: BTreeMap<String, Vec<u8>>,
    /// Addresses that this run has given out.
    pub reserved: HashSet<Ipv4Addr>,
}

#[derive(Clone)]
pub(crate) struct Container {
    pub id: String,
    pub name: String,
    pub status: Status,
    /// Such as `Exited (3) 2 minutes ago`.
    pub detail: String,
    pub image: String,
    pub labels: HashMap<String, String>,
    /// In the deployment's network.
    pub address: Option<Ipv4Addr>,
    pub ports: Vec<PortSummary>,
    pub volumes: Vec<String>,
    /// The paths on the engine's machine that it may write to.
    pub binds: Vec<String>,
    /// Its volumes that have no name of a user's, by where they are mounted.
    pub unnamed: Vec<(String, String)>,
    pub networks: Vec<String>,
    /// Of a service's container, once it was asked for.
    pub vitals: Option<Vitals>,
}

impl Container {
    pub fn label(&self, key: &str) -> &str {
        self.labels.get(key).map_or("", String::as_str)
    }

    pub fn role(&self) -> &str {
        self.label(label::ROLE)
    }

    pub fn is_up(&self) -> bool {
        matches!(self.status, Status::RUNNING | Status::PAUSED)
    }

    /// Whether it runs, or the engine is about to run it again.
    pub fn is_active(&self) -> bool {
        self.is_up() || self.status == Status::RESTARTING
    }

    pub fn is_of_a_job(&self) -> bool {
        OpId::from(self.label(label::OP)).own_kind() == Some(Kind::Jobs)
    }

    /// Whether it runs for as long as a service does.
    pub fn is_of_a_service(&self) -> bool {
        [role::MAIN, role::SIDECAR, role::ANCHOR].contains(&self.role()) && !self.is_of_a_job()
    }

    /// Whether it was made for one task, so that what it wrote to unnamed volumes is of no use afterwards.
    pub fn is_one_off(&self) -> bool {
        !self.is_of_a_service() && self.label(label::STANDALONE).is_empty()
    }

    pub fn exit_code(&self) -> Option<i64> {
        self.detail.strip_prefix("Exited (")?.split_once(')')?.0.parse().ok()
    }

    pub fn new(summary: ContainerSummary, network: &str) -> Self {
        let networks = summary.network_settings.and_then(|settings| settings.networks).unwrap_or_default();
        Self {
            id: summary.id.unwrap_or_default(),
            name: summary.names.iter().flatten().next().map_or("", |name| name.trim_start_matches('/')).to_owned(),
            status: summary.state.unwrap_or(Status::EMPTY),
            detail: summary.status.unwrap_or_default(),
            image: summary.image.unwrap_or_default(),
            labels: summary.labels.unwrap_or_default(),
            address: networks.get(network).and_then(|endpoint| endpoint.ip_address.as_ref()?.parse().ok()),
            ports: summary.ports.unwrap_or_default(),
            networks: networks.keys().cloned().collect(),
            unnamed: summary
                .mounts
                .iter()
                .flatten()
                .filter_map(|mount| mount.destination.clone().zip(mount.name.clone()))
                .filter(|(_, name)| name.len() == 64 && name.bytes().all(|digit| digit.is_ascii_hexdigit()))
                .collect(),
            binds: summary
                .mounts
                .iter()
                .flatten()
                .filter(|mount| mount.name.is_none() && mount.rw == Some(true))
                .filter_map(|mount| mount.source.clone())
                .collect(),
            vitals: None,
            volumes: summary.mounts.into_iter().flatten().filter_map(|mount| mount.name).collect(),
        }
    }
}

impl Observed {
    pub fn with_role(&self, role: &str) -> Option<&Container> {
        self.containers.iter().find(|container| container.role() == role)
    }
}

fn filter(key: &str, value: String) -> Option<HashMap<String, Vec<String>>> {
    Some([(key.to_owned(), vec![value])].into())
}

impl Engine {
    fn owner_filter(&self) -> Option<HashMap<String, Vec<String>>> {
        filter("label", format!("{}={}", label::DEPLOYMENT, self.names.owner()))
    }

    /// The deployment's containers as they are now, by name.
    pub async fn containers(&self) -> Result<Vec<Container>> {
        let options = ListContainersOptions { all: true, filters: self.owner_filter(), ..Default::default() };
        let listed = self.docker.list_containers(Some(options)).await.cannot("list containers")?;
        let mut containers: Vec<_> =
            listed.into_iter().map(|summary| Container::new(summary, &self.names.prefix)).collect();
        containers.retain(|container| !container.role().is_empty());
        containers.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(containers)
    }

    pub async fn volumes(&self) -> Result<HashMap<String, Volume>> {
        let options = ListVolumesOptions { filters: filter("name", format!("{}_", self.names.prefix)) };
        let listed = self.docker.list_volumes(Some(options)).await.cannot("list volumes")?;
        Ok(listed.volumes.into_iter().flatten().map(|volume| (volume.name.clone(), volume)).collect())
    }

    pub async fn network(&self) -> Result<Option<Network>> {
        let options = ListNetworksOptions { filters: filter("name", self.names.prefix.clone()) };
        let listed = self.docker.list_networks(Some(options)).await.cannot("list networks")?;
        let named = listed.into_iter().find(|network| network.name.as_ref() == Some(&self.names.prefix));
        Ok(named
            .map(|network| Network::new(network.id, &network.labels.unwrap_or_default(), network.ipam, &self.names)))
    }

    pub async fn own_images(&self) -> Result<Vec<String>> {
        let options = ListImagesOptions { filters: self.owner_filter(), ..Default::default() };
        let listed = self.docker.list_images(Some(options)).await.cannot("list images")?;
        // A user's image that is built on one of these has its labels, but not its name.
        let prefix = self.names.image("", "");
        Ok(listed
            .into_iter()
            .flat_map(|image| image.repo_tags)
            .filter(|tag| tag.starts_with(prefix.trim_end_matches(':')))
            .collect())
    }

    pub async fn observe_all(&self) -> Result<()> {
        let containers = self.containers_with_vitals(|_| true);
        let (containers, volumes, network, images, index) =
            tokio::try_join!(containers, self.volumes(), self.network(), self.own_images(), self.read_index())?;
        let has_files = volumes.contains_key(&self.names.own(role::FILES));
        let index = if has_files { index } else { BTreeMap::new() };
        *self.observed() = Observed { containers, volumes, network, images, index, reserved: HashSet::new() };
        self.images.clear();
        *self.last_look.lock().await = None;
        Ok(())
    }
}
