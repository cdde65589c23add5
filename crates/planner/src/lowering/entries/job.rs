//! A job is a chain of two ops: its runtime config, and itself.

use std::collections::BTreeMap;

use shipway_schema::spec::{JobSpec, Server, op_type, output};
use shipway_schema::stack::Job;
use shipway_schema::{Expr, Kind, Name, Op};

use super::workload;
use crate::lowering::resolve::resolver::Resolver;
use crate::lowering::resolve::schemas::Validators;

/// Takes a resolver of its own, since all that it mentions goes into the runtime config.
pub(super) fn lower(mut resolver: Resolver<'_, '_>, validators: &mut Validators, name: &Name, job: &Job) -> Vec<Op> {
    let resolver = &mut resolver;
    let workload = workload::spec(resolver, validators, Kind::Jobs, name, &job.workload);
    let current = Server { name: workload.name.clone(), host: workload.name.clone(), ports: BTreeMap::new() };
    let instances = instances(resolver, job);
    let spec = JobSpec { workload, manual: job.manual, schedule: job.schedule.clone(), instances };

    let mut op = resolver.scope.op(Kind::Jobs, name, op_type::RUN_JOB, &spec);
    workload::complete_op(resolver, &mut op, &job.workload, &spec.workload);
    let config = workload::config_op(resolver, &op.id, &job.workload, current);
    vec![config, op]
}

/// The instance of each resource that the job requires or mentions, so that it runs again when one is made anew.
fn instances(resolver: &Resolver<'_, '_>, job: &Job) -> BTreeMap<String, Expr> {
    let mut instances = BTreeMap::new();
    for required in job.workload.requires.iter().filter(|entry| entry.kind == Kind::Resources) {
        let op = resolver.scope.id(Kind::Resources, &required.name);
        instances.insert(required.name.to_string(), Expr::output(&op, output::INSTANCE));
    }
    for (key, resource) in &resolver.mentions().resources {
        instances.insert(key.clone(), Expr::output(&resource.op, output::INSTANCE));
    }
    instances
}
