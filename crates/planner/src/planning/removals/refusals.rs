//! Decides whether the data that the user asked to delete may go.

use std::collections::{BTreeSet, HashSet};

use shipway_schema::{DeleteData, OpId, Problem};

use super::departure::{DataDeletions, Departure};
use super::operators::OperatorNeeds;

pub(super) fn check(
    departure: &Departure<'_>,
    deletions: &DataDeletions<'_>,
    operator_needs: &OperatorNeeds<'_>,
) -> Result<(), Vec<Problem>> {
    // Several ops of one entry give the same problem.
    let mut problems = BTreeSet::new();
    problems.extend(deletions.protected.iter().map(|op| protected(op)));
    if let DeleteData::Only(names) = departure.policy.asked() {
        problems.extend(names.iter().filter_map(|name| nothing_to_delete(departure, deletions, name)));
    }
    problems.extend(kept_data_stands_on_it(departure, deletions, operator_needs));
    if problems.is_empty() { Ok(()) } else { Err(problems.into_iter().collect()) }
}

fn protected(op: &OpId) -> Problem {
    Problem::unplaced(format!("{} is protected, so its data cannot be deleted", op.entry()))
        .hint("deploy it without `protect: true` first. To delete other data, name it: --delete-data=KIND.NAME")
}

/// Refuses a name in `--delete-data` that has no data to delete.
fn nothing_to_delete(departure: &Departure<'_>, deletions: &DataDeletions<'_>, name: &str) -> Option<Problem> {
    let id = OpId::from(name);
    if !id.is_unit()
        && let Some((entry, part)) = name.split_once('/')
    {
        let problem = Problem::unplaced(format!("{part} is a part of {entry}, and cannot be deleted alone"));
        return Some(problem.hint(format!("name {entry}")));
    }
    let mut may_lose_data = deletions.ops.iter().copied().chain(departure.replaceable());
    if may_lose_data.any(|op| op.is_within(name)) {
        return None;
    }
    if !departure.is_undeclared(&id) {
        let problem = Problem::unplaced(format!("{name} is still in the stack, so its data stays"));
        return Some(problem.hint("remove it from the file, or use `shipway down`"));
    }
    let known: BTreeSet<_> = departure.with_data().map(|op| op.id.entry()).collect();
    let problem = Problem::unplaced(format!("the deployment has no data of {name:?}"));
    Some(problem.hint("write it as KIND.NAME").suggest(name, known))
}

/// Refuses to delete what kept data stands on, by reading its outputs or through an operator.
fn kept_data_stands_on_it(
    departure: &Departure<'_>,
    deletions: &DataDeletions<'_>,
    operator_needs: &OperatorNeeds<'_>,
) -> Vec<Problem> {
    let is_deleted = |op: &OpId| deletions.ops.contains(op);
    let refusal = |deleted: &OpId, kept: &OpId| {
        let deleted = deleted.entry();
        let kept = kept.entry();
        Problem::unplaced(format!("the data of {kept} is kept, and it stands on {deleted}"))
            .hint(format!("keep both, or delete both: --delete-data={deleted},{kept}"))
    };
    let kept_entries: HashSet<_> =
        departure.with_data().filter(|op| !is_deleted(&op.id)).map(|op| op.id.entry()).collect();

    let mut problems = Vec::new();
    for kept in departure.undeclared().filter(|op| kept_entries.contains(op.id.entry())) {
        for need in &kept.needs {
            if is_deleted(&need.op) && need.op.entry() != kept.id.entry() {
                problems.push(refusal(&need.op, &kept.id));
            }
        }
    }
    for (needed, kept) in operator_needs {
        if is_deleted(needed) {
            problems.push(refusal(needed, &kept.id));
        }
    }
    problems
}
