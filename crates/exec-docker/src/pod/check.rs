//! Refuses what a pod cannot have on Docker.

use shipway_exec::{Error, Result};
use shipway_schema::spec::WorkloadSpec;

use crate::options::ContainerOptions;

/// An error calls the workload `what`.
pub(crate) fn check_workload(workload: &WorkloadSpec, what: &str) -> Result<()> {
    let has_others = !workload.sidecars.is_empty() || !workload.init.is_empty();
    if ContainerOptions::of(&workload.main)?.is_standalone() && has_others {
        let message =
            format!("{what} has Compose's keys for networks, names or restarts, so it can have no other containers");
        return Err(Error::refused(message).hint("remove one or the other"));
    }
    for sidecar in &workload.sidecars {
        if ContainerOptions::of(&sidecar.container)?.sets_network() {
            return Err(Error::refused(format!("sidecar {:?} of {what} shares its network", sidecar.name.as_str()))
                .hint("move `hostname`, `dns` and `extra_hosts` to the main container's `docker` block"));
        }
    }
    Ok(())
}
