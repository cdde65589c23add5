//! Applies one object of some manifests.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use data_encoding::BASE64;
use futures::FutureExt;
use serde_json::json;
use shipway_exec::{Error, Executor, Preview, Result, Run};
use shipway_readiness::Verdict as Readiness;
use shipway_schema::manifest::{ObjectSpec, group_and_kind, is_custom};
use shipway_schema::spec::op_type;
use shipway_schema::{Action, Detail, Impact, Json, Output, Outputs, Site, reveal};
use shipway_state::Retention;
use shipway_workload::crash::STAYS_UP;
use shipway_workload::service::Previous;

use crate::adoption::cannot_adopt;
use crate::api::{ReplyExt, is_leaving, items, name, text};
use crate::apply::{passes, rejected};
use crate::cluster::Cluster;
use crate::holdings::is_data_by_kind;
use crate::kinds::Served;
use crate::patch::merge;
use crate::pods::is_server;
use crate::verdict::{Verdict, Wanted, managers};
use crate::wait::{Wait, await_routes, is_routed};

pub(crate) struct ApplyObject {
    pub cluster: Arc<Cluster>,
}

/// The output that tells which cluster an infra object went to.
const SITE: &str = ".site";

/// How long a new object's operator is given to show that it has seen it.
const FIRST_STATUS: Duration = Duration::from_secs(10);

/// The object as written, without what only stands in for a value that the cluster fills in.
pub(crate) fn body(spec: &ObjectSpec) -> Json {
    let mut body = reveal(&spec.object).value;
    if group_and_kind(&body) == ("", "Secret") {
        // The server does not track who set `stringData`, so a key that is dropped would stay.
        let plain = body.as_object_mut().and_then(|fields| fields.remove("stringData")).unwrap_or_default();
        let encoded = plain
            .as_object()
            .into_iter()
            .flatten()
            .map(|(key, value)| (key, BASE64.encode(value.as_str().unwrap_or_default().as_bytes())));
        merge(&mut body, &json!({ "data": encoded.collect::<Json>() }));
    }
    if !body["aggregationRule"].is_null() {
        merge(&mut body, &json!({ "rules": null }));
    }
    for hook in body.get_mut("webhooks").and_then(Json::as_array_mut).into_iter().flatten() {
        if ["", "Cg=="].contains(&text(hook, "/clientConfig/caBundle")) {
            merge(hook, &json!({ "clientConfig": { "caBundle": null } }));
        }
    }
    body
}

impl ApplyObject {
    async fn wanted(&self, spec: &ObjectSpec, run: &Run<'_>) -> Result<Option<Wanted>> {
        let served = self.cluster.served(&spec.object).await?;
        Ok(served.map(|served| Wanted::new(&self.cluster.owner, served, &spec.namespace, body(spec), run)))
    }

    /// An infra object that went to one cluster is neither made again in another, nor looked for there.
    async fn site(&self, run: &Run<'_>) -> Result<Option<(String, Output)>> {
        if run.op().site != Site::Infra {
            return Ok(None);
        }
        let site = Output::plain(self.cluster.identity().await?);
        if run.recorded_outputs().and_then(|outputs| outputs.get(SITE)).is_some_and(|recorded| *recorded != site) {
            return Err(Error::refused(format!(
                "the infra layer is in another cluster than {}",
                self.cluster.api.context
            ))
            .hint("name the one that it was deployed to with --infra-context"));
        }
        Ok(Some((SITE.into(), site)))
    }

    /// Refuses what may never be replaced. Gives why replacing it deletes data, if it does.
    async fn check_replacing(
        &self,
        spec: &ObjectSpec,
        live: &Json,
        why: &[String],
        run: &Run<'_>,
    ) -> Result<Option<String>> {
        let (cluster, title) = (&self.cluster, format!("{} ({})", run.op().description, spec.origin));
        if is_leaving(live) {
            return Ok(None);
        }
        let refusal = || Error::refused(format!("{title} would have to be deleted and made again: {}", why.join(", ")));
        if spec.never_replaced {
            return Err(refusal().hint("its entry has force: false"));
        }
        if !cluster.owner.owns(live) && is_server(live) {
            return Err(cannot_adopt(&title, why));
        }
        if let Some(object) = cluster.defined_by(live).await? {
            let note = format!("That would delete {object} too.");
            return Err(refusal().note(note).hint("write those fields as they are in the cluster"));
        }
        if live["kind"] == "PersistentVolumeClaim"
            && run.may_delete_data()
            && let Some(pod) = cluster.user_of(live).await?
        {
            return Err(refusal().note(format!("The pod {pod} has it mounted.")).hint("run `shipway down` first"));
        }
        // To replace a Job is how it is run again.
        let is_job = group_and_kind(live) == ("batch", "Job");
        let is_protected = run.is_data_by_protection().then(|| "it is protected".to_owned());
        Ok(if is_job { None } else { cluster.why_data(live).await?.or(is_protected) })
    }

    /// Deletes the object once it may go: a Job when it has ended, and what holds data with a permit.
    async fn remove(&self, served: &Served, live: Json, holds_data: bool, run: &Run<'_>) -> Result<()> {
        let (cluster, live) = (&self.cluster, Arc::new(live));
        let permit = if holds_data { Some(run.permit()?) } else { None };
        match group_and_kind(&live) {
            ("batch", "Job") => cluster.await_earlier(vec![Arc::clone(&live)], &run.op().description, run).await?,
            ("batch", "CronJob") => cluster.await_scheduled(&live, run).await?,
            _ => {}
        }
        cluster.delete(served, &live, permit.as_ref(), run).await
    }

    /// An operator writes a status soon after it has seen its object. Until then, nothing tells that it is not ready.
    async fn await_first_status(&self, served: &Served, live: Arc<Json>, run: &Run<'_>) -> Result<Arc<Json>> {
        let has_status = |object: &Json| managers(object).iter().any(|entry| entry["subresource"] == "status");
        if has_status(&live) {
            return Ok(live);
        }
        run.release_slot();
        run.progress("waiting for its first status");
        let (deadline, mut watched) =
            (Instant::now() + FIRST_STATUS.min(run.timeout()), self.cluster.watch(served, live).await?);
        while !has_status(&watched.object()) {
            if Instant::now() > deadline {
                let seconds = FIRST_STATUS.min(run.timeout()).as_secs_f64();
                run.warn(format!("no operator gave it a status within {seconds} s; going on without one"), &[]);
                break;
            }
            watched.changed().await?;
        }
        Ok(watched.object())
    }

    /// `is_unproven` if no run has seen it ready as it is now.
    async fn await_ready(&self, spec: &ObjectSpec, is_unproven: bool, run: &Run<'_>) -> Result<()> {
        let Some(served) = self.cluster.served(&spec.object).await?.filter(|served| !served.is_only_data()) else {
            return Ok(());
        };
        let namespace = if served.is_namespaced { spec.namespace.as_str() } else { "" };
        let Some(live) = self.cluster.latest(&served, namespace, name(&spec.object)).await? else { return Ok(()) };
        if is_held_back(spec) {
            return Ok(());
        }
        // Many classes bind a claim only once a pod wants it, and that pod's wait tells how it went.
        if served.kind == "PersistentVolumeClaim" && live["status"]["phase"] != "Lost" {
            return Ok(());
        }
        // With no probe, a pod is ready the moment that it starts. As a service's must, it has to stay up for a while.
        let has_probe = items(&live["spec"]["template"]["spec"]["containers"])
            .iter()
            .any(|container| !container["readinessProbe"].is_null());
        let title = format!("{} ({})", run.op().description, spec.origin);
        let is_new = is_unproven || !self.cluster.is_ready(&Wait::new(&served, Arc::clone(&live), &title, run)).await?;
        let has_operator = served.has_status && is_custom(&spec.object);
        let live = if is_unproven && has_operator && run.is_awaited() {
            self.await_first_status(&served, live, run).await?
        } else {
            live
        };
        let must_stay_up = is_new && served.api_version == "apps/v1" && !has_probe && live["spec"]["replicas"] != 0;
        let ready_since = Mutex::new(None);
        let judge = |object: &Json| {
            let (verdict, mut since) =
                (shipway_readiness::verdict(object), ready_since.lock().unwrap_or_else(PoisonError::into_inner));
            *since = (verdict == Readiness::Ready).then(|| since.unwrap_or_else(Instant::now));
            if must_stay_up && since.is_some_and(|since| since.elapsed() < STAYS_UP) {
                Readiness::Pending("it must stay up".into())
            } else {
                verdict
            }
        };
        let live = match self.cluster.wait(Wait { judge: &judge, ..Wait::new(&served, live, &title, run) }, run).await {
            Ok(live) => live,
            Err(unready) => {
                let error = Error::from(unready);
                if error.is_interruption() {
                    return Err(error);
                }
                let path = served.path(namespace, name(&spec.object));
                return Err(Previous::explain_attempt(self.cluster.give_back(&served, &path, run).await, error));
            }
        };
        if is_new && !must_stay_up && is_routed(&served, &live) && run.is_awaited() {
            await_routes(run).await?;
        }
        if served.kind == "CustomResourceDefinition" && run.was_executed() {
            let group = format!("{}/", text(&spec.object, "/spec/group"));
            self.cluster.groups.forget(|version| version.starts_with(&group));
            self.cluster.mirrors.forget(|(served, ..)| {
                served.api_version.starts_with(&group) && served.kind == text(&spec.object, "/spec/names/kind")
            });
        }
        Ok(())
    }

    /// A hook for the first install, and a Job that has been cleaned up after, are not made again.
    fn is_over(spec: &ObjectSpec, run: &Run<'_>) -> bool {
        let is_same = run.recorded_spec::<ObjectSpec>().is_some_and(|recorded| recorded.object == spec.object);
        run.was_deployed()
            && !run.is_unfinished()
            && (spec.once || is_same && !spec.object["spec"]["ttlSecondsAfterFinished"].is_null())
    }
}

/// Whether the file itself says that it does not run.
fn is_held_back(spec: &ObjectSpec) -> bool {
    let (fields, kind) = (&spec.object["spec"], group_and_kind(&spec.object));
    kind == ("apps", "Deployment") && fields["paused"] == true || kind == ("batch", "Job") && fields["suspend"] == true
}

fn unknown_kind(spec: &ObjectSpec) -> Error {
    let message = format!(
        "{}: the cluster has no kind {} in {}",
        spec.origin,
        text(&spec.object, "/kind"),
        text(&spec.object, "/apiVersion")
    );
    Error::refused(message).hint("check its spelling; if an operator defines it, add that entry to `requires`")
}

#[async_trait]
impl Executor for ApplyObject {
    type Spec = ObjectSpec;
    const OP_TYPE: &'static str = op_type::APPLY_OBJECT;

    fn retention(&self, spec: &ObjectSpec) -> Retention {
        if is_data_by_kind(&spec.object) { Retention::Data } else { Retention::Nothing }
    }

    async fn preview(&self, spec: &ObjectSpec, run: &Run<'_>) -> Result<Preview> {
        let site = self.site(run).await?;
        if group_and_kind(&spec.object) != ("", "Secret") && reveal(&spec.object).secret {
            return Err(Error::refused(format!("{}: a secret cannot go into {}", spec.origin, run.op().description))
                .hint("put it in a Secret"));
        }
        let Some(wanted) = self.wanted(spec, run).await? else {
            return if spec.kind_may_change { Ok(Preview::new(Action::Create)) } else { Err(unknown_kind(spec)) };
        };
        if !run.is_certain() {
            let live = self.cluster.claim(&wanted.served, &wanted.namespace, wanted.name(), run).await?;
            return Ok(Preview::new(if live.is_some() { Action::Update } else { Action::Create }));
        }
        let as_recorded = || Preview::unchanged(run.recorded_outputs().cloned().unwrap_or_default());
        Ok(match self.cluster.verdict(&wanted, run).await? {
            _ if spec.once && Self::is_over(spec, run) => as_recorded(),
            Verdict::Missing if Self::is_over(spec, run) => as_recorded(),
            Verdict::Missing => {
                // A first deploy has nothing to lose to a mistake that shows late, and is spared a request for each object.
                if !run.is_first()
                    && !spec.kind_may_change
                    && let Some(failure) = self.cluster.objection(&wanted).await
                {
                    return Err(rejected(format!("{} ({})", wanted.title(), spec.origin), &failure));
                }
                let has_claims =
                    !spec.object["spec"]["volumeClaimTemplates"].is_null() && !is_data_by_kind(&spec.object);
                let notes = Vec::from_iter(has_claims.then(|| {
                    "the claims that it makes are its own: they outlive it, and `--delete-data` too".to_owned()
                }));
                Preview { notes, ..Preview::new(Action::Create).with(run.was_deployed().then_some(Detail::WasRemoved)) }
            }
            Verdict::Unchanged(live)
                if wanted.served.kind == "Job"
                    && matches!(shipway_readiness::verdict(&live), Readiness::Failed(_))
                    && !spec.never_replaced =>
            {
                Preview::new(Action::Run).with([Detail::LastRunFailed])
            }
            Verdict::Unchanged(live) => Preview::unchanged([wanted.mark(&live)].into_iter().chain(site).collect()),
            Verdict::Changed(live, details) => Preview {
                loss: self.cluster.claims_scaled_away(&wanted, &live, run).await?,
                ..Preview::new(Action::Update).details(details)
            },
            Verdict::Immutable(live, why) => Preview {
                loss: self.check_replacing(spec, &live, &why, run).await?,
                impact: Some(Impact::Downtime).filter(|_| wanted.served.has_pods() && wanted.served.kind != "Job"),
                ..Preview::new(Action::Replace).details(why)
            },
            Verdict::Rejected(_, failure) if spec.kind_may_change || passes(&failure) => {
                Preview::new(Action::Update).details(["it can be checked only once what it stands on is deployed"])
            }
            Verdict::Rejected(_, failure) => {
                return Err(rejected(format!("{} ({})", wanted.title(), spec.origin), &failure));
            }
        })
    }

    async fn execute(&self, spec: &ObjectSpec, run: &Run<'_>) -> Result<Outputs> {
        let (cluster, deadline) = (&self.cluster, Instant::now() + run.timeout().min(Duration::from_secs(30)));
        let wanted = loop {
            if let Some(wanted) = self.wanted(spec, run).await? {
                break wanted;
            }
            if Instant::now() > deadline {
                return Err(unknown_kind(spec));
            }
            run.interruptible(tokio::time::sleep(Duration::from_millis(100)).map(Ok)).await?;
            cluster.groups.forget(|group| group == text(&spec.object, "/apiVersion"));
        };
        let verdict = match cluster.verdict(&wanted, run).await? {
            Verdict::Unchanged(failed) if wanted.served.kind == "Job" => Verdict::Immutable(failed, Vec::new()),
            Verdict::Immutable(live, why) => {
                let holds_data = self.check_replacing(spec, &live, &why, run).await?.is_some();
                self.remove(&wanted.served, Json::clone(&live), holds_data, run).await?;
                Verdict::Missing
            }
            verdict => verdict,
        };
        let live = cluster.carry_out(&wanted, verdict, &format!("{} ({})", wanted.title(), spec.origin), run).await?;
        // Nothing would tell a later run that such a one had failed, so it is recorded only once it is ready.
        if spec.once || !spec.object["spec"]["ttlSecondsAfterFinished"].is_null() {
            run.interruptible(self.await_ready(spec, true, run)).await?;
        }
        Ok([wanted.mark(&live)].into_iter().chain(self.site(run).await?).collect())
    }

    async fn ready(&self, spec: &ObjectSpec, run: &Run<'_>) -> Result<()> {
        self.await_ready(spec, !run.was_ready(), run).await
    }

    async fn recheck(&self, spec: &ObjectSpec, run: &Run<'_>) -> Result<()> {
        if !is_server(&spec.object) || is_held_back(spec) || spec.once {
            return Ok(());
        }
        self.cluster.recheck(&spec.object, &spec.namespace, &run.op().description, run).await
    }

    async fn delete(&self, spec: &ObjectSpec, run: &Run<'_>) -> Result<()> {
        self.site(run).await?;
        let cluster = &self.cluster;
        let Some(served) = cluster.served_today(&spec.object).await? else { return Ok(()) };
        let Some(live) = cluster.still_of_op(&served, &spec.namespace, name(&spec.object), run).await? else {
            return Ok(());
        };
        if group_and_kind(&live) == ("", "Namespace") {
            return cluster.remove_namespace(&live, run).await;
        }
        if let Some(object) = cluster.defined_by(&live).await? {
            run.warn(format!("it stays, since {object} would go with it"), &[]);
            return Ok(());
        }
        // It may have come to hold data since the plan was made.
        let holds_data = cluster.why_data(&live).await?.is_some();
        self.remove(&served, live, holds_data, run).await
    }
}

impl Cluster {
    /// If `definition` is that of a kind, an object of that kind which is not being deleted.
    async fn defined_by(&self, definition: &Json) -> Result<Option<String>> {
        let spec = &definition["spec"];
        let is_definition = group_and_kind(definition) == ("apiextensions.k8s.io", "CustomResourceDefinition");
        let served = items(&spec["versions"]).iter().find(|version| is_definition && version["served"] == true);
        let Some(version) = served else { return Ok(None) };
        let path =
            format!("/apis/{}/{}/{}?", text(spec, "/group"), text(version, "/name"), text(spec, "/names/plural"));
        let (objects, _) =
            self.api.list(&path, true).await.cannot(format!("list the objects of {}", name(definition)))?;
        let staying = objects.iter().find(|object| !is_leaving(object));
        Ok(staying.map(|object| format!("the {} {}", text(spec, "/names/kind"), name(object))))
    }
}
