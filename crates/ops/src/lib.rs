//! What every backend does the same way: the executors that touch no target, the provider protocol, the runtime
//! config's content, and the rules of the lock.

use shipway_exec::Registry;

mod builder;
mod capture;
pub mod lease;
pub mod lines;
mod provider;
mod runtime_config;
mod secret;
pub mod tether;

pub use builder::Builder;
pub use provider::checked_result;
pub use runtime_config::{RuntimeConfig, VCS_FILE};
pub use secret::random_hex;

/// Registers the executors that are the same on every target.
pub fn register(registry: &mut Registry) {
    registry
        .register(capture::CaptureOutput)
        .register(capture::CaptureServerConfig)
        .register(provider::InvokeProvider)
        .register(secret::EnsureSecret);
}
