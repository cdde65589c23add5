//! Shows a run while it works, and passes signals on to it.

use console::Style;
use shipway_engine::{Failure, Summary};
use shipway_exec::{ResultExt, Settings};
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::live::View;
use crate::plan_view;
use crate::terminal::say;

pub(crate) struct Watch {
    pub settings: Settings,
    pub is_tracing: bool,
}

impl Watch {
    /// `work` gets the settings to run with, and what to show its plan to.
    pub async fn show<T>(
        self,
        work: impl AsyncFnOnce(&Settings, &dyn Fn(&Summary)) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let (view, cancel, (sender, events)) =
            (View::new(self.is_tracing), self.settings.cancel.clone(), tokio::sync::mpsc::unbounded_channel());
        let announce = |summary: &Summary| {
            view.expect(&summary.busy);
            view.say(plan_view::plan(summary, &Style::new().for_stderr()));
        };
        let running = async { work(&Settings { events: Some(sender), ..self.settings }, &announce).await };
        tokio::select! {
        biased;
        Err(error) = watch_signals(&view, &cancel) => Err(error.into()),
        (result, ()) = async { tokio::join!(running, view.follow(events)) } => result,
        }
    }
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
