//! Plans a run and previews it. Nothing here takes the lock or writes.

use std::collections::HashSet;
use std::sync::Arc;

use shipway_exec::{Error, Previewed, Session, Settings};
use shipway_planner::Moved;
use shipway_policy::{Policy, Protection};
use shipway_schema::{Action, Category, Change, Json, Op, Plan, Resolved};
use shipway_state::State;

use crate::{Declared, Deployed, Desired, Failure, Note, Strictness, Summary, declare, guards};

/// A plan, and what it would change.
pub struct Prepared {
    pub plan: Plan,
    pub summary: Summary,
    pub(crate) previewed: Previewed,
    /// The run's, with the policy that the plan was made with.
    pub(crate) settings: Settings,
    /// The state that the plan is for, if entries were renamed or replaced.
    pub(crate) moved: Option<State>,
}

impl Prepared {
    /// One for each op and each removal.
    pub fn changes(&self) -> &[Change] {
        &self.previewed.changes
    }
}

pub async fn prepare(deployed: &Deployed, desired: &Desired, settings: &Settings) -> Result<Prepared, Failure> {
    guards::check_state_is_there(deployed)?;
    if let Some(approval) = &desired.approval {
        approval.check_deployment(deployed).await?;
    }
    settings.redactor.add_state(&deployed.state);
    settings.redactor.add_values(&desired.secrets);

    let goal = &desired.goal;
    let Declared { ops, moved } = declare(deployed, desired, settings, Strictness::Final).await?;
    let state = moved.as_ref().map_or(&deployed.state, |moved| &moved.state);
    let policy = policy(deployed, desired, &ops, state).await?;
    let plan = shipway_planner::plan(ops, desired.files.clone(), state, goal, &policy)?;
    let settings = Settings {
        folder: desired.folder.clone(),
        policy: Arc::new(policy),
        named: plan.ops.iter().map(|op| &op.id).filter(|op| goal.names(op)).cloned().collect(),
        ..settings.clone()
    };

    let session =
        Session { plan: &plan, state, sites: &deployed.sites, secrets: &desired.secrets, settings: &settings };
    let mut previewed = shipway_exec::preview(session).await.map_err(Failure::Before)?;
    if let Some(moved) = &moved {
        show_moves(&mut previewed, moved);
    }
    if let Some(approval) = &desired.approval {
        approval.check_changes(&previewed.changes)?;
    }
    let mut notes = desired.notes.clone();
    if !goal.down {
        notes.extend(guards::check_renames(desired, state, &previewed.changes)?);
        notes.extend(unselected_packages(desired, &plan));
    }
    let summary = Summary::new(state, deployed.backend.describe(), &plan, &previewed.changes, notes, goal);
    Ok(Prepared { plan, summary, previewed, settings, moved: moved.map(|moved| moved.state) })
}

/// A value with references in it, as far as it can be told before `desired` is carried out.
pub async fn evaluate(
    deployed: &Deployed,
    desired: &Desired,
    settings: &Settings,
    value: &Json,
) -> Result<Resolved, Failure> {
    let Prepared { plan, previewed, settings, moved, .. } = prepare(deployed, desired, settings).await?;
    let state = moved.as_ref().unwrap_or(&deployed.state);
    let session =
        Session { plan: &plan, state, sites: &deployed.sites, secrets: &desired.secrets, settings: &settings };
    Ok(previewed.evaluate(session, value))
}

/// What may be lost, by the stack, the state, the flags and what the target shows of the ops that leave.
async fn policy(deployed: &Deployed, desired: &Desired, declared: &[Op], state: &State) -> Result<Policy, Error> {
    let staying: HashSet<_> =
        if desired.goal.down { HashSet::new() } else { declared.iter().map(|op| &op.id).collect() };
    let leaving: Vec<_> = state.all().filter(|record| !staying.contains(&record.op.id)).collect();
    let holdings = deployed.backend.holdings(&leaving).await?;
    Ok(policy_by_files(desired, declared, state).with_holdings(holdings))
}

/// The same without asking the target.
pub(crate) fn policy_by_files(desired: &Desired, declared: &[Op], state: &State) -> Policy {
    let protection = Protection { environment: desired.goal.protect, manifests: desired.protected_manifests.clone() };
    Policy::new(desired.goal.delete_data.clone(), protection, declared, state)
}

/// A move changes only the state, so no executor's preview has seen it.
fn show_moves(previewed: &mut Previewed, moved: &Moved) {
    previewed.writes = true;
    for change in &mut previewed.changes {
        if let Some(detail) = moved.told.get(&change.op) {
            change.action = change.action.max(Action::Update);
            change.details.insert(0, detail.clone());
        }
    }
}

fn unselected_packages(desired: &Desired, plan: &Plan) -> Vec<Note> {
    if desired.goal.layers.is_empty() {
        return Vec::new();
    }
    let selected: HashSet<_> = plan.ops.iter().flat_map(|op| &op.provides).collect();
    let unselected = desired.packages.iter().filter(|name| !selected.contains(&Category::package(name)));
    unselected.map(|name| Note::new(format!("package {name}"), "skipped, since it has none of these layers")).collect()
}
