//! `dev`: deploys, follows the logs, forwards ports, and deploys again on each save.

use std::time::Instant;

use console::{Color, style};
use futures::StreamExt;
use shipway_engine::{Deployed, Failure, Summary, Targets, run};
use shipway_exec::{LogRequest, Redactor, Settings};
use shipway_project::{Project, Reading, Request, load};
use shipway_schema::{Goal, Kind, OpId};
use shipway_status::{ServedPort, ports, workload_names};
use shipway_watch::{Saves, Watched};
use tokio_util::task::AbortOnDropHandle;

use super::deploy::{conclude, desired_after_rounds};
use super::forward::listen;
use super::logs::masked;
use crate::diagnostics;
use crate::signals::StopSignals;
use crate::terminal::{plain, print, say};
use crate::watch::Watch;

const COLOURS: [Color; 5] = [Color::Cyan, Color::Green, Color::Yellow, Color::Magenta, Color::Blue];

/// What runs between saves.
#[derive(Default)]
struct Following {
    logs: Vec<AbortOnDropHandle<()>>,
    listeners: Vec<AbortOnDropHandle<()>>,
    forwarded: Vec<ServedPort>,
}

pub(super) async fn dev(request: &Request, targets: &Targets, goal: &Goal, watch: Watch) -> Result<(), Failure> {
    let mut signals = StopSignals::listen()?;
    let mut watched = Watched::before_loading(request);
    let mut following = Following::default();
    loop {
        let loaded = load(request, targets, Reading::Everything).await;
        watched.add(loaded.as_ref());
        // Before the deploy, so that a save during it starts another.
        let mut saves = Saves::of(&watched);
        let deployed = async { deploy(loaded?, request, targets, goal, watch.clone(), &mut following).await };
        if let Err(failure) = deployed.await {
            say(diagnostics::describe(&failure).trim_end());
        }
        if watch.settings.cancel.is_cancelled() {
            break;
        }
        say(style("watching for changes; Ctrl-C stops").dim().for_stderr());
        tokio::select! {
            () = saves.next() => {}
            () = signals.next() => break,
        }
    }
    say("stopped; the app goes on running until `shipway down`");
    Ok(())
}

async fn deploy(
    project: Project,
    request: &Request,
    targets: &Targets,
    goal: &Goal,
    watch: Watch,
    following: &mut Following,
) -> Result<(), Failure> {
    let began = Instant::now();
    let mut deployed = Deployed::open(&project.location, targets).await?;
    // They would write into the live view.
    following.logs.clear();
    let mut changed = Vec::new();
    let work = async |settings: &Settings, announce: &dyn Fn(&Summary)| {
        let desired = desired_after_rounds(project, request, goal, &mut deployed, settings, announce).await?;
        let announce = |summary: &Summary| {
            changed.clone_from(&summary.busy);
            announce(summary);
        };
        run(&mut deployed, &desired, settings, announce).await
    };
    let result = watch.show(work).await;
    if result.is_ok() {
        conclude(&deployed, "up", began).await?;
    } else {
        changed.clear();
    }
    following.follow_logs(&deployed, &changed).await?;
    following.forward_ports(&deployed).await?;
    result
}

impl Following {
    /// Of the services that `changed`, the logs are shown from their start.
    async fn follow_logs(&mut self, deployed: &Deployed, changed: &[OpId]) -> Result<(), Failure> {
        let names = workload_names(&deployed.state);
        let width = names.iter().map(|name| name.len()).max().unwrap_or_default();
        let redactor = Redactor::default();
        redactor.add_state(&deployed.state);
        for (name, colour) in names.into_iter().zip(COLOURS.into_iter().cycle()) {
            let is_this_service =
                |op: &OpId| op.is_entry() && op.kind() == Some(Kind::Services) && op.entry_name() == name;
            let tail = if changed.iter().any(is_this_service) { None } else { Some(0) };
            let mut lines = deployed.backend.logs(LogRequest { names: vec![name.into()], follow: true, tail }).await?;
            let redactor = redactor.clone();
            self.logs.push(AbortOnDropHandle::new(tokio::spawn(async move {
                while let Some(Ok(line)) = lines.next().await {
                    let source = style(format!("{:width$} │", plain(&line.source))).fg(colour);
                    print(format_args!("{source} {}", masked(&line.text, &redactor)));
                }
            })));
        }
        Ok(())
    }

    async fn forward_ports(&mut self, deployed: &Deployed) -> Result<(), Failure> {
        let ports = ports(&deployed.state);
        if !deployed.backend.needs_forwarding() || ports == self.forwarded {
            return Ok(());
        }
        // Their ports must be free before the new listeners take them.
        for listener in self.listeners.drain(..) {
            listener.abort();
            drop(listener.await);
        }
        self.listeners = listen(deployed, &[]).await?;
        self.forwarded = ports;
        Ok(())
    }
}
