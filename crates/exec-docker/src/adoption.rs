//! Takes over from Compose: its containers go, and their volumes stay.

use bollard::models::Volume;
use bollard::query_parameters::ListContainersOptions;
use futures::future::try_join_all;
use shipway_exec::{Error, Result, Run};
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
        let Some(project) = options_of(workload)?.compose_project.filter(|_| run.recorded_outputs().is_none()) else {
            return Ok(Vec::new());
        };
        let mut twins = self.compose_containers(&project).await?;
        twins.retain(|container| Name::closest(container.label(SERVICE)).as_ref() == Some(&workload.name));
        twins.sort_by(|one, other| one.name.cmp(&other.name));
        match twins.first().filter(|_| !run.adopts()) {
            Some(twin) => {
                Err(Error::refused(format!("{} has the container {} from Compose", run.op().description, twin.name))
                    .hint("--adopt takes its place, and keeps its volumes; to start afresh, run `docker compose down`"))
            }
            None => Ok(twins),
        }
    }

    /// Stops the project's containers and removes them. One with unnamed volumes is all that tells whose those are, so it
    /// stays until its successor has them.
    pub async fn take_over(&self, project: &str) -> Result<()> {
        let retire = async |container: &Container| {
            self.stop(&container.id).await?;
            if container.unnamed.is_empty() { self.remove_with(&container.id, false).await } else { Ok(()) }
        };
        try_join_all(self.compose_containers(project).await?.iter().map(retire).collect::<Vec<_>>()).await.map(drop)
    }
}

/// The Compose project that made a volume.
pub(crate) fn project_of(volume: &Volume) -> Option<&str> {
    volume.labels.get(PROJECT).map(String::as_str)
}
