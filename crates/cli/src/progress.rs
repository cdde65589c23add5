//! Follows a run's events: which ops work, which wait for what, and the lines that stay on the screen.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use console::style;
use shipway_exec::{Event, Outcome, Planned};
use shipway_schema::{Action, Aspect, Kind, OpId, Section};

use crate::diagnostics::{list, quoted};
use crate::terminal::plain;

/// Without a terminal, progress that keeps changing is told no more often than this.
const PLAIN_EVERY: Duration = Duration::from_secs(2);

pub(crate) struct Progress {
    /// Whether there is no live view, so that starts, progress and logs must be lines too.
    is_plain: bool,
    /// The ops that the plan said would have work.
    pub busy: HashSet<OpId>,
    order: Vec<OpId>,
    ops: HashMap<OpId, OpProgress>,
}

#[derive(Default)]
struct OpProgress {
    description: String,
    waits_for: Vec<OpId>,
    started: Option<Instant>,
    action: Option<Action>,
    text: String,
    told: Option<Instant>,
    is_finished: bool,
}

/// One line of the live view.
pub(crate) struct Row {
    pub description: String,
    pub text: String,
    /// None while it waits.
    pub elapsed: Option<Duration>,
}

/// Bookkeeping that takes no time, and would crowd out what does.
fn is_minor(op: &OpId) -> bool {
    let is_providers_secret = op.own_kind() == Some(Kind::Secrets) && !op.is_entry();
    matches!(op.aspect(), Some(Aspect::Config | Aspect::Address))
        || op.section() == Section::Outputs
        || is_providers_secret
}

impl OpProgress {
    fn planned(op: &Planned) -> Self {
        Self { description: plain(&op.description).into_owned(), waits_for: op.waits_for.clone(), ..Self::default() }
    }

    /// Takes in what it is doing, and gives whether that is worth a line of its own.
    fn advance(&mut self, text: &str) -> bool {
        // Counters change all the time, but what is being done does not.
        let words = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
        let text = plain(text).into_owned();
        let is_due = words(&text) != words(&self.text) || self.told.is_none_or(|told| told.elapsed() > PLAIN_EVERY);
        self.started.get_or_insert_with(Instant::now);
        self.text = text;
        if is_due {
            self.told = Some(Instant::now());
        }
        is_due
    }

    fn warning(&self, text: &str, names_op: bool, log: &[String]) -> String {
        let about = if names_op { String::new() } else { format!("{}: ", self.description) };
        let heading = style("warning:").yellow().bold().for_stderr();
        format!("{heading} {about}{}\n{}", plain(text), quoted(log)).trim_end().to_owned()
    }

    fn ending(&self, id: &OpId, outcome: Outcome, elapsed: Duration) -> Option<String> {
        let name = &self.description;
        let time = style(format!("({:.1} s)", elapsed.as_secs_f64())).dim().for_stderr();
        let tick = style("✓").green().for_stderr();
        let is_removal = matches!(self.action, Some(Action::Remove | Action::Destroy));
        match outcome {
            Outcome::Failed => Some(format!("{} {name} {time}", style("✗").red().for_stderr())),
            Outcome::Unchanged => None,
            Outcome::Done if is_minor(id) || is_removal && id.is_of_an_image() => None,
            Outcome::Done if is_removal => Some(format!("{tick} {name} removed {time}")),
            Outcome::Done => Some(format!("{tick} {name} {time}")),
        }
    }
}

impl Progress {
    pub fn new(is_plain: bool) -> Self {
        Self { is_plain, busy: HashSet::new(), order: Vec::new(), ops: HashMap::new() }
    }

    /// Takes in an event, and gives the text that it leaves on the screen.
    pub fn take(&mut self, event: Event) -> Option<String> {
        match event {
            Event::Printed { op, line } => Some(format!("  {op} │ {}", plain(&line))),
            Event::Planned(planned) => {
                self.order = planned.iter().map(|op| op.op.clone()).collect();
                self.ops = planned.iter().map(|op| (op.op.clone(), OpProgress::planned(op))).collect();
                None
            }
            Event::Started { op, action } => {
                let op = self.ops.get_mut(&op)?;
                op.started = Some(Instant::now());
                op.action = Some(action);
                None
            }
            Event::Progress { op, text } => {
                let op = self.ops.get_mut(&op)?;
                let is_due = op.advance(&text);
                (self.is_plain && is_due).then(|| format!("  {}: {}", op.description, op.text))
            }
            Event::Log { op, line } => {
                let op = self.ops.get_mut(&op)?;
                op.text = plain(&line).into_owned();
                self.is_plain.then(|| format!("  {} │ {}", op.description, op.text))
            }
            Event::Warning { op, text, names_op, log } => Some(self.ops.get(&op)?.warning(&text, names_op, &log)),
            Event::Finished { op: id, outcome, elapsed } => {
                let op = self.ops.get_mut(&id)?;
                op.is_finished = true;
                op.ending(&id, outcome, elapsed)
            }
        }
    }

    /// At most `most` rows, those that work before those that wait, and how many more there are.
    pub fn rows(&self, most: usize) -> (Vec<Row>, usize) {
        let mut working = Vec::new();
        let mut waiting = Vec::new();
        for (id, op) in self.order.iter().filter_map(|id| self.ops.get_key_value(id)) {
            if op.is_finished || is_minor(id) {
                continue;
            }
            if op.started.is_some() {
                working.push(op);
            } else if self.busy.contains(id) && !op.waits_for.is_empty() {
                waiting.push(op);
            }
        }
        let more = (working.len() + waiting.len()).saturating_sub(most);
        (working.into_iter().chain(waiting).take(most).map(|op| self.row(op)).collect(), more)
    }

    fn row(&self, op: &OpProgress) -> Row {
        let text = if op.started.is_some() {
            op.text.clone()
        } else {
            let blockers = Vec::from_iter(self.blockers(op));
            if blockers.is_empty() { "waiting".to_owned() } else { format!("waits for {}", list(&blockers)) }
        };
        Row { description: op.description.clone(), text, elapsed: op.started.map(|started| started.elapsed()) }
    }

    /// What an op still waits for, looking through the minor ops.
    fn blockers(&self, op: &OpProgress) -> BTreeSet<&str> {
        let mut blockers = BTreeSet::new();
        for (id, earlier) in op.waits_for.iter().filter_map(|id| self.ops.get_key_value(id)) {
            if earlier.is_finished {
                continue;
            }
            if is_minor(id) {
                blockers.extend(self.blockers(earlier));
            } else {
                blockers.insert(earlier.description.as_str());
            }
        }
        blockers
    }
}
