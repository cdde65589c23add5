//! Carries out a few ops apart from any deployment, and records nothing: builds for a saved plan, and `prepare` steps.

use std::collections::BTreeMap;

use async_trait::async_trait;
use shipway_exec::{Journal, Position, Result, Session, Settings, Sites, Store, Stored};
use shipway_planner::Goal;
use shipway_policy::Policy;
use shipway_schema::{Op, OpId, Outputs, State};

use crate::{Failure, Project};

struct Nowhere;

#[async_trait]
impl Store for Nowhere {
    async fn read(&self) -> Result<Vec<Stored>> {
        Ok(Vec::new())
    }

    async fn write(&self, _: Stored) -> Result<()> {
        Ok(())
    }
}

/// Gives each op's outputs. `state` tells what the ops gave before.
pub(crate) async fn run(
    ops: Vec<Op>,
    project: &Project,
    state: &State,
    sites: &Sites,
    settings: &Settings,
) -> Result<BTreeMap<OpId, Outputs>, Failure> {
    let empty = State::new(state.deployment.clone(), state.site.clone(), state.key.clone());
    let plan = shipway_planner::plan(ops, project.blobs.clone(), &empty, &Goal::default(), &Policy::default())?;
    let session = Session { plan: &plan, state, sites, secrets: &BTreeMap::new(), settings };
    let journal = Journal::new(&Nowhere, state.clone(), Position::default());
    let report = session.execute(session.preview().await.map_err(Failure::Before)?, &journal).await;
    if !report.succeeded() {
        return Err(Failure::During(report));
    }
    Ok(journal.with_state(|state| {
        plan.ops
            .iter()
            .filter_map(|op| Some((op.id.clone(), state.records.get(&op.id)?.applied.as_ref()?.outputs.clone())))
            .collect()
    }))
}
