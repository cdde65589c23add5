//! Where the API serves a kind.

use std::sync::Arc;

use serde_json::json;
use shipway_exec::{Error, Result};
use shipway_schema::Json;
use shipway_schema::manifest::group_and_kind;

use crate::api::{Reply, ReplyExt, encoded, is_leaving, items, name, text};
use crate::cluster::Cluster;

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Served {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub is_namespaced: bool,
    /// Whether a controller writes its status apart from its spec. It is not asked of the kinds that Shipway uses.
    pub has_status: bool,
}

/// The kinds that Shipway itself uses, which it need not ask about.
const KNOWN: [(&str, &str, &str); 15] = [
    ("apps/v1", "DaemonSet", "daemonsets"),
    ("apps/v1", "StatefulSet", "statefulsets"),
    ("v1", "ConfigMap", "configmaps"),
    ("v1", "Event", "events"),
    ("v1", "Namespace", "namespaces"),
    ("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
    ("v1", "Pod", "pods"),
    ("v1", "Secret", "secrets"),
    ("v1", "Service", "services"),
    ("apps/v1", "Deployment", "deployments"),
    ("apps/v1", "ReplicaSet", "replicasets"),
    ("batch/v1", "CronJob", "cronjobs"),
    ("batch/v1", "Job", "jobs"),
    ("coordination.k8s.io/v1", "Lease", "leases"),
    ("networking.k8s.io/v1", "Ingress", "ingresses"),
];

fn root(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", encoded(group), encoded(version)),
        None => format!("/api/{}", encoded(api_version)),
    }
}

impl Served {
    /// One of the kinds that Shipway itself uses.
    pub fn known(kind: &str) -> Self {
        let (api_version, _, plural) = KNOWN.into_iter().find(|known| known.1 == kind).unwrap_or_default();
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            plural: plural.into(),
            is_namespaced: kind != "Namespace",
            has_status: false,
        }
    }

    /// An empty `namespace` means all.
    pub fn collection(&self, namespace: &str) -> String {
        let within = if self.is_namespaced && !namespace.is_empty() {
            format!("/namespaces/{}", encoded(namespace))
        } else {
            String::new()
        };
        format!("{}{within}/{}", root(&self.api_version), self.plural)
    }

    pub fn path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection(namespace), encoded(name))
    }

    /// These have no status, and may be large.
    pub fn is_only_data(&self) -> bool {
        self.api_version == "v1" && ["ConfigMap", "Secret"].contains(&self.kind.as_str())
    }

    pub fn has_pods(&self) -> bool {
        ["apps/v1", "batch/v1"].contains(&self.api_version.as_str()) && self.kind != "ControllerRevision"
            || self.api_version == "v1" && ["Pod", "ReplicationController"].contains(&self.kind.as_str())
    }
}

impl Cluster {
    /// Each group is asked by itself, so that one which is broken stops only those who use it.
    pub async fn served_in(&self, api_version: &str) -> Reply<Arc<Vec<Served>>> {
        let ask = async || {
            let listed = self.api.get(&root(api_version)).await.unless(&[404])?.unwrap_or_default();
            let stored = items(&listed["resources"]).iter().filter(|resource| {
                !text(resource, "/name").contains('/')
                    && ["list", "delete"].iter().all(|verb| items(&resource["verbs"]).contains(&json!(verb)))
            });
            let has_status = |plural: &str| {
                items(&listed["resources"])
                    .iter()
                    .any(|other| text(other, "/name").strip_suffix("/status") == Some(plural))
            };
            let served = stored.map(|resource| Served {
                api_version: api_version.to_owned(),
                kind: text(resource, "/kind").to_owned(),
                plural: text(resource, "/name").to_owned(),
                is_namespaced: resource["namespaced"] == true,
                has_status: has_status(text(resource, "/name")),
            });
            Ok(Arc::new(served.collect()))
        };
        self.groups.get(api_version.to_owned(), ask).await
    }

    /// `None` if the cluster has no such kind.
    pub async fn served(&self, object: &Json) -> Result<Option<Served>> {
        let (api_version, kind) = (text(object, "/apiVersion"), text(object, "/kind"));
        if KNOWN.iter().any(|known| (known.0, known.1) == (api_version, kind)) {
            return Ok(Some(Served::known(kind)));
        }
        let group = self.served_in(api_version).await.cannot(format!("look up the kinds of {api_version}"))?;
        Ok(group.iter().find(|served| served.kind == kind).cloned())
    }

    /// Where an object that was deployed earlier is served today. It outlives the version that it was written in.
    pub async fn served_today(&self, object: &Json) -> Result<Option<Served>> {
        let (group, kind) = group_and_kind(object);
        if let Some(served) = self.served(object).await? {
            return Ok(Some(served));
        }
        if group.is_empty() {
            return Ok(None);
        }
        let what = format!("look up the versions of {group}");
        let listed =
            self.api.get(&format!("/apis/{}", encoded(group))).await.unless(&[404]).cannot(&what)?.unwrap_or_default();
        for version in items(&listed["versions"]) {
            let kinds = self.served_in(text(version, "/groupVersion")).await.cannot(&what)?;
            if let Some(served) = kinds.iter().find(|served| served.kind == kind) {
                return Ok(Some(served.clone()));
            }
        }
        // With no version served, its objects are still stored, and cannot be reached.
        let definitions = self.api.list("/apis/apiextensions.k8s.io/v1/customresourcedefinitions?", true).await;
        let (definitions, _) = definitions.unless(&[403]).cannot("list definitions")?.unwrap_or_default();
        for name in definitions.iter().map(name).filter(|name| name.split_once('.').is_some_and(|(_, of)| of == group))
        {
            let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{}", encoded(name));
            let definition = self.api.get(&path).await.unless(&[404]).cannot("read a definition")?.unwrap_or_default();
            if definition["spec"]["names"]["kind"] == kind && !is_leaving(&definition) {
                return Err(Error::failed(format!(
                    "the cluster serves no version of the kind {kind}, so its objects cannot be reached"
                ))
                .hint(format!("set `served: true` on a version of the definition {name}")));
            }
        }
        Ok(None)
    }
}
