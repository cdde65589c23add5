//! What an executor is given beside its spec.

use std::path::Path;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use serde::de::DeserializeOwned;
use shipway_policy::{Occasion, Permit};
use shipway_schema::{Blob, Deployment, Digest, Json, Op, Outputs, Phase, Presence, Record, Resolved};
use tokio::sync::OwnedSemaphorePermit;

use crate::session::Pass;
use crate::{CrashWatch, Difference, Error, Event, Result};

/// One op in one run.
pub struct Run<'a> {
    pass: &'a Pass<'a>,
    op: &'a Op,
    pub(crate) resolved: Resolved,
    pub(crate) executed: bool,
    slot: Mutex<Option<OwnedSemaphorePermit>>,
}

impl<'a> Run<'a> {
    pub(crate) fn new(pass: &'a Pass<'a>, op: &'a Op, resolved: Resolved, slot: Option<OwnedSemaphorePermit>) -> Self {
        Self { pass, op, resolved, executed: false, slot: Mutex::new(slot) }
    }

    pub fn op(&self) -> &Op {
        self.op
    }

    pub fn deployment(&self) -> &Deployment {
        &self.pass.session.state.deployment
    }

    /// The spec as JSON, resolved.
    pub fn spec(&self) -> &Json {
        &self.resolved.spec
    }

    /// False in a preview where some value of the spec is not known yet.
    pub fn is_certain(&self) -> bool {
        self.resolved.certain
    }

    /// Whether the user named this op's entry on the command line.
    pub fn is_named(&self) -> bool {
        self.pass.session.settings.named.contains(&self.op.id)
    }

    /// Whether the user passed `--refresh`.
    pub fn refreshes(&self) -> bool {
        self.pass.session.settings.refresh
    }

    /// Whether the deployment has nothing yet.
    pub fn is_first(&self) -> bool {
        self.pass.session.state.records.is_empty()
    }

    /// Whether the user passed `--adopt`.
    pub fn adopts(&self) -> bool {
        self.pass.session.settings.adopt
    }

    /// Leave to delete this op's data, if the user asked for that and nothing protects it.
    pub fn permit(&self) -> Result<Permit> {
        let (policy, op) = (&self.pass.session.settings.policy, &self.op.id);
        let occasion = if self.is_undeclared(op.as_str()) { Occasion::Removal } else { Occasion::Replacement };
        policy.permit(op, occasion).map_err(|_| {
            let entry = op.entry();
            if policy.protects(op) {
                let message = format!("{entry} is protected, so the data of {} stays", self.op.description);
                Error::refused(message).hint("leave it as it is, or deploy it without `protect: true` first")
            } else {
                let message = format!("{} holds data, so it stays", self.op.description);
                Error::refused(message).hint(format!(
                    "leave it as it is; --delete-data={entry} deletes its data, and all that is kept of that entry"
                ))
            }
        })
    }

    /// Whether [`Self::permit`] gives one.
    pub fn may_delete_data(&self) -> bool {
        self.permit().is_ok()
    }

    /// Whether `protect` makes data of what the op applies, now or as it was deployed.
    pub fn is_data_by_protection(&self) -> bool {
        let recorded = self.record().map(|record| &record.op);
        [self.op].into_iter().chain(recorded).any(|op| self.pass.session.settings.policy.counts_as_data(op))
    }

    /// Whether this run carries out `op` too.
    pub fn has_op(&self, op: &str) -> bool {
        self.pass.session.plan.ops.iter().any(|planned| planned.id.as_str() == op)
    }

    /// Whether this run leaves the op as it was deployed, and only makes sure that it works.
    pub fn is_held(&self) -> bool {
        self.pass.session.plan.held.contains(&self.op.id)
    }

    /// Whether `op` was deployed once, and the stack no longer has it.
    pub fn is_undeclared(&self, op: &str) -> bool {
        self.pass.session.plan.undeclared.contains(op)
    }

    /// In [`Executor::ready`](crate::Executor::ready): whether this run executed the op.
    pub fn was_executed(&self) -> bool {
        self.executed
    }

    /// Whether another op of the plan starts only once this one is ready.
    pub fn is_awaited(&self) -> bool {
        self.pass.is_awaited(self.op)
    }

    /// The op's record from before this run.
    pub fn record(&self) -> Option<&'a Record> {
        self.pass.session.state.records.get(&self.op.id).map(AsRef::as_ref)
    }

    /// How far the op had come before this run.
    pub fn phase(&self) -> Option<Phase> {
        self.record().map(Record::phase)
    }

    /// Whether an earlier run began the op, and did not record a success.
    pub fn is_unfinished(&self) -> bool {
        self.phase() == Some(Phase::Intended)
    }

    /// In [`Executor::ready`](crate::Executor::ready): whether a run has seen it ready as it is now.
    pub fn was_ready(&self) -> bool {
        !self.executed && self.phase() == Some(Phase::Ready)
    }

    /// The spec of the last success.
    pub fn recorded_spec<S: DeserializeOwned>(&self) -> Option<S> {
        S::deserialize(&self.record()?.applied.as_ref()?.spec).ok()
    }

    pub fn recorded_outputs(&self) -> Option<&'a Outputs> {
        Some(&self.record()?.applied.as_ref()?.outputs)
    }

    /// Whether the last success had this spec, and nothing was tried since.
    pub fn is_unchanged(&self) -> bool {
        let record = self.record().filter(|_| !self.is_unfinished());
        record.and_then(|record| record.applied.as_ref()).is_some_and(|applied| applied.spec == *self.spec())
    }

    /// Whether an earlier run began this very spec, and did not record a success.
    pub fn resumes(&self) -> bool {
        self.record().and_then(|record| record.attempt.as_ref()).is_some_and(|attempt| attempt.spec == *self.spec())
    }

    /// Whether the target should have what the last success made. If it does not, that is drift.
    pub fn was_deployed(&self) -> bool {
        self.record().is_some_and(|record| record.applied.is_some() && record.presence != Presence::Dormant)
    }

    /// How the spec differs from that of the last success.
    pub fn differences(&self) -> Vec<Difference> {
        let applied = self.record().and_then(|record| record.applied.as_ref());
        applied.map(|applied| Difference::between(&applied.spec, self.spec())).unwrap_or_default()
    }

    /// A digest that is safe to show although `bytes` hold a secret.
    pub fn digest(&self, bytes: impl AsRef<[u8]>) -> Digest {
        Digest::keyed(&self.pass.session.state.key, bytes)
    }

    /// The content of a file that the spec names.
    pub fn file(&self, digest: &Digest) -> Result<&'a Blob> {
        let found = self.pass.session.plan.files.get(digest).or_else(|| self.pass.session.state.files.get(digest));
        found.ok_or_else(|| {
            Error::failed(format!(
                "{} names the file {digest}, which is neither in the plan nor in the state",
                self.op.id
            ))
        })
    }

    /// The stack's folder.
    pub fn folder(&self) -> &Path {
        &self.pass.session.settings.folder
    }

    /// How long a wait may last.
    pub fn timeout(&self) -> Duration {
        self.op.timeout_ms.map_or(self.pass.session.settings.timeout, Duration::from_millis)
    }

    /// Lets another op work while this one only waits.
    pub fn release_slot(&self) {
        self.slot.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    /// Runs `work` unless the run is interrupted first.
    pub async fn interruptible<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.pass.session.settings.cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(Error::interrupted()))
    }

    /// Call it just before the first try at starting a service.
    pub fn crash_watch(&self) -> CrashWatch<'a> {
        CrashWatch::new(&self.pass.activity)
    }

    /// Masks `secret` in all that is shown from now on.
    pub fn keep_secret(&self, secret: &str) {
        self.pass.session.settings.redactor.add(secret);
    }

    /// Whether `text` holds a secret that this run knows.
    pub fn holds_secret(&self, text: &str) -> bool {
        self.pass.session.settings.redactor.finds_secret(text)
    }

    pub fn progress(&self, text: impl AsRef<str>) {
        self.pass.emit(Event::Progress { op: self.op.id.clone(), text: self.redact(text.as_ref()) });
    }

    pub fn log(&self, line: impl AsRef<str>) {
        self.pass.emit(Event::Log { op: self.op.id.clone(), line: self.redact(line.as_ref()) });
    }

    pub fn warn(&self, text: impl AsRef<str>, log: &[String]) {
        let log = log.iter().map(|line| self.redact(line)).collect();
        self.pass.emit(Event::Warning { op: self.op.id.clone(), text: self.redact(text.as_ref()), log });
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.pass.session.settings.redactor.redact(text)
    }
}
