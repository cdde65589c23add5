//! Namespaces are made when they are missing. One is deleted only if Shipway made it and nothing is left in it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use shipway_exec::Result;
use shipway_schema::Json;

use super::delete::Deleter;
use super::wanted::was_there_before;
use crate::api::fields::{is_terminating, items, name, owner_references, text};
use crate::api::{Api, ApiFailure, Form, Reply, ReplyExt, Served};
use crate::cluster::Discovery;
use crate::owner::{ObjectOwner, has_role, role};

/// How long a namespace that is being deleted may take, before one of its name is made.
const TERMINATION_TIMEOUT: Duration = Duration::from_secs(120);
const LISTS_AT_ONCE: usize = 8;

pub(crate) struct Namespaces {
    pub api: Arc<Api>,
    pub owner: Arc<ObjectOwner>,
    pub discovery: Arc<Discovery>,
    pub deleter: Arc<Deleter>,
    /// Whether this is the cluster that has the state.
    pub holds_state: bool,
}

impl Namespaces {
    pub async fn is_missing(&self, namespace: &str) -> bool {
        matches!(self.get(namespace).await, Err(ApiFailure { code: 404, .. }))
    }

    pub async fn ensure(&self, namespace: &str) -> Result<()> {
        let served = Served::known("Namespace");
        match self.get(namespace).await {
            Ok(old) if is_terminating(&old) => self.deleter.await_gone(&served, &old, TERMINATION_TIMEOUT).await?,
            Err(ApiFailure { code: 404, .. }) => {}
            // A user who may not ask works in a namespace that someone else has made.
            found => return found.unless(&[403]).cannot(format!("read the namespace {namespace}")).map(drop),
        }
        let body = self.owner.object("Namespace", namespace, &[]);
        let created = self.api.send(Method::POST, &served.collection(""), Some(&body)).await;
        created.unless(&[409]).cannot(format!("create the namespace {namespace}"))?;
        Ok(())
    }

    /// For a namespace that an op has made. The deployment's own holds the state, and goes only with that.
    pub async fn remove_unless_home(&self, namespace: &str) -> Result<Option<String>> {
        if self.holds_state && namespace == self.owner.home {
            return Ok(None);
        }
        self.remove_if_empty(namespace).await
    }

    /// Gives why it stays, if it does.
    pub async fn remove_if_empty(&self, namespace: &str) -> Result<Option<String>> {
        let found = self.get(namespace).await.unless(&[403, 404]).cannot(format!("read the namespace {namespace}"))?;
        let Some(live) = found else { return Ok(None) };
        if was_there_before(&live, &self.owner) {
            return Ok(Some("it was there before".into()));
        }
        match self.remaining_object(namespace).await {
            Ok(None) => {
                self.deleter.begin(&Served::known("Namespace"), &live, None).await?;
                Ok(None)
            }
            Ok(Some(object)) => Ok(Some(format!("it still has {object}"))),
            Err(failure) => Ok(Some(format!("what it has cannot be told: {}", failure.message))),
        }
    }

    async fn get(&self, namespace: &str) -> Reply<Json> {
        self.api.get(&Served::known("Namespace").path("", namespace)).await
    }

    /// Names something in the namespace that deleting it would take along.
    async fn remaining_object(&self, namespace: &str) -> Reply<Option<String>> {
        let kinds = self.namespaced_kinds().await?;
        let searches: Vec<_> = kinds.iter().map(|served| self.remaining_of_kind(served, namespace, &kinds)).collect();
        let found: Vec<_> = stream::iter(searches).buffered(LISTS_AT_ONCE).try_collect().await?;
        Ok(found.into_iter().flatten().next())
    }

    async fn remaining_of_kind(&self, served: &Served, namespace: &str, kinds: &[Served]) -> Reply<Option<String>> {
        let objects =
            self.api.list(&served.all_in(namespace), Form::Metadata).await.unless(&[404])?.unwrap_or_default();
        let is_lock = |object: &Json| self.owner.owns(object) && has_role(object, role::LOCK);
        let remaining = objects.iter().find(|object| !is_disposable(served, object, kinds) && !is_lock(object));
        Ok(remaining.map(|object| format!("{} {}", served.kind, name(object))))
    }

    /// Each once, in the first version that serves it.
    async fn namespaced_kinds(&self) -> Reply<Vec<Served>> {
        let listed = self.api.get("/apis").await?;
        let lookups: Vec<_> = items(&listed["groups"])
            .iter()
            .flat_map(|group| items(&group["versions"]))
            .map(|version| text(version, "/groupVersion"))
            .chain(["v1"])
            .map(|version| self.discovery.served_in(version))
            .collect();
        let mut kinds = BTreeMap::new();
        for version in try_join_all(lookups).await? {
            for served in version.iter().filter(|served| served.is_namespaced && served.kind != "Event") {
                let group = served.api_version.split('/').next().unwrap_or_default();
                kinds.entry(format!("{}.{group}", served.plural)).or_insert_with(|| served.clone());
            }
        }
        Ok(kinds.into_values().collect())
    }
}

/// Whether every namespace has it, or it goes with something else.
fn is_disposable(served: &Served, object: &Json, namespaced_kinds: &[Served]) -> bool {
    let is_standard = matches!(
        (served.kind.as_str(), name(object)),
        ("Event" | "Endpoints", _) | ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt")
    );
    let is_here = |owner: &Json| namespaced_kinds.iter().any(|served| owner["kind"] == served.kind);
    is_standard || is_terminating(object) || owner_references(object).iter().any(is_here)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn what_a_user_or_a_cluster_wide_owner_has_put_there_keeps_a_namespace() {
        let is_disposable = |metadata: Json| {
            is_disposable(&Served::known("ConfigMap"), &json!({ "metadata": metadata }), &[Served::known("Job")])
        };
        assert!(is_disposable(json!({ "name": "kube-root-ca.crt" })));
        assert!(is_disposable(json!({ "name": "notes", "ownerReferences": [{ "kind": "Job" }] })));
        assert!(!is_disposable(json!({ "name": "notes" })));
        assert!(!is_disposable(json!({ "name": "notes", "ownerReferences": [{ "kind": "Node" }] })));
    }
}
