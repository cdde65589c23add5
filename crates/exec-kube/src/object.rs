//! Applies one object of some manifests.

use std::sync::Arc;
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
use crate::patch::merge;
use crate::verdict::{Verdict, Wanted};

pub(crate) struct ApplyObject {
    pub cluster: Arc<Cluster>,
}

/// The output that tells which cluster an infra object went to.
const SITE: &str = ".site";

pub(crate) fn holds_data(object: &Json) -> bool {
    matches!(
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

    fn allow_replacing(spec: &ObjectSpec, why: &[String], run: &Run<'_>) -> Result<()> {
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
        if holds_data(&spec.object) && !run.may_delete_data() {
            return Err(refusal()
                .note("That deletes its data.")
                .hint(format!("unless it is protected, --delete-data={} allows it", run.op().id.entry())));
        }
        Ok(())
    }

    /// A hook for the first install, and a Job that has been cleaned up after, are not made again.
    fn is_over(spec: &ObjectSpec, run: &Run<'_>) -> bool {
        let is_same = run.recorded_spec::<ObjectSpec>().is_some_and(|recorded| recorded.object == spec.object);
        run.was_deployed() && (spec.once || is_same && !spec.object["spec"]["ttlSecondsAfterFinished"].is_null())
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
            Verdict::Missing => Preview::new(Action::Create).details(run.was_deployed().then_some("it was removed")),
            Verdict::Unchanged(live)
                if wanted.served.kind == "Job"
                    && matches!(shipway_readiness::verdict(&live), Readiness::Failed(_))
                    && !spec.never_replaced =>
            {
                Preview::new(Action::Run).details(["its last run did not succeed"])
            }
            Verdict::Unchanged(live) => Preview::unchanged([wanted.mark(&live)].into_iter().chain(site).collect()),
            Verdict::Changed(_, details) => Preview::new(Action::Update).details(details),
            Verdict::Immutable(_, why) => {
                Self::allow_replacing(spec, &why, run)?;
                let lost = holds_data(&spec.object).then_some("its data is deleted");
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
                Self::allow_replacing(spec, &why, run).map(|()| Verdict::Immutable(live, why))?
            }
            verdict => verdict,
        };
        let live = cluster.carry_out(&wanted, verdict, &format!("{} ({})", wanted.title(), spec.origin), run).await?;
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
        self.cluster.await_ready(&served, live, &format!("{} ({})", run.op().description, spec.origin), run).await?;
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
        Ok(objects.iter().any(|object| !is_leaving(object)))
    }
}
