//! Makes each stack's entries come after its packages.

use std::collections::{HashMap, HashSet};

use shipway_schema::{Category, Kind, OpId, OpOrder};

use super::stacks::StackScope;
use crate::lowering::base::op_set::OpSet;

/// `ops_of_stacks` has the IDs of the ops of each of `stacks`.
pub(crate) fn apply(stacks: &[StackScope<'_>], ops_of_stacks: &[Vec<OpId>], ops: &mut OpSet) {
    let has_packages = stacks.len() > 1;
    if !has_packages {
        return;
    }
    let needed_by_packages = needed_by_packages(ops_of_stacks, ops);
    for (stack, ids) in stacks.iter().zip(ops_of_stacks) {
        for id in ids.iter().filter(|id| is_ordered(id)) {
            let Some(op) = ops.get_mut(id) else { continue };
            op.provides.extend(stack.scope.package.map(Category::package));
            if !needed_by_packages.contains(id) {
                op.after.extend(stack.after_packages.iter().cloned());
            }
        }
    }
}

fn is_ordered(id: &OpId) -> bool {
    matches!(id.kind(), Some(Kind::Services | Kind::Jobs | Kind::Resources | Kind::Ops | Kind::Volumes))
}

/// The ops that an earlier stack needs of a later one, such as a database that is passed to a package, with all that
/// those need. They cannot wait for the package.
fn needed_by_packages(ops_of_stacks: &[Vec<OpId>], ops: &OpSet) -> HashSet<OpId> {
    let mut stack_of = HashMap::new();
    for (position, ids) in ops_of_stacks.iter().enumerate() {
        stack_of.extend(ids.iter().map(|id| (id, position)));
    }
    let ops: Vec<_> = ops.iter().collect();
    let mut passed = HashSet::new();
    for op in &ops {
        for need in &op.needs {
            if stack_of.get(&need.op) > stack_of.get(&op.id) {
                passed.insert(&need.op);
            }
        }
    }
    let passed_positions = (0..ops.len()).filter(|&position| passed.contains(&ops[position].id));
    let is_needed = OpOrder::of_needs(&ops).with_ancestors(passed_positions);
    ops.iter().zip(is_needed).filter(|(_, is_needed)| *is_needed).map(|(op, _)| op.id.clone()).collect()
}
