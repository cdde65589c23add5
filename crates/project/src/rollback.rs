//! Deploys an earlier revision as a new one.

use std::collections::BTreeSet;

use shipway_engine::{Desired, Failure, Note, Targets};
use shipway_planner::Rollback;
use shipway_schema::{Expr, Goal, Name, SecretValues};
use shipway_stackfile::{Commands, read_secrets};
use shipway_state::{Command, State};

use crate::{Located, Reading, Request, draft};

/// Each secret is read from its source if `located` has one here, and is as it was last deployed otherwise.
pub async fn rollback(
    located: &Located,
    state: &State,
    revision: Option<u64>,
    request: &Request,
    targets: &Targets,
) -> Result<Desired, Failure> {
    let Rollback { revision, ops, held } = shipway_planner::rollback(state, revision)?;
    let mut secrets = todays_secrets(located, request, targets).await;
    let mut notes = Vec::new();
    let mut used = BTreeSet::new();
    for op in &ops {
        Expr::secrets(&op.spec, &mut used);
    }
    for name in used {
        if secrets.contains_key(name) {
            continue;
        }
        let recalled = state.secrets.named.get(name).cloned();
        if recalled.is_some() && shipway_manifests::entry_of_secret(name).is_none() {
            notes.push(Note::new(
                format!("secret {name}"),
                "its source cannot be read here, so it is as it was last deployed",
            ));
        }
        secrets.insert(name.to_owned(), recalled);
    }

    let command = format!("rollback to {revision}");
    let limits = "it uses today's secrets and resources, with their outputs, leaves volumes alone, and runs no job";
    notes.push(Note::new(&command, limits));
    let protect = located.stack().is_some_and(|stack| stack.environment.protect);
    Ok(Desired {
        files: state.files.clone(),
        secrets,
        notes,
        folder: located.folder(state),
        command: Command::Other(command),
        ..Desired::new(ops, Goal { held, protect, ..Goal::default() })
    })
}

/// Those that can be read. A stack that has mistakes, as one that is rolled back may, still tells where its secrets are.
async fn todays_secrets(located: &Located, request: &Request, targets: &Targets) -> SecretValues {
    let Some(stack) = located.stack() else { return SecretValues::new() };
    let mut secrets = SecretValues::new();
    if !stack.packages.is_empty()
        && let Ok(whole) = draft(request, targets, Reading::Everything).await
    {
        secrets = whole.project.secrets;
    }
    let known = |name: &Name| secrets.get(name.as_str())?.clone();
    let own = read_secrets(stack, &located.location.connection.folder, Commands::Run, &known, &mut Vec::new());
    secrets.extend(own);
    // Those of manifests belong to today's objects, and not to the revision's.
    secrets.retain(|name, secret| secret.is_some() && shipway_manifests::entry_of_secret(name).is_none());
    secrets
}
