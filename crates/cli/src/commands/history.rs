//! `list` and `history`.

use std::process::ExitCode;

use console::style;
use serde_json::json;
use shipway_engine::{Listed, Request, Targets};
use shipway_schema::Revision;

use super::Outcome;
use crate::commands::inspect::open_existing;
use crate::diagnostics;
use crate::terminal::{plain, print, table};

fn show(rows: Vec<Vec<String>>, heading: &[&str]) {
    let heading = heading.iter().map(|word| style(word).dim().to_string()).collect();
    let rows = rows.into_iter().map(|row| row.iter().map(|cell| plain(cell).into_owned()).collect());
    table(&[heading].into_iter().chain(rows).collect::<Vec<_>>()).into_iter().for_each(print);
}

pub(super) async fn list(request: &Request, targets: &Targets, json: bool) -> Outcome {
    let listed = shipway_engine::list(request, targets).await?;
    let row = |one: &Listed| {
        let [number, time] =
            one.revision.as_ref().map(|last| [last.number.to_string(), last.time.clone()]).unwrap_or_default();
        vec![
            one.deployment.stack.to_string(),
            one.deployment.environment.to_string(),
            one.state.to_owned(),
            number,
            time,
            one.namespace.clone().unwrap_or_default(),
        ]
    };
    let namespace = if listed.iter().any(|one| one.namespace.is_some()) { "NAMESPACE" } else { "" };
    if json {
        print(format_args!("{:#}", json!(listed)));
    } else {
        show(listed.iter().map(row).collect(), &["STACK", "ENVIRONMENT", "STATE", "REVISION", "CHANGED", namespace]);
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn history(request: &Request, targets: &Targets, json: bool) -> Outcome {
    let revisions = open_existing(request, targets).await?.state.history.revisions;
    let row = |one: &Revision| {
        let commit = one.commit.as_ref().map(|commit| format!("{commit:.8}")).unwrap_or_default();
        vec![
            one.number.to_string(),
            one.time.clone(),
            one.by.clone(),
            commit,
            one.command.clone(),
            diagnostics::list(&one.changed),
        ]
    };
    if json {
        print(format_args!("{:#}", json!(revisions)));
    } else {
        show(revisions.iter().map(row).collect(), &["REVISION", "TIME", "BY", "COMMIT", "COMMAND", "CHANGED"]);
    }
    Ok(ExitCode::SUCCESS)
}
