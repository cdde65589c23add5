//! What the engine tells of a container only when it is asked for that one.

use std::collections::HashMap;
use std::time::Duration;

use bollard::models::{ContainerInspectResponse, ContainerStateStatusEnum};
use jiff::Timestamp;

use crate::engine::containers::{KILLED, TERMINATED};

#[derive(Clone)]
pub(crate) struct Vitals {
    /// For each network that it is in, the names by which others find it there.
    pub aliases: HashMap<String, Vec<String>>,
    /// How often the engine has started it again since someone last did.
    pub restarts: u32,
    pub started: Option<Timestamp>,
    finished: Option<Timestamp>,
    has_exited: bool,
    /// Its last run ended in a failure of its own, and not by a request to stop.
    pub has_crashed: bool,
}

impl Vitals {
    pub fn new(inspected: ContainerInspectResponse) -> Self {
        let networks = inspected.network_settings.and_then(|settings| settings.networks).unwrap_or_default();
        let state = inspected.state.unwrap_or_default();
        let was_stopped = matches!(state.exit_code, None | Some(0 | KILLED | TERMINATED));
        Self {
            aliases: networks
                .into_iter()
                .map(|(name, endpoint)| (name, endpoint.aliases.unwrap_or_default()))
                .collect(),
            restarts: inspected.restart_count.unwrap_or_default().try_into().unwrap_or_default(),
            started: state.started_at.and_then(|time| time.parse().ok()),
            finished: state.finished_at.and_then(|time| time.parse().ok()),
            has_exited: state.status == Some(ContainerStateStatusEnum::EXITED),
            has_crashed: !was_stopped || state.oom_killed == Some(true) || state.restarting == Some(true),
        }
    }

    /// How long it ran. That is not known once it has been started again.
    pub fn life(&self) -> Option<Duration> {
        let life = self.finished?.duration_since(self.started?).try_into().ok();
        // A busy engine notes the start of a short-lived container only after its end.
        if self.has_exited { Some(life.unwrap_or_default()) } else { life }
    }

    pub fn uptime(&self, now: Timestamp) -> Duration {
        self.started.and_then(|started| now.duration_since(started).try_into().ok()).unwrap_or_default()
    }

    pub fn is_known_as(&self, network: &str, name: &str) -> bool {
        self.aliases.get(network).is_some_and(|aliases| aliases.iter().any(|alias| alias == name))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn an_end_before_the_start_is_a_short_life_unless_it_runs_again() {
        let life = |status| {
            let state =
                json!({ "Status": status, "StartedAt": "2027-01-01T00:00:01Z", "FinishedAt": "2027-01-01T00:00:00Z" });
            Vitals::new(serde_json::from_value(json!({ "State": state })).unwrap()).life()
        };
        assert_eq!(life("exited"), Some(Duration::ZERO));
        assert_eq!(life("running"), None);
    }

    #[test]
    fn a_signal_is_a_crash_only_if_memory_ran_out() {
        let has_crashed = |state| Vitals::new(serde_json::from_value(json!({ "State": state })).unwrap()).has_crashed;
        assert!(!has_crashed(json!({ "ExitCode": 137 })));
        assert!(has_crashed(json!({ "ExitCode": 137, "OOMKilled": true })));
        assert!(has_crashed(json!({ "ExitCode": 1 })));
    }
}
