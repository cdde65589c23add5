//! Namespaces are made when they are missing. One is deleted only if Shipway made it and nothing is left in it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use futures::future::try_join_all;
use futures::{StreamExt, TryStreamExt, stream};
use http::Method;
use shipway_exec::{Executor, Preview, Result, Run};
use shipway_schema::manifest::NamespaceSpec;
use shipway_schema::spec::{NetworkSpec, op_type};
use shipway_schema::{Action, Json, Outputs};

use crate::api::{Failure, Reply, ReplyExt, is_leaving, items, name, text};
use crate::cluster::{Cluster, annotation, annotation_of, label, label_of, role};
use crate::kinds::Served;

/// The deployment's own namespace, which is all the network that its pods need, is made with the lock.
pub(crate) struct EnsureNetwork;

#[async_trait]
impl Executor for EnsureNetwork {
    type Spec = NetworkSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_NETWORK;

    async fn preview(&self, _: &NetworkSpec, _: &Run<'_>) -> Result<Preview> {
        Ok(Preview::new(Action::None))
    }

    async fn execute(&self, _: &NetworkSpec, _: &Run<'_>) -> Result<Outputs> {
        Ok(Outputs::new())
    }
}

pub(crate) struct EnsureNamespace(pub Arc<Cluster>);

#[async_trait]
impl Executor for EnsureNamespace {
    type Spec = NamespaceSpec;
    const OP_TYPE: &'static str = op_type::ENSURE_NAMESPACE;

    async fn preview(&self, spec: &NamespaceSpec, _: &Run<'_>) -> Result<Preview> {
        let is_missing = matches!(
            self.0.api.get(&Served::known("Namespace").path("", &spec.name)).await,
            Err(Failure { code: 404, .. })
        );
        Ok(Preview::new(if is_missing { Action::Create } else { Action::None }))
    }

    async fn execute(&self, spec: &NamespaceSpec, _: &Run<'_>) -> Result<Outputs> {
        self.0.ensure_namespace(&spec.name).await.map(|()| Outputs::new())
    }

    async fn delete(&self, spec: &NamespaceSpec, _: &Run<'_>) -> Result<()> {
        if self.0.is_main && spec.name == self.0.owner.home {
            Ok(())
        } else {
            self.0.remove_if_vacant(&spec.name).await.map(drop)
        }
    }
}

/// What every namespace has, and what goes with something else.
fn is_fixture(served: &Served, object: &Json, namespaced: &BTreeMap<String, &Served>) -> bool {
    let is_standard = matches!(
        (served.kind.as_str(), name(object)),
        ("Event" | "Endpoints", _) | ("ServiceAccount", "default") | ("ConfigMap", "kube-root-ca.crt")
    );
    let has_owner_here = items(&object["metadata"]["ownerReferences"])
        .iter()
        .any(|owner| namespaced.values().any(|served| owner["kind"] == served.kind));
    is_standard || is_leaving(object) || has_owner_here
}

impl Cluster {
    pub async fn ensure_namespace(&self, namespace: &str) -> Result<()> {
        let served = Served::known("Namespace");
        match self.api.get(&served.path("", namespace)).await {
            Ok(leaving) if is_leaving(&leaving) => self.await_gone(&served, &leaving, Duration::from_secs(120)).await?,
            Err(Failure { code: 404, .. }) => {}
            // One who may not ask works in a namespace that someone else has made.
            found => return found.unless(&[403]).cannot(format!("read the namespace {namespace}")).map(drop),
        }
        let created = self
            .api
            .send(Method::POST, &served.collection(""), Some(&self.owner.object("Namespace", namespace, &[])))
            .await;
        created.unless(&[409]).cannot(format!("create the namespace {namespace}")).map(drop)
    }

    /// For a Namespace among the manifests. The deployment's own holds the state, and goes with that.
    pub async fn remove_namespace(&self, live: &Json, run: &Run<'_>) -> Result<()> {
        let is_home = self.is_main && name(live) == self.owner.home;
        if !is_home && let Some(why) = self.remove_if_vacant(name(live)).await? {
            run.warn(format!("it stays, since {why}"), &[]);
        }
        Ok(())
    }

    /// Gives why it stays, if it does.
    pub async fn remove_if_vacant(&self, namespace: &str) -> Result<Option<String>> {
        let served = Served::known("Namespace");
        let found = self
            .api
            .get(&served.path("", namespace))
            .await
            .unless(&[403, 404])
            .cannot(format!("read the namespace {namespace}"))?;
        let Some(live) = found else { return Ok(None) };
        if !self.owner.owns(&live) || !annotation_of(&live, annotation::ADOPTED).is_empty() {
            return Ok(Some("it was there before".into()));
        }
        Ok(match self.tenant(namespace).await {
            Ok(None) => self.begin_delete(&served, &live, None).await.map(|_| None)?,
            Ok(Some(tenant)) => Some(format!("it still has {tenant}")),
            Err(failure) => Some(format!("what it has cannot be told: {}", failure.message)),
        })
    }

    /// Something in the namespace that deleting it would take along.
    async fn tenant(&self, namespace: &str) -> Reply<Option<String>> {
        let groups = self.api.get("/apis").await?;
        let versions = items(&groups["groups"])
            .iter()
            .flat_map(|group| items(&group["versions"]))
            .map(|version| text(version, "/groupVersion"))
            .chain(["v1"]);
        let served = try_join_all(versions.map(|version| self.served_in(version)).collect::<Vec<_>>()).await?;
        let kinds = served
            .iter()
            .flat_map(|group| group.iter())
            .filter(|served| served.is_namespaced && served.kind != "Event");
        let kinds: BTreeMap<_, _> = kinds
            .rev()
            .map(|served| {
                (format!("{}.{}", served.plural, served.api_version.split('/').next().unwrap_or_default()), served)
            })
            .collect();
        let search = async |served: &Served| {
            let (objects, _) =
                self.api.list(&(served.collection(namespace) + "?"), true).await.unless(&[404])?.unwrap_or_default();
            let is_lock = |object: &Json| self.owner.owns(object) && label_of(object, label::ROLE) == role::LOCK;
            Ok::<_, Failure>(
                objects
                    .iter()
                    .find(|object| !is_fixture(served, object, &kinds) && !is_lock(object))
                    .map(|object| format!("{} {}", served.kind, name(object))),
            )
        };
        let searches: Vec<_> = kinds.values().copied().map(search).collect();
        let found: Vec<_> = stream::iter(searches).buffered(8).try_collect().await?;
        Ok(found.into_iter().flatten().next())
    }
}
