//! Shows a run as it goes: a live view on a terminal, and plain lines elsewhere.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use console::{Term, style};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use shipway_exec::Event;
use shipway_schema::OpId;
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::MissedTickBehavior;

use crate::progress::{Progress, Row};
use crate::terminal::{say, table};

const FRAME: Duration = Duration::from_millis(80);
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const EVENTS_AT_ONCE: usize = 1000;
/// Of the terminal's height, what is left for the lines that stay.
const SPARE_ROWS: usize = 3;

pub(crate) struct View {
    progress: RefCell<Progress>,
    /// None without a terminal. Its message is the whole live view.
    live: Option<ProgressBar>,
    began: Instant,
}

impl View {
    pub fn new(wants_plain: bool) -> Self {
        let can_redraw = Term::stderr().is_term() && std::env::var("TERM").as_deref() != Ok("dumb");
        let live = (can_redraw && !wants_plain).then(|| {
            let only_the_message =
                ProgressStyle::with_template("{msg}").unwrap_or_else(|_| ProgressStyle::default_spinner());
            // Frames are paced here, so none may be dropped.
            let terminal = ProgressDrawTarget::term_like(Box::new(Term::buffered_stderr()));
            ProgressBar::with_draw_target(None, terminal).with_style(only_the_message)
        });
        Self { progress: RefCell::new(Progress::new(live.is_none())), live, began: Instant::now() }
    }

    pub fn expect(&self, busy: &[OpId]) {
        self.progress.borrow_mut().busy = busy.iter().cloned().collect();
    }

    /// Writes lines that stay, above the live view.
    pub fn say(&self, text: &str) {
        match &self.live {
            Some(live) => live.suspend(|| say(text)),
            None => say(text),
        }
    }

    /// Shows the events of `work` until that ends.
    pub async fn follow<T>(&self, work: impl Future<Output = T>, mut events: UnboundedReceiver<Event>) -> T {
        let mut work = std::pin::pin!(work);
        let mut frames = tokio::time::interval(FRAME);
        frames.set_missed_tick_behavior(MissedTickBehavior::Skip);
        let mut batch = Vec::new();
        let result = loop {
            tokio::select! {
                result = &mut work => break result,
                1.. = events.recv_many(&mut batch, EVENTS_AT_ONCE) => self.take(&mut batch),
                _ = frames.tick(), if self.live.is_some() => self.redraw(),
            }
        };
        batch.extend(std::iter::from_fn(|| events.try_recv().ok()));
        self.take(&mut batch);
        if let Some(live) = &self.live {
            live.finish_and_clear();
        }
        result
    }

    fn take(&self, events: &mut Vec<Event>) {
        let lines: Vec<_> = events.drain(..).filter_map(|event| self.progress.borrow_mut().take(event)).collect();
        if !lines.is_empty() {
            self.redraw();
            self.say(&lines.join("\n"));
        }
    }

    fn redraw(&self) {
        let Some(live) = &self.live else { return };
        let (height, width) = Term::stderr().size();
        let (rows, more) = self.progress.borrow().rows(usize::from(height).saturating_sub(SPARE_ROWS).max(1));
        let mut lines = table(&rows.into_iter().map(|row| self.cells(row)).collect::<Vec<_>>());
        if more > 0 {
            lines.push(dim(format!("  and {more} more")));
        }
        let width = usize::from(width).max(2) - 1;
        let fitting: Vec<_> = lines.iter().map(|line| console::truncate_str(line, width, "…")).collect();
        live.set_message(fitting.join("\n"));
    }

    fn cells(&self, row: Row) -> Vec<String> {
        let Some(elapsed) = row.elapsed else {
            return vec![dim(format!("· {}", row.description)), " ".repeat(5), dim(row.text)];
        };
        let frame = self.began.elapsed().as_millis() / FRAME.as_millis();
        let spinner = style(SPINNER[frame as usize % SPINNER.len()]).cyan().for_stderr();
        let seconds = dim(format!("{:>3} s", elapsed.as_secs()));
        vec![format!("{spinner} {}", row.description), seconds, row.text.replace('\t', " ")]
    }
}

fn dim(text: String) -> String {
    style(text).dim().for_stderr().to_string()
}
