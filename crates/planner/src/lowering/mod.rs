//! Lowers a stack to ops. [`lower`] lists the passes.
//!
//! The folders are layers, and each uses only those that come before it here:
//!
//! - `base` has the inputs, the draft that the passes fill, and what a name means.
//! - `resolve` turns text with references into values.
//! - `objects` makes an op of a Kubernetes object.
//! - `entries` makes ops of services, jobs, resources and the other entries.
//! - `passes` has the work that takes in the whole stack.

mod base;
mod entries;
mod objects;
mod passes;
mod resolve;

pub use self::base::inputs::{Folder, Inputs, PrepareResult};
pub use self::base::lowered::{Lowered, Preparation};
pub use self::passes::renames::renames;

use self::base::draft::Draft;
use self::passes::{catalog, default_inputs, manifests, package_order, sort, stacks};

/// Gives the ops that a stack wants, its problems, and what must be read or run before the ops are whole.
pub fn lower(inputs: Inputs<'_>) -> Lowered {
    let inputs = &inputs;
    let mut draft = Draft::default();

    catalog::check(inputs, &mut draft.problems);
    let root_entries = default_inputs::declare(inputs);
    let stacks = stacks::in_order(inputs, &root_entries);
    let ops_of_stacks = stacks::lower(inputs, &stacks, &mut draft);
    package_order::apply(&stacks, &ops_of_stacks, &mut draft.ops);
    manifests::lower(inputs, &stacks, &mut draft);
    passes::renames::check(inputs, &draft.ops, &mut draft.problems);

    // Resolving stops at the limit, so the other problems may be of its making.
    if draft.is_full() {
        return Lowered::new(Vec::new(), vec![Draft::limit_problem()], draft.missing);
    }
    draft.secret_flow.report_exposed(&mut draft.problems);
    let ops = sort::by_dependencies(draft.ops, &mut draft.problems);
    Lowered::new(ops, draft.problems.into_vec(), draft.missing)
}
