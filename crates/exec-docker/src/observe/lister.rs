//! Lists what a deployment has in the engine, with one request for each kind.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use bollard::models::Volume;
use bollard::query_parameters::{ListContainersOptions, ListImagesOptions, ListNetworksOptions, ListVolumesOptions};
use futures::{StreamExt, TryStreamExt, stream};
use shipway_exec::Result;
use tokio::sync::Mutex;

use crate::engine::archive::FileContents;
use crate::engine::client::{Client, filters};
use crate::engine::info::EngineInfo;
use crate::engine::result::{DockerResult, NOT_FOUND};
use crate::names::{Names, role};
use crate::observe::container::Container;
use crate::observe::network::Network;
use crate::observe::snapshot::Observed;
use crate::observe::vitals::Vitals;

pub(crate) struct Lister {
    client: Arc<Client>,
    info: Arc<EngineInfo>,
    names: Arc<Names>,
    /// See [`Self::final_containers`].
    final_list: Mutex<Option<Vec<Container>>>,
}

impl Lister {
    pub fn new(client: Arc<Client>, info: Arc<EngineInfo>, names: Arc<Names>) -> Self {
        Self { client, info, names, final_list: Mutex::default() }
    }

    /// Lists everything at once, while `index` reads the index of the files volume.
    pub async fn everything(&self, index: impl Future<Output = Result<FileContents>>) -> Result<Observed> {
        let containers = self.containers_with_vitals(|_| true);
        let (containers, volumes, network, images, index) =
            tokio::try_join!(containers, self.volumes(), self.network(), self.images(), index)?;
        let has_files = volumes.contains_key(&self.names.own(role::FILES));
        let index = if has_files { index } else { FileContents::new() };
        Ok(Observed { containers, volumes, network, images, index, reserved: HashSet::new() })
    }

    /// The deployment's containers as they are now, by name.
    pub async fn containers(&self) -> Result<Vec<Container>> {
        let filters = filters("label", [self.names.owner_filter()]);
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        let listed = self.client.direct().list_containers(Some(options)).await.cannot("list containers")?;
        let mut containers: Vec<_> =
            listed.into_iter().map(|summary| Container::new(summary, self.names.network())).collect();
        containers.retain(|container| !container.role().is_empty());
        containers.sort_by(|one, other| one.name.cmp(&other.name));
        Ok(containers)
    }

    /// The deployment's containers. Those of services that `is_wanted` have their vitals.
    pub async fn containers_with_vitals(
        &self,
        is_wanted: impl Fn(&Container) -> bool + Sync,
    ) -> Result<Vec<Container>> {
        let inspect = async |mut container: Container| {
            if container.is_of_a_service() && is_wanted(&container) {
                let inspected = self.client.direct().inspect_container(&container.id, None).await;
                container.vitals = inspected.unless(NOT_FOUND).cannot("look at a container")?.map(Vitals::new);
            }
            Ok(container)
        };
        let inspections: Vec<_> = self.containers().await?.into_iter().map(inspect).collect();
        stream::iter(inspections).buffered(self.info.most_requests_at_once()).try_collect().await
    }

    /// The containers at the end of a run, with their vitals. They are listed once for all services.
    pub async fn final_containers(&self) -> Result<Vec<Container>> {
        let mut list = self.final_list.lock().await;
        if list.is_none() {
            *list = Some(self.containers_with_vitals(|_| true).await?);
        }
        Ok(list.clone().unwrap_or_default())
    }

    pub async fn forget_final_containers(&self) {
        *self.final_list.lock().await = None;
    }

    async fn volumes(&self) -> Result<HashMap<String, Volume>> {
        let options = ListVolumesOptions { filters: filters("name", [self.names.volume_prefix()]) };
        let listed = self.client.direct().list_volumes(Some(options)).await.cannot("list volumes")?;
        Ok(listed.volumes.into_iter().flatten().map(|volume| (volume.name.clone(), volume)).collect())
    }

    pub async fn network(&self) -> Result<Option<Network>> {
        let name = self.names.network();
        let options = ListNetworksOptions { filters: filters("name", [name.to_owned()]) };
        let listed = self.client.direct().list_networks(Some(options)).await.cannot("list networks")?;
        // The filter also finds names that only contain this one.
        let found = listed.into_iter().find(|network| network.name.as_deref() == Some(name));
        Ok(found.map(|found| Network::new(found.id, &found.labels.unwrap_or_default(), found.ipam, &self.names)))
    }

    /// The tags of the deployment's own images.
    pub async fn images(&self) -> Result<Vec<String>> {
        let options =
            ListImagesOptions { filters: filters("label", [self.names.owner_filter()]), ..Default::default() };
        let listed = self.client.direct().list_images(Some(options)).await.cannot("list images")?;
        // A user's image that is built on one of these has its labels, but not its name.
        let prefix = self.names.image_prefix();
        Ok(listed.into_iter().flat_map(|image| image.repo_tags).filter(|tag| tag.starts_with(&prefix)).collect())
    }
}
