//! Executes a plan's ops, then its removals, and records each in the journal.

mod removal;

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use dashmap::{DashMap, DashSet};
use futures::{StreamExt, stream};
use shipway_schema::{Action, Applied, Op, OpId, OpOrder, Phase, Record, Resolved, Retention, Stage, Update};
use tracing::Instrument;

use crate::preview::{intended, permitted, settled};
use crate::session::{Pass, drive, order_of};
use crate::{Error, ErrorKind, Event, Journal, Outcome, Planned, Previewed, Result, Run, Session};

/// How a run ended.
#[derive(Debug, Default)]
pub struct Report {
    pub errors: Vec<Error>,
    /// The descriptions of the entries that were not reached, or not finished.
    pub skipped: Vec<String>,
    pub interrupted: bool,
}

impl Report {
    pub fn succeeded(&self) -> bool {
        self.errors.is_empty() && !self.interrupted
    }

    fn add<T>(&mut self, ops: &[&Op], results: Vec<Option<Result<T>>>) {
        let mut results = results.into_iter();
        for op in ops {
            match [results.next().flatten(), results.next().flatten()] {
                [Some(Ok(_)), Some(Ok(_))] => continue,
                [Some(Err(error)), _] | [_, Some(Err(error))] if error.kind != ErrorKind::Interrupted => {
                    // A store that fails, fails every op in the same words.
                    if self.errors.last() != Some(&error) {
                        self.errors.push(error);
                    }
                    continue;
                }
                [Some(Err(_)), _] | [_, Some(Err(_))] => self.interrupted = true,
                _ => {}
            }
            self.skipped.extend(op.id.is_unit().then(|| op.description.clone()));
        }
    }
}

struct Scheduler<'a> {
    pass: Pass<'a>,
    journal: &'a Journal<'a>,
    /// Ops whose intent was stored before the run began, and which have not been reached.
    announced: DashSet<OpId>,
    /// When each op began, and whether it was executed.
    begun: DashMap<OpId, (Instant, bool)>,
    has_executed: AtomicBool,
}

impl<'a> Session<'a> {
    /// Carries out the plan that gave `previewed`. When an op fails, its dependants are skipped and nothing is removed.
    pub async fn execute(self, previewed: Previewed, journal: &'a Journal<'a>) -> Report {
        let scheduler = Scheduler {
            pass: Pass::new(self),
            journal,
            announced: DashSet::new(),
            begun: DashMap::new(),
            has_executed: AtomicBool::new(false),
        };
        let mut report = Report::default();
        if let Err(error) = scheduler.run(previewed.into_intents(), &mut report).await {
            report.errors.push(error);
        }
        for op in scheduler.announced {
            journal.record(
                self.state.records.get(&op).map_or(Update::Forget(op), |record| Update::Record(record.clone())),
            );
        }
        report.errors = report.errors.into_iter().map(|error| error.redacted(&self.settings.redactor)).collect();
        report
    }
}

impl Scheduler<'_> {
    async fn run(&self, intents: Vec<Record>, report: &mut Report) -> Result<()> {
        let Session { plan, sites, state, .. } = self.pass.session;
        let order = order_of(&plan.ops, sites, state)?;
        // One write for all of them keeps the store's latency off the path from one op to the next.
        for record in intents {
            self.announced.insert(record.op.id.clone());
            self.record(record);
        }
        self.journal.flush().await?;

        self.apply_all(&plan.ops.iter().collect::<Vec<_>>(), &order, false, report).await;
        if report.succeeded() {
            self.recheck_all(report).await;
        }
        if report.succeeded() && !plan.revivals.is_empty() {
            let revivals: Vec<_> = plan.revivals.iter().collect();
            self.apply_all(&revivals, &OpOrder::of_recorded(&revivals), true, report).await;
        }
        if report.succeeded() {
            self.remove_all(report).await;
        }
        Ok(())
    }

    fn record(&self, record: Record) {
        let Session { plan, .. } = self.pass.session;
        for (digest, blob) in record.op.files.iter().filter_map(|digest| plan.files.get_key_value(digest)) {
            if !self.journal.with_state(|state| state.files.contains_key(digest)) {
                self.journal.record(Update::File(digest.clone(), blob.clone()));
            }
        }
        self.journal.record(Update::Record(record.into()));
    }

    async fn apply_all(&self, ops: &[&Op], order: &OpOrder, are_recorded: bool, report: &mut Report) {
        let planned = ops.iter().enumerate().map(|(at, op)| Planned {
            op: op.id.clone(),
            description: op.description.clone(),
            waits_for: order.predecessors(at).into_iter().map(|earlier| ops[earlier].id.clone()).collect(),
        });
        self.pass.emit(Event::Planned(planned.collect()));
        let results = drive(&order.0, ops.len() * 2, async |node| {
            let (at, stage) = OpOrder::op(node);
            let op = ops[at];
            self.pass.activity.begin();
            let result = match stage {
                Stage::Applied => self.apply(op, are_recorded).instrument(span(op)).await,
                Stage::Ready => self.await_ready(op, are_recorded).instrument(span(op)).await,
            };
            self.pass.activity.end(result.is_ok());
            if stage == Stage::Ready || result.is_err() {
                self.finish(op, &result);
            }
            result
        });
        report.add(ops, results.await);
    }

    /// A run may take minutes, and what was ready at its start may have crashed, or been stopped, by its end.
    /// What it holds, it has not looked at yet.
    async fn recheck_all(&self, report: &mut Report) {
        let Session { plan, sites, state, .. } = self.pass.session;
        let recheck = async |op: &Op, held: Option<&Applied>| {
            self.pass.activity.begin();
            let check = async {
                let as_applied = |applied: &Applied| Ok(Resolved { spec: applied.spec.clone(), certain: true });
                let run = Run::new(&self.pass, op, held.map_or_else(|| self.resolve(op, false), as_applied)?, None);
                run.interruptible(sites.executor(op)?.recheck(&run)).await
            };
            let result = check.await;
            self.pass.activity.end(false);
            result.err().map(|error| {
                if held.is_some() { error.hint("this run leaves it alone; `shipway up` repairs it") } else { error }
            })
        };
        let planned = plan.ops.iter().filter(|_| self.has_executed.load(Ordering::Relaxed)).map(|op| (op, None));
        let held = plan.held.iter().filter_map(|op| state.records.get(op));
        let held = held.filter_map(|record| Some((&record.op, Some(record.applied.as_ref()?))));
        let checks: Vec<_> = planned.chain(held).map(|(op, held)| move || recheck(op, held)).collect();
        let failures: Vec<_> = stream::iter(checks).map(|check| check()).buffered(64).collect().await;
        for error in failures.into_iter().flatten() {
            if error.kind == ErrorKind::Interrupted {
                report.interrupted = true;
            } else if !report.errors.contains(&error) {
                report.errors.push(error);
            }
        }
    }

    fn finish<T>(&self, op: &Op, result: &Result<T>) {
        let Some((_, (began, executed))) = self.begun.remove(&op.id) else { return };
        let outcome = match (result, executed) {
            (Err(_), _) => Outcome::Failed,
            (Ok(_), true) => Outcome::Done,
            (Ok(_), false) => Outcome::Unchanged,
        };
        span(op).in_scope(|| tracing::debug!(?outcome, elapsed = ?began.elapsed(), "finished"));
        self.pass.emit(Event::Finished { op: op.id.clone(), outcome, elapsed: began.elapsed() });
    }

    fn resolve(&self, op: &Op, is_recorded: bool) -> Result<Resolved> {
        let resolved = match self.pass.session.state.records.get(&op.id).filter(|_| is_recorded) {
            Some(record) => self.pass.resolve_recorded(record),
            None => Resolved::new(&op.spec, &self.pass),
        };
        if resolved.certain {
            Ok(resolved)
        } else {
            Err(Error::failed(format!("{} needs a value that nothing gave", op.description)))
        }
    }

    /// Waits for a slot, unless the run is interrupted.
    async fn begin<'r>(&'r self, op: &'r Op, resolve: impl FnOnce() -> Result<Resolved>) -> Result<Run<'r>> {
        let slot = self.pass.slot().await;
        if self.pass.session.settings.cancel.is_cancelled() {
            return Err(Error::interrupted());
        }
        self.begun.insert(op.id.clone(), (Instant::now(), false));
        Ok(Run::new(&self.pass, op, resolve()?, slot))
    }

    fn start(&self, op: &Op, action: Action) {
        tracing::debug!(?action, "started");
        self.has_executed.store(true, Ordering::Relaxed);
        self.begun.entry(op.id.clone()).and_modify(|(_, executed)| *executed = true);
        self.pass.emit(Event::Started { op: op.id.clone(), action });
    }

    async fn apply(&self, op: &Op, is_recorded: bool) -> Result<()> {
        let run = self.begin(op, || self.resolve(op, is_recorded)).await?;
        let executor = self.pass.session.sites.executor(op)?;
        let (preview, retention) = (permitted(executor.preview(&run).await?, &run)?, executor.retention(&run)?);
        let was_announced = self.announced.remove(&op.id).is_some();
        let executes = preview.action != Action::None;
        let outputs = if executes {
            self.record(intended(&run, retention));
            if !was_announced {
                self.journal.flush().await?;
            }
            self.journal.confirm_lock().await?;
            self.start(op, preview.action);
            executor.execute(&run).await?
        } else {
            preview.outputs
        };

        let unready = executes || run.phase() != Some(Phase::Ready);
        let record = Record { unready, ..settled(&run, retention, outputs.clone()) };
        if executes || was_announced || run.record() != Some(&record) {
            self.record(record);
        }
        // What the target cannot tell a later run, such as a new password or that a job has run, is stored before its use.
        if executes && retention != Retention::Nothing {
            run.release_slot();
            self.journal.flush().await?;
        }
        self.pass.publish(&op.id, outputs, true);
        Ok(())
    }

    async fn await_ready(&self, op: &Op, is_recorded: bool) -> Result<()> {
        let mut run = Run::new(&self.pass, op, self.resolve(op, is_recorded)?, None);
        run.executed = self.begun.get(&op.id).is_some_and(|begun| begun.1);
        let ready = self.pass.session.sites.executor(op)?.ready(&run);
        // An op that has nothing to wait for is finished, interrupted or not.
        tokio::select! {
            biased;
            result = ready => result?,
            () = self.pass.session.settings.cancel.cancelled() => return Err(Error::interrupted()),
        }
        if !run.was_ready() {
            self.journal.record(Update::Ready(op.id.clone()));
        }
        Ok(())
    }
}

fn span(op: &Op) -> tracing::Span {
    tracing::info_span!("op", id = %op.id, r#type = %op.op_type)
}
