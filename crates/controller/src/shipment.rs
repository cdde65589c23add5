//! A Shipment, as the controller reads it. `install.yaml` has its schema and its defaults.

use std::collections::BTreeMap;
use std::time::Duration;

use kube::ResourceExt;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind};
use serde::Deserialize;
use shipway_exec::{Result, ResultExt};
use shipway_schema::units;

pub(crate) const DEFINITION: &str = "shipments.shipway.dev";

pub(crate) fn resource() -> ApiResource {
    ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk("shipway.dev", "v1alpha1", "Shipment"), "shipments")
}

#[derive(Clone)]
pub(crate) struct Shipment {
    pub name: String,
    pub namespace: String,
    pub spec: Spec,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Spec {
    pub packages: Vec<Entry>,
    pub variant: Option<String>,
    pub layers: Vec<String>,
    pub accept_first: bool,
    pub pull_policy: String,
    pub pull_secrets: Vec<String>,
    pub interval: String,
    pub timeout: String,
    pub prune: bool,
    pub force: bool,
    pub suspend: bool,
    pub service_account_name: String,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(crate) struct Entry {
    pub from: String,
    pub parameters: BTreeMap<String, String>,
    pub secret_parameters: BTreeMap<String, SecretKey>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct SecretKey {
    pub name: String,
    pub key: String,
}

impl Shipment {
    pub fn read(object: &DynamicObject) -> Result<Self> {
        Ok(Self {
            name: object.name_any(),
            namespace: object.namespace().unwrap_or_default(),
            spec: Spec::deserialize(&object.data["spec"]).cannot("read a Shipment")?,
        })
    }

    pub fn interval(&self) -> Duration {
        units::duration(&self.spec.interval)
            .unwrap_or(Duration::MAX)
            .clamp(Duration::from_secs(1), Duration::from_hours(24))
    }

    pub fn user(&self) -> String {
        format!("system:serviceaccount:{}:{}", self.namespace, self.spec.service_account_name)
    }
}
