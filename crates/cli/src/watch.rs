//! Shows a run while it works, and passes signals on to it.

use console::Style;
use shipway_engine::{Failure, Summary};
use shipway_exec::Settings;
use tokio_util::sync::CancellationToken;

use crate::live::View;
use crate::plan_view;
use crate::signals::StopSignals;
use crate::terminal::say;

#[derive(Clone)]
pub(crate) struct Watch {
    pub settings: Settings,
    /// Traces go to the terminal too, and would tear a live view.
    pub is_tracing: bool,
}

impl Watch {
    /// `work` gets the settings to run with, and what to show its plan to.
    pub async fn show<T>(
        self,
        work: impl AsyncFnOnce(&Settings, &dyn Fn(&Summary)) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        let signals = StopSignals::listen()?;
        let view = View::new(self.is_tracing);
        let cancel = self.settings.cancel.clone();
        let (sender, events) = tokio::sync::mpsc::unbounded_channel();
        let announce = |summary: &Summary| {
            view.expect(&summary.busy);
            view.say(&plan_view::plan(summary, &Style::new().for_stderr()));
        };
        let settings = Settings { events: Some(sender), ..self.settings };
        tokio::select! {
            biased;
            never = pass_signals_on(signals, &view, &cancel) => match never {},
            result = view.follow(work(&settings, &announce), events) => result,
        }
    }
}

/// The first signal lets the run record what it did. The second ends the program.
async fn pass_signals_on(
    mut signals: StopSignals,
    view: &View,
    cancel: &CancellationToken,
) -> std::convert::Infallible {
    loop {
        signals.next().await;
        if cancel.is_cancelled() {
            say("quit; run it again to go on");
            std::process::exit(1);
        }
        cancel.cancel();
        view.say("stopping: nothing new starts. Interrupt again to quit at once");
    }
}
