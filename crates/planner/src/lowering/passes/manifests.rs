//! Lowers the manifests of all stacks together, since an object may stand on a namespace or a definition of any.

use std::collections::HashMap;

use shipway_schema::manifest::{Layer, Manifests, NamespaceSpec};
use shipway_schema::spec::op_type;
use shipway_schema::{Category, Kind, Mistake, Op, OpId, Problem, Site, Span};

use super::stacks::StackScope;
use crate::lowering::base::draft::Draft;
use crate::lowering::base::inputs::Inputs;
use crate::lowering::entries::requires;
use crate::lowering::objects::object_op::ObjectOp;
use crate::lowering::objects::order;
use crate::lowering::resolve::resolver::Resolver;

pub(crate) fn lower(inputs: &Inputs<'_>, stacks: &[StackScope<'_>], draft: &mut Draft) {
    let mut objects = object_ops(inputs, stacks, draft);
    order::apply(&mut objects);
    if let Some(op) = infra_namespace_op(inputs, &objects) {
        draft.ops.add(op, Span::default());
    }
    for ObjectOp { mut op, package, entry, .. } in objects {
        op.provides.extend(package.map(Category::package));
        op.provides.extend(entry.key.as_ref().map(Category::part));
        draft.ops.add(op, entry.span);
    }
}

/// An op for each object. One that is declared twice is reported, and has only its first op.
fn object_ops<'a>(inputs: &'a Inputs<'a>, stacks: &[StackScope<'a>], draft: &mut Draft) -> Vec<ObjectOp<'a>> {
    let mut objects = Vec::new();
    let mut origins = HashMap::new();
    for stack in stacks {
        let mut resolver = Resolver::new(inputs, stack.scope, draft);
        for (name, entry) in &stack.scope.entries.manifests {
            if let Some(problem) = target_problem(inputs, entry) {
                resolver.report(problem);
            }
            let id = stack.scope.id(Kind::Manifests, name);
            let mut after = requires(&mut resolver, &entry.requires);
            after.extend(stack.after_packages.iter().cloned());
            for object in inputs.folder.manifests.get(&id).into_iter().flatten() {
                let lowered = ObjectOp::new(&mut resolver, &id, entry, object, &after);
                match origins.insert(lowered.op.identity.clone(), &object.origin) {
                    None => objects.push(lowered),
                    Some(earlier) => {
                        let message = format!("{} is in both {earlier} and {}", lowered.op.description, object.origin);
                        resolver.report(Problem::new(entry.span, message).hint("remove one"));
                    }
                }
            }
        }
    }
    objects
}

fn target_problem(inputs: &Inputs<'_>, entry: &Manifests) -> Option<Problem> {
    let target = inputs.target()?;
    if target.capabilities.applies_objects {
        return None;
    }
    let clusters = inputs.targets.iter().filter(|other| other.capabilities.applies_objects);
    let clusters: Vec<_> = clusters.map(|other| other.name).collect();
    let message = format!("manifests need a cluster, and this environment is on {}", target.noun());
    let hint = format!("add only: [{}], or choose an environment on a cluster", clusters.join(", "));
    Some(Problem::new(entry.span, message).hint(hint).of(Mistake::NeedsCluster))
}

/// The op that makes the infra layer's namespace, if that is used and no object declares it.
fn infra_namespace_op(inputs: &Inputs<'_>, objects: &[ObjectOp<'_>]) -> Option<Op> {
    let environment = &inputs.stack.environment;
    let name = inputs.stack.namespace(Layer::Infra);
    let category = Category::namespace(Site::Infra, &name);
    let is_declared = objects.iter().any(|object| object.op.provides.contains(&category));
    let is_used =
        environment.place.infra_namespace.is_some() || objects.iter().any(|object| object.namespace == category);
    if is_declared || !is_used || !inputs.applies_objects() {
        return None;
    }
    let description = format!("namespace {name}");
    let mut op = Op::new(OpId::of_namespace(&name), op_type::ENSURE_NAMESPACE, description, NamespaceSpec { name });
    op.site = Site::Infra;
    op.provides.push(category);
    op.protect = environment.protect;
    Some(op)
}
