//! Takes over from Compose: each of its containers goes once its successor is ready, and their volumes stay.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use bollard::errors::Error as DockerError;
use bollard::models::Volume;
use bollard::query_parameters::ListContainersOptions;
use futures::future::try_join_all;
use shipway_exec::{Error, Result, Run};
use shipway_schema::spec::WorkloadSpec;
use shipway_schema::{Deployment, Name};

use crate::engine::client::{Client, filters};
use crate::engine::containers::{Containers, Removal};
use crate::engine::result::DockerResult;
use crate::names::Names;
use crate::observe::container::Container;
use crate::options::ContainerOptions;

const PROJECT: &str = "com.docker.compose.project";
const SERVICE: &str = "com.docker.compose.service";
/// Compose puts it on each container. One that only inherits the project's label from a built image lacks it.
const ONE_OFF: &str = "com.docker.compose.oneoff";

/// Compose has no environments, so what it made is the default one's to adopt.
pub(crate) fn may_adopt(run: &Run<'_>) -> bool {
    run.deployment().environment.as_str() == Deployment::DEFAULT_ENVIRONMENT
}

pub(crate) struct Adoption {
    pub client: Arc<Client>,
    pub containers: Arc<Containers>,
    pub names: Arc<Names>,
}

impl Adoption {
    /// Compose's containers of a service that Shipway has not deployed yet. Without `--adopt`, that it has any is
    /// refused.
    pub async fn containers_of(&self, workload: &WorkloadSpec, run: &Run<'_>) -> Result<Vec<Container>> {
        let options = ContainerOptions::of(&workload.main)?;
        let Some(project) = &options.compose_project else { return Ok(Vec::new()) };
        if run.recorded_outputs().is_some() || !may_adopt(run) {
            return Ok(Vec::new());
        }
        let mut found = self.project_containers(project).await?;
        found.retain(|container| stands_for(&workload.name, &options, container.label(SERVICE)));
        found.sort_by(|one, other| one.name.cmp(&other.name));
        if let Some(first) = found.first()
            && !run.adopts()
        {
            let message = format!("{} has the container {} from Compose", run.op().description, first.name);
            return Err(Error::refused(message)
                .hint("--adopt takes its place, and keeps its volumes; to run beside it, use another --name"));
        }
        Ok(found)
    }

    /// Refuses a volume that another project has made, or that a container from elsewhere uses.
    pub async fn check_is_unshared(&self, volume: &Volume, project: Option<&str>) -> Result<()> {
        let users = self.list(filters("volume", [volume.name.clone()])).await.cannot("list a volume's containers")?;
        let is_foreign = |user: &&Container| Some(user.label(PROJECT)) != project && !self.names.owns(&user.labels);
        let other = if let Some(maker) = volume.labels.get(PROJECT)
            && project.is_some_and(|project| project != maker)
        {
            format!("the project {maker}")
        } else if let Some(user) = users.iter().find(is_foreign) {
            format!("the container {}", user.name)
        } else {
            return Ok(());
        };
        Err(Error::refused(format!("the volume {} is shared with {other}, so it cannot be adopted", volume.name))
            .hint("declare it with `external: true`"))
    }

    /// Removes the project's containers that have ended and still hold a volume, such as those of its jobs.
    pub async fn release_volume(&self, volume: &str, project: &str) -> Result<()> {
        let mut holders = self.project_containers(project).await?;
        holders.retain(|container| !container.is_up() && container.volumes.iter().any(|held| held == volume));
        try_join_all(holders.iter().map(|holder| self.containers.remove(&holder.id, Removal::KeepVolumes))).await?;
        Ok(())
    }

    /// The networks in which containers that are still Compose's have reached one of `predecessors`, each with the
    /// names that its successor takes there. With them, an app that is only partly adopted goes on working.
    pub async fn shared_networks(
        &self,
        workload: &WorkloadSpec,
        predecessors: &[&Container],
    ) -> Result<BTreeMap<String, Vec<String>>> {
        let options = ContainerOptions::of(&workload.main)?;
        let Some(project) = &options.compose_project else { return Ok(BTreeMap::new()) };
        if options.network_mode.is_some() || predecessors.is_empty() {
            return Ok(BTreeMap::new());
        }
        let mut others = self.project_containers(project).await?;
        others.retain(|other| predecessors.iter().all(|own| own.id != other.id));
        let is_shared = |network: &&String| {
            !["bridge", "host", "none"].contains(&network.as_str())
                && others.iter().any(|other| other.networks.contains(network))
        };
        let aliases = options.networks.values().flat_map(|network| network.aliases.clone());
        let names: Vec<_> = aliases.chain([workload.name.to_string()]).chain(options.container_name.clone()).collect();
        let shared = predecessors.iter().flat_map(|own| &own.networks).filter(is_shared);
        Ok(shared.map(|network| (network.clone(), names.clone())).collect())
    }

    async fn project_containers(&self, project: &str) -> Result<Vec<Container>> {
        let labels = [format!("{PROJECT}={project}"), ONE_OFF.to_owned()];
        self.list(filters("label", labels)).await.cannot("list Compose's containers")
    }

    async fn list(&self, filters: Option<HashMap<String, Vec<String>>>) -> Result<Vec<Container>, DockerError> {
        let options = ListContainersOptions { all: true, filters, ..Default::default() };
        let listed = self.client.direct().list_containers(Some(options)).await?;
        Ok(listed.into_iter().map(|summary| Container::new(summary, "")).collect())
    }
}

/// Whether the stack's service `name` is Compose's `service`.
fn stands_for(name: &Name, options: &ContainerOptions, service: &str) -> bool {
    // A name that a stack cannot have is an alias of the service that stands for it.
    let is_alias = service.parse::<Name>().is_err()
        && options.networks.values().any(|network| network.aliases.iter().any(|alias| alias == service));
    is_alias || Name::closest(service).as_ref() == Some(name)
}
