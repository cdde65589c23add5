//! Makes the plan of a run.

use std::collections::HashMap;

use shipway_policy::Policy;
use shipway_schema::{Blobs, Goal, Op, Plan, Problem};
use shipway_state::State;

use super::removals::{self, Declared, Departure};
use super::select::select;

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

    let summary = Declared::of(&declared);
    let mut ops = select(declared, goal)?;
    ops.retain(|op| !goal.held.contains(&op.id));

    let departure = Departure::new(state, goal, policy, summary, &ops);
    let decided = removals::decide(&departure)?;
    Ok(Plan {
        deployment: state.deployment.clone(),
        base_revision: state.revision,
        revivals: decided.revivals,
        removals: decided.removals,
        undeclared: departure.undeclared().map(|op| op.id.clone()).collect(),
        held: goal.held.clone(),
        ops,
        files,
    })
}

/// A kept volume still has its name in the target, and another entry of that name would get its data.
fn refuse_shared_volumes(declared: &[Op], state: &State) -> Result<(), Vec<Problem>> {
    let recorded = state.all().map(|record| &record.op);
    let owners: HashMap<_, _> = recorded.filter_map(|op| Some((volume_name(op)?, &op.id))).collect();
    let mut problems = Vec::new();
    for op in declared {
        if let Some(owner) = volume_name(op).and_then(|name| owners.get(name))
            && **owner != op.id
        {
            let message = format!("{} would get the kept data of {}", op.id.entry(), owner.entry());
            problems.push(Problem::unplaced(message).hint("give it another name"));
        }
    }
    if problems.is_empty() { Ok(()) } else { Err(problems) }
}

fn volume_name(op: &Op) -> Option<&str> {
    op.volume()?.name()
}
