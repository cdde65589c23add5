//! What every backend does the same way: the executors that touch no target, the provider protocol, the runtime
//! config's content, and how a change to a service or job is told.

mod builder;
mod capture;
pub mod lease;
pub mod lines;
mod local;
mod provider;
mod runtime_config;
mod secret;
pub mod tether;
pub mod workload;

use std::sync::Arc;

pub use builder::Builder;
pub use provider::{RESULT_LIMIT, StepCall, StepRunner, Stepped, checked_result};
pub use runtime_config::{RuntimeConfig, VCS_FILE};
pub use secret::random_hex;
use shipway_exec::Registry;

/// Registers the executors that are the same on every target. `steps` runs providers' containers there.
pub fn register(registry: &mut Registry, steps: Arc<dyn StepRunner>) {
    registry
        .register(capture::CaptureOutput)
        .register(capture::CaptureServerConfig)
        .register(provider::InvokeProvider { steps })
        .register(secret::EnsureSecret);
}
