//! Applies ops, waits until each is ready, and looks at them again at the end.

use futures::{StreamExt, stream};
use shipway_schema::{Action, Op, OpOrder, Resolved, Stage};
use shipway_state::{Phase, Record, Retention, Update};
use tracing::Instrument;

use super::report::Report;
use super::tracker::{Tracker, span};
use crate::pass::Published;
use crate::preview::permitted;
use crate::walk::drive;
use crate::{Error, Event, Planned, Result, recording};

const RECHECKS_AT_ONCE: usize = 64;

/// Where an op comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Source {
    Declared,
    /// It is revived from its record, and some of its values may be known only from there.
    Recorded,
}

pub(super) async fn apply_all(
    tracker: &Tracker<'_>,
    ops: &[&Op],
    order: &OpOrder,
    source: Source,
    report: &mut Report,
) {
    let planned = ops.iter().enumerate().map(|(at, op)| Planned {
        op: op.id.clone(),
        description: op.description.clone(),
        waits_for: order.predecessors(at).into_iter().map(|earlier| ops[earlier].id.clone()).collect(),
    });
    tracker.session.settings.emit(Event::Planned(planned.collect()));
    let results = drive(&order.0, ops.len() * 2, async |node| {
        let (at, stage) = OpOrder::op(node);
        let op = ops[at];
        tracker.pass.activity.begin();
        let result = match stage {
            Stage::Applied => apply(tracker, op, source).instrument(span(op)).await,
            Stage::Ready => await_ready(tracker, op, source).instrument(span(op)).await,
        };
        tracker.pass.activity.end(result.is_ok());
        if stage == Stage::Ready || result.is_err() {
            tracker.finish(op, &result);
        }
        result
    })
    .await;
    for (op, stages) in ops.iter().zip(results.chunks(2)) {
        report.add(op, stages);
    }
}

fn resolve(tracker: &Tracker<'_>, op: &Op, source: Source) -> Result<Resolved> {
    let resolved = match tracker.session.state.records.get(&op.id) {
        Some(record) if source == Source::Recorded => tracker.pass.resolve_recorded(record),
        _ => Resolved::new(&op.spec, &tracker.pass),
    };
    if !resolved.certain {
        return Err(Error::failed(format!("{} needs a value that nothing gave", op.description)));
    }
    Ok(resolved)
}

async fn apply(tracker: &Tracker<'_>, op: &Op, source: Source) -> Result<()> {
    let run = tracker.begin(op, || resolve(tracker, op, source)).await?;
    let executor = tracker.session.sites.executor(op)?;
    let preview = permitted(executor.preview(&run).await?, &run)?;
    let retention = executor.retention(&run)?;
    let was_announced = tracker.reach(op);
    let executes = preview.action != Action::None;
    let outputs = if executes {
        tracker.record(recording::intended(&run, retention));
        if !was_announced {
            tracker.journal.flush().await?;
        }
        tracker.start(op, preview.action).await?;
        executor.execute(&run).await?
    } else {
        preview.outputs
    };

    let unready = executes || run.phase() != Some(Phase::Ready);
    let record = Record { unready, ..recording::ready(&run, retention, outputs.clone()) };
    if executes || was_announced || run.record() != Some(&record) {
        tracker.record(record);
    }
    // What the target cannot tell a later run, such as a new password or that a job has run, is stored before its use.
    if executes && retention != Retention::Nothing {
        run.release_slot();
        tracker.journal.flush().await?;
    }
    tracker.pass.publish(&op.id, Published { outputs, is_complete: true });
    Ok(())
}

async fn await_ready(tracker: &Tracker<'_>, op: &Op, source: Source) -> Result<()> {
    let run = tracker.run(op, resolve(tracker, op, source)?).after_executing(tracker.was_executed(op));
    let ready = tracker.session.sites.executor(op)?.ready(&run);
    // An op that has nothing to wait for is finished, interrupted or not.
    tokio::select! {
        biased;
        result = ready => result?,
        () = tracker.session.settings.cancel.cancelled() => return Err(Error::interrupted()),
    }
    if !run.was_ready() {
        tracker.journal.record(Update::Ready(op.id.clone()));
    }
    Ok(())
}

/// A run may take minutes, and what was ready at its start may have crashed, or been stopped, by its end.
/// The ops that it holds, it has not looked at yet.
pub(super) async fn recheck_all(tracker: &Tracker<'_>, report: &mut Report) {
    let plan = tracker.session.plan;
    let declared = if tracker.has_executed_any() { &plan.ops[..] } else { &[] };
    let held = plan.held.iter().filter_map(|op| tracker.session.state.records.get(op));
    let held = held.filter(|record| record.applied.is_some()).map(|record| &record.op);
    let ops: Vec<_> = declared.iter().chain(held).collect();

    let results = stream::iter(0..ops.len()).map(|at| recheck(tracker, ops[at])).buffered(RECHECKS_AT_ONCE);
    for error in results.collect::<Vec<_>>().await.into_iter().filter_map(Result::err) {
        report.add_error(error);
    }
}

async fn recheck(tracker: &Tracker<'_>, op: &Op) -> Result<()> {
    let is_held = tracker.session.plan.held.contains(&op.id);
    let check = async {
        let applied = tracker.session.state.records.get(&op.id).and_then(|record| record.applied.as_ref());
        let resolved = match applied {
            Some(applied) if is_held => Resolved { spec: applied.spec.clone(), certain: true },
            _ => resolve(tracker, op, Source::Declared)?,
        };
        let run = tracker.run(op, resolved);
        run.interruptible(tracker.session.sites.executor(op)?.recheck(&run)).await
    };
    tracker.pass.activity.begin();
    let result = check.await;
    tracker.pass.activity.end(false);
    result
        .map_err(|error| if is_held { error.hint("this run leaves it alone; `shipway up` repairs it") } else { error })
}
