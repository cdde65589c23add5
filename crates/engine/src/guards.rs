//! Refuses plans that are most likely a slip, and would cost the user what is stored.

use shipway_exec::Error;
use shipway_schema::{Action, Change};
use shipway_state::State;

use crate::{Deployed, Desired, Note};

/// Data with no state beside it means that the state is lost, and not that the deployment is new.
pub(crate) fn check_state_is_there(deployed: &Deployed) -> Result<(), Error> {
    let orphans = deployed.backend.observed_data();
    if deployed.exists() || orphans.is_empty() {
        return Ok(());
    }
    Err(Error::refused(format!("the deployment's state is missing, but its data is there: {}", orphans.join(", ")))
        .note("A deploy would make new passwords, which that data does not know.")
        .hint("restore the state from a backup. To start afresh beside that data, use another name or environment"))
}

/// Gives a note for each `was` that matches nothing. With a deletion of the same kind beside it, it is refused.
pub(crate) fn check_renames(desired: &Desired, state: &State, changes: &[Change]) -> Result<Vec<Note>, Error> {
    let mut notes = Vec::new();
    for (old, new) in &desired.renames {
        if state.records.is_empty() || state.records.keys().any(|op| op.is_within(new.as_str())) {
            continue;
        }
        let deleted = changes.iter().find(|change| change.action == Action::Destroy && change.op.kind() == new.kind());
        if let Some(deleted) = deleted {
            let message =
                format!("{new} was {old}, which is not deployed, while {} would be deleted", deleted.op.entry());
            return Err(Error::refused(message).hint("correct `was`, or leave out --delete-data"));
        }
        notes
            .push(Note::new(new.as_str(), format!("its `was` names {old}, which is not deployed, so it starts empty")));
    }
    Ok(notes)
}
