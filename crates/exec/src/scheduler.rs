//! Executes a plan's ops, then its removals, and records each in the journal.

mod apply;
mod removal;
mod report;
mod tracker;

use shipway_schema::OpOrder;
use shipway_state::Record;

pub use self::report::Report;
use self::tracker::Tracker;
use crate::{Journal, Previewed, Result, Session};

/// Carries out the plan that gave `previewed`. When an op fails, its dependants are skipped and nothing is removed.
pub async fn execute<'a>(session: Session<'a>, previewed: Previewed, journal: &'a Journal<'a>) -> Report {
    let tracker = Tracker::new(session, journal);
    let mut report = Report::default();
    if let Err(error) = run_stages(&tracker, previewed.into_intents(), &mut report).await {
        report.errors.push(error);
    }
    tracker.withdraw_intents();
    report.errors = report.errors.into_iter().map(|error| error.redacted(&session.settings.redactor)).collect();
    report
}

async fn run_stages(tracker: &Tracker<'_>, intents: Vec<Record>, report: &mut Report) -> Result<()> {
    let plan = tracker.session.plan;
    let order = tracker.session.order()?;
    tracker.announce(intents).await?;

    let declared: Vec<_> = plan.ops.iter().collect();
    apply::apply_all(tracker, &declared, &order, apply::Source::Declared, report).await;
    if report.succeeded() {
        apply::recheck_all(tracker, report).await;
    }
    if report.succeeded() && !plan.revivals.is_empty() {
        let revivals: Vec<_> = plan.revivals.iter().collect();
        apply::apply_all(tracker, &revivals, &OpOrder::of_recorded(&revivals), apply::Source::Recorded, report).await;
    }
    if report.succeeded() {
        removal::remove_all(tracker, report).await;
    }
    Ok(())
}
