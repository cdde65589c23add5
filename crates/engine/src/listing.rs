//! The deployments in one engine or cluster.

use futures::{StreamExt, stream};
use serde::Serialize;
use shipway_schema::{Deployment, Name, Presence, Revision};

use crate::{Deployed, Failure, Project, Request, Targets};

#[derive(Debug, Clone, Serialize)]
pub struct Listed {
    #[serde(flatten)]
    pub deployment: Deployment,
    pub namespace: Option<String>,
    /// `up`, `down` (only data is kept), `unfinished`, or `unreadable`.
    pub state: &'static str,
    pub revision: Option<Revision>,
}

/// A stack file here says where to look, and is not needed.
pub async fn list(request: &Request, targets: &Targets) -> Result<Vec<Listed>, Failure> {
    let mut named = request.clone();
    named.selection.name = named.selection.name.or_else(|| Name::closest("any"));
    let mut place = Project::locate(&named, targets)?.place;
    place.connection.place.namespace.clone_from(&request.selection.place.namespace);
    let describe = async |(deployment, namespace): (Deployment, Option<String>)| {
        let mut place = place.clone();
        (place.connection.deployment, place.connection.place.namespace) = (deployment.clone(), namespace.clone());
        let state = Deployed::open(&place, targets).await.ok().map(|deployed| deployed.state);
        let word = match &state {
            None => "unreadable",
            Some(state) if state.is_ahead_of_its_revision() => "unfinished",
            Some(state) if state.records.values().any(|record| record.presence == Presence::Live) => "up",
            Some(_) => "down",
        };
        Listed {
            deployment,
            namespace,
            state: word,
            revision: state.and_then(|mut state| state.history.revisions.pop()),
        }
    };
    let found = targets.get(&place.target)?.list(&place.connection).await?;
    let mut listed: Vec<_> = stream::iter(found).map(describe).buffered(8).collect().await;
    listed.sort_by_key(|one| (one.deployment.id(), one.namespace.clone()));
    Ok(listed)
}
