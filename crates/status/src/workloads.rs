//! The services and jobs of a deployment, and the workloads among its manifests.

use shipway_schema::spec::PortSpec;
use shipway_schema::{Name, Op, Site};
use shipway_state::State;

/// Of a service, a job, or a workload among the manifests that is in the deployment's namespace.
pub(crate) fn workload_name<'a>(op: &'a Op, state: &State) -> Option<&'a str> {
    if let Some(object) = op.object() {
        // On a target that has namespaces, a site's identity ends with the deployment's.
        let is_at_home = op.site == Site::Main && object.namespace() == state.site.rsplit('/').next();
        return if is_at_home && object.is_workload() { object.name() } else { None };
    }
    op.service().and_then(|service| service.name()).or_else(|| op.job()?.name())
}

/// The names that `logs` and `exec` take.
pub fn workload_names(state: &State) -> Vec<&str> {
    state.live().filter_map(|record| workload_name(&record.op, state)).collect()
}

#[derive(Debug, Clone, PartialEq)]
pub struct ServedPort {
    pub workload: String,
    pub name: Name,
    pub spec: PortSpec,
}

/// Each port of each workload that is deployed.
pub fn ports(state: &State) -> Vec<ServedPort> {
    let mut served = Vec::new();
    for op in state.live().map(|record| &record.op) {
        let Some(workload) = workload_name(op, state) else { continue };
        let of_service = op.service().into_iter().flat_map(|service| service.ports());
        let of_object = op.object().into_iter().flat_map(|object| object.ports());
        served.extend(of_service.chain(of_object).map(|(name, spec)| ServedPort {
            workload: workload.to_owned(),
            name,
            spec,
        }));
    }
    served
}
