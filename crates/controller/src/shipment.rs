//! The Shipment kind. Its definition is made from these types, and their comments are what `kubectl explain` shows.

use std::collections::BTreeMap;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, ResourceExt};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use shipway_project::Pull;
use shipway_schema::{Json, units};

const DEFAULT_TIMEOUT: Duration = Duration::from_mins(5);

/// The packages that a namespace is kept on.
#[derive(CustomResource, Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[kube(group = "shipway.dev", version = "v1alpha1", kind = "Shipment", namespaced, status = "Status")]
#[kube(doc = "A list of Shipway packages that a namespace is kept on.")]
#[kube(
    printcolumn = r#"{"name": "Ready", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].status"}"#
)]
#[kube(
    printcolumn = r#"{"name": "Reason", "type": "string", "jsonPath": ".status.conditions[?(@.type==\"Ready\")].reason"}"#
)]
#[kube(printcolumn = r#"{"name": "Age", "type": "date", "jsonPath": ".metadata.creationTimestamp"}"#)]
#[kube(validation = Rule::new("self.metadata.name.matches('^[a-z]([a-z0-9-]{0,52}[a-z0-9])?$')")
    .message("the name has at most 54 lowercase letters, digits and hyphens, and starts with a letter"))]
#[serde(rename_all = "camelCase")]
pub(crate) struct Spec {
    #[schemars(length(min = 1))]
    pub packages: Vec<Entry>,
    /// The variant of the packages.
    pub variant: Option<String>,
    /// Deploy and prune only these layers.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub layers: Vec<String>,
    /// Of two versions of a package, keep the first.
    #[serde(default)]
    pub accept_first: bool,
    /// When to ask registries for packages.
    #[serde(default)]
    pub pull_policy: PullPolicy,
    /// Secrets with logins for the registries.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pull_secrets: Vec<String>,
    /// How often to look for new versions and for drift.
    #[serde(default = "five_minutes")]
    #[schemars(pattern("^([0-9]+[smh])+$"))]
    pub interval: String,
    /// How long each wait may last.
    #[serde(default = "five_minutes")]
    #[schemars(pattern("^([0-9]+[smh])+$"))]
    pub timeout: String,
    /// Remove what the packages do not have.
    #[serde(default = "yes")]
    pub prune: bool,
    /// Replace an object whose change the cluster refuses.
    #[serde(default = "yes")]
    pub force: bool,
    /// Start no run.
    #[serde(default)]
    pub suspend: bool,
    /// The account whose rights each run has.
    #[schemars(length(min = 1))]
    pub service_account_name: String,
}

fn five_minutes() -> String {
    "5m".to_owned()
}

fn yes() -> bool {
    true
}

#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum PullPolicy {
    #[default]
    Always,
    Missing,
    Never,
}

impl From<PullPolicy> for Pull {
    fn from(policy: PullPolicy) -> Self {
        match policy {
            PullPolicy::Always => Self::Always,
            PullPolicy::Missing => Self::Missing,
            PullPolicy::Never => Self::Never,
        }
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Entry {
    /// The package, as oci://REGISTRY/NAME:TAG.
    #[schemars(pattern("^oci://"))]
    pub from: String,
    /// Values for its parameters. They are plain text.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub parameters: BTreeMap<String, String>,
    /// Values for its parameters, from Secrets of this namespace.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub secret_parameters: BTreeMap<String, SecretKey>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub(crate) struct SecretKey {
    pub name: String,
    pub key: String,
}

/// The cluster does not check it, and one Shipment that cannot be read would stop the watch on all.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Status {
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub observed_generation: Option<i64>,
    #[serde(deserialize_with = "or_default")]
    pub conditions: Vec<Condition>,
    /// What `shipway package resolve --json` gives of each, and whether it is ready.
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Option::is_none")]
    pub packages: Option<Vec<Json>>,
}

fn or_default<'de, D: Deserializer<'de>, T: DeserializeOwned + Default>(field: D) -> Result<T, D::Error> {
    Ok(T::deserialize(Json::deserialize(field)?).unwrap_or_default())
}

impl JsonSchema for Status {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Status".into()
    }

    /// Its default keeps other tools from taking a Shipment for ready before the controller has seen it.
    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true, "default": { "observedGeneration": -1 } })
    }
}

impl Shipment {
    pub fn is_deleted(&self) -> bool {
        self.metadata.deletion_timestamp.is_some()
    }

    pub fn interval(&self) -> Duration {
        let written = units::duration(&self.spec.interval).unwrap_or(Duration::MAX);
        written.clamp(Duration::from_secs(1), Duration::from_hours(24))
    }

    pub fn timeout(&self) -> Duration {
        units::duration(&self.spec.timeout).unwrap_or(DEFAULT_TIMEOUT)
    }

    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace().unwrap_or_default(), self.spec.service_account_name)
    }
}

#[cfg(test)]
mod tests {
    use kube::CustomResourceExt;

    use super::*;

    #[test]
    fn a_status_that_someone_has_garbled_is_read_as_empty() {
        let status: Status =
            serde_json::from_str(r#"{"observedGeneration": "one", "conditions": [7], "packages": {}}"#).unwrap();
        assert!(status.observed_generation.is_none() && status.conditions.is_empty() && status.packages.is_none());
    }

    /// Clusters hold Shipments that were written against it, so it may only grow.
    #[test]
    fn definition() {
        insta::assert_snapshot!(format!("{:#}", serde_json::json!(Shipment::crd())));
    }
}
