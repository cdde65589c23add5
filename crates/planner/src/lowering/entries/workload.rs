//! What services and jobs share: their containers, their runtime config, and what they wait for.

use std::collections::BTreeMap;

use serde_json::json;
use shipway_schema::spec::{NamedContainerSpec, RuntimeConfigSpec, Server, WorkloadSpec, op_type, output};
use shipway_schema::stack::{NamedContainer, Workload};
use shipway_schema::{After, Aspect, Expr, Kind, Name, Op, OpId, Problem, Stage, Tie};

use super::container;
use super::requires::{awaited_op, requires};
use crate::lowering::resolve::lookup;
use crate::lowering::resolve::resolver::Resolver;
use crate::lowering::resolve::schemas::Validators;

type Spec = WorkloadSpec<Expr, Expr>;

pub(super) fn spec(
    resolver: &mut Resolver<'_, '_>,
    validators: &mut Validators,
    kind: Kind,
    name: &Name,
    workload: &Workload,
) -> Spec {
    let scope = resolver.scope;
    let init = named_containers(resolver, validators, &workload.init);
    let sidecars = named_containers(resolver, validators, &workload.sidecars);
    for used in &workload.uses {
        let name = used.strip_prefix("resources.").unwrap_or(used);
        let found =
            lookup::resource(resolver.inputs.catalog(), &scope, name, |message| Problem::new(used.span, message));
        if let Some(resource) = resolver.accept(found) {
            resolver.mention(name, resource);
        }
    }
    Spec {
        name: scope.name(kind, name),
        main: container::lower(resolver, validators, &workload.main),
        init,
        sidecars,
        config: Expr::output(&scope.id(kind, name).with_aspect(Aspect::Config), output::NAME),
        stop_timeout_ms: workload.stop_timeout.map(|timeout| timeout.as_millis() as u64),
    }
}

fn named_containers(
    resolver: &mut Resolver<'_, '_>,
    validators: &mut Validators,
    containers: &[NamedContainer],
) -> Vec<NamedContainerSpec<Expr, Expr>> {
    let mut specs = Vec::new();
    for named in containers {
        let container = container::lower(resolver, validators, &named.container);
        specs.push(NamedContainerSpec { name: named.name.clone(), container });
    }
    specs
}

/// The op for the runtime config of the workload `id`. The config lists what `resolver` has seen mentioned, so all of
/// the workload's text must be resolved first.
pub(super) fn config_op(resolver: &Resolver<'_, '_>, id: &OpId, workload: &Workload, current: Server) -> Op {
    let scope = resolver.scope;
    let mentions = resolver.mentions();

    let mut dependencies = BTreeMap::new();
    for server in mentions.services.values().filter(|server| **server != current) {
        dependencies.insert(server.name.to_string(), Expr::literal(json!(server)));
    }
    for required in workload.requires.iter().filter(|entry| entry.kind == Kind::Services) {
        let name = scope.name(Kind::Services, &required.name);
        let address = scope.id(Kind::Services, &required.name).with_aspect(Aspect::Address);
        dependencies.insert(name.to_string(), Expr::output(&address, output::SERVER));
    }
    let runtime = Expr::object([
        ("environment".into(), Expr::literal(json!({ "name": resolver.inputs.stack.environment.name }))),
        ("current".into(), Expr::literal(json!(current))),
        ("dependencies".into(), Expr::object(dependencies)),
    ]);
    let resources = Expr::object(mentions.resources.iter().map(|(key, resource)| (key.clone(), resource.outputs())));

    let description = format!("config {}", current.name);
    let spec = RuntimeConfigSpec { name: current.name, runtime, resources, vcs: resolver.inputs.folder.vcs.clone() };
    Op::new(id.with_aspect(Aspect::Config), op_type::ENSURE_RUNTIME_CONFIG, description, spec)
}

/// Gives a workload's op all that is not in its spec.
pub(super) fn complete_op(resolver: &mut Resolver<'_, '_>, op: &mut Op, workload: &Workload, spec: &Spec) {
    let scope = resolver.scope;
    op.after = requires(resolver, &workload.requires);
    op.after.push(After::ready(OpId::network()));

    // The entries of `after` are checked as those of `requires` are, but they need only have started.
    for entry in &workload.after {
        if let Some(started) = resolver.accept(awaited_op(&scope, entry)).flatten() {
            op.after.push(After::new(started, Stage::Applied, Tie::Need));
        }
    }

    op.files = container::copied_files(spec.containers());
    // A target may give it volumes that the stack does not name.
    op.protect = scope.protect;
    op.timeout_ms = workload.timeout.map(|timeout| timeout.as_millis() as u64);
}
