//! Where the API serves a kind.

use shipway_schema::{Filter, Json};

use super::fields::{name, namespace};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(crate) struct Served {
    pub api_version: String,
    pub kind: String,
    pub plural: String,
    pub is_namespaced: bool,
    /// Whether a controller writes its status apart from its spec. It is not asked of the kinds that Shipway uses.
    pub has_status: bool,
}

/// The API version, the kind and the plural of what Shipway itself uses, which it need not ask about.
const KNOWN: [(&str, &str, &str); 15] = [
    ("v1", "ConfigMap", "configmaps"),
    ("v1", "Event", "events"),
    ("v1", "Namespace", "namespaces"),
    ("v1", "PersistentVolumeClaim", "persistentvolumeclaims"),
    ("v1", "Pod", "pods"),
    ("v1", "Secret", "secrets"),
    ("v1", "Service", "services"),
    ("apps/v1", "DaemonSet", "daemonsets"),
    ("apps/v1", "Deployment", "deployments"),
    ("apps/v1", "ReplicaSet", "replicasets"),
    ("apps/v1", "StatefulSet", "statefulsets"),
    ("batch/v1", "CronJob", "cronjobs"),
    ("batch/v1", "Job", "jobs"),
    ("coordination.k8s.io/v1", "Lease", "leases"),
    ("networking.k8s.io/v1", "Ingress", "ingresses"),
];

/// As a part of a URL.
pub(crate) fn encoded(text: &str) -> String {
    Filter::Url.apply(Some(text))
}

/// The path under which one version of an API group is served.
pub(crate) fn group_path(api_version: &str) -> String {
    match api_version.split_once('/') {
        Some((group, version)) => format!("/apis/{}/{}", encoded(group), encoded(version)),
        None => format!("/api/{}", encoded(api_version)),
    }
}

impl Served {
    /// One of the kinds that Shipway itself uses.
    pub fn known(kind: &str) -> Self {
        let (api_version, _, plural) = KNOWN.into_iter().find(|(_, known, _)| *known == kind).unwrap_or_default();
        Self {
            api_version: api_version.into(),
            kind: kind.into(),
            plural: plural.into(),
            is_namespaced: kind != "Namespace",
            has_status: false,
        }
    }

    pub fn is_known(api_version: &str, kind: &str) -> bool {
        KNOWN.iter().any(|(known_version, known_kind, _)| *known_version == api_version && *known_kind == kind)
    }

    pub fn is(&self, api_version: &str, kind: &str) -> bool {
        self.api_version == api_version && self.kind == kind
    }

    /// The namespace that an object has if it is put in `namespace`: none, for a kind that has none.
    pub fn scope<'a>(&self, namespace: &'a str) -> &'a str {
        if self.is_namespaced { namespace } else { "" }
    }

    /// An empty `namespace` means all.
    pub fn collection(&self, namespace: &str) -> String {
        let group = group_path(&self.api_version);
        match self.scope(namespace) {
            "" => format!("{group}/{}", self.plural),
            namespace => format!("{group}/namespaces/{}/{}", encoded(namespace), self.plural),
        }
    }

    /// The path that lists a collection with no selector.
    pub fn all_in(&self, namespace: &str) -> String {
        self.collection(namespace) + "?"
    }

    pub fn path(&self, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection(namespace), encoded(name))
    }

    pub fn path_of(&self, object: &Json) -> String {
        self.path(namespace(object), name(object))
    }

    /// These have no status, and may be large.
    pub fn is_only_data(&self) -> bool {
        self.is("v1", "ConfigMap") || self.is("v1", "Secret")
    }

    /// Whether it is a pod, or makes pods.
    pub fn has_pods(&self) -> bool {
        match self.api_version.as_str() {
            "apps/v1" | "batch/v1" => self.kind != "ControllerRevision",
            "v1" => self.kind == "Pod" || self.kind == "ReplicationController",
            _ => false,
        }
    }

    pub fn makes_pods(&self) -> bool {
        self.has_pods() && self.kind != "Pod"
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_has_a_namespace_only_for_a_kind_that_has_one() {
        assert_eq!(Served::known("Job").path("shop", "seed"), "/apis/batch/v1/namespaces/shop/jobs/seed");
        assert_eq!(Served::known("Namespace").path("shop", "other"), "/api/v1/namespaces/other");
        assert_eq!(Served::known("Pod").all_in(""), "/api/v1/pods?");
    }
}
