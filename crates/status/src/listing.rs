//! The deployments in one engine or cluster.

use futures::{StreamExt, stream};
use serde::Serialize;
use shipway_engine::{Deployed, Location, Targets};
use shipway_exec::Error;
use shipway_schema::Deployment;
use shipway_state::{Revision, State};

const OPENED_AT_ONCE: usize = 8;

#[derive(Debug, Clone, Serialize)]
pub struct Listed {
    #[serde(flatten)]
    pub deployment: Deployment,
    pub namespace: Option<String>,
    pub state: Standing,
    pub revision: Option<Revision>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(into = "&str")]
pub enum Standing {
    Up,
    /// Only its data is kept.
    Down,
    Unfinished,
    Unreadable,
}

impl From<Standing> for &'static str {
    fn from(standing: Standing) -> Self {
        match standing {
            Standing::Up => "up",
            Standing::Down => "down",
            Standing::Unfinished => "unfinished",
            Standing::Unreadable => "unreadable",
        }
    }
}

fn standing(state: &State) -> Standing {
    if state.is_ahead_of_its_revision() {
        Standing::Unfinished
    } else if state.live().next().is_some() {
        Standing::Up
    } else {
        Standing::Down
    }
}

/// Of `location`, only the target and the place count.
pub async fn list(location: &Location, targets: &Targets) -> Result<Vec<Listed>, Error> {
    let describe = async |(deployment, namespace): (Deployment, Option<String>)| {
        let mut location = location.clone();
        location.connection.deployment = deployment.clone();
        location.connection.place.namespace.clone_from(&namespace);
        match Deployed::open(&location, targets).await {
            Ok(Deployed { state, .. }) => Listed {
                deployment,
                namespace,
                state: standing(&state),
                revision: state.history.revisions.last().cloned(),
            },
            Err(_) => Listed { deployment, namespace, state: Standing::Unreadable, revision: None },
        }
    };
    let found = targets.get(&location.target)?.list(&location.connection).await?;
    let mut listed: Vec<_> = stream::iter(found).map(describe).buffered(OPENED_AT_ONCE).collect().await;
    listed.sort_by_key(|one| (one.deployment.id(), one.namespace.clone()));
    Ok(listed)
}
