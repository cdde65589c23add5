//! Finds the entries that have a `was`, and checks that each earlier name is free.

use std::collections::{BTreeMap, HashSet};

use shipway_schema::stack::Stack;
use shipway_schema::{Kind, Located, Name, OpId, Problem};

use crate::lowering::base::inputs::Inputs;
use crate::lowering::base::op_set::OpSet;
use crate::lowering::base::problems::Problems;

struct Rename<'a> {
    kind: Kind,
    name: &'a Name,
    was: &'a Located<Name>,
}

fn renames_in(stack: &Stack) -> Vec<Rename<'_>> {
    let mut renames = Vec::new();
    for (name, volume) in &stack.entries.volumes {
        if let Some(was) = &volume.was {
            renames.push(Rename { kind: Kind::Volumes, name, was });
        }
    }
    for (name, resource) in &stack.entries.resources {
        if let Some(was) = &resource.was {
            renames.push(Rename { kind: Kind::Resources, name, was });
        }
    }
    renames
}

/// Each entry that has a `was`, by its earlier ID.
pub fn renames(stack: &Stack, package: Option<&Name>) -> BTreeMap<OpId, OpId> {
    let mut ids = BTreeMap::new();
    for Rename { kind, name, was } in renames_in(stack) {
        ids.insert(OpId::of_entry(package, kind, was), OpId::of_entry(package, kind, name));
    }
    ids
}

/// Refuses a `was` that names an entry which still exists, or which another `was` names too.
pub(crate) fn check(inputs: &Inputs<'_>, ops: &OpSet, problems: &mut Problems) {
    let packages = inputs.package_stacks().map(|(name, stack)| (Some(name), stack));
    let mut earlier_ids = HashSet::new();
    for (package, stack) in packages.chain([(None, inputs.stack)]) {
        for Rename { kind, was, .. } in renames_in(stack) {
            let earlier = OpId::of_entry(package, kind, was);
            if ops.contains(&earlier) || !earlier_ids.insert(earlier) {
                let message = format!("another {} is, or was, {:?}", kind.singular(), was.as_str());
                let hint = "deploy the rename first, and remove `was` before the name is used again. A default input \
                            is declared by what needs it";
                problems.report(Problem::new(was.span, message).hint(hint));
            }
        }
    }
}
