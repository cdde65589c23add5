//! Follows the ops of one execution: it gives each its slot, tells of its start and end, and stores its records.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

use dashmap::{DashMap, DashSet};
use shipway_schema::{Action, Op, OpId, Resolved};
use shipway_state::{Record, Update};

use crate::pass::Pass;
use crate::{Error, Event, Journal, Outcome, Result, Run, Session};

struct Begun {
    at: Instant,
    was_executed: bool,
}

pub(super) struct Tracker<'a> {
    pub session: Session<'a>,
    pub pass: Pass<'a>,
    pub journal: &'a Journal<'a>,
    /// Ops whose intent was stored before the run began, and which have not been reached.
    announced: DashSet<OpId>,
    begun: DashMap<OpId, Begun>,
    has_executed: AtomicBool,
}

impl<'a> Tracker<'a> {
    pub fn new(session: Session<'a>, journal: &'a Journal<'a>) -> Self {
        Self {
            session,
            pass: session.pass(),
            journal,
            announced: DashSet::new(),
            begun: DashMap::new(),
            has_executed: AtomicBool::new(false),
        }
    }

    /// One write for all intents keeps the store's latency off the path from one op to the next.
    pub async fn announce(&self, intents: Vec<Record>) -> Result<()> {
        for record in intents {
            self.announced.insert(record.op.id.clone());
            self.record(record);
        }
        self.journal.flush().await
    }

    /// Notes that the op is reached. Gives whether its intent is stored already.
    pub fn reach(&self, op: &Op) -> bool {
        self.announced.remove(&op.id).is_some()
    }

    /// Gives each op that was never reached its earlier record back.
    pub fn withdraw_intents(self) {
        for op in self.announced {
            let earlier = self.session.state.records.get(&op).cloned();
            self.journal.record(earlier.map_or(Update::Forget(op), Update::Record));
        }
    }

    /// Records an op together with the files that it names.
    pub fn record(&self, record: Record) {
        for (digest, blob) in record.op.files.iter().filter_map(|digest| self.session.plan.files.get_key_value(digest))
        {
            if !self.journal.with_state(|state| state.files.contains_key(digest)) {
                self.journal.record(Update::File(digest.clone(), blob.clone()));
            }
        }
        self.journal.record(Update::Record(record.into()));
    }

    pub fn run<'r>(&'r self, op: &'r Op, resolved: Resolved) -> Run<'r> {
        Run::new(&self.pass, self.session.sites.inside(), op, resolved)
    }

    /// Waits for a slot, unless the run is interrupted.
    pub async fn begin<'r>(&'r self, op: &'r Op, resolve: impl FnOnce() -> Result<Resolved>) -> Result<Run<'r>> {
        let slot = self.pass.slot().await;
        if self.session.settings.cancel.is_cancelled() {
            return Err(Error::interrupted());
        }
        self.begun.insert(op.id.clone(), Begun { at: Instant::now(), was_executed: false });
        Ok(self.run(op, resolve()?).in_slot(slot))
    }

    /// Call it just before the op alters the target. It fails if this run has lost the lock.
    pub async fn start(&self, op: &Op, action: Action) -> Result<()> {
        self.journal.confirm_lock().await?;
        tracing::debug!(?action, "started");
        self.has_executed.store(true, Ordering::Relaxed);
        self.begun.entry(op.id.clone()).and_modify(|begun| begun.was_executed = true);
        self.session.settings.emit(Event::Started { op: op.id.clone(), action });
        Ok(())
    }

    pub fn finish<T>(&self, op: &Op, result: &Result<T>) {
        let Some((_, begun)) = self.begun.remove(&op.id) else { return };
        let outcome = match result {
            Err(_) => Outcome::Failed,
            Ok(_) if begun.was_executed => Outcome::Done,
            Ok(_) => Outcome::Unchanged,
        };
        let elapsed = begun.at.elapsed();
        span(op).in_scope(|| tracing::debug!(?outcome, ?elapsed, "finished"));
        self.session.settings.emit(Event::Finished { op: op.id.clone(), outcome, elapsed });
    }

    pub fn was_executed(&self, op: &Op) -> bool {
        self.begun.get(&op.id).is_some_and(|begun| begun.was_executed)
    }

    pub fn has_executed_any(&self) -> bool {
        self.has_executed.load(Ordering::Relaxed)
    }
}

pub(super) fn span(op: &Op) -> tracing::Span {
    tracing::info_span!("op", id = %op.id, r#type = %op.op_type)
}
