//! `status`, `logs` and `output`.

use std::process::ExitCode;

use console::style;
use futures::TryStreamExt;
use serde_json::json;
use shipway_engine::{Deployed, EntryStatus, Failure, Project, Request, Targets};
use shipway_exec::{Error, LogRequest, Redactor};
use shipway_schema::{Json, Output, Problem, Secret, Span};

use super::Outcome;
use crate::terminal::{is_unread, plain, print, say, table};

async fn open(request: &Request, targets: &Targets) -> Result<Deployed, Failure> {
    Deployed::open(&Project::locate(request, targets)?.place, targets).await
}

/// Opens a deployment that must exist.
pub(super) async fn open_existing(request: &Request, targets: &Targets) -> Result<Deployed, Failure> {
    let deployed = open(request, targets).await?;
    if deployed.exists() {
        return Ok(deployed);
    }
    let (deployment, site) = (&deployed.state.deployment, deployed.backend.describe());
    Err(Error::failed(format!("{} → {} is not deployed ({site})", deployment.stack, deployment.environment))
        .hint("shipway up")
        .into())
}

/// The name of a deployed service or job, from `NAME` or `KIND.NAME`.
pub(super) fn workload(deployed: &Deployed, given: &str) -> Result<String, Failure> {
    let (name, known) = (given.trim_start_matches("services.").trim_start_matches("jobs."), deployed.workload_names());
    if known.contains(&name) {
        return Ok(name.to_owned());
    }
    Err(vec![
        Problem::new(Span::default(), format!("no service or job named {name:?} is deployed")).suggest(name, known),
    ]
    .into())
}

/// Where this machine reaches an entry's ports.
pub(super) fn addresses(entry: &EntryStatus) -> impl Iterator<Item = String> {
    entry.published.iter().flat_map(|(port, addresses)| addresses.iter().map(|address| url(port, address)))
}

/// A URL if the port's name tells its scheme.
pub(super) fn url(port: &str, address: &str) -> String {
    let scheme = ["https", "http"].into_iter().find(|scheme| port.starts_with(scheme));
    scheme.map_or_else(|| format!("{address} ({port})"), |scheme| format!("{scheme}://{address}"))
}

pub(super) async fn status(request: &Request, targets: &Targets, json: bool) -> Outcome {
    let status = open(request, targets).await?.status().await?;
    if json {
        print(format_args!("{:#}", json!(status)));
        return Ok(ExitCode::SUCCESS);
    }
    let title = style(format!("{} → {}", status.deployment.stack, status.deployment.environment)).bold();
    let revision =
        if status.entries.is_empty() { "not deployed".to_owned() } else { format!("revision {}", status.revision) };
    print(format_args!("{title} ({}), {revision}", plain(&status.site)));
    let row = |entry: &EntryStatus| {
        let state = match entry.state.as_str() {
            "running" | "ready" | "applied" | "completed" => style(&entry.state).green(),
            "kept" | "manual" | "scheduled" => style(&entry.state).dim(),
            _ => style(&entry.state).red(),
        };
        vec![
            format!("  {} {}", entry.kind, entry.name),
            state.to_string(),
            plain(&entry.detail).into_owned(),
            addresses(entry).collect::<Vec<_>>().join(", "),
        ]
    };
    table(&status.entries.iter().map(row).collect::<Vec<_>>()).into_iter().for_each(print);
    Ok(ExitCode::SUCCESS)
}

pub(super) fn masked(line: &str, redactor: &Redactor) -> String {
    plain(&redactor.redact(line)).into_owned()
}

pub(super) async fn logs(request: &Request, targets: &Targets, mut wanted: LogRequest) -> Outcome {
    let deployed = open_existing(request, targets).await?;
    wanted.names = wanted.names.iter().map(|name| workload(&deployed, name)).collect::<Result<_, _>>()?;
    let names = if wanted.names.is_empty() {
        deployed.workload_names()
    } else {
        wanted.names.iter().map(String::as_str).collect()
    };
    let (width, only) = (
        names.iter().map(|name| name.len()).max().unwrap_or_default(),
        wanted.names.first().filter(|_| names.len() == 1).cloned(),
    );
    let redactor = Redactor::default();
    redactor.add_state(&deployed.state);
    let mut lines = deployed.backend.logs(wanted).await?;
    while !is_unread()
        && let Some(line) = lines.try_next().await?
    {
        let text = masked(&line.text, &redactor);
        match &only {
            Some(only) if *only == line.source => print(text),
            _ => print(format_args!("{} {text}", style(format!("{:width$} │", plain(&line.source))).dim())),
        }
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn output(
    request: &Request,
    targets: &Targets,
    name: Option<&str>,
    reveal: bool,
    json: bool,
) -> Outcome {
    let (own, of_resources) = open_existing(request, targets).await?.outputs();
    let shown = |output: &Output| if output.secret && !reveal { Output::plain(Secret::MASK) } else { output.clone() };
    let printed: Vec<&Output> = match name {
        None if json => {
            print(format_args!("{:#}", own.iter().map(|(name, output)| (name, shown(output).value)).collect::<Json>()));
            own.values().collect()
        }
        None => {
            own.iter().for_each(|(name, output)| print(format_args!("{name} = {}", plain(&shown(output).expose()))));
            own.values().collect()
        }
        Some(name) => {
            let unknown = || {
                vec![
                    Problem::new(Span::default(), format!("the deployment has no output {name:?}"))
                        .suggest(name, own.keys().chain(of_resources.keys())),
                ]
            };
            let output = own.get(name).or_else(|| of_resources.get(name)).ok_or_else(unknown)?;
            let text = if json { shown(output).value.to_string() } else { shown(output).expose() };
            // A script gets the very bytes.
            print(if console::Term::stdout().is_term() {
                text.lines().map(plain).collect::<Vec<_>>().join("\n")
            } else {
                text
            });
            vec![output]
        }
    };
    if !reveal && printed.iter().any(|output| output.secret) {
        say("note: --reveal prints secrets");
    }
    Ok(ExitCode::SUCCESS)
}
