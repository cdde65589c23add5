//! Puts the ops in order, or reports the cycles among them.

use std::collections::HashSet;

use shipway_schema::{Located, Op, OpId, OpOrder, Problem};

use crate::lowering::base::op_set::OpSet;
use crate::lowering::base::problems::Problems;

/// Each op after those that it waits for. If there is a cycle, it gives none.
pub(crate) fn by_dependencies(ops: OpSet, problems: &mut Problems) -> Vec<Op> {
    let ops = ops.into_vec();
    let unsorted: Vec<_> = ops.iter().map(|op| &op.value).collect();
    match OpOrder::new(&unsorted) {
        Ok(order) => {
            let mut slots: Vec<_> = ops.into_iter().map(|op| Some(op.value)).collect();
            order.sorted().into_iter().filter_map(|position| slots[position].take()).collect()
        }
        Err(cycles) => {
            for cycle in cycles {
                let members: Vec<_> = cycle.into_iter().map(|position| &ops[position]).collect();
                problems.report(cycle_problem(&members));
            }
            Vec::new()
        }
    }
}

fn cycle_problem(cycle: &[&Located<Op>]) -> Problem {
    // A service's config and address are not in the stack file, so the service is named for them, once.
    let mut seen = HashSet::new();
    let mut path: Vec<_> = cycle.iter().map(|op| op.id.without_aspect()).collect();
    path.retain(|id| seen.insert(id.clone()));
    let round_trip: Vec<_> = path.iter().chain(path.first()).map(OpId::as_str).collect();

    let span = cycle.first().map(|op| op.span).unwrap_or_default();
    Problem::new(span, format!("a cycle: {}", round_trip.join(" → ")))
        .label("waits for itself")
        .hint("each waits for the next; drop a `requires`. A reference to a service's address waits for nothing")
}
