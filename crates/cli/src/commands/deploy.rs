//! The commands that bring a deployment to what is desired: `up`, `down`, `apply` and `rollback`.

use std::path::Path;
use std::time::Instant;

use shipway_engine::{Deployed, Desired, Failure, Summary, Targets, run};
use shipway_exec::Settings;
use shipway_project::{Located, OpenedPlan, Project, Reading, Request, Rounds, complete, load, open_plan, read_plan};
use shipway_schema::{DeleteData, Goal};

use super::status::print_addresses;
use crate::terminal::say;
use crate::timings::Timings;
use crate::watch::Watch;

pub(super) async fn up(
    request: &Request,
    targets: &Targets,
    goal: &Goal,
    watch: Watch,
    is_timed: bool,
) -> Result<(), Failure> {
    let began = Instant::now();
    let project = load(request, targets, Reading::Everything).await?;
    let mut deployed = Deployed::open(&project.location, targets).await?;
    let work = async |settings: &Settings, announce: &dyn Fn(&Summary)| {
        let desired = desired_after_rounds(project, request, goal, &mut deployed, settings, announce).await?;
        run(&mut deployed, &desired, settings, announce).await
    };
    if is_timed {
        let mut timings = Timings::default();
        let timed = async |settings: &Settings, announce: &dyn Fn(&Summary)| {
            timings.record(settings, async |settings| work(settings, announce).await).await
        };
        let result = watch.show(timed).await;
        timings.lines(began, Instant::now()).into_iter().for_each(say);
        result?;
    } else {
        watch.show(work).await?;
    }
    conclude(&deployed, "up", began).await
}

/// A stack's program may deploy parts of it, to learn their values, before it has told the whole.
pub(super) async fn desired_after_rounds(
    project: Project,
    request: &Request,
    goal: &Goal,
    deployed: &mut Deployed,
    settings: &Settings,
    announce: &dyn Fn(&Summary),
) -> Result<Desired, Failure> {
    let rounds = Rounds::Deploy(deployed, goal, announce);
    Ok(complete(project, request, Reading::Everything, settings, rounds).await?.desired(goal))
}

pub(super) async fn down(
    request: &Request,
    targets: &Targets,
    delete_data: DeleteData,
    watch: Watch,
) -> Result<(), Failure> {
    let began = Instant::now();
    let located = Located::find(request, targets).await?;
    let mut deployed = Deployed::open(&located.location, targets).await?;
    located.require_found(&deployed)?;
    let ending = if deployed.exists() { "down" } else { "not deployed here, so nothing was removed" };
    let desired = located.down(&deployed.state, delete_data);
    carry_out(&mut deployed, &desired, watch).await?;
    conclude(&deployed, ending, began).await
}

pub(super) async fn apply(request: &Request, targets: &Targets, path: &Path, mut watch: Watch) -> Result<(), Failure> {
    let began = Instant::now();
    let saved = read_plan(path)?;
    watch.settings.adopt = saved.adopt;
    watch.settings.refresh = saved.refresh;
    let OpenedPlan { location, desired } = open_plan(saved, request, targets).await?;
    let mut deployed = Deployed::open(&location, targets).await?;
    carry_out(&mut deployed, &desired, watch).await?;
    conclude(&deployed, "up", began).await
}

pub(super) async fn rollback(
    request: &Request,
    targets: &Targets,
    revision: Option<u64>,
    watch: Watch,
) -> Result<(), Failure> {
    let began = Instant::now();
    let located = Located::find(request, targets).await?;
    let mut deployed = Deployed::open(&located.location, targets).await?;
    let desired = shipway_project::rollback(&located, &deployed.state, revision, request, targets).await?;
    carry_out(&mut deployed, &desired, watch).await?;
    conclude(&deployed, "up", began).await
}

pub(super) async fn carry_out(deployed: &mut Deployed, desired: &Desired, watch: Watch) -> Result<(), Failure> {
    watch.show(async |settings, announce| run(deployed, desired, settings, announce).await).await
}

/// Says how it ended, and prints where its published ports are.
pub(super) async fn conclude(deployed: &Deployed, ending: &str, began: Instant) -> Result<(), Failure> {
    let deployment = &deployed.state.deployment;
    say(format!(
        "{} → {} is {ending} ({:.1} s)",
        deployment.stack,
        deployment.environment,
        began.elapsed().as_secs_f64()
    ));
    let publishes = || shipway_status::ports(&deployed.state).iter().any(|port| port.spec.publish.is_some());
    if !deployed.backend.needs_forwarding() && publishes() {
        print_addresses(&shipway_status::status(deployed).await?.entries);
    }
    Ok(())
}
