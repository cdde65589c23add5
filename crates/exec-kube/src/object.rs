//! Applies one object of some manifests.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use data_encoding::BASE64;
use futures::FutureExt;
use serde_json::json;
use shipway_exec::{Error, Executor, Preview, Result, Run};
use shipway_readiness::Verdict as Readiness;
use shipway_schema::manifest::{ObjectSpec, group_and_kind};
use shipway_schema::spec::op_type;
use shipway_schema::{Action, Impact, Json, Output, Outputs, Retention, Site, reveal};

use crate::api::{ReplyExt, is_leaving, items, name, text};
use crate::apply::{passes, rejected};
use crate::cluster::Cluster;
use crate::kinds::Served;
use crate::mirror::View;
use crate::patch::merge;
use crate::verdict::{Verdict, Wanted};
use crate::wait::{Wait, await_routes, is_routed};

pub(crate) struct ApplyObject {
    pub cluster: Arc<Cluster>,
}

/// The output that tells which cluster an infra object went to.
const SITE: &str = ".site";

pub(crate) fn holds_data(object: &Json) -> bool {
    let takes_its_claims = object["spec"]["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
    takes_its_claims
        || matches!(
            group_and_kind(object),
            ("", "PersistentVolumeClaim" | "PersistentVolume" | "Namespace")
                | ("apiextensions.k8s.io", "CustomResourceDefinition")
        )
}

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

    async fn allow_replacing(&self, spec: &ObjectSpec, live: &Json, why: &[String], run: &Run<'_>) -> Result<()> {
        if is_leaving(live) {
            return Ok(());
        }
        let refusal = || {
            Error::refused(format!(
                "{} ({}) would have to be deleted and made again: {}",
                run.op().description,
                spec.origin,
                why.join(", ")
            ))
        };
        if spec.never_replaced {
            return Err(refusal().hint("its entry has force: false"));
        }
        if live["kind"] == "CustomResourceDefinition" && self.cluster.defines_foreign_objects(live).await? {
            return Err(refusal()
                .note("That would delete objects of its kind that are not this deployment's.")
                .hint("delete those first"));
        }
        if holds_data(live) && !run.may_delete_data() {
            return Err(refusal()
                .note("That deletes its data.")
                .hint(format!("unless it is protected, --delete-data={} allows it", run.op().id.entry())));
        }
        if live["kind"] == "PersistentVolumeClaim" {
            let pods = self
                .cluster
                .mirror(&Served::known("Pod"), &spec.namespace, View::All)
                .await
                .cannot("list pods")?
                .now()
                .all();
            let mounts = |pod: &&Arc<Json>| {
                items(&pod["spec"]["volumes"])
                    .iter()
                    .any(|volume| text(volume, "/persistentVolumeClaim/claimName") == name(live))
            };
            if let Some(pod) = pods.iter().find(mounts) {
                return Err(refusal()
                    .note(format!("The pod {} has it mounted.", name(pod)))
                    .hint("run `shipway down` first"));
            }
        }
        Ok(())
    }

    /// A hook for the first install, and a Job that has been cleaned up after, are not made again.
    fn is_over(spec: &ObjectSpec, run: &Run<'_>) -> bool {
        let is_same = run.recorded_spec::<ObjectSpec>().is_some_and(|recorded| recorded.object == spec.object);
        run.was_deployed()
            && run.record().is_some_and(|record| record.attempt.is_none())
            && (spec.once || is_same && !spec.object["spec"]["ttlSecondsAfterFinished"].is_null())
    }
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
        if holds_data(&spec.object) { Retention::Data } else { Retention::Nothing }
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
                let has_claims = !spec.object["spec"]["volumeClaimTemplates"].is_null() && !holds_data(&spec.object);
                let notes = Vec::from_iter(has_claims.then(|| {
                    "the claims that it makes are its own: they outlive it, and `--delete-data` too".to_owned()
                }));
                Preview {
                    notes,
                    ..Preview::new(Action::Create).details(run.was_deployed().then_some("it was removed"))
                }
            }
            Verdict::Unchanged(live)
                if wanted.served.kind == "Job"
                    && matches!(shipway_readiness::verdict(&live), Readiness::Failed(_))
                    && !spec.never_replaced =>
            {
                Preview::new(Action::Run).details(["its last run did not succeed"])
            }
            Verdict::Unchanged(live) => Preview::unchanged([wanted.mark(&live)].into_iter().chain(site).collect()),
            Verdict::Changed(_, details) => Preview::new(Action::Update).details(details),
            Verdict::Immutable(live, why) => {
                self.allow_replacing(spec, &live, &why, run).await?;
                let lost = holds_data(&live).then_some("its data is deleted");
                Preview {
                    impact: Some(Impact::Downtime).filter(|_| wanted.served.has_pods() && wanted.served.kind != "Job"),
                    ..Preview::new(Action::Replace).details(why).details(lost)
                }
            }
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
                self.allow_replacing(spec, &live, &why, run).await.map(|()| Verdict::Immutable(live, why))?
            }
            verdict => verdict,
        };
        let live = cluster.carry_out(&wanted, verdict, &format!("{} ({})", wanted.title(), spec.origin), run).await?;
        // Nothing would tell a later run that such a one had failed, so it is recorded only once it is ready.
        if spec.once || !spec.object["spec"]["ttlSecondsAfterFinished"].is_null() {
            run.interruptible(Executor::ready(self, spec, run)).await?;
        }
        Ok([wanted.mark(&live)].into_iter().chain(self.site(run).await?).collect())
    }

    async fn ready(&self, spec: &ObjectSpec, run: &Run<'_>) -> Result<()> {
        let Some(served) = self.cluster.served(&spec.object).await?.filter(|served| !served.is_only_data()) else {
            return Ok(());
        };
        let namespace = if served.is_namespaced { spec.namespace.as_str() } else { "" };
        let Some(live) = self.cluster.latest(&served, namespace, name(&spec.object)).await? else { return Ok(()) };
        // Many classes bind a claim only once a pod wants it, and that pod's wait tells how it went.
        if served.kind == "PersistentVolumeClaim" && live["status"]["phase"] != "Lost" {
            return Ok(());
        }
        // With no probe, a pod is ready the moment that it starts. As a service's must, it has to stay up for a while.
        let has_probe = items(&live["spec"]["template"]["spec"]["containers"])
            .iter()
            .any(|container| !container["readinessProbe"].is_null());
        // A run that was stopped may have left the rollout to this one.
        let is_new = run.was_executed() || shipway_readiness::verdict(&live) != Readiness::Ready;
        let must_stay_up = is_new && served.api_version == "apps/v1" && !has_probe && live["spec"]["replicas"] != 0;
        let ready_since = Mutex::new(None);
        let judge = |object: &Json| {
            let (verdict, mut since) =
                (shipway_readiness::verdict(object), ready_since.lock().unwrap_or_else(PoisonError::into_inner));
            *since = (verdict == Readiness::Ready).then(|| since.unwrap_or_else(Instant::now));
            if must_stay_up && since.is_some_and(|since| since.elapsed() < Duration::from_secs(2)) {
                Readiness::Pending("it must stay up".into())
            } else {
                verdict
            }
        };
        let title = format!("{} ({})", run.op().description, spec.origin);
        let live = self
            .cluster
            .wait(Wait { served: &served, live, title: &title, timeout: run.timeout(), judge: &judge }, run)
            .await?;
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

    async fn delete(&self, spec: &ObjectSpec, run: &Run<'_>) -> Result<()> {
        self.site(run).await?;
        let cluster = &self.cluster;
        let Some(served) = cluster.served(&spec.object).await? else { return Ok(()) };
        let Some(live) = cluster.still_of_op(&served, &spec.namespace, name(&spec.object), run).await? else {
            return Ok(());
        };
        match served.kind.as_str() {
            "Namespace" if holds_data(&live) => cluster.remove_namespace(&live, run).await,
            "CustomResourceDefinition" if holds_data(&live) && cluster.defines_foreign_objects(&live).await? => {
                run.warn("it stays, since it defines objects that are not this deployment's", &[]);
                Ok(())
            }
            _ => cluster.delete(&served, &live, run).await,
        }
    }
}

impl Cluster {
    async fn defines_foreign_objects(&self, definition: &Json) -> Result<bool> {
        let spec = &definition["spec"];
        let Some(version) = items(&spec["versions"]).iter().find(|version| version["served"] == true) else {
            return Ok(false);
        };
        let path =
            format!("/apis/{}/{}/{}?", text(spec, "/group"), text(version, "/name"), text(spec, "/names/plural"));
        let (objects, _) =
            self.api.list(&path, true).await.cannot(format!("list the objects of {}", name(definition)))?;
        Ok(objects.iter().any(|object| !is_leaving(object) && !self.owner.owns(object)))
    }
}
