//! What the engine tells of a container only when it is asked for that one.

use std::collections::HashMap;
use std::time::Duration;

use bollard::models::ContainerInspectResponse;
use futures::{StreamExt, TryStreamExt, stream};
use jiff::Timestamp;
use shipway_exec::Result;

use crate::engine::{DockerResult, Engine};
use crate::observe::Container;

#[derive(Clone)]
pub(crate) struct Vitals {
    /// For each network that it is in, the names by which others find it there.
    pub aliases: HashMap<String, Vec<String>>,
    /// How often the engine has started it again since someone last did.
    pub restarts: u32,
    pub started: Option<Timestamp>,
    finished: Option<Timestamp>,
    /// Its last run ended in a failure of its own, and not by a request to stop.
    pub has_crashed: bool,
}

impl Vitals {
    fn new(inspected: ContainerInspectResponse) -> Self {
        let networks = inspected.network_settings.and_then(|settings| settings.networks).unwrap_or_default();
        let state = inspected.state.unwrap_or_default();
        let was_stopped = matches!(state.exit_code, None | Some(0 | 137 | 143));
        Self {
            aliases: networks
                .into_iter()
                .map(|(name, endpoint)| (name, endpoint.aliases.unwrap_or_default()))
                .collect(),
            restarts: inspected.restart_count.unwrap_or_default().try_into().unwrap_or_default(),
            started: state.started_at.and_then(|time| time.parse().ok()),
            finished: state.finished_at.and_then(|time| time.parse().ok()),
            has_crashed: !was_stopped || state.oom_killed == Some(true) || state.restarting == Some(true),
        }
    }

    /// How long it ran. That is not known once it has been started again.
    pub fn life(&self) -> Option<Duration> {
        self.finished?.duration_since(self.started?).try_into().ok()
    }

    pub fn uptime(&self, now: Timestamp) -> Duration {
        self.started.and_then(|started| now.duration_since(started).try_into().ok()).unwrap_or_default()
    }

    pub fn is_known_as(&self, network: &str, name: &str) -> bool {
        self.aliases.get(network).is_some_and(|aliases| aliases.iter().any(|alias| alias == name))
    }
}

impl Engine {
    /// The deployment's containers. Those of services that `is_wanted` have their vitals.
    pub async fn containers_with_vitals(
        &self,
        is_wanted: impl Fn(&Container) -> bool + Sync,
    ) -> Result<Vec<Container>> {
        let inspect = async |mut container: Container| {
            if container.is_of_a_service() && is_wanted(&container) {
                let inspected = self.docker.inspect_container(&container.id, None).await;
                container.vitals = inspected.unless(404).cannot("look at a container")?.map(Vitals::new);
            }
            Ok(container)
        };
        let inspections: Vec<_> = self.containers().await?.into_iter().map(inspect).collect();
        stream::iter(inspections).buffered(self.most_at_once()).try_collect().await
    }

    /// Over SSH each request under way is a session, and a stock server allows ten.
    fn most_at_once(&self) -> usize {
        if self.host.starts_with("ssh://") { 4 } else { 32 }
    }

    /// The same list for all who ask at the end of a run.
    pub async fn last_look(&self) -> Result<Vec<Container>> {
        let mut last = self.last_look.lock().await;
        if last.is_none() {
            *last = Some(self.containers_with_vitals(|_| true).await?);
        }
        Ok(last.clone().unwrap_or_default())
    }
}
