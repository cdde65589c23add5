//! Applies one object of some manifests.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures::FutureExt;
use shipway_exec::{Error, Executor, Permit, Preview, Private, Result, Run};
use shipway_readiness::{Persistence, Verdict, verdict};
use shipway_schema::manifest::{ObjectSpec, group_and_kind};
use shipway_schema::spec::op_type;
use shipway_schema::{Action, Detail, Impact, Json, Outputs, Site, reveal};
use shipway_state::Retention;

use super::object_wait::{ObjectWaiter, Proof};
use crate::api::Served;
use crate::api::fields::{is_terminating, kind, name, text};
use crate::api::refusal::apply_persistence;
use crate::cluster::{ClusterInfo, Discovery, LiveReader};
use crate::make::manifest;
use crate::objects::{
    Applier, Deleter, Diff, Differ, Holdings, Namespaces, Wanted, cannot_adopt, is_data_by_kind, rejected,
};
use crate::owner::ObjectOwner;
use crate::parts::Parts;
use crate::workload::JobFollower;
use crate::workload::pods::is_server;

/// The identity of the cluster that an infra object went to.
const SITE: Private<String> = Private::new("site");
/// How long a kind may take to be served once its definition or its operator is deployed.
const KIND_TIMEOUT: Duration = Duration::from_secs(30);

pub(crate) struct ApplyObject {
    owner: Arc<ObjectOwner>,
    info: Arc<ClusterInfo>,
    discovery: Arc<Discovery>,
    reader: Arc<LiveReader>,
    holdings: Arc<Holdings>,
    differ: Arc<Differ>,
    applier: Arc<Applier>,
    deleter: Arc<Deleter>,
    namespaces: Arc<Namespaces>,
    jobs: Arc<JobFollower>,
    waiter: ObjectWaiter,
}

impl ApplyObject {
    pub fn new(parts: &Parts) -> Self {
        Self {
            owner: parts.owner.clone(),
            info: parts.info.clone(),
            discovery: parts.discovery.clone(),
            reader: parts.reader.clone(),
            holdings: parts.holdings.clone(),
            differ: parts.differ.clone(),
            applier: parts.applier.clone(),
            deleter: parts.deleter.clone(),
            namespaces: parts.namespaces.clone(),
            jobs: parts.job_follower.clone(),
            waiter: ObjectWaiter::new(parts),
        }
    }

    /// `None` if the cluster has no such kind.
    async fn wanted(&self, spec: &ObjectSpec, run: &Run<'_>) -> Result<Option<Wanted>> {
        let served = self.discovery.served(&spec.object).await?;
        Ok(served.map(|served| Wanted::new(&self.owner, served, &spec.namespace, manifest(spec), run)))
    }

    async fn wanted_once_served(&self, spec: &ObjectSpec, run: &Run<'_>) -> Result<Wanted> {
        let deadline = Instant::now() + run.timeout().min(KIND_TIMEOUT);
        loop {
            if let Some(wanted) = self.wanted(spec, run).await? {
                return Ok(wanted);
            }
            if Instant::now() > deadline {
                return Err(unknown_kind(spec));
            }
            run.interruptible(tokio::time::sleep(Duration::from_millis(100)).map(Ok)).await?;
            self.discovery.forget(|api_version| api_version == text(&spec.object, "/apiVersion"));
        }
    }

    /// For an infra object, gives the cluster's identity. One that went to another cluster is neither made again here,
    /// nor looked for.
    async fn check_site(&self, run: &Run<'_>) -> Result<Option<String>> {
        if run.op().site != Site::Infra {
            return Ok(None);
        }
        let site = self.info.identity().await?;
        if SITE.read(run.recorded_outputs()).is_some_and(|recorded| recorded != site) {
            return Err(Error::refused(format!("the infra layer is in another cluster than {}", self.info.context()))
                .hint("name the one that it was deployed to with --infra-context"));
        }
        Ok(Some(site.to_owned()))
    }

    /// Refuses what may never be replaced. Gives why replacing it deletes data, if it does.
    async fn check_replacing(
        &self,
        spec: &ObjectSpec,
        live: &Json,
        reasons: &[String],
        run: &Run<'_>,
    ) -> Result<Option<String>> {
        if is_terminating(live) {
            return Ok(None);
        }
        let title = format!("{} ({})", run.op().description, spec.origin);
        let refusal =
            || Error::refused(format!("{title} would have to be deleted and made again: {}", reasons.join(", ")));
        if spec.never_replaced {
            return Err(refusal().hint("its entry has force: false"));
        }
        if !self.owner.owns(live) && is_server(live) {
            return Err(cannot_adopt(&title, reasons));
        }
        if let Some(object) = self.holdings.defined_object(live).await? {
            let note = format!("That would delete {object} too.");
            return Err(refusal().note(note).hint("write those fields as they are in the cluster"));
        }
        if kind(live) == "PersistentVolumeClaim"
            && run.may_delete_data()
            && let Some(pod) = self.reader.pod_that_mounts(live).await?
        {
            return Err(refusal().note(format!("The pod {pod} has it mounted.")).hint("run `shipway down` first"));
        }
        // To replace a Job is how it is run again.
        if group_and_kind(live) == ("batch", "Job") {
            return Ok(None);
        }
        let protection = run.is_data_by_protection().then(|| "it is protected".to_owned());
        Ok(self.holdings.why_data(live).await?.or(protection))
    }

    /// Deletes the object once the Jobs that would go with it have ended.
    async fn remove(&self, served: &Served, live: Arc<Json>, permit: Option<Permit>, run: &Run<'_>) -> Result<()> {
        match group_and_kind(&live) {
            ("batch", "Job") => self.jobs.await_earlier(vec![Arc::clone(&live)], &run.op().description, run).await?,
            ("batch", "CronJob") => self.jobs.await_scheduled(&live, run).await?,
            _ => {}
        }
        self.deleter.delete(served, &live, permit.as_ref(), run).await
    }

    async fn preview_creation(&self, spec: &ObjectSpec, wanted: &Wanted, run: &Run<'_>) -> Result<Preview> {
        // A first deploy has nothing to lose to a mistake that shows late, and is spared a request for each object.
        if !run.is_first()
            && !spec.kind_may_change
            && let Some(failure) = self.differ.objection(wanted).await
        {
            return Err(rejected(with_origin(wanted, spec), &failure));
        }
        let mut preview = Preview::new(Action::Create).with(run.was_deployed().then_some(Detail::WasRemoved));
        if !spec.object["spec"]["volumeClaimTemplates"].is_null() && !is_data_by_kind(&spec.object) {
            preview.notes.push("the claims that it makes are its own: they outlive it, and `--delete-data` too".into());
        }
        Ok(preview)
    }
}

fn with_origin(wanted: &Wanted, spec: &ObjectSpec) -> String {
    format!("{} ({})", wanted.title(), spec.origin)
}

fn outputs(wanted: &Wanted, live: &Json, site: Option<String>) -> Outputs {
    let mut outputs = Outputs::from([wanted.mark(live)]);
    outputs.extend(site.map(|site| SITE.output(&site)));
    outputs
}

/// Whether the cluster deletes it a while after it has finished.
fn expires(spec: &ObjectSpec) -> bool {
    !spec.object["spec"]["ttlSecondsAfterFinished"].is_null()
}

/// A hook for the first install, and a Job that has been cleaned up after, are not made again.
fn is_done_for_good(spec: &ObjectSpec, run: &Run<'_>) -> bool {
    let is_same = || run.recorded_spec::<ObjectSpec>().is_some_and(|recorded| recorded.object == spec.object);
    run.was_deployed() && !run.is_unfinished() && (spec.once || (expires(spec) && is_same()))
}

fn is_failed_job(wanted: &Wanted, live: &Json) -> bool {
    wanted.served.kind == "Job" && matches!(verdict(live), Verdict::Failed(_))
}

/// A permit, if deleting an object means a `loss` of data.
fn permit_for(loss: Option<String>, run: &Run<'_>) -> Result<Option<Permit>> {
    loss.map(|_| run.permit()).transpose()
}

fn unknown_kind(spec: &ObjectSpec) -> Error {
    let api_version = text(&spec.object, "/apiVersion");
    Error::refused(format!("{}: the cluster has no kind {} in {api_version}", spec.origin, kind(&spec.object)))
        .hint("check its spelling; if an operator defines it, add that entry to `requires`")
}

#[async_trait]
impl Executor for ApplyObject {
    type Spec = ObjectSpec;
    const OP_TYPE: &'static str = op_type::APPLY_OBJECT;

    fn retention(&self, spec: &ObjectSpec) -> Retention {
        if is_data_by_kind(&spec.object) { Retention::Data } else { Retention::Nothing }
    }

    async fn preview(&self, spec: &ObjectSpec, run: &Run<'_>) -> Result<Preview> {
        let site = self.check_site(run).await?;
        if group_and_kind(&spec.object) != ("", "Secret") && reveal(&spec.object).secret {
            return Err(Error::refused(format!("{}: a secret cannot go into {}", spec.origin, run.op().description))
                .hint("put it in a Secret"));
        }
        let Some(wanted) = self.wanted(spec, run).await? else {
            return if spec.kind_may_change { Ok(Preview::new(Action::Create)) } else { Err(unknown_kind(spec)) };
        };
        if !run.is_certain() {
            let live = self.differ.existing(&wanted, run).await?;
            return Ok(Preview::new(if live.is_some() { Action::Update } else { Action::Create }));
        }
        let diff = self.differ.diff(&wanted, run).await?;
        if (spec.once || matches!(diff, Diff::Missing)) && is_done_for_good(spec, run) {
            return Ok(Preview::unchanged(run.recorded_outputs().cloned().unwrap_or_default()));
        }
        Ok(match diff {
            Diff::Missing => self.preview_creation(spec, &wanted, run).await?,
            Diff::Unchanged(live) if is_failed_job(&wanted, &live) && !spec.never_replaced => {
                Preview::new(Action::Run).with([Detail::LastRunFailed])
            }
            Diff::Unchanged(live) => Preview::unchanged(outputs(&wanted, &live, site)),
            Diff::Changed { live, changes } => {
                let loss = self.differ.claims_scaled_away(&wanted, &live, run).await?;
                Preview { loss, ..Preview::new(Action::Update).details(changes.iter().map(ToString::to_string)) }
            }
            Diff::Replaced { live, reasons } => {
                let loss = self.check_replacing(spec, &live, &reasons, run).await?;
                let serves = wanted.served.has_pods() && wanted.served.kind != "Job";
                let impact = serves.then_some(Impact::Downtime);
                Preview { loss, impact, ..Preview::new(Action::Replace).details(reasons) }
            }
            Diff::Rejected { failure, .. } => {
                if !spec.kind_may_change && apply_persistence(&failure) == Persistence::Lasting {
                    return Err(rejected(with_origin(&wanted, spec), &failure));
                }
                Preview::new(Action::Update).details(["it can be checked only once what it stands on is deployed"])
            }
        })
    }

    async fn execute(&self, spec: &ObjectSpec, run: &Run<'_>) -> Result<Outputs> {
        let wanted = self.wanted_once_served(spec, run).await?;
        let diff = match self.differ.diff(&wanted, run).await? {
            // An unchanged Job is executed only if it has failed.
            Diff::Unchanged(failed) if wanted.served.kind == "Job" => Diff::rerun(failed),
            Diff::Replaced { live, reasons } => {
                let loss = self.check_replacing(spec, &live, &reasons, run).await?;
                self.remove(&wanted.served, live, permit_for(loss, run)?, run).await?;
                Diff::Missing
            }
            diff => diff,
        };
        let live = self.applier.carry_out(&wanted, diff, &with_origin(&wanted, spec), run).await?;
        // Nothing would tell a later run that such a one had failed, so it is recorded only once it is ready.
        if spec.once || expires(spec) {
            run.interruptible(self.waiter.await_ready(spec, Proof::Unproven, run)).await?;
        }
        Ok(outputs(&wanted, &live, self.check_site(run).await?))
    }

    async fn ready(&self, spec: &ObjectSpec, run: &Run<'_>) -> Result<()> {
        let proof = if run.was_ready() { Proof::WasReady } else { Proof::Unproven };
        self.waiter.await_ready(spec, proof, run).await
    }

    async fn recheck(&self, spec: &ObjectSpec, run: &Run<'_>) -> Result<()> {
        self.waiter.recheck(spec, run).await
    }

    async fn delete(&self, spec: &ObjectSpec, run: &Run<'_>) -> Result<()> {
        self.check_site(run).await?;
        let Some(served) = self.discovery.served_in_any_version(&spec.object).await? else { return Ok(()) };
        let Some(live) = self.reader.if_made_by(&run.op().id, &served, &spec.namespace, name(&spec.object)).await?
        else {
            return Ok(());
        };
        if group_and_kind(&live) == ("", "Namespace") {
            if let Some(why) = self.namespaces.remove_unless_home(name(&live)).await? {
                run.warn(format!("it stays, since {why}"), &[]);
            }
            return Ok(());
        }
        if let Some(object) = self.holdings.defined_object(&live).await? {
            run.warn(format!("it stays, since {object} would go with it"), &[]);
            return Ok(());
        }
        // It may have come to hold data since the plan was made.
        let loss = self.holdings.why_data(&live).await?;
        self.remove(&served, Arc::new(live), permit_for(loss, run)?, run).await
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_site_of_an_infra_object_keeps_its_stored_spelling() {
        let wanted = Wanted::example("Service", json!({}));
        let stored = json!(outputs(&wanted, &wanted.body, Some("4f1c".into())));
        assert_eq!(stored[".site"], json!({ "value": "4f1c" }));
    }
}
