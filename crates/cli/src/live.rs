//! Shows a run as it goes: a live view on a terminal, and plain lines elsewhere.

use std::cell::RefCell;
use std::time::{Duration, Instant};

use console::{Term, style};
use shipway_exec::Event;
use shipway_schema::OpId;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::progress::Progress;
use crate::terminal::{say, table};

const FRAME: Duration = Duration::from_millis(80);
const SPINNER: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];

pub(crate) struct View(RefCell<Screen>);

struct Screen {
    progress: Progress,
    terminal: Option<Term>,
    /// The width of each line of the live view that is on the screen.
    drawn: Vec<usize>,
    began: Instant,
}

impl View {
    pub fn new(wants_plain: bool) -> Self {
        let terminal = Some(Term::stderr())
            .filter(|terminal| terminal.is_term() && !wants_plain && std::env::var("TERM").as_deref() != Ok("dumb"));
        Self(RefCell::new(Screen {
            progress: Progress::new(terminal.is_none()),
            terminal,
            drawn: Vec::new(),
            began: Instant::now(),
        }))
    }

    pub fn expect(&self, busy: &[OpId]) {
        self.0.borrow_mut().progress.busy = busy.iter().cloned().collect();
    }

    /// Writes a line above the live view.
    pub fn say(&self, text: String) {
        self.0.borrow_mut().draw(&[text], true);
    }

    /// Shows events until the run has dropped its sender.
    pub async fn follow(&self, mut events: UnboundedReceiver<Event>) {
        let (mut frames, mut batch) = (tokio::time::interval(FRAME), Vec::new());
        frames.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Skip);
        loop {
            let is_frame = tokio::select! {
                count = events.recv_many(&mut batch, 1000) => if count == 0 { break } else { false },
                _ = frames.tick() => true,
            };
            let mut screen = self.0.borrow_mut();
            let lines: Vec<_> = batch.drain(..).filter_map(|event| screen.progress.take(event)).collect();
            if is_frame || !lines.is_empty() {
                screen.draw(&lines, true);
            }
        }
        self.0.borrow_mut().draw(&[], false);
    }
}

impl Screen {
    /// Replaces the live view with `lines`, which stay, and a new view below them.
    fn draw(&mut self, lines: &[String], with_view: bool) {
        let Some(terminal) = &self.terminal else { return lines.iter().for_each(say) };
        let (height, width) = terminal.size();
        let (height, width) = (usize::from(height), usize::from(width).max(2));
        // A terminal that was narrowed has wrapped the old lines.
        let rows: usize = self.drawn.drain(..).map(|drawn| drawn.div_ceil(width).max(1)).sum();
        let mut frame = if rows == 0 { String::new() } else { format!("\r\x1b[{rows}A\x1b[J") };
        let view = if with_view { self.view(height.saturating_sub(3).max(1)) } else { Vec::new() };
        let view: Vec<_> = view.iter().map(|line| console::truncate_str(line, width - 1, "…").into_owned()).collect();
        self.drawn = view.iter().map(|line| console::measure_text_width(line)).collect();
        frame.extend(lines.iter().chain(&view).map(|line| format!("{line}\n")));
        drop(terminal.write_str(&frame));
    }

    fn view(&self, most: usize) -> Vec<String> {
        let spinner = SPINNER[(self.began.elapsed().as_millis() / FRAME.as_millis()) as usize % SPINNER.len()];
        let dim = |text: String| style(text).dim().for_stderr().to_string();
        let (rows, more) = self.progress.rows(most);
        let cells = rows.into_iter().map(|row| match row.elapsed {
            Some(elapsed) => {
                let name = format!("{} {}", style(spinner).cyan().for_stderr(), row.description);
                vec![name, dim(format!("{:>3} s", elapsed.as_secs())), row.text.replace('\t', " ")]
            }
            None => vec![dim(format!("· {}", row.description)), " ".repeat(5), dim(row.text)],
        });
        let mut lines = table(&cells.collect::<Vec<_>>());
        lines.extend((more > 0).then(|| dim(format!("  and {more} more"))));
        lines
    }
}
