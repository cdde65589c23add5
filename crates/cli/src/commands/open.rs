//! What several commands start from: a whole stack, or a deployment.

use shipway_engine::{Deployed, Failure, Targets};
use shipway_exec::{Error, Settings};
use shipway_project::{Located, Project, Reading, Request, Rounds, complete, load};
use shipway_schema::Problem;
use shipway_status::workload_names;

use crate::watch::Watch;

/// The whole stack, with no engine or cluster.
pub(super) async fn load_offline(request: &Request, targets: &Targets, reading: Reading) -> Result<Project, Failure> {
    let project = load(request, targets, reading).await?;
    let watch = Watch { settings: Settings::default(), is_tracing: true };
    watch.show(async |settings, _| complete(project, request, reading, settings, Rounds::Offline).await).await
}

pub(super) async fn open(request: &Request, targets: &Targets) -> Result<Deployed, Failure> {
    Deployed::open(&Located::find(request, targets).await?.location, targets).await
}

/// Opens a deployment that must exist.
pub(super) async fn open_existing(request: &Request, targets: &Targets) -> Result<Deployed, Failure> {
    let deployed = open(request, targets).await?;
    if deployed.exists() {
        return Ok(deployed);
    }
    let deployment = &deployed.state.deployment;
    let site = deployed.backend.describe();
    Err(Error::failed(format!("{} → {} is not deployed ({site})", deployment.stack, deployment.environment))
        .hint("shipway up")
        .into())
}

/// The name of a deployed service or job, from `NAME` or `KIND.NAME`.
pub(super) fn workload(deployed: &Deployed, given: &str) -> Result<String, Failure> {
    let name = given.trim_start_matches("services.").trim_start_matches("jobs.");
    let known = workload_names(&deployed.state);
    if known.contains(&name) {
        return Ok(name.to_owned());
    }
    Err(vec![Problem::unplaced(format!("no service or job named {name:?} is deployed")).suggest(name, known)].into())
}
