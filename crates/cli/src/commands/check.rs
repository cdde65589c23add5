//! `check` and `graph`, which need no engine or cluster.

use console::style;
use serde_json::json;
use shipway_engine::{Failure, Targets};
use shipway_project::{Reading, Request};
use shipway_schema::Kind;
use shipway_schema::stack::Stack;

use super::open::load_offline;
use crate::diagnostics::say_notes;
use crate::graph;
use crate::terminal::{print, say};

pub(super) async fn check(request: &Request, targets: &Targets, json: bool) -> Result<(), Failure> {
    let project = load_offline(request, targets, Reading::NoCommands).await?;
    let stack = project.stack();
    if json {
        print(format_args!("{:#}", json!(stack)));
    } else {
        let tick = style("✓").green().for_stderr();
        say(format!("{tick} {} is valid in {}{}", stack.name, stack.environment.name, counts(stack)));
    }
    say_notes(&project.notes());
    Ok(())
}

/// Such as `: 2 services, 1 volume`.
fn counts(stack: &Stack) -> String {
    let count = |kind: Kind| match stack.entries.names(kind).len() {
        0 => None,
        1 => Some(format!("1 {}", kind.singular())),
        count => Some(format!("{count} {}", kind.plural())),
    };
    let counts: Vec<_> = Kind::ALL.into_iter().rev().filter_map(count).collect();
    if counts.is_empty() { String::new() } else { format!(": {}", counts.join(", ")) }
}

pub(super) async fn graph(request: &Request, targets: &Targets, format: graph::Format) -> Result<(), Failure> {
    let project = load_offline(request, targets, Reading::NoSecrets).await?;
    print(graph::draw(&project.blueprint.ops(), format));
    Ok(())
}
