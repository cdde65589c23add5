//! Selects the ops of a run, and makes its plan.

use std::collections::{BTreeSet, HashMap, HashSet};

use shipway_policy::Policy;
use shipway_schema::{Blobs, Category, DeleteData, Goal, Kind, Op, OpOrder, Plan, Problem, Section};
use shipway_state::State;

use crate::disposal::Departure;

/// Plans a run. `declared` are the stack's ops, in order; `down` has no use for them.
pub fn plan(
    declared: Vec<Op>,
    files: Blobs,
    state: &State,
    goal: &Goal,
    policy: &Policy,
) -> Result<Plan, Vec<Problem>> {
    let declared = if goal.down { Vec::new() } else { declared };
    refuse_shared_volumes(&declared, state)?;
    let wanted: HashSet<_> = declared.iter().map(|op| op.id.clone()).collect();
    let replaceable = declared.iter().filter(|op| op.object().is_some() || op.id.kind() == Some(Kind::Ops));
    let replaceable = replaceable.map(|op| op.id.clone()).collect();
    let identities: HashSet<_> = declared.iter().filter_map(|op| op.identity.clone()).collect();
    let mut ops = select(declared, goal)?;
    ops.retain(|op| !goal.held.contains(&op.id));

    let moved_here: HashSet<_> = ops.iter().filter_map(|op| op.identity.as_ref()).collect();
    let has_moved = |op: &Op| op.identity.as_ref().is_some_and(|identity| identities.contains(identity));
    let entries: HashSet<_> = ops.iter().map(|op| op.id.entry()).collect();
    let in_reach = |op: &Op| match &op.identity {
        Some(identity) if has_moved(op) => moved_here.contains(identity),
        _ if goal.keeps_all => false,
        _ if matches!(policy.asked(), DeleteData::Only(_)) && policy.asked().covers(&op.id) => true,
        _ => goal.has_layer_of(op) && (goal.names.is_empty() || entries.contains(op.id.entry())),
    };
    let undeclared = || state.records.values().map(|record| &record.op).filter(|op| !wanted.contains(&op.id));
    let departure = Departure {
        state,
        policy,
        is_down: goal.down,
        wanted: &wanted,
        replaceable,
        leaving: undeclared().filter(|op| in_reach(op)).map(|op| &op.id).collect(),
        let_go: undeclared().filter(|op| has_moved(op) || op.never_pruned).map(|op| &op.id).collect(),
    };
    let (revivals, removals) = departure.plan()?;
    Ok(Plan {
        deployment: state.deployment.clone(),
        base_revision: state.revision,
        revivals,
        removals,
        undeclared: undeclared().map(|op| op.id.clone()).collect(),
        held: goal.held.clone(),
        ops,
        files,
    })
}

/// A volume that is kept has its name in the target still, and another entry of that name would get its data.
fn refuse_shared_volumes(declared: &[Op], state: &State) -> Result<(), Vec<Problem>> {
    let recorded = state.all().map(|record| &record.op);
    let owners: HashMap<_, _> = recorded.filter_map(|op| Some((op.volume()?.name()?, &op.id))).collect();
    let clashes = declared.iter().filter_map(|op| {
        let other = owners.get(op.volume()?.name()?).filter(|other| ***other != op.id)?.entry();
        Some(
            Problem::unplaced(format!("{} would get the kept data of {other}", op.id.entry()))
                .hint("give it another name"),
        )
    });
    Some(clashes.collect::<Vec<_>>()).filter(|clashes| !clashes.is_empty()).map_or(Ok(()), Err)
}

/// The named entries and what they need, or all where none is named.
fn select(ops: Vec<Op>, goal: &Goal) -> Result<Vec<Op>, Vec<Problem>> {
    if goal.names.is_empty() && goal.layers.is_empty() {
        return Ok(ops);
    }
    let unknown = goal.names.iter().filter(|name| !ops.iter().any(|op| Goal::is_named(&op.id, name))).map(|name| {
        let known = ops.iter().filter(|op| matches!(op.id.section(), Section::Entry(_) | Section::Namespaces));
        let known: BTreeSet<_> = known.map(|op| op.id.entry_name()).collect();
        let problem = Problem::unplaced(format!("the stack has nothing named {name:?}")).suggest(name, known);
        if goal.delete_data == DeleteData::All {
            problem.hint(format!("to delete its data, write --delete-data={name}, with an ="))
        } else {
            problem
        }
    });
    let keys: BTreeSet<_> =
        ops.iter().flat_map(|op| &op.provides).filter_map(Category::part_key).chain(["runtime", "infra"]).collect();
    let layers = goal
        .layers
        .iter()
        .filter(|layer| !keys.contains(layer.as_str()))
        .map(|layer| Problem::unplaced(format!("the stack has no layer {layer:?}")).suggest(layer, &keys));
    let unknown: Vec<_> = unknown.chain(layers).collect();
    if !unknown.is_empty() {
        return Err(unknown);
    }
    let named: HashSet<_> = ops.iter().filter(|op| goal.names(&op.id)).map(|op| op.id.entry()).collect();
    let order = OpOrder::of_needs(&ops.iter().collect::<Vec<_>>());
    let is_chosen = |op: &Op| goal.has_layer_of(op) && (goal.names.is_empty() || named.contains(op.id.entry()));
    let selected = order.with_ancestors((0..ops.len()).filter(|&at| is_chosen(&ops[at])));
    Ok(ops.iter().zip(selected).filter(|(_, selected)| *selected).map(|(op, _)| op.clone()).collect())
}
