//! `status`.

use console::{Style, style};
use serde_json::json;
use shipway_engine::{Failure, Targets};
use shipway_exec::ReplicaState;
use shipway_project::Request;
use shipway_status::{Condition, EntryStatus};

use super::open::open;
use crate::terminal::{plain, print, print_table};

pub(super) async fn status(request: &Request, targets: &Targets, json: bool) -> Result<(), Failure> {
    let status = shipway_status::status(&open(request, targets).await?).await?;
    if json {
        print(format_args!("{:#}", json!(status)));
        return Ok(());
    }
    let title = style(format!("{} → {}", status.deployment.stack, status.deployment.environment)).bold();
    let revision =
        if status.entries.is_empty() { "not deployed".to_owned() } else { format!("revision {}", status.revision) };
    print(format_args!("{title} ({}), {revision}", plain(&status.site)));
    print_table(&status.entries.iter().map(row).collect::<Vec<_>>());
    Ok(())
}

fn row(entry: &EntryStatus) -> Vec<String> {
    let colour = match entry.state {
        Condition::Replicas(ReplicaState::Running | ReplicaState::Completed)
        | Condition::Ready
        | Condition::Applied => Style::new().green(),
        Condition::Kept | Condition::Manual | Condition::Scheduled => Style::new().dim(),
        _ => Style::new().red(),
    };
    vec![
        format!("  {} {}", entry.kind, entry.name),
        colour.apply_to(<&str>::from(entry.state)).to_string(),
        plain(&entry.detail).into_owned(),
        addresses(entry).join(", "),
    ]
}

/// Where this machine reaches an entry's ports.
fn addresses(entry: &EntryStatus) -> Vec<String> {
    entry.published.iter().flat_map(|(port, addresses)| addresses.iter().map(|address| url(port, address))).collect()
}

pub(super) fn print_addresses(entries: &[EntryStatus]) {
    let mut rows = Vec::new();
    for entry in entries {
        rows.extend(addresses(entry).into_iter().map(|address| vec![entry.name.clone(), address]));
    }
    print_table(&rows);
}

/// A URL if the port's name tells its scheme.
pub(super) fn url(port: &str, address: &str) -> String {
    match ["https", "http"].into_iter().find(|scheme| port.starts_with(scheme)) {
        Some(scheme) => format!("{scheme}://{address}"),
        None => format!("{address} ({port})"),
    }
}
