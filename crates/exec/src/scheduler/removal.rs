//! Carries out a plan's removals, in the reverse of the order in which their ops were deployed.

use std::collections::HashMap;

use shipway_policy::Holding;
use shipway_schema::{Action, Disposal, Json, Kind, Op, OpId, OpOrder, Resolved, Stage};
use shipway_state::{Presence, Record, Retention, Update};
use tracing::Instrument;

use super::report::Report;
use super::tracker::{Tracker, span};
use crate::walk::drive;
use crate::{Event, Planned, Result, Run};

/// What is left to do with a record once its removal has succeeded.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Remainder {
    Nothing,
    /// It is all that is left of its op.
    Record,
}

pub(super) async fn remove_all(tracker: &Tracker<'_>, report: &mut Report) {
    let session = tracker.session;
    let disposals: HashMap<_, _> =
        session.plan.removals.iter().map(|removal| (&removal.op, removal.disposal)).collect();
    // Records that stay are in the order too, since what waited through one of them still goes first.
    let records: Vec<_> = session.state.all().collect();
    let ops: Vec<_> = records.iter().map(|record| &record.op).collect();
    let removed = ops.iter().filter(|op| disposals.contains_key(&op.id));
    let planned =
        removed.map(|op| Planned { op: op.id.clone(), description: op.description.clone(), waits_for: Vec::new() });
    session.settings.emit(Event::Planned(planned.collect()));

    let order = OpOrder::of_recorded(&ops).0.reversed();
    let results = drive(&order, ops.len() * 2, async |node| {
        let (at, stage) = OpOrder::op(node);
        // In reverse, this stage is the op's last, so it also follows what came after the op was merely applied.
        let (Stage::Applied, Some(&disposal)) = (stage, disposals.get(&ops[at].id)) else {
            return Ok(Remainder::Nothing);
        };
        let result = remove(tracker, records[at], disposal).instrument(span(ops[at])).await;
        tracker.finish(ops[at], &result);
        result
    })
    .await;

    let mut spent = Vec::new();
    for (record, stages) in records.iter().zip(results.chunks(2)) {
        if disposals.contains_key(&record.op.id) {
            report.add(&record.op, stages);
        }
        if stages.iter().any(|stage| matches!(stage, Some(Ok(Remainder::Record)))) {
            spent.push(*record);
        }
    }
    drop_records(tracker, &spent, &disposals, report);
}

/// Data that could not be deleted still needs its passwords, and the memory of the jobs that have worked on it.
fn drop_records(tracker: &Tracker<'_>, spent: &[&Record], disposals: &HashMap<&OpId, Disposal>, report: &Report) {
    let session = tracker.session;
    let was_to_be_destroyed = |record: &Record| {
        let disposal = disposals.get(&record.op.id);
        matches!(disposal, Some(Disposal::Delete | Disposal::Forget)) && session.settings.policy.has_data(record)
    };
    let may_have_left_data = !report.succeeded() && session.state.all().any(was_to_be_destroyed);
    for record in spent {
        if !may_have_left_data {
            tracker.journal.record(Update::Forget(record.op.id.clone()));
        } else if record.retention != Retention::Data && disposals[&record.op.id] == Disposal::Delete {
            set_presence(tracker, record, Presence::Dormant);
        }
    }
}

/// The record as this run has left it so far.
fn current(tracker: &Tracker<'_>, record: &Record) -> Record {
    let current = tracker.journal.with_state(|state| state.records.get(&record.op.id).cloned());
    Record::clone(current.as_deref().unwrap_or(record))
}

fn set_presence(tracker: &Tracker<'_>, record: &Record, presence: Presence) {
    tracker.record(Record { presence, ..current(tracker, record) });
}

/// Stores what only the target knows of an op, before that is removed.
async fn complete_record(tracker: &Tracker<'_>, record: &Record, disposal: Disposal, run: &Run<'_>) -> Result<()> {
    let session = tracker.session;
    let before = current(tracker, record);
    let mut completed = before.clone();
    if disposal == Disposal::Retire && run.resumes() && session.sites.executor(&record.op)?.has_succeeded(run).await? {
        completed.applied = completed.attempt.take().or(completed.applied);
    }
    if let Some(Holding::Beside { traces, .. }) = session.settings.policy.holding(&record.op)
        && let Some(applied) = &mut completed.applied
    {
        applied.outputs.extend(traces);
    }
    if completed != before {
        tracker.record(completed);
        tracker.journal.flush().await?;
    }
    Ok(())
}

async fn remove(tracker: &Tracker<'_>, record: &Record, disposal: Disposal) -> Result<Remainder> {
    let op = &record.op;
    let run = tracker.begin(op, || Ok(tracker.pass.resolve_recorded(record))).await?;
    let destroys = disposal == Disposal::Delete && tracker.session.settings.policy.has_data(record);
    let destroys_in_target = destroys && !op.is_only_a_record();
    if destroys {
        run.permit()?;
    }
    complete_record(tracker, record, disposal, &run).await?;
    if destroys_in_target {
        // From here on it may be gone, so a later deploy must make sure of it.
        tracker.record(Record { attempt: record.latest().cloned(), ..current(tracker, record) });
        tracker.journal.flush().await?;
    }
    if matches!(disposal, Disposal::Delete | Disposal::Retire) {
        tracker.start(op, if destroys { Action::Destroy } else { Action::Remove }).await?;
        delete(tracker, record, &run).await?;
    }
    match disposal {
        Disposal::Delete if destroys_in_target && record.retention == Retention::Data => {
            tracker.journal.record(Update::Forget(op.id.clone()));
        }
        Disposal::Delete | Disposal::Forget => return Ok(Remainder::Record),
        Disposal::Retire => set_presence(tracker, record, Presence::Dormant),
        Disposal::Keep if current(tracker, record).is_live() => set_presence(tracker, record, Presence::Kept),
        Disposal::Keep => {}
    }
    Ok(Remainder::Nothing)
}

async fn delete(tracker: &Tracker<'_>, record: &Record, run: &Run<'_>) -> Result<()> {
    let op = &record.op;
    let executor = tracker.session.sites.executor(op)?;
    // The planner's own ops find all that they have made by their ID.
    if op.id.own_kind() != Some(Kind::Ops) {
        return executor.delete(run).await;
    }

    // An entry of `ops` may name another thing in each spec, so a failed change leaves two. What was wrong with the
    // failed spec may fail its deletion too, and the applied one must go all the same.
    let mut specs = vec![run.spec()];
    specs.extend(
        record
            .applied
            .iter()
            .map(|applied| &applied.spec)
            .filter(|spec| *spec != run.spec() && record.attempt.is_some()),
    );
    let mut first_error = None;
    for spec in specs {
        if is_carried_on(tracker, op, spec) {
            continue;
        }
        let run = tracker.run(op, Resolved { spec: spec.clone(), certain: run.is_certain() });
        if let Err(error) = executor.delete(&run).await {
            first_error.get_or_insert(error);
        }
    }
    match first_error {
        Some(error) if error.hint.is_none() && !error.is_interruption() => {
            Err(error.hint(format!("to leave what it has made, run `shipway forget {}`", op.id.entry())))
        }
        Some(error) => Err(error),
        None => Ok(()),
    }
}

/// Whether an op that is new in this run has this very spec, as after a rename. The thing is then that op's.
fn is_carried_on(tracker: &Tracker<'_>, leaving: &Op, spec: &Json) -> bool {
    let is_new = |op: &Op| tracker.session.state.records.get(&op.id).is_none_or(|record| record.applied.is_none());
    let mut alike = tracker.session.plan.ops.iter().filter(|op| op.op_type == leaving.op_type && is_new(op));
    tracker.journal.with_state(|state| {
        alike.any(|op| {
            state
                .records
                .get(&op.id)
                .and_then(|record| record.applied.as_ref())
                .is_some_and(|applied| applied.spec == *spec)
        })
    })
}
