//! `check` and `plan`, and the commands that change a deployment.

use crate::timings::Timings;
use std::path::Path;
use std::process::ExitCode;
use std::time::Instant;

use console::{Style, style};
use serde_json::json;
use shipway_engine::{
    Deployed, Failure, Goal, Prepared, Project, Reading, Request, Rounds, SavedPlan, Summary, Targets,
};
use shipway_exec::{ResultExt, Settings};
use shipway_schema::Kind;

use super::Outcome;
use crate::plan_view;
use crate::terminal::{plain, print, say, table};
use crate::watch::Watch;

/// The whole stack, with no engine or cluster.
pub(super) async fn load_offline(request: &Request, targets: &Targets, reading: Reading) -> Result<Project, Failure> {
    let (project, watch) =
        (Project::load(request, targets, reading)?, Watch { settings: Settings::default(), is_tracing: true });
    watch.show(async |settings, _| project.complete(request, targets, reading, settings, Rounds::Offline).await).await
}

pub(super) async fn check(request: &Request, targets: &Targets, json: bool) -> Outcome {
    let project = load_offline(request, targets, Reading::NoCommands).await?;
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
    project.notes().iter().for_each(|(place, note)| say(format!("note: {}", plain(&format!("{place}: {note}")))));
    Ok(ExitCode::SUCCESS)
}

pub(super) async fn plan(
    request: &Request,
    targets: &Targets,
    goal: &Goal,
    watch: Watch,
    out: Option<&Path>,
) -> Result<Prepared, Failure> {
    let project = Project::load(request, targets, Reading::Everything)?;
    let deployed = Deployed::open(&project.place, targets).await?;
    let planning = async |settings: &Settings, _: &dyn Fn(&Summary)| {
        let project =
            project.complete(request, targets, Reading::Everything, settings, Rounds::Preview(&deployed, goal)).await?;
        match out {
            Some(path) => {
                deployed.save(&project, goal, settings).await.map(|(saved, prepared)| (Some((path, saved)), prepared))
            }
            None => Ok((None, deployed.prepare(&project, goal, settings).await?)),
        }
    };
    let (saved, prepared) = watch.show(planning).await?;
    let Some((path, saved)) = saved else { return Ok(prepared) };
    std::fs::write(path, saved.to_text()).cannot(format_args!("write {}", path.display()))?;
    say(format!("Saved. Carry it out with `shipway apply {}`.", plain(&path.display().to_string())));
    Ok(prepared)
}

pub(super) fn show_plan(prepared: &Prepared, json: bool, exit_code: bool) -> ExitCode {
    if json {
        let mut document = json!(prepared.summary);
        document["format"] = json!(prepared.plan.format);
        document["ops"] = json!(prepared.plan.ops);
        document["removals"] = json!(prepared.plan.removals);
        print(format_args!("{document:#}"));
    } else {
        print(plan_view::plan(&prepared.summary, &Style::new()));
    }
    ExitCode::from(if exit_code && prepared.summary.alters { 3 } else { 0 })
}

pub(super) async fn run(request: &Request, targets: &Targets, goal: &Goal, watch: Watch, is_timed: bool) -> Outcome {
    let began = Instant::now();
    let project = if goal.down {
        Project::locate(request, targets)
    } else {
        Project::load(request, targets, Reading::Everything)
    }?;
    let mut deployed = Deployed::open(&project.place, targets).await?;
    if goal.down {
        project.require_found(&deployed)?;
    }
    let end = if !goal.down {
        "up"
    } else if deployed.exists() {
        "down"
    } else {
        "not deployed here, so nothing was removed"
    };
    let work = async |settings: &Settings, announce: &dyn Fn(&Summary)| {
        let project = if goal.down {
            project
        } else {
            project
                .complete(
                    request,
                    targets,
                    Reading::Everything,
                    settings,
                    Rounds::Deploy(&mut deployed, goal, announce),
                )
                .await?
        };
        deployed.run(&project, goal, settings, announce).await
    };
    if is_timed {
        let mut timings = Timings::default();
        let result = watch
            .show(async |settings, announce| {
                timings.record(settings, async |settings| work(settings, announce).await).await
            })
            .await;
        timings.lines(began, Instant::now()).into_iter().for_each(say);
        result?;
    } else {
        watch.show(work).await?;
    }
    conclude(&deployed, end, began).await
}

pub(super) async fn apply(request: &Request, targets: &Targets, path: &Path, watch: Watch) -> Outcome {
    let (began, saved) = (Instant::now(), SavedPlan::read(path)?);
    let project = saved.project(request, targets)?;
    let mut deployed = Deployed::open(&project.place, targets).await?;
    watch.show(async |settings, announce| deployed.apply(&saved, &project, settings, announce).await).await?;
    conclude(&deployed, "up", began).await
}

pub(super) async fn rollback(request: &Request, targets: &Targets, revision: Option<u64>, watch: Watch) -> Outcome {
    let (began, located) = (Instant::now(), Project::locate(request, targets)?);
    let mut deployed = Deployed::open(&located.place, targets).await?;
    let (project, goal) = deployed.rollback(located, request, revision)?;
    watch.show(async |settings, announce| deployed.run(&project, &goal, settings, announce).await).await?;
    conclude(&deployed, "up", began).await
}

/// Says how it ended, and prints where its published ports are.
pub(super) async fn conclude(deployed: &Deployed, end: &str, began: Instant) -> Outcome {
    let deployment = &deployed.state.deployment;
    say(format!("{} → {} is {end} ({:.1} s)", deployment.stack, deployment.environment, began.elapsed().as_secs_f64()));
    if !deployed.backend.needs_forwarding() && deployed.ports().iter().any(|(.., port)| port.publish.is_some()) {
        let entries = deployed.status().await?.entries;
        let rows = entries
            .iter()
            .flat_map(|entry| super::inspect::addresses(entry).map(|address| vec![entry.name.clone(), address]));
        table(&rows.collect::<Vec<_>>()).into_iter().for_each(print);
    }
    Ok(ExitCode::SUCCESS)
}
