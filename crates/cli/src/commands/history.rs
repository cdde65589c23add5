//! `list` and `history`.

use console::style;
use serde_json::json;
use shipway_engine::{Failure, Targets};
use shipway_project::{Located, Request};
use shipway_schema::Name;
use shipway_state::Revision;
use shipway_status::Listed;

use super::open::open_existing;
use crate::diagnostics;
use crate::terminal::{plain, print, print_table};

fn show(heading: &[&str], rows: impl Iterator<Item = Vec<String>>) {
    let mut table = vec![heading.iter().map(|word| style(word).dim().to_string()).collect()];
    table.extend(rows.map(|row| row.iter().map(|cell| plain(cell).into_owned()).collect()));
    print_table(&table);
}

pub(super) async fn list(request: &Request, targets: &Targets, json: bool) -> Result<(), Failure> {
    // With a name, a place is found even where there is no stack file.
    let mut named = request.clone();
    named.selection.name = named.selection.name.or_else(|| Name::closest("any"));
    let mut location = Located::find(&named, targets).await?.location;
    location.connection.place.namespace.clone_from(&request.selection.place.namespace);

    let listed = shipway_status::list(&location, targets).await?;
    if json {
        print(format_args!("{:#}", json!(listed)));
    } else {
        let namespace = if listed.iter().any(|one| one.namespace.is_some()) { "NAMESPACE" } else { "" };
        show(&["STACK", "ENVIRONMENT", "STATE", "REVISION", "CHANGED", namespace], listed.iter().map(deployment_row));
    }
    Ok(())
}

fn deployment_row(listed: &Listed) -> Vec<String> {
    let last = listed.revision.as_ref();
    vec![
        listed.deployment.stack.to_string(),
        listed.deployment.environment.to_string(),
        <&str>::from(listed.state).to_owned(),
        last.map(|last| last.number.to_string()).unwrap_or_default(),
        last.map(|last| last.time.clone()).unwrap_or_default(),
        listed.namespace.clone().unwrap_or_default(),
    ]
}

pub(super) async fn history(request: &Request, targets: &Targets, json: bool) -> Result<(), Failure> {
    let revisions = open_existing(request, targets).await?.state.history.revisions;
    if json {
        print(format_args!("{:#}", json!(revisions)));
    } else {
        show(&["REVISION", "TIME", "BY", "COMMIT", "COMMAND", "CHANGED"], revisions.iter().map(revision_row));
    }
    Ok(())
}

fn revision_row(revision: &Revision) -> Vec<String> {
    vec![
        revision.number.to_string(),
        revision.time.clone(),
        revision.by.clone(),
        revision.commit.as_ref().map(|commit| format!("{commit:.8}")).unwrap_or_default(),
        revision.command.to_string(),
        diagnostics::list(&revision.changed),
    ]
}
