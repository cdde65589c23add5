//! `up --timings`: the chain of ops that decided how long a run took.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use shipway_exec::{Event, Planned, Settings};
use shipway_schema::OpId;

use crate::terminal::{plain, table};

/// An op that took less is left out, unless it is the last.
const NOTABLE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub(crate) struct Timings {
    planned: HashMap<OpId, Planned>,
    spans: HashMap<OpId, Span>,
}

#[derive(Clone, Copy)]
struct Span {
    began: Instant,
    ended: Instant,
}

impl Timings {
    /// Runs `work`, and takes note of its events on their way.
    pub async fn record<T>(&mut self, settings: &Settings, work: impl AsyncFnOnce(&Settings) -> T) -> T {
        let (sender, mut events) = tokio::sync::mpsc::unbounded_channel();
        let running = async { work(&Settings { events: Some(sender), ..settings.clone() }).await };
        let passing = async {
            while let Some(event) = events.recv().await {
                self.take(&event, Instant::now());
                settings.emit(event);
            }
        };
        tokio::join!(running, passing).0
    }

    fn take(&mut self, event: &Event, now: Instant) {
        match event {
            Event::Planned(ops) => self.planned.extend(ops.iter().map(|op| (op.op.clone(), op.clone()))),
            Event::Finished { op, elapsed, .. } => {
                self.spans.insert(op.clone(), Span { began: now.checked_sub(*elapsed).unwrap_or(now), ended: now });
            }
            _ => {}
        }
    }

    /// From the op that ended last, back through the predecessor that let each begin.
    fn critical_path(&self) -> Vec<&OpId> {
        let last = self.spans.iter().max_by_key(|(op, span)| (span.ended, *op)).map(|(op, _)| op);
        let mut path: Vec<_> =
            std::iter::successors(last, |op| self.last_awaited_by(op)).take(self.spans.len()).collect();
        path.reverse();
        path
    }

    fn last_awaited_by(&self, op: &OpId) -> Option<&OpId> {
        let began = self.spans[op].began;
        // One that ended after this one began was waited for only until it was applied.
        let released = |earlier: &Span| if earlier.ended <= began + NOTABLE { earlier.ended } else { earlier.began };
        let earlier = self.planned.get(op)?.waits_for.iter().filter_map(|earlier| self.spans.get_key_value(earlier));
        earlier.max_by_key(|(_, span)| released(span)).map(|(op, _)| op)
    }

    pub fn lines(&self, began: Instant, ended: Instant) -> Vec<String> {
        let seconds = |from, to: Instant| format!("{:6.2} s", to.saturating_duration_since(from).as_secs_f64());
        let row = |span: Span, what: &str, why: String| {
            vec![seconds(began, span.began), seconds(span.began, span.ended), plain(what).into_owned(), why]
        };
        let first_op = self.spans.values().map(|span| span.began).min().unwrap_or(ended);
        let mut rows = vec![
            ["  starts", "   takes", "critical path", ""].map(str::to_owned).to_vec(),
            row(Span { began, ended: first_op }, "read, observe, plan and lock", String::new()),
        ];
        let path = self.critical_path();
        let mut why = String::new();
        for op in &path {
            let span = self.spans[*op];
            let what = self.planned.get(*op).map_or(op.as_str(), |planned| &planned.description);
            if span.ended - span.began >= NOTABLE || path.last() == Some(op) {
                rows.push(row(span, what, why));
                why = format!("waited for {}", plain(what));
            }
        }
        if let Some(last) = path.last() {
            rows.push(row(Span { began: self.spans[*last].ended, ended }, "record and unlock", String::new()));
        }
        table(&rows)
    }
}

#[cfg(test)]
mod tests {
    use shipway_exec::Outcome;

    use super::*;

    #[test]
    fn path_goes_through_the_predecessor_that_ended_last() {
        let began = Instant::now();
        let mut timings = Timings::default();
        let at = |second| began + Duration::from_secs(second);
        for (op, waits_for, from, to) in
            [("quick", &[][..], 1, 2), ("slow", &[], 1, 5), ("aside", &[], 1, 6), ("web", &["quick", "slow"], 5, 8)]
        {
            let planned = Planned {
                op: op.into(),
                description: op.into(),
                waits_for: waits_for.iter().map(|op| (*op).into()).collect(),
            };
            timings.take(&Event::Planned(vec![planned]), began);
            timings
                .take(&Event::Finished { op: op.into(), outcome: Outcome::Done, elapsed: at(to) - at(from) }, at(to));
        }
        let lines: Vec<_> = timings
            .lines(began, at(9))
            .iter()
            .map(|line| line.split_whitespace().collect::<Vec<_>>().join(" "))
            .collect();
        assert_eq!(
            lines[1..],
            [
                "0.00 s 1.00 s read, observe, plan and lock",
                "1.00 s 4.00 s slow",
                "5.00 s 3.00 s web waited for slow",
                "8.00 s 1.00 s record and unlock"
            ]
        );
    }
}
