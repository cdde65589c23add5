//! The ops of a rollback: an earlier revision's services and objects, over today's data.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use shipway_schema::{Kind, Op, OpId, OpOrder, Problem, Section};
use shipway_state::{Command, Retention, State};

/// Whether a rollback leaves the op as it is now.
fn is_left_alone(op: &Op, state: &State) -> bool {
    let is_job = op.object().is_some_and(|object| object.is_job());
    let holds_data = state.records.get(&op.id).is_some_and(|record| record.retention == Retention::Data);
    is_job || holds_data || matches!(op.id.kind(), Some(Kind::Resources | Kind::Volumes | Kind::Secrets | Kind::Jobs))
}

/// Going back neither lifts `protect` nor brings it back.
fn with_todays_protection(op: Op, state: &State) -> Op {
    match state.records.get(&op.id) {
        Some(today) => Op { protect: today.op.protect, holds_data: today.op.holds_data, ..op },
        None => op,
    }
}

/// The newest of `revisions` whose ops are not those of the last revision. A repair makes a revision of the same ones.
fn last_other_version(mut revisions: impl Iterator<Item = u64>, state: &State) -> Option<u64> {
    if state.is_ahead_of_its_revision() {
        return revisions.next();
    }
    let ops_of = |number| {
        let ops = state.ops_of(number)?.into_iter();
        Some(ops.map(|op| with_todays_protection(op, state)).collect::<Vec<_>>())
    };
    let last = ops_of(state.revision);
    revisions.find(|number| ops_of(*number) != last)
}

pub struct Rollback {
    pub revision: u64,
    /// The ops to declare.
    pub ops: Vec<Op>,
    /// Those of them that stay as they are deployed.
    pub held: BTreeSet<OpId>,
}

/// What the data of a volume or a resource is stored under.
fn stored_as(op: &Op) -> Option<&str> {
    op.volume().and_then(|volume| volume.name()).or_else(|| op.resource()?.id())
}

/// By default it goes to the last revision that differs from what is deployed.
pub fn rollback(state: &State, revision: Option<u64>) -> Result<Rollback, Vec<Problem>> {
    let kept =
        || state.history.revisions.iter().rev().filter(|kept| kept.command != Command::Down).map(|kept| kept.number);
    let number = revision.or_else(|| last_other_version(kept(), state));
    let Some((number, earlier)) = number
        .filter(|number| kept().any(|kept| kept == *number))
        .and_then(|number| Some((number, state.ops_of(number)?)))
    else {
        let message = revision
            .map_or("there is no earlier revision that differs from what is deployed".into(), |number| {
                format!("revision {number} is not one that can be deployed again")
            });
        return Err(vec![Problem::unplaced(message).hint("`shipway history` lists those that are kept")]);
    };
    let live = state.live().map(|record| &record.op);
    let mut ops: BTreeMap<_, _> =
        live.clone().filter(|op| is_left_alone(op, state)).map(|op| (op.id.clone(), op.clone())).collect();
    let mut held: BTreeSet<_> = ops.keys().cloned().collect();
    let (running, resting): (Vec<_>, Vec<_>) =
        earlier.iter().filter(|op| !held.contains(&op.id)).partition(|op| !is_left_alone(op, state));

    // Kept data that the revision's services need is brought back. What was deleted cannot be.
    let mut pending = running;
    let data: Vec<_> = earlier.iter().filter(|op| stored_as(op).is_some()).collect();
    while let Some(op) = pending.pop() {
        if ops.insert(op.id.clone(), op.clone()).is_some() {
            continue;
        }
        let is_other_data = |then: &&Op| {
            op.needs.iter().any(|need| need.op == then.id)
                && state.records.get(&then.id).is_some_and(|now| stored_as(&now.op) != stored_as(then))
        };
        if let Some(then) = data.iter().copied().find(is_other_data) {
            return Err(vec![
                Problem::unplaced(format!(
                    "revision {number} needs {}, and that name stands for other data now",
                    then.id.entry()
                ))
                .hint("deploy a stack file that names the data by its new name"),
            ]);
        }
        for entry in op
            .needs
            .iter()
            .map(|need| need.op.entry())
            .filter(|entry| !held.contains(*entry) && *entry != op.id.entry())
        {
            let parts: Vec<_> = resting.iter().filter(|part| part.id.entry() == entry).collect();
            let is_data = |part: &Op| {
                part.volume().is_some()
                    || part.is_generated_secret()
                    || part.resource().is_some_and(|resource| resource.has_ensure_step())
            };
            if parts.iter().any(|part| is_data(part) && !state.records.contains_key(&part.id)) {
                return Err(vec![
                    Problem::unplaced(format!("revision {number} needs {entry}, which was deleted or renamed since"))
                        .hint("deploy that revision's stack file instead"),
                ]);
            }
            pending.extend(parts);
        }
    }
    // What the held ops stand on stays too.
    let needed: HashSet<_> = held
        .iter()
        .flat_map(|op| {
            ops[op]
                .needs
                .iter()
                .map(|need| need.op.clone())
                .chain(ops[op].after.iter().map(|after| after.category.as_op()))
        })
        .collect();
    for op in live.filter(|op| needed.contains(&op.id) && (op.is_image() || op.id.section() == Section::Network)) {
        if !ops.contains_key(&op.id) {
            held.insert(op.id.clone());
            ops.insert(op.id.clone(), op.clone());
        }
    }
    let ops: Vec<_> = ops.values().collect();
    let sorted = OpOrder::of_recorded(&ops).sorted().into_iter();
    let ops = sorted.map(|at| with_todays_protection(ops[at].clone(), state)).collect();
    Ok(Rollback { revision: number, ops, held })
}
