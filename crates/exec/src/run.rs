//! What an executor is given beside its spec.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use shipway_policy::{Occasion, Permit};
use shipway_schema::{Blob, Deployment, Digest, Disposal, Json, Kind, Name, Op, OpId, Outputs, Resolved, Text};
use shipway_state::{Phase, Presence, Record};
use tokio::sync::OwnedSemaphorePermit;

use crate::pass::Pass;
use crate::{
    CrashWatch, Difference, Done, Ended, Error, Event, ImageSource, OneOff, OneOffCall, Place, RESULT_LIMIT, Reason,
    Result, Tunnel,
};

/// What [`Run::folder`] gives where there is none. No path below a device can exist, so nothing is read or deleted by it.
const NO_FOLDER: &str = "/dev/null/no-stack-folder";
/// A shorter password, such as `postgres`, is as likely to be an ordinary word of a command.
const SHORTEST_SURE_SECRET: usize = 12;

/// A target's way into one deployment. Executors reach it through their [`Run`].
#[async_trait]
pub trait Inside: Send + Sync {
    fn place(&self) -> Place;

    /// Runs a container in the deployment's network. It is gone afterwards, whatever happened.
    async fn one_off(&self, call: &OneOffCall<'_>, run: &Run<'_>) -> Result<Ended>;

    /// Connects to a TCP port of one of a service's replicas.
    async fn tunnel(&self, service: &str, port: u16, run: &Run<'_>) -> Result<Box<dyn Tunnel>>;
}

/// One op in one run.
pub struct Run<'a> {
    pass: &'a Pass<'a>,
    inside: Option<&'a dyn Inside>,
    op: &'a Op,
    resolved: Resolved,
    was_executed: bool,
    /// In a plan's preview: tells whether something that the op waits for is still to be deployed.
    waits_for_changes: Option<&'a (dyn Fn() -> bool + Sync)>,
    slot: Mutex<Option<OwnedSemaphorePermit>>,
    has_missed_folder: AtomicBool,
}

impl<'a> Run<'a> {
    pub(crate) fn new(pass: &'a Pass<'a>, inside: Option<&'a dyn Inside>, op: &'a Op, resolved: Resolved) -> Self {
        Self {
            pass,
            inside,
            op,
            resolved,
            was_executed: false,
            waits_for_changes: None,
            slot: Mutex::default(),
            has_missed_folder: AtomicBool::new(false),
        }
    }

    pub(crate) fn in_slot(self, slot: Option<OwnedSemaphorePermit>) -> Self {
        Self { slot: Mutex::new(slot), ..self }
    }

    pub(crate) fn after_executing(self, was_executed: bool) -> Self {
        Self { was_executed, ..self }
    }

    pub(crate) fn in_a_plan(self, waits_for_changes: &'a (dyn Fn() -> bool + Sync)) -> Self {
        Self { waits_for_changes: Some(waits_for_changes), ..self }
    }

    pub fn op(&self) -> &Op {
        self.op
    }

    pub fn deployment(&self) -> &Deployment {
        &self.pass.state.deployment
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
        self.pass.settings.named.contains(&self.op.id)
    }

    /// Whether the user passed `--refresh`.
    pub fn refreshes(&self) -> bool {
        self.pass.settings.refresh
    }

    /// Whether the deployment has nothing yet.
    pub fn is_first(&self) -> bool {
        self.pass.state.records.is_empty()
    }

    /// Whether the user passed `--adopt`.
    pub fn adopts(&self) -> bool {
        self.pass.settings.adopt
    }

    /// Leave to delete this op's data, if the user asked for that and nothing protects it.
    pub fn permit(&self) -> Result<Permit> {
        let policy = &self.pass.settings.policy;
        let op = &self.op.id;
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

    /// Whether `service` is a resource's server, and this run deletes all its volumes. What an op keeps in that server
    /// then goes with it, and `delete` has nothing to do.
    pub fn deletes_data_of(&self, service: &str) -> bool {
        // Another service may keep its data anywhere, such as in a folder of the host.
        let is_it = |op: &&Op| !op.id.is_entry() && op.service().is_some_and(|found| found.name() == Some(service));
        let servers = self.pass.state.all().map(|record| &record.op).filter(is_it);
        let needed = servers.flat_map(|server| &server.needs).map(|need| &need.op);
        let volumes: Vec<_> = needed.filter(|op| op.own_kind() == Some(Kind::Volumes)).collect();
        let is_deleted = |volume: &&OpId| {
            self.pass.plan.removals.iter().any(|removal| removal.op == **volume && removal.disposal == Disposal::Delete)
        };
        !volumes.is_empty() && volumes.iter().all(is_deleted)
    }

    /// Whether `protect` makes data of what the op applies, now or as it was deployed.
    pub fn is_data_by_protection(&self) -> bool {
        let recorded = self.record().map(|record| &record.op);
        [self.op].into_iter().chain(recorded).any(|op| self.pass.settings.policy.counts_as_data(op))
    }

    /// Whether this run carries out `op` too.
    pub fn has_op(&self, op: &str) -> bool {
        self.pass.plan.ops.iter().any(|planned| planned.id.as_str() == op)
    }

    /// Whether this run leaves the op as it was deployed, and only makes sure that it works.
    pub fn is_held(&self) -> bool {
        self.pass.plan.held.contains(&self.op.id)
    }

    /// Whether `op` was deployed once, and the stack no longer has it.
    pub fn is_undeclared(&self, op: &str) -> bool {
        self.pass.plan.undeclared.contains(op)
    }

    /// In [`Executor::ready`](crate::Executor::ready): whether this run executed the op.
    pub fn was_executed(&self) -> bool {
        self.was_executed
    }

    /// Whether another op of the plan starts only once this one is ready.
    pub fn is_awaited(&self) -> bool {
        self.pass.is_awaited(self.op)
    }

    /// The op's record from before this run.
    pub fn record(&self) -> Option<&'a Record> {
        self.pass.state.records.get(&self.op.id).map(AsRef::as_ref)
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
        !self.was_executed && self.phase() == Some(Phase::Ready)
    }

    /// The spec of the last success.
    pub fn recorded_spec<S: DeserializeOwned>(&self) -> Option<S> {
        S::deserialize(&self.record()?.applied.as_ref()?.spec).ok()
    }

    /// The spec that an earlier run began after the last success, and did not finish. Some of it may be in the target.
    pub fn attempted_spec<S: DeserializeOwned>(&self) -> Option<S> {
        S::deserialize(&self.record()?.attempt.as_ref()?.spec).ok()
    }

    /// The outputs of the last success.
    pub fn recorded_outputs(&self) -> Option<&'a Outputs> {
        self.record()?.outputs()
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
        Digest::keyed(&self.pass.state.key, bytes)
    }

    /// The content of a file that the spec names.
    pub fn file(&self, digest: &Digest) -> Result<&'a Blob> {
        let found = self.pass.plan.files.get(digest).or_else(|| self.pass.state.files.get(digest));
        found.ok_or_else(|| {
            Error::failed(format!(
                "{} names the file {digest}, which is neither in the plan nor in the state",
                self.op.id
            ))
        })
    }

    /// The stack's folder. A run may have none, as under `down --name` far from the checkout. Asking for it then fails
    /// the op with an error that says so; an executor that can do without asks [`Self::known_folder`].
    pub fn folder(&self) -> &Path {
        self.known_folder().unwrap_or_else(|| {
            self.has_missed_folder.store(true, Ordering::Relaxed);
            Path::new(NO_FOLDER)
        })
    }

    /// The stack's folder, if this run has it.
    pub fn known_folder(&self) -> Option<&Path> {
        self.pass.settings.folder.as_deref()
    }

    /// Whatever an executor made of a folder that is not there, its work was not done.
    pub(crate) fn unless_folder_was_missed<T>(&self, result: Result<T>) -> Result<T> {
        if !self.has_missed_folder.load(Ordering::Relaxed) {
            return result;
        }
        Err(Error::failed(format!("{} needs the stack's folder, and this run has none", self.op.description))
            .hint("name the stack file with -f"))
    }

    /// Where the deployment is.
    pub fn place(&self) -> Place {
        self.inside.map(Inside::place).unwrap_or_default()
    }

    /// Whether [`Self::container`] and [`Self::tunnel`] can be used. In a plan they cannot while a value of the spec is
    /// unknown, or something that the op waits for is still to be deployed. A preview that passes their error on is
    /// shown as "may change", and is asked again when its turn comes.
    pub fn can_look_inside(&self) -> bool {
        self.inside.is_some() && self.is_certain() && !self.waits_for_changes.is_some_and(|waits| waits())
    }

    fn inside(&self) -> Result<&'a dyn Inside> {
        let description = &self.op.description;
        let Some(inside) = self.inside else {
            return Err(Error::refused(format!("{description} needs a way in, and this target has none")));
        };
        if !self.can_look_inside() {
            let message = format!("{description} cannot look inside the deployment before what it needs is deployed");
            return Err(Error::failed(message).because(Reason::NotDeployedYet));
        }
        Ok(inside)
    }

    /// Runs a container in the deployment's network, where services answer to their names, and removes it afterwards.
    ///
    /// An exit code other than 0 is an error that has the last lines, and [`Reason::Exited`].
    pub async fn container(&self, one_off: OneOff) -> Result<Done> {
        let inside = self.inside()?;
        let title = format!("the container of {}", self.op.description);
        let container = &one_off.container;
        if container.entrypoint.iter().chain(&container.command).flatten().any(|word| self.would_expose(word)) {
            let message = format!("the command of {title} holds a secret, which others could read there");
            return Err(Error::refused(message).hint("its executor must pass that with `env` or `request`"));
        }
        let name = Name::closest(self.op.id.entry_name()).unwrap_or_else(|| self.deployment().stack.clone());
        let call = OneOffCall {
            name: &name,
            title: &title,
            container,
            image: ImageSource::Written,
            request: one_off.request.expose(),
            wants_result: one_off.wants_result,
            wants_output: true,
            timeout: one_off.timeout.unwrap_or(self.timeout()),
            log: &|line| {
                if one_off.shows_log {
                    self.log(line);
                }
            },
        };
        let Ended { ending, result, output } = inside.one_off(&call, self).await?;
        ending?;
        let done =
            Done { output: output.into_iter().map(|line| line + "\n").collect(), result: result.unwrap_or_default() };
        if done.output.len().max(done.result.len()) > RESULT_LIMIT {
            return Err(Error::failed(format!("{title} gave more than {} MiB", RESULT_LIMIT >> 20)));
        }
        Ok(done)
    }

    fn would_expose(&self, word: &Text) -> bool {
        word.is_secret() || self.pass.settings.redactor.longest_secret_in(word.expose()) >= SHORTEST_SURE_SECRET
    }

    /// Like [`Self::container`], for a container that the planner has made, such as a provider's step.
    pub async fn step(&self, call: &OneOffCall<'_>) -> Result<Ended> {
        self.inside()?.one_off(call, self).await
    }

    /// Connects to a TCP port of one of the deployment's services, published or not. A resource's `host` output is the
    /// name of its service.
    pub async fn tunnel(&self, service: &str, port: u16) -> Result<Box<dyn Tunnel>> {
        self.interruptible(self.inside()?.tunnel(service, port, self)).await
    }

    /// How long a wait may last.
    pub fn timeout(&self) -> Duration {
        self.op.timeout_ms.map_or(self.pass.settings.timeout, Duration::from_millis)
    }

    /// Lets another op work while this one only waits.
    pub fn release_slot(&self) {
        self.slot.lock().unwrap_or_else(PoisonError::into_inner).take();
    }

    /// Runs `work` unless the run is interrupted first.
    pub async fn interruptible<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.pass.settings.cancel.run_until_cancelled(work).await.unwrap_or_else(|| Err(Error::interrupted()))
    }

    /// Call it just before the first try at starting a service.
    pub fn crash_watch(&self) -> CrashWatch<'a> {
        CrashWatch::new(&self.pass.activity)
    }

    /// Masks `secret` in all that is shown from now on.
    pub fn keep_secret(&self, secret: &str) {
        self.pass.settings.redactor.add(secret);
    }

    /// Whether `text` holds a secret that this run knows.
    pub fn holds_secret(&self, text: &str) -> bool {
        self.pass.settings.redactor.finds_secret(text)
    }

    pub fn progress(&self, text: impl AsRef<str>) {
        self.pass.settings.emit(Event::Progress { op: self.op.id.clone(), text: self.redact(text.as_ref()) });
    }

    pub fn log(&self, line: impl AsRef<str>) {
        self.pass.settings.emit(Event::Log { op: self.op.id.clone(), line: self.redact(line.as_ref()) });
    }

    /// Shows something that does not fail the op, after the op's description.
    pub fn warn(&self, text: impl AsRef<str>, log: &[String]) {
        self.emit_warning(text.as_ref(), false, log);
    }

    /// The same for a text that names the op itself.
    pub fn warn_by_name(&self, text: impl AsRef<str>, log: &[String]) {
        self.emit_warning(text.as_ref(), true, log);
    }

    fn emit_warning(&self, text: &str, names_op: bool, log: &[String]) {
        let log = log.iter().map(|line| self.redact(line)).collect();
        self.pass.settings.emit(Event::Warning { op: self.op.id.clone(), text: self.redact(text), names_op, log });
    }

    pub(crate) fn redact(&self, text: &str) -> String {
        self.pass.settings.redactor.redact(text)
    }
}
