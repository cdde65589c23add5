//! The provider protocol: the request that a step reads, the result that it writes, and when it runs.

mod changes;
mod executor;
mod local;
mod outputs;
mod result;
mod step;

pub(crate) use executor::InvokeProvider;
pub use result::checked_result;
use shipway_schema::spec::ProviderSpec;

/// What messages call the resource.
fn title(spec: &ProviderSpec) -> String {
    format!("resource {:?}", spec.name.as_str())
}
