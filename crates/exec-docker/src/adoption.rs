//! Takes over from Compose: each of its containers goes once its successor is ready, and their volumes stay.

use std::collections::BTreeMap;

use bollard::models::Volume;
use bollard::query_parameters::ListContainersOptions;
use futures::future::try_join_all;
use shipway_exec::{Error, Result, Run};
use shipway_schema::Deployment;
use shipway_schema::Name;
use shipway_schema::spec::WorkloadSpec;

use crate::engine::{DockerResult, Engine};
use crate::observe::Container;
use crate::standalone::options_of;

const PROJECT: &str = "com.docker.compose.project";
const SERVICE: &str = "com.docker.compose.service";

impl Engine {
    async fn compose_containers(&self, project: &str) -> Result<Vec<Container>> {
        let filters = Some(
            [("label".to_owned(), vec![format!("{PROJECT}={project}"), "com.docker.compose.oneoff".to_owned()])].into(),
        );
        let listed = self
            .docker
            .list_containers(Some(ListContainersOptions { all: true, filters, ..Default::default() }))
            .await
            .cannot("list Compose's containers")?;
        Ok(listed.into_iter().map(|summary| Container::new(summary, "")).collect())
    }

    /// Compose's containers of a service that Shipway has not deployed yet. Without `--adopt`, that it has any is refused.
    pub async fn twins(&self, workload: &WorkloadSpec, run: &Run<'_>) -> Result<Vec<Container>> {
        let options = options_of(workload)?;
        let Some(project) = options.compose_project.filter(|_| run.recorded_outputs().is_none() && may_adopt(run))
        else {
            return Ok(Vec::new());
        };
        let mut twins = self.compose_containers(&project).await?;
        // A name that a stack cannot have is an alias of the service that stands for it.
        let is_alias = |name: &str| {
            name.parse::<Name>().is_err()
                && options.networks.values().any(|network| network.aliases.iter().any(|alias| alias == name))
        };
        twins.retain(|twin| {
            Name::closest(twin.label(SERVICE)).as_ref() == Some(&workload.name) || is_alias(twin.label(SERVICE))
        });
        twins.sort_by(|one, other| one.name.cmp(&other.name));
        match twins.first().filter(|_| !run.adopts()) {
            Some(twin) => {
                Err(Error::refused(format!("{} has the container {} from Compose", run.op().description, twin.name))
                    .hint("--adopt takes its place, and keeps its volumes; to run beside it, use another --name"))
            }
            None => Ok(twins),
        }
    }

    /// Refuses a volume that another project has made, or that a container from elsewhere uses.
    pub async fn check_is_unshared(&self, volume: &Volume, project: Option<&str>) -> Result<()> {
        let filters = Some([("volume".to_owned(), vec![volume.name.clone()])].into());
        let users = self
            .docker
            .list_containers(Some(ListContainersOptions { all: true, filters, ..Default::default() }))
            .await
            .cannot("list a volume's containers")?;
        let is_stranger = |user: &Container| Some(user.label(PROJECT)) != project && !self.names.owns(&user.labels);
        let stranger = users
            .into_iter()
            .map(|user| Container::new(user, ""))
            .find(is_stranger)
            .map(|user| format!("the container {}", user.name));
        let maker = volume
            .labels
            .get(PROJECT)
            .filter(|maker| project.is_some_and(|project| project != *maker))
            .map(|maker| format!("the project {maker}"));
        maker.or(stranger).map_or(Ok(()), |other| {
            Err(Error::refused(format!("the volume {} is shared with {other}, so it cannot be adopted", volume.name))
                .hint("declare it with `external: true`"))
        })
    }

    /// Removes the project's containers that have ended and still hold a volume, such as those of its jobs.
    pub async fn release_volume(&self, volume: &str, project: &str) -> Result<()> {
        let all = self.compose_containers(project).await?;
        let holders =
            all.iter().filter(|container| !container.is_up() && container.volumes.iter().any(|held| held == volume));
        try_join_all(holders.map(|container| self.remove(&container.id)).collect::<Vec<_>>()).await.map(drop)
    }

    /// The networks in which containers that are still Compose's have reached one of `predecessors`, each with the names
    /// that its successor takes there. With them, an app that is only partly adopted goes on working.
    pub async fn compose_networks(
        &self,
        workload: &WorkloadSpec,
        predecessors: &[&Container],
    ) -> Result<BTreeMap<String, Vec<String>>> {
        let options = options_of(workload)?;
        let has_networks = options.network_mode.is_none() && !predecessors.is_empty();
        let Some(project) = options.compose_project.as_ref().filter(|_| has_networks) else {
            return Ok(BTreeMap::new());
        };
        let mut others = self.compose_containers(project).await?;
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
}

/// Compose has no environments, so what it made is the default one's to adopt.
pub(crate) fn may_adopt(run: &Run<'_>) -> bool {
    run.deployment().environment.as_str() == Deployment::DEFAULT_ENVIRONMENT
}
