//! What an engine told of itself when Shipway connected.

use std::time::Instant;

use bollard::models::SystemInfo;
use jiff::Timestamp;

pub(crate) struct EngineInfo {
    /// Its address, such as `unix:///var/run/docker.sock`.
    pub host: String,
    /// The Docker context that gave the address.
    pub context: Option<String>,
    pub system: SystemInfo,
    /// When `system` was read.
    pub read_at: Instant,
    /// The API in use is 1.`api_minor`.
    pub api_minor: usize,
}

impl EngineInfo {
    /// Whether the engine speaks API 1.`minor`.
    pub fn has_api(&self, minor: usize) -> bool {
        self.api_minor >= minor
    }

    pub fn architecture(&self) -> &str {
        self.system.architecture.as_deref().unwrap_or_default()
    }

    /// The time by the engine's clock.
    pub fn now(&self) -> Timestamp {
        let then = self.system.system_time.as_ref().and_then(|time| time.parse::<Timestamp>().ok());
        then.and_then(|then| then.checked_add(self.read_at.elapsed()).ok()).unwrap_or_else(Timestamp::now)
    }

    /// Over SSH each request under way is a session, and a stock server allows ten.
    pub fn most_requests_at_once(&self) -> usize {
        if self.host.starts_with("ssh://") { 4 } else { 32 }
    }
}
