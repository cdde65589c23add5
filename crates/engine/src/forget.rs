//! Drops the records of entries, and leaves what they have made where it is.

use std::collections::BTreeSet;

use shipway_exec::{Error, Journal, Settings};
use shipway_policy::{Denial, Occasion, Policy};
use shipway_schema::{Kind, Op, OpId, Problem};
use shipway_state::{Record, Retention, State, Update};

use crate::plan::policy_by_files;
use crate::{Deployed, Desired, Failure, Strictness, declare};

/// `entries` are written as `KIND.NAME`. `desired` is that of `down`, and tells what is protected and may be deleted.
pub async fn forget(deployed: &mut Deployed, desired: &Desired, entries: &[String]) -> Result<(), Failure> {
    let declared = declare(deployed, desired, &Settings::default(), Strictness::Draft).await?.ops;
    let select = |state: &State| records_of(entries, state, &policy_by_files(desired, &declared, state));
    // A refusal takes no lock.
    select(&deployed.state)?;
    let result = async {
        deployed.lock().await?;
        let forgotten = select(&deployed.state)?;
        drop_records(deployed, forgotten).await.map_err(|error| Failure::from(error).after_changes())
    };
    let result = result.await;
    deployed.unlock(result).await
}

fn records_of(entries: &[String], state: &State, policy: &Policy) -> Result<BTreeSet<OpId>, Vec<Problem>> {
    let mut forgotten = BTreeSet::new();
    let mut problems = BTreeSet::new();
    for entry in entries {
        let is_named = |op: &&Op| op.id.kind().is_some() && (op.id.entry() == entry || op.id.unit() == entry);
        let ops: Vec<_> = state.all().map(|record| &record.op).filter(is_named).collect();
        if ops.is_empty() {
            let known: BTreeSet<_> = state.records.keys().filter(|op| op.kind().is_some()).map(OpId::entry).collect();
            let problem = Problem::unplaced(format!("the deployment has no record of {entry:?}"));
            problems.insert(problem.hint("write it as KIND.NAME").suggest(entry, known));
        }
        problems.extend(ops.iter().filter_map(|op| objection(&state.records[&op.id], policy)));
        forgotten.extend(ops.iter().map(|op| op.id.clone()));
    }
    if problems.is_empty() { Ok(forgotten) } else { Err(problems.into_iter().collect()) }
}

fn objection(record: &Record, policy: &Policy) -> Option<Problem> {
    let op = &record.op;
    let entry = op.id.entry();
    // A backend takes a workload with no record for a leftover, so a later run would remove it with no word in its plan.
    let is_workload = op.service().is_some() || op.job().is_some();
    if is_workload && record.is_live() {
        let problem = Problem::unplaced(format!("{entry} cannot be forgotten while {} is deployed", op.description));
        return Some(problem.hint("take it out of the stack file and run `shipway up`, which removes it"));
    }
    // It would still bear the deployment's label, and a later run would take it for data whose state is lost.
    if record.retention == Retention::Data && (op.volume().is_some() || op.object().is_some()) {
        let problem = Problem::unplaced(format!("{entry} cannot be forgotten, since {} holds data", op.description));
        return Some(
            problem.hint("take it out of the stack file, and its data is kept; --delete-data then deletes it"),
        );
    }
    let has_secret = record.outputs().is_some_and(|outputs| outputs.values().any(|output| output.secret));
    if !has_secret {
        return None;
    }
    let problem = Problem::unplaced(format!("{entry} has a secret, and its record may be the only copy"));
    let output = if op.id.kind() == Some(Kind::Secrets) { entry.to_owned() } else { format!("{entry}.OUTPUT") };
    Some(match policy.permit(&op.id, Occasion::Removal).err()? {
        Denial::NotAsked => {
            problem.hint(format!("`shipway output {output} --reveal` prints it; --delete-data lets it go"))
        }
        Denial::Protected => problem.hint("it is protected; deploy it without `protect: true` first"),
    })
}

/// It makes no revision. One would vouch for what a failed run or `down` has left, and a rollback could go to that.
async fn drop_records(deployed: &mut Deployed, forgotten: BTreeSet<OpId>) -> Result<(), Error> {
    let journal = Journal::new(&*deployed.backend, deployed.state.clone(), deployed.position);
    for op in forgotten {
        journal.record(Update::Forget(op));
    }
    journal.compact().await?;
    let state = journal.with_state(State::clone);
    // Writing the state may have taken a helper in the target.
    deployed.backend.sweep(&state).await?;
    deployed.state = state;
    Ok(())
}
