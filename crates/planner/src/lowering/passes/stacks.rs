//! Lowers the entries and the outputs of the main stack and of its packages, each in a scope of its own.

use std::collections::BTreeSet;
use std::mem;

use shipway_schema::spec::{OutputSpec, op_type};
use shipway_schema::stack::Entries;
use shipway_schema::{After, Category, Name, Op, OpId};

use crate::lowering::base::draft::Draft;
use crate::lowering::base::inputs::Inputs;
use crate::lowering::base::scope::Scope;
use crate::lowering::entries::EntryWalk;
use crate::lowering::resolve::resolver::Resolver;

/// The top of the main stack, or of a package.
pub(crate) struct StackScope<'a> {
    pub scope: Scope<'a>,
    /// What its ops wait for because of the packages that it builds on.
    pub after_packages: Vec<After>,
}

/// The packages, and last the main stack, whose entries are `root_entries`.
pub(crate) fn in_order<'a>(inputs: &Inputs<'a>, root_entries: &'a Entries) -> Vec<StackScope<'a>> {
    let root = Scope { protect: inputs.stack.environment.protect, ..Scope::root(root_entries) };
    let packages = inputs.package_stacks().rev();
    let scopes = packages.map(|(name, stack)| Scope { entries: &stack.entries, package: Some(name), ..root });
    let with_packages = |scope: Scope<'a>| StackScope { scope, after_packages: after_packages(inputs, scope.package) };
    scopes.chain([root]).map(with_packages).collect()
}

/// A stack comes after its packages. One that runs nothing may hold nothing back, so its own packages count too.
fn after_packages(inputs: &Inputs<'_>, package: Option<&Name>) -> Vec<After> {
    let mut awaited = BTreeSet::new();
    let mut pending: Vec<_> = inputs.dependencies_of(package).values().collect();
    while let Some(name) = pending.pop() {
        if awaited.insert(name) && !has_workloads(inputs, name) {
            pending.extend(inputs.dependencies_of(Some(name)).values());
        }
    }
    awaited.into_iter().map(|name| After::ready(Category::package(name))).collect()
}

fn has_workloads(inputs: &Inputs<'_>, package: &Name) -> bool {
    let stack = inputs.packages.get(package.as_str()).and_then(|package| package.stack.as_ref());
    stack.is_some_and(|stack| !stack.entries.services.is_empty() || !stack.entries.jobs.is_empty())
}

/// Adds the ops of `stacks` to the draft. Gives the IDs of each one's ops.
pub(crate) fn lower(inputs: &Inputs<'_>, stacks: &[StackScope<'_>], draft: &mut Draft) -> Vec<Vec<OpId>> {
    let mut walk = EntryWalk::new(inputs);
    let mut ops_of_stacks = Vec::new();
    for stack in stacks {
        // Each starts from no ops, so that one which two stacks share, such as an image, is seen to belong to both.
        let ops_so_far = mem::take(&mut draft.ops);
        walk.lower(stack.scope, draft);
        lower_outputs(inputs, stack.scope, draft);
        let own = mem::replace(&mut draft.ops, ops_so_far);
        ops_of_stacks.push(own.iter().map(|op| op.id.clone()).collect());
        draft.ops.overwrite_with(own);
    }
    ops_of_stacks
}

fn lower_outputs(inputs: &Inputs<'_>, scope: Scope<'_>, draft: &mut Draft) {
    for (name, template) in &inputs.stack_of(scope.package).outputs {
        let name = match scope.package {
            Some(package) => format!("{package}.{name}"),
            None => name.clone(),
        };
        let value = Resolver::new(inputs, scope, draft).value(template);
        let spec = OutputSpec { value: Some(value.expr) };
        let op = Op::new(OpId::of_output(&name), op_type::CAPTURE_OUTPUT, format!("output {name}"), spec);
        draft.ops.add(op, template.span);
    }
}
