//! Follows a run's events: which ops work, which wait for what, and the lines that stay on the screen.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::time::{Duration, Instant};

use console::style;
use shipway_exec::{Event, Outcome};
use shipway_schema::{Action, OpId};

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
    let op = op.as_str();
    op.ends_with("/config") || op.ends_with("/address") || op.starts_with("outputs.") || op.contains("/secrets.")
}

impl Progress {
    pub fn new(is_plain: bool) -> Self {
        Self { is_plain, busy: HashSet::new(), order: Vec::new(), ops: HashMap::new() }
    }

    /// Takes in an event, and gives the text that it leaves on the screen.
    pub fn take(&mut self, event: Event) -> Option<String> {
        let id = match &event {
            Event::Printed { op, line } => return Some(format!("  {op} │ {}", plain(line))),
            Event::Planned(planned) => {
                self.order = planned.iter().map(|op| op.op.clone()).collect();
                let fresh = |op: &shipway_exec::Planned| OpProgress {
                    description: plain(&op.description).into_owned(),
                    waits_for: op.waits_for.clone(),
                    ..Default::default()
                };
                self.ops = planned.iter().map(|op| (op.op.clone(), fresh(op))).collect();
                return None;
            }
            Event::Started { op, .. }
            | Event::Progress { op, .. }
            | Event::Log { op, .. }
            | Event::Warning { op, .. }
            | Event::Finished { op, .. } => op.clone(),
        };
        let op = self.ops.get_mut(&id)?;
        let name = op.description.clone();
        match event {
            Event::Planned(_) | Event::Printed { .. } => None,
            Event::Started { action, .. } => {
                (op.started, op.action) = (Some(Instant::now()), Some(action));
                None
            }
            Event::Progress { text, .. } => {
                // Counters change all the time, but what is being done does not.
                let words = |text: &str| text.replace(|c: char| c.is_ascii_digit(), "");
                let text = plain(&text).into_owned();
                let is_due = words(&text) != words(&op.text) || op.told.is_none_or(|told| told.elapsed() > PLAIN_EVERY);
                op.started.get_or_insert_with(Instant::now);
                op.text = text;
                (self.is_plain && is_due).then(|| {
                    op.told = Some(Instant::now());
                    format!("  {name}: {}", op.text)
                })
            }
            Event::Log { line, .. } => {
                op.text = plain(&line).into_owned();
                self.is_plain.then(|| format!("  {name} │ {}", op.text))
            }
            Event::Warning { text, log, .. } => {
                let about = if text.contains(&format!("\"{}\"", name.rsplit(' ').next().unwrap_or_default())) {
                    String::new()
                } else {
                    format!("{name}: ")
                };
                Some(
                    format!(
                        "{} {about}{}\n{}",
                        style("warning:").yellow().bold().for_stderr(),
                        plain(&text),
                        quoted(&log)
                    )
                    .trim_end()
                    .to_owned(),
                )
            }
            Event::Finished { outcome, elapsed, .. } => {
                op.is_finished = true;
                let is_removal = matches!(op.action, Some(Action::Remove | Action::Destroy));
                let time = style(format!("({:.1} s)", elapsed.as_secs_f64())).dim().for_stderr();
                match outcome {
                    Outcome::Failed => Some(format!("{} {name} {time}", style("✗").red().for_stderr())),
                    Outcome::Done
                        if is_minor(&id)
                            || is_removal
                                && ["images.", "builds."].iter().any(|kind| id.as_str().starts_with(kind)) =>
                    {
                        None
                    }
                    Outcome::Done => Some(format!(
                        "{} {name}{} {time}",
                        style("✓").green().for_stderr(),
                        if is_removal { " removed" } else { "" }
                    )),
                    Outcome::Unchanged => None,
                }
            }
        }
    }

    /// At most `most` rows, those that work before those that wait, and how many more there are.
    pub fn rows(&self, most: usize) -> (Vec<Row>, usize) {
        let open = self
            .order
            .iter()
            .filter_map(|id| Some((id, self.ops.get(id)?)))
            .filter(|(id, op)| !op.is_finished && !is_minor(id));
        let (working, mut waiting): (Vec<_>, Vec<_>) = open.partition(|(_, op)| op.started.is_some());
        waiting.retain(|(id, op)| self.busy.contains(*id) && !op.waits_for.is_empty());
        let more = (working.len() + waiting.len()).saturating_sub(most);
        let row = |(_, op): (_, &OpProgress)| {
            let blockers: Vec<_> = self.blockers(op).into_iter().collect();
            let text = match op.started {
                None if blockers.is_empty() => "waiting".to_owned(),
                None => format!("waits for {}", list(&blockers)),
                Some(_) => op.text.clone(),
            };
            Row { description: op.description.clone(), text, elapsed: op.started.map(|started| started.elapsed()) }
        };
        (working.into_iter().chain(waiting).take(most).map(row).collect(), more)
    }

    /// What an op still waits for, looking through the minor ops.
    fn blockers(&self, op: &OpProgress) -> BTreeSet<&str> {
        let open =
            op.waits_for.iter().filter_map(|id| self.ops.get_key_value(id)).filter(|(_, earlier)| !earlier.is_finished);
        open.flat_map(
            |(id, earlier)| if is_minor(id) { self.blockers(earlier) } else { [earlier.description.as_str()].into() },
        )
        .collect()
    }
}
