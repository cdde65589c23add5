//! A service is a chain of three ops: its runtime config, itself, and its captured address.

use std::collections::BTreeMap;

use shipway_schema::spec::{PortSpec, Server, ServiceSpec, op_type};
use shipway_schema::stack::{Probe, Service};
use shipway_schema::{After, Aspect, Kind, Name, Op, OpId, Problem};

use super::{probe, workload};
use crate::lowering::resolve::resolver::Resolver;
use crate::lowering::resolve::schemas::Validators;

/// Takes a resolver of its own, since all that it mentions goes into the runtime config.
pub(super) fn lower(
    mut resolver: Resolver<'_, '_>,
    validators: &mut Validators,
    name: &Name,
    service: &Service,
) -> Vec<Op> {
    let resolver = &mut resolver;
    let spec = ServiceSpec {
        ready: probe::ready(resolver, service),
        asks_image: matches!(service.ready, Some(Probe::Healthcheck { .. })),
        live: probe::live(resolver, service),
        ports: ports(resolver, service),
        replicas: service.replicas.as_ref().map(|replicas| replicas.value),
        workload: workload::spec(resolver, validators, Kind::Services, name, &service.workload),
    };
    if let Some(replicas) = &service.replicas
        && replicas.value > 1
        && spec.workload.has_volume()
    {
        let problem = Problem::new(replicas.span, "a service with a volume has one replica");
        resolver.report(problem.hint("two would write the same files; keep the data in a resource instead"));
    }

    let server = resolver.scope.server(name, service);
    let mut op = resolver.scope.op(Kind::Services, name, op_type::ENSURE_SERVICE, &spec);
    workload::complete_op(resolver, &mut op, &service.workload, &spec.workload);
    let address = address_op(&op.id, &server);
    let config = workload::config_op(resolver, &op.id, &service.workload, server);
    vec![config, op, address]
}

fn address_op(service: &OpId, server: &Server) -> Op {
    let description = format!("address {}", server.name);
    let mut op = Op::new(service.with_aspect(Aspect::Address), op_type::CAPTURE_SERVER_CONFIG, description, server);
    op.after.push(After::ready(service));
    op
}

fn ports(resolver: &mut Resolver<'_, '_>, service: &Service) -> BTreeMap<Name, PortSpec> {
    let mut specs = BTreeMap::new();
    let mut names_by_number = BTreeMap::new();
    for port in &service.ports {
        if let Some(other) = names_by_number.insert((port.port, port.protocol), &port.name) {
            let problem = Problem::new(port.span, format!("port {} is already named {:?}", port.port, other.as_str()));
            resolver.report(problem.hint("declare each port once"));
        }
        let spec = PortSpec {
            port: port.port,
            protocol: port.protocol,
            publish: port.publish.as_ref().map(|address| address.value),
            ingress: port.ingress.clone(),
        };
        specs.insert(port.name.clone(), spec);
    }
    specs
}
