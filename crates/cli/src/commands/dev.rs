//! `dev`: deploys, follows the logs, forwards ports, and deploys again on each save.

use std::process::ExitCode;
use std::time::{Duration, Instant};

use console::{Color, style};
use futures::StreamExt;
use shipway_engine::{Deployed, Failure, Goal, Project, Reading, Request, Rounds, Targets, Watched};
use shipway_exec::{LogRequest, Redactor, ResultExt, Settings};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::task::AbortOnDropHandle;

use super::Outcome;
use crate::commands::inspect::masked;
use crate::diagnostics;
use crate::terminal::{plain, print, say};
use crate::watch::Watch;

const LOOK_EVERY: Duration = Duration::from_millis(200);
const COLOURS: [Color; 5] = [Color::Cyan, Color::Green, Color::Yellow, Color::Magenta, Color::Blue];

/// What runs between saves.
#[derive(Default)]
struct Following {
    logs: Vec<AbortOnDropHandle<()>>,
    ports: Vec<AbortOnDropHandle<()>>,
    forwarded: String,
}

pub(super) async fn dev(
    request: &Request,
    targets: &Targets,
    goal: &Goal,
    settings: Settings,
    is_tracing: bool,
) -> Outcome {
    let listen = |kind| signal(kind).cannot("listen for signals");
    let (mut interrupt, mut terminate, mut hang_up) =
        (listen(SignalKind::interrupt())?, listen(SignalKind::terminate())?, listen(SignalKind::hangup())?);
    let (mut watched, mut following) = (Watched::before_loading(request), Following::default());
    loop {
        let loaded = Project::load(request, targets, Reading::Everything);
        watched.add(loaded.as_ref());
        // Before the deploy, so that a save during it starts another.
        let stamp = watched.stamp();
        let deployed = async {
            deploy(loaded?, request, targets, goal, Watch { settings: settings.clone(), is_tracing }, &mut following)
                .await
        };
        if let Err(failure) = deployed.await {
            say(diagnostics::describe(&failure).trim_end());
        }
        if settings.cancel.is_cancelled() {
            break;
        }
        say(style("watching for changes; Ctrl-C stops").dim().for_stderr());
        tokio::select! { () = next_save(&watched, stamp) => {} _ = interrupt.recv() => break, _ = terminate.recv() => break, _ = hang_up.recv() => break, }
    }
    say("stopped; the app goes on running until `shipway down`");
    Ok(ExitCode::SUCCESS)
}

/// An editor may take several writes for one save, so it waits until they have ended.
async fn next_save(watched: &Watched, deployed: u64) {
    let mut last = deployed;
    loop {
        let began = Instant::now();
        let now = watched.stamp();
        if now != deployed && now == last {
            return;
        }
        last = now;
        // A large context is looked at less often, and never takes most of a core.
        tokio::time::sleep(LOOK_EVERY.max(began.elapsed() * 4)).await;
    }
}

async fn deploy(
    project: Project,
    request: &Request,
    targets: &Targets,
    goal: &Goal,
    watch: Watch,
    following: &mut Following,
) -> Result<(), Failure> {
    let (began, mut deployed, mut changed) =
        (Instant::now(), Deployed::open(&project.place, targets).await?, Vec::new());
    // They would write into the live view.
    following.logs.clear();
    let result = watch
        .show(async |settings, announce| {
            let project = project
                .complete(
                    request,
                    targets,
                    Reading::Everything,
                    settings,
                    Rounds::Deploy(&mut deployed, goal, announce),
                )
                .await?;
            deployed
                .run(&project, goal, settings, |summary| {
                    changed = summary.busy.iter().map(ToString::to_string).collect();
                    announce(summary);
                })
                .await
        })
        .await;
    if result.is_ok() {
        super::deploy::conclude(&deployed, "up", began).await?;
    }
    following.restart(&deployed, if result.is_ok() { &changed } else { &[] }).await?;
    result
}

impl Following {
    /// Of the services that `changed`, the logs are shown from their start.
    async fn restart(&mut self, deployed: &Deployed, changed: &[String]) -> Result<(), Failure> {
        let (names, redactor) = (deployed.workload_names(), Redactor::default());
        let width = names.iter().map(|name| name.len()).max().unwrap_or_default();
        redactor.add_state(&deployed.state);
        for (name, colour) in names.into_iter().zip(COLOURS.into_iter().cycle()) {
            let tail = (!changed.contains(&format!("services.{name}"))).then_some(0);
            let (mut lines, redactor) = (
                deployed.backend.logs(LogRequest { names: vec![name.into()], follow: true, tail }).await?,
                redactor.clone(),
            );
            self.logs.push(AbortOnDropHandle::new(tokio::spawn(async move {
                while let Some(Ok(line)) = lines.next().await {
                    print(format_args!(
                        "{} {}",
                        style(format!("{:width$} │", plain(&line.source))).fg(colour),
                        masked(&line.text, &redactor)
                    ));
                }
            })));
        }
        let ports = format!("{:?}", deployed.ports());
        if deployed.backend.needs_forwarding() && ports != self.forwarded {
            for listener in self.ports.drain(..) {
                listener.abort();
                drop(listener.await);
            }
            (self.ports, self.forwarded) = (super::forward::listen(deployed, &[]).await?, ports);
        }
        Ok(())
    }
}
