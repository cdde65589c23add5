//! Carries out a few ops apart from any deployment, and records nothing: builds for a saved plan, and `prepare` steps.

use std::collections::BTreeMap;

use shipway_exec::{Journal, NoStore, Session, Settings, Sites};
use shipway_policy::Policy;
use shipway_schema::{Blobs, Goal, Op, OpId, Outputs, SecretValues};
use shipway_state::{Position, State};

use crate::Failure;

/// Gives each op's outputs. `state` tells what the ops gave before.
pub async fn run_aside(
    ops: Vec<Op>,
    files: &Blobs,
    state: &State,
    sites: &Sites,
    settings: &Settings,
) -> Result<BTreeMap<OpId, Outputs>, Failure> {
    // Planned against no records, so that nothing is removed.
    let empty = State::offline(state.deployment.clone());
    let plan = shipway_planner::plan(ops, files.clone(), &empty, &Goal::default(), &Policy::default())?;
    let session = Session { plan: &plan, state, sites, secrets: &SecretValues::new(), settings };
    let journal = Journal::new(&NoStore, state.clone(), Position::default());
    let previewed = shipway_exec::preview(session).await.map_err(Failure::Before)?;
    let report = shipway_exec::execute(session, previewed, &journal).await;
    if !report.succeeded() {
        return Err(Failure::During(report));
    }
    let outputs_of = |op: &Op| journal.with_state(|state| state.records.get(&op.id)?.outputs().cloned());
    Ok(plan.ops.iter().filter_map(|op| Some((op.id.clone(), outputs_of(op)?))).collect())
}
