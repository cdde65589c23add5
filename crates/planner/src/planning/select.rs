//! Narrows a run to the entries and layers that its goal names.

use std::collections::{BTreeSet, HashSet};

use shipway_schema::{Category, DeleteData, Goal, Op, OpOrder, Problem, Section};

/// The named entries and what they need, or all ops where nothing is named.
pub(super) fn select(ops: Vec<Op>, goal: &Goal) -> Result<Vec<Op>, Vec<Problem>> {
    if goal.names.is_empty() && goal.layers.is_empty() {
        return Ok(ops);
    }
    let mut problems = unknown_names(&ops, goal);
    problems.extend(unknown_layers(&ops, goal));
    if !problems.is_empty() {
        return Err(problems);
    }

    let named_entries: HashSet<_> = ops.iter().filter(|op| goal.names(&op.id)).map(|op| op.id.entry()).collect();
    let is_named = |op: &Op| goal.names.is_empty() || named_entries.contains(op.id.entry());
    let chosen = (0..ops.len()).filter(|&position| goal.has_layer_of(&ops[position]) && is_named(&ops[position]));
    let is_selected = OpOrder::of_needs(&ops.iter().collect::<Vec<_>>()).with_ancestors(chosen);
    Ok(ops.into_iter().zip(is_selected).filter(|(_, is_selected)| *is_selected).map(|(op, _)| op).collect())
}

fn unknown_names(ops: &[Op], goal: &Goal) -> Vec<Problem> {
    let mut problems = Vec::new();
    for name in &goal.names {
        if ops.iter().any(|op| Goal::is_named(&op.id, name)) {
            continue;
        }
        let nameable = ops.iter().filter(|op| matches!(op.id.section(), Section::Entry(_) | Section::Namespaces));
        let known: BTreeSet<_> = nameable.map(|op| op.id.entry_name()).collect();
        let mut problem = Problem::unplaced(format!("the stack has nothing named {name:?}")).suggest(name, known);
        // `--delete-data NAME` reads as the bare flag, and a name to narrow the run to.
        if goal.delete_data == DeleteData::All {
            problem = problem.hint(format!("to delete its data, write --delete-data={name}, with an ="));
        }
        problems.push(problem);
    }
    problems
}

fn unknown_layers(ops: &[Op], goal: &Goal) -> Vec<Problem> {
    let part_keys = ops.iter().flat_map(|op| &op.provides).filter_map(Category::part_key);
    let known: BTreeSet<_> = part_keys.chain(["runtime", "infra"]).collect();
    let unknown = goal.layers.iter().filter(|layer| !known.contains(layer.as_str()));
    unknown.map(|layer| Problem::unplaced(format!("the stack has no layer {layer:?}")).suggest(layer, &known)).collect()
}
