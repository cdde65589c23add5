//! Carries out a plan's removals, in the reverse of the order in which their ops were deployed.

use std::collections::HashMap;

use shipway_policy::Holding;
use shipway_schema::{Action, Disposal, OpOrder, Presence, Record, Retention, Stage, Update};
use tracing::Instrument;

use super::{Report, Scheduler, span};
use crate::session::drive;
use crate::{Event, Planned, Result, Run, Session};

/// What is left to do with a record once its removal has succeeded.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Remainder {
    Nothing,
    /// It is all that is left of its op.
    Record,
}

impl Scheduler<'_> {
    pub(super) async fn remove_all(&self, report: &mut Report) {
        let Session { plan, state, settings, .. } = self.pass.session;
        let disposals: HashMap<_, _> = plan.removals.iter().map(|removal| (&removal.op, removal.disposal)).collect();
        // Records that stay are in the order too, since what waited through one of them still goes first.
        let records: Vec<_> = state.records.values().collect();
        let ops: Vec<_> = records.iter().map(|record| &record.op).collect();
        let removed = || ops.iter().filter(|op| disposals.contains_key(&op.id));
        let planned = removed().map(|op| Planned {
            op: op.id.clone(),
            description: op.description.clone(),
            waits_for: Vec::new(),
        });
        self.pass.emit(Event::Planned(planned.collect()));

        let order = OpOrder::of_recorded(&ops).0.reversed();
        let results = drive(&order, ops.len() * 2, async |node| {
            let (at, stage) = OpOrder::op(node);
            // In reverse, this node is the op's last, so it also follows what came after the op was merely applied.
            let Some(&disposal) = disposals.get(&ops[at].id).filter(|_| stage == Stage::Applied) else {
                return Ok(Remainder::Nothing);
            };
            let result = self.remove(records[at], disposal).instrument(span(ops[at])).await;
            self.finish(ops[at], &result);
            result
        })
        .await;
        let is_spent = |at: &usize| matches!(results[OpOrder::node(*at, Stage::Applied)], Some(Ok(Remainder::Record)));
        let spent: Vec<_> = (0..records.len()).filter(is_spent).map(|at| records[at]).collect();
        let results = results.into_iter().enumerate().filter(|(node, _)| disposals.contains_key(&ops[node / 2].id));
        report.add(&removed().copied().collect::<Vec<_>>(), results.map(|(_, result)| result).collect());

        // Data that could not be deleted still needs its passwords, and the memory of the jobs that have worked on it.
        let is_destroyed = |record: &Record| {
            let disposal = disposals.get(&record.op.id);
            matches!(disposal, Some(Disposal::Delete | Disposal::Forget)) && settings.policy.has_data(record)
        };
        let may_have_left_data = !report.succeeded() && records.iter().any(|record| is_destroyed(record));
        for record in spent {
            if !may_have_left_data {
                self.journal.record(Update::Forget(record.op.id.clone()));
            } else if record.retention != Retention::Data && disposals[&record.op.id] == Disposal::Delete {
                self.record(Record { presence: Presence::Dormant, ..self.current(record) });
            }
        }
    }

    /// The record as this run has left it so far.
    fn current(&self, record: &Record) -> Record {
        let current = self.journal.with_state(|state| state.records.get(&record.op.id).cloned());
        Record::clone(current.as_deref().unwrap_or(record))
    }

    /// Stores what only the target knows of an op, before that is removed.
    async fn complete_record(&self, record: &Record, disposal: Disposal, run: &Run<'_>) -> Result<()> {
        let (Session { sites, settings, .. }, mut completed) = (self.pass.session, self.current(record));
        let before = completed.clone();
        if disposal == Disposal::Retire && run.resumes() && sites.executor(&record.op)?.has_succeeded(run).await? {
            completed.applied = completed.attempt.take().or(completed.applied);
        }
        if let Some(Holding::Beside { traces, .. }) = settings.policy.holding(&record.op) {
            completed.applied.iter_mut().for_each(|applied| applied.outputs.extend(traces.clone()));
        }
        if completed != before {
            self.record(completed);
            self.journal.flush().await?;
        }
        Ok(())
    }

    async fn remove(&self, record: &Record, disposal: Disposal) -> Result<Remainder> {
        let op = &record.op;
        let run = self.begin(op, || Ok(self.pass.resolve_recorded(record))).await?;
        let destroys = disposal == Disposal::Delete && self.pass.session.settings.policy.has_data(record);
        let destroys_in_target = destroys && !op.is_only_a_record();
        if destroys {
            run.permit()?;
        }
        self.complete_record(record, disposal, &run).await?;
        if destroys_in_target {
            // From here on it may be gone, so a later deploy must make sure of it.
            self.record(Record { attempt: record.latest().cloned(), ..self.current(record) });
            self.journal.flush().await?;
        }
        if matches!(disposal, Disposal::Delete | Disposal::Retire) {
            self.journal.confirm_lock().await?;
            self.start(op, if destroys { Action::Destroy } else { Action::Remove });
            self.pass.session.sites.executor(op)?.delete(&run).await?;
        }
        match disposal {
            Disposal::Delete if destroys_in_target && record.retention == Retention::Data => {
                self.journal.record(Update::Forget(op.id.clone()));
            }
            Disposal::Delete | Disposal::Forget => return Ok(Remainder::Record),
            Disposal::Retire => self.record(Record { presence: Presence::Dormant, ..self.current(record) }),
            Disposal::Keep if self.current(record).presence != Presence::Live => {}
            Disposal::Keep => self.record(Record { presence: Presence::Kept, ..self.current(record) }),
        }
        Ok(Remainder::Nothing)
    }
}
