//! Waits until one object of some manifests is ready.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use shipway_exec::{Error, Result, Run};
use shipway_readiness::{Verdict, verdict};
use shipway_schema::Json;
use shipway_schema::manifest::{ObjectSpec, group_and_kind, is_custom};
use shipway_workload::crash::STAYS_UP;
use shipway_workload::service::Previous;

use crate::api::Served;
use crate::api::fields::{items, managed_fields, name, pod_spec, text};
use crate::cluster::{Discovery, Mirrors};
use crate::memo::locked;
use crate::parts::Parts;
use crate::workload::pods::is_server;
use crate::workload::{Restorer, Wait, Waiter, WatchedObject, await_routes, is_routed};

/// How long a new object's operator is given to show that it has seen it.
const FIRST_STATUS: Duration = Duration::from_secs(10);

/// Whether a run has seen the object ready as it is now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Proof {
    WasReady,
    Unproven,
}

pub(super) struct ObjectWaiter {
    discovery: Arc<Discovery>,
    mirrors: Arc<Mirrors>,
    waiter: Arc<Waiter>,
    restorer: Arc<Restorer>,
}

impl ObjectWaiter {
    pub fn new(parts: &Parts) -> Self {
        Self {
            discovery: parts.discovery.clone(),
            mirrors: parts.mirrors.clone(),
            waiter: parts.waiter.clone(),
            restorer: parts.restorer.clone(),
        }
    }

    pub async fn await_ready(&self, spec: &ObjectSpec, proof: Proof, run: &Run<'_>) -> Result<()> {
        let served = self.discovery.served(&spec.object).await?;
        let Some(served) = served.filter(|served| !served.is_only_data()) else { return Ok(()) };
        let Some(mut live) = self.mirrors.latest(&served, &spec.namespace, name(&spec.object)).await? else {
            return Ok(());
        };
        // Many classes bind a claim only once a pod wants it, and that pod's wait tells how it went.
        let may_bind_later = served.kind == "PersistentVolumeClaim" && live["status"]["phase"] != "Lost";
        if may_bind_later || is_held_back(&spec.object) {
            return Ok(());
        }
        let title = format!("{} ({})", run.op().description, spec.origin);
        let is_new = proof == Proof::Unproven
            || !self.waiter.is_ready(&Wait::new(&served, Arc::clone(&live), &title, run)).await?;
        let has_probe = has_readiness_probe(&live);
        let has_operator = served.has_status && is_custom(&spec.object);
        if proof == Proof::Unproven && has_operator && run.is_awaited() {
            live = self.await_first_status(&served, live, run).await?;
        }

        // With no probe, a pod is ready the moment that it starts. As a service's must, it has to stay up for a while.
        let must_stay_up = is_new && served.api_version == "apps/v1" && !has_probe && live["spec"]["replicas"] != 0;
        let steady = SteadyReadiness::new(if must_stay_up { STAYS_UP } else { Duration::ZERO });
        let judge = |object: &Json| steady.judge(object);
        let live = match self.waiter.wait(Wait { judge: &judge, ..Wait::new(&served, live, &title, run) }, run).await {
            Ok(live) => live,
            Err(unready) => return Err(self.give_back(&served, spec, unready.into(), run).await),
        };
        if is_new && !must_stay_up && is_routed(&served, &live) && run.is_awaited() {
            await_routes(run).await?;
        }
        if served.kind == "CustomResourceDefinition" && run.was_executed() {
            self.forget_kind(&spec.object);
        }
        Ok(())
    }

    /// Makes sure that a workload still serves, at the end of a run.
    pub async fn recheck(&self, spec: &ObjectSpec, run: &Run<'_>) -> Result<()> {
        if !is_server(&spec.object) || is_held_back(&spec.object) || spec.once {
            return Ok(());
        }
        self.waiter.recheck(&spec.object, &spec.namespace, &run.op().description, run).await
    }

    /// An operator writes a status soon after it has seen its object. Until then, nothing tells that it is not ready.
    async fn await_first_status(&self, served: &Served, live: Arc<Json>, run: &Run<'_>) -> Result<Arc<Json>> {
        let has_status = |object: &Json| managed_fields(object).iter().any(|entry| entry["subresource"] == "status");
        if has_status(&live) {
            return Ok(live);
        }
        run.release_slot();
        run.progress("waiting for its first status");
        let timeout = FIRST_STATUS.min(run.timeout());
        let deadline = Instant::now() + timeout;
        let mut watched = WatchedObject::start(&self.mirrors, served, live).await?;
        while !has_status(&watched.object()) {
            if Instant::now() > deadline {
                let seconds = timeout.as_secs_f64();
                run.warn(format!("no operator gave it a status within {seconds} s; going on without one"), &[]);
                break;
            }
            watched.changed().await?;
        }
        Ok(watched.object())
    }

    /// Undoes this run's adoption of the object, if there was one, and adds to `error` how that went.
    async fn give_back(&self, served: &Served, spec: &ObjectSpec, error: Error, run: &Run<'_>) -> Error {
        if error.is_interruption() {
            return error;
        }
        let path = served.path(&spec.namespace, name(&spec.object));
        Previous::explain_attempt(self.restorer.give_back(served, &path, run).await, error)
    }

    /// What was looked up before a definition changed may say that its kind is missing.
    fn forget_kind(&self, definition: &Json) {
        let group = format!("{}/", text(definition, "/spec/group"));
        let kind = text(definition, "/spec/names/kind");
        self.discovery.forget(|api_version| api_version.starts_with(&group));
        self.mirrors.forget(|served| served.api_version.starts_with(&group) && served.kind == kind);
    }
}

/// Counts an object as ready only once it has been so for a while, with no break.
struct SteadyReadiness {
    period: Duration,
    ready_since: Mutex<Option<Instant>>,
}

impl SteadyReadiness {
    fn new(period: Duration) -> Self {
        Self { period, ready_since: Mutex::new(None) }
    }

    fn judge(&self, object: &Json) -> Verdict {
        let now = verdict(object);
        let mut since = locked(&self.ready_since);
        if !now.is_ready() {
            *since = None;
            return now;
        }
        if since.get_or_insert_with(Instant::now).elapsed() < self.period {
            return Verdict::pending("it must stay up");
        }
        now
    }
}

fn has_readiness_probe(workload: &Json) -> bool {
    items(&pod_spec(workload)["containers"]).iter().any(|container| !container["readinessProbe"].is_null())
}

/// Whether the file itself says that it does not run.
fn is_held_back(manifest: &Json) -> bool {
    match group_and_kind(manifest) {
        ("apps", "Deployment") => manifest["spec"]["paused"] == true,
        ("batch", "Job") => manifest["spec"]["suspend"] == true,
        _ => false,
    }
}
