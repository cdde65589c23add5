//! `check`, `plan`, `up` and `down`.

use std::process::ExitCode;
use std::time::Instant;

use console::{Style, style};
use serde_json::json;
use shipway_engine::{Deployed, Goal, Project, Reading, Request, Summary, Targets};
use shipway_exec::{ResultExt, Settings};
use shipway_schema::Kind;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use super::Outcome;
use crate::live::View;
use crate::plan_view;
use crate::terminal::{print, say, table};

pub(super) fn check(request: &Request, targets: &Targets, json: bool) -> Outcome {
    let project = Project::load(request, targets, Reading::NoCommands)?;
    match &project.stack {
        Some(stack) if json => print(format_args!("{:#}", json!(stack))),
        Some(stack) => {
            let counts = Kind::ALL.into_iter().rev().filter_map(|kind| match stack.entries.names(kind).len() {
                0 => None,
                1 => Some(format!(", 1 {}", kind.singular())),
                count => Some(format!(", {count} {}", kind.plural())),
            });
            say(format!(
                "{} {} is valid in {}{}",
                style("✓").green().for_stderr(),
                stack.name,
                stack.environment.name,
                counts.collect::<String>().replacen(',', ":", 1)
            ));
        }
        None => {}
    }
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn plan(
    request: &Request,
    targets: &Targets,
    goal: &Goal,
    settings: &Settings,
    json: bool,
    exit_code: bool,
) -> Outcome {
    let project = Project::load(request, targets, Reading::Everything)?;
    let prepared = Deployed::open(&project.place, targets).await?.prepare(&project, goal, settings).await?;
    if json {
        let mut document = json!(prepared.summary);
        document["format"] = json!(prepared.plan.format);
        document["ops"] = json!(prepared.plan.ops);
        document["removals"] = json!(prepared.plan.removals);
        print(format_args!("{document:#}"));
    } else {
        print(plan_view::plan(&prepared.summary, &Style::new()));
    }
    Ok(ExitCode::from(if exit_code && prepared.summary.alters { 3 } else { 0 }))
}

pub(super) async fn run(
    request: &Request,
    targets: &Targets,
    goal: &Goal,
    settings: Settings,
    is_tracing: bool,
) -> Outcome {
    let began = Instant::now();
    let project = if goal.down {
        Project::locate(request, targets)
    } else {
        Project::load(request, targets, Reading::Everything)
    }?;
    let mut deployed = Deployed::open(&project.place, targets).await?;

    let is_absent = goal.down && !deployed.exists();
    let (view, cancel, (sender, events)) =
        (View::new(is_tracing), settings.cancel.clone(), tokio::sync::mpsc::unbounded_channel());
    let announce = |summary: &Summary| {
        view.expect(&summary.busy);
        view.say(plan_view::plan(summary, &Style::new().for_stderr()));
    };
    let running = async {
        let settings = Settings { events: Some(sender), ..settings };
        deployed.run(&project, goal, &settings, announce).await
    };
    tokio::select! {
        biased;
        failed = watch_signals(&view, &cancel) => failed?,
        (result, ()) = async { tokio::join!(running, view.follow(events)) } => result?,
    }

    let (deployment, seconds) = (&deployed.state.deployment, began.elapsed().as_secs_f64());
    let end = if is_absent {
        "not deployed here, so nothing was removed"
    } else if goal.down {
        "down"
    } else {
        "up"
    };
    say(format!("{} → {} is {end} ({seconds:.1} s)", deployment.stack, deployment.environment));
    if !goal.down
        && !deployed.backend.needs_forwarding()
        && deployed.ports().iter().any(|(.., port)| port.publish.is_some())
    {
        let entries = deployed.status().await?.entries;
        let rows = entries
            .iter()
            .flat_map(|entry| super::inspect::addresses(entry).map(|address| vec![entry.name.clone(), address]));
        table(&rows.collect::<Vec<_>>()).into_iter().for_each(print);
    }
    Ok(ExitCode::SUCCESS)
}

/// The first signal lets the run record what it did. The second ends the program. It returns only if it cannot listen.
async fn watch_signals(view: &View, cancel: &CancellationToken) -> shipway_exec::Result<()> {
    let listen = |kind| signal(kind).cannot("listen for signals");
    let (mut interrupt, mut terminate, mut hang_up) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?, listen(SignalKind::hangup())?);
    loop {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hang_up.recv() => {}
        }
        if cancel.is_cancelled() {
            say("quit; run it again to go on");
            std::process::exit(1);
        }
        cancel.cancel();
        view.say("stopping: nothing new starts. Interrupt again to quit at once".into());
    }
}
