//! Finds out what applying an object would do: from a mirror where that is enough, and else by a dry run.

use std::sync::Arc;

use futures::future::join_all;
use http::Method;
use shipway_exec::{Error, Result, Run};
use shipway_schema::{Digest, Json};

use super::diff::{Diff, DiffSummary};
use super::wanted::Wanted;
use crate::api::fields::{is_terminating, items, label_of, text};
use crate::api::refusal::{Rejection, UpdateRefusal};
use crate::api::{Api, ApiFailure, ReplyExt, Served, cannot};
use crate::cluster::{MirrorView, Mirrors};
use crate::memo::Memo;
use crate::owner::{ObjectOwner, label};

pub(crate) struct Differ {
    api: Arc<Api>,
    owner: Arc<ObjectOwner>,
    mirrors: Arc<Mirrors>,
    dry_runs: Memo<DryRunKey, Result<Diff>>,
    /// By the object's digest.
    objections: Memo<Digest, Option<ApiFailure>>,
}

#[derive(PartialEq, Eq, Hash)]
struct DryRunKey {
    wanted: Digest,
    live_version: String,
}

impl Differ {
    pub fn new(api: Arc<Api>, owner: Arc<ObjectOwner>, mirrors: Arc<Mirrors>) -> Self {
        Self { api, owner, mirrors, dry_runs: Memo::default(), objections: Memo::default() }
    }

    /// For the start of a run.
    pub fn reset(&self) {
        self.dry_runs.clear();
    }

    /// The object that has the name of `wanted`: the deployment's, or with `--adopt` another's.
    pub async fn existing(&self, wanted: &Wanted, run: &Run<'_>) -> Result<Option<Arc<Json>>> {
        self.existing_named(&wanted.served, &wanted.namespace, wanted.name(), run).await
    }

    /// Without `--adopt`, it refuses a name that is another's.
    pub async fn existing_named(
        &self,
        served: &Served,
        namespace: &str,
        name: &str,
        run: &Run<'_>,
    ) -> Result<Option<Arc<Json>>> {
        if let Some(own) = self.mirrors.find(served, namespace, name, MirrorView::Own).await? {
            return Ok(Some(own));
        }
        match self.mirrors.find(served, namespace, name, MirrorView::Foreign).await? {
            Some(foreign) if !run.adopts() => Err(name_is_taken(served, namespace, name, &foreign)),
            foreign => Ok(foreign),
        }
    }

    pub async fn diff(&self, wanted: &Wanted, run: &Run<'_>) -> Result<Diff> {
        let Some(live) = self.existing(wanted, run).await? else { return Ok(Diff::Missing) };
        if is_terminating(&live) {
            return Ok(Diff::Replaced { live, reasons: vec!["it is being deleted".into()] });
        }
        if wanted.is_as_applied(&live, run.recorded_outputs()) {
            return Ok(Diff::Unchanged(live));
        }
        let live_version = text(&live, "/metadata/resourceVersion").to_owned();
        let key = DryRunKey { wanted: wanted.digest.clone(), live_version };
        self.dry_runs.get(key, async || self.dry_run(wanted, run).await).await
    }

    pub async fn summarize(&self, all: &[Wanted], run: &Run<'_>) -> Result<DiffSummary> {
        let diffs: Vec<_> = all.iter().map(|wanted| self.diff(wanted, run)).collect();
        DiffSummary::of(all, join_all(diffs).await)
    }

    /// The diff against the object as it is now, whatever was listed.
    pub async fn dry_run(&self, wanted: &Wanted, run: &Run<'_>) -> Result<Diff> {
        let path = wanted.path();
        let live = self.api.get(&path).await.unless(&[404]).cannot(format!("read {}", wanted.title()))?;
        let Some(live) = live.map(Arc::new) else { return Ok(Diff::Missing) };
        // The server would keep it headless, and say nothing.
        let is_headless = |service: &Json| service["spec"]["clusterIP"] == "None";
        if wanted.served.kind == "Service" && is_headless(&live) && !is_headless(&wanted.body) {
            return Ok(self.replacement(wanted, live, &["spec.clusterIP".into()]).await);
        }
        let body = wanted.body_over(&live, &self.owner, run.recorded_outputs());
        match self.api.apply_dry(&path, &body).await {
            Ok(result) => Ok(Diff::of_dry_run(wanted, live, &result, &self.owner, &run.op().id)),
            Err(failure) if failure.is_unanswered() => Err(cannot(format!("try {}", wanted.title()), &failure)),
            Err(failure) => Ok(match UpdateRefusal::of(&failure) {
                UpdateRefusal::Immutable(fields) => self.replacement(wanted, live, &fields).await,
                UpdateRefusal::Other => Diff::Rejected { live, failure },
            }),
        }
    }

    /// Nothing is deleted for a successor that the server would not take. It validates before it finds the name taken.
    async fn replacement(&self, wanted: &Wanted, live: Arc<Json>, immutable_fields: &[String]) -> Diff {
        let path = format!("{}?dryRun=All&fieldValidation=Strict", wanted.served.collection(&wanted.namespace));
        if let Err(failure) = self.api.send(Method::POST, &path, Some(&wanted.body)).await
            && Rejection::of(&failure) != Rejection::Circumstantial
        {
            return Diff::Rejected { live, failure };
        }
        let reasons = immutable_fields.iter().map(|field| format!("{field} cannot change")).collect();
        Diff::Replaced { live, reasons }
    }

    /// Why the server would not take a new object, whatever else this run makes first.
    pub async fn objection(&self, wanted: &Wanted) -> Option<ApiFailure> {
        let ask = async || {
            let failure = self.api.apply_dry(&wanted.path(), &wanted.body).await.err();
            failure.filter(|failure| Rejection::of(failure) == Rejection::Invalid)
        };
        self.objections.get(wanted.digest.clone(), ask).await
    }

    /// Why applying `wanted` over `live` would have a StatefulSet delete claims, if it would.
    pub async fn claims_scaled_away(&self, wanted: &Wanted, live: &Json, run: &Run<'_>) -> Result<Option<String>> {
        let drops_claims = |set: &Json| set["spec"]["persistentVolumeClaimRetentionPolicy"]["whenScaled"] == "Delete";
        let has_claims = !items(&live["spec"]["volumeClaimTemplates"]).is_empty();
        if !has_claims || !(drops_claims(live) || drops_claims(&wanted.body)) {
            return Ok(None);
        }
        let body = wanted.body_over(live, &self.owner, run.recorded_outputs());
        let result = self.api.apply_dry(&wanted.path(), &body).await.cannot(format!("try {}", wanted.title()))?;
        let shrinks = result["spec"]["replicas"].as_u64() < live["spec"]["replicas"].as_u64();
        Ok((shrinks && drops_claims(&result))
            .then(|| "with `whenScaled: Delete`, a replica's claims go with it".into()))
    }
}

fn name_is_taken(served: &Served, namespace: &str, name: &str, foreign: &Json) -> Error {
    let whose = match label_of(foreign, label::DEPLOYMENT) {
        "" => "not this deployment's".to_owned(),
        other => format!("the deployment {other}'s"),
    };
    let place = if served.is_namespaced { format!(" in the namespace {namespace}") } else { String::new() };
    Error::refused(format!("the {} {name} exists{place}, and is {whose}", served.kind)).hint("--adopt takes it over")
}
