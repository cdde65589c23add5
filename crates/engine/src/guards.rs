//! Refuses plans that are most likely a slip, and would cost the user what runs or what is stored.

use std::collections::BTreeMap;

use shipway_exec::Error;
use shipway_planner::Goal;
use shipway_schema::{Action, Change, Op, Presence, State};

use crate::Project;

/// `down` renames nothing, so what protects a renamed entry must protect it under its earlier ID too.
pub(crate) fn with_earlier_ids(mut ops: Vec<Op>, renames: &BTreeMap<String, String>) -> Vec<Op> {
    for (old, new) in renames {
        let earlier = ops
            .iter()
            .filter(|op| op.id.is_within(new))
            .map(|op| Op { id: op.id.as_str().replacen(new, old, 1).as_str().into(), ..op.clone() });
        ops.extend(earlier.collect::<Vec<_>>());
    }
    ops
}

pub(crate) fn check_packages(project: &Project, declared: &[Op], state: &State, goal: &Goal) -> Result<(), Error> {
    let packages = &project.packages.all;
    let has_work = |op: &Op| goal.has_layer_of(op) && !op.id.as_str().starts_with("outputs.");
    if !packages.is_empty() && !declared.iter().any(has_work) {
        let reasons = project.notes().into_iter().map(|(package, why)| format!("{package}: {why}")).collect();
        return Err(Error::refused("all packages are empty here, so nothing is deployed and nothing is pruned")
            .with_log(reasons)
            .hint("check --variant and --layers"));
    }
    if packages.iter().any(|package| package.resolution.variant.is_some())
        || project.stack.iter().any(|stack| stack.variants.1)
    {
        return Ok(());
    }
    let is_deployed = |category: String| {
        state.records.values().any(|record| record.presence == Presence::Live && record.op.provides.contains(&category))
    };
    let skipped = packages.iter().filter(|package| package.stack.is_none()).map(|package| &package.resolution.name);
    skipped.into_iter().find(|name| is_deployed(format!("packages.{name}"))).map_or(Ok(()), |name| {
        Err(Error::refused(format!("the package {name} is deployed, and --variant names no variant that anything has"))
            .hint("name its variant. To remove the package, take it out of the file"))
    })
}

/// Gives a note for each `was` that matches nothing. With a deletion of the same kind beside it, it is refused.
pub(crate) fn check_renames(
    project: &Project,
    state: &State,
    changes: &[Change],
) -> Result<Vec<(String, String)>, Error> {
    let has = |entry: &str| state.records.keys().any(|op| op.is_within(entry));
    let unmatched = project.renames.iter().filter(|(_, new)| !state.records.is_empty() && !has(new));
    let notes = unmatched.map(|(old, new)| {
        let is_suspect = |change: &&Change| {
            change.action == Action::Destroy && change.op.as_str().split('.').next() == new.split('.').next()
        };
        match changes.iter().find(is_suspect) {
            Some(change) => Err(Error::refused(format!(
                "{new} was {old}, which is not deployed, while {} would be deleted",
                change.op.entry()
            ))
            .hint("correct `was`, or leave out --delete-data")),
            None => Ok((new.clone(), format!("its `was` names {old}, which is not deployed, so it starts empty"))),
        }
    });
    notes.collect()
}
