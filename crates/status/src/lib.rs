//! What a deployment has, by its state and by the target. Nothing here writes.

mod condition;
mod entries;
mod listing;
mod outputs;
mod workloads;

pub use condition::Condition;
pub use entries::{EntryStatus, Status, status};
pub use listing::{Listed, Standing, list};
pub use outputs::{StackOutputs, outputs};
pub use workloads::{ServedPort, ports, workload_names};
