//! Takes over another tool's object.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use serde_json::json;
use shipway_exec::{Error, Result};
use shipway_schema::Json;

use super::wanted::Wanted;
use crate::api::fields::{managed_fields, text, uid};
use crate::api::{Api, MANAGER, PATCHER, ReplyExt};
use crate::memo::locked;

/// The starts of the names of field managers that deploy, unlike controllers.
const TOOLS: [&str; 5] = ["kubectl", "helm", "kustomize", "before-first-apply", PATCHER];

/// The error for a running workload that could be adopted only by deleting it first.
pub(crate) fn cannot_adopt(title: &str, reasons: &[String]) -> Error {
    Error::refused(format!("{title} cannot be adopted while it runs: {}", reasons.join(", ")))
        .note("It would be gone before its successor is ready.")
        .hint("write those fields as they are in the cluster")
}

pub(crate) struct Adoptions {
    api: Arc<Api>,
    /// By path: other tools' workloads as they were before this run adopted them.
    originals: Mutex<HashMap<String, Json>>,
}

impl Adoptions {
    pub fn new(api: Arc<Api>) -> Self {
        Self { api, originals: Mutex::default() }
    }

    /// Takes an object's fields from the tool that made it. A field that the tool still managed would stay when it is
    /// dropped from the file.
    pub(super) async fn begin(&self, wanted: &Wanted) -> Result<()> {
        let path = wanted.path();
        let live = self.api.get(&path).await.cannot(format!("read {}", wanted.title()))?;
        let managers = managers_after_adoption(&live, &wanted.served.api_version);
        let patch = json!({ "metadata": { "uid": uid(&live), "managedFields": managers } });
        if wanted.served.api_version == "apps/v1" {
            locked(&self.originals).insert(path.clone(), live);
        }
        self.api.merge_patch(&path, &patch).await.cannot(format!("adopt {}", wanted.title()))?;
        Ok(())
    }

    /// The workload at `path` as it was, if this run has adopted it.
    pub fn take_original(&self, path: &str) -> Option<Json> {
        locked(&self.originals).remove(path)
    }
}

fn managers_after_adoption(live: &Json, api_version: &str) -> Vec<Json> {
    let is_tool = |entry: &Json| {
        entry["subresource"].is_null() && TOOLS.iter().any(|tool| text(entry, "/manager").starts_with(tool))
    };
    let mut kept: Vec<_> = managed_fields(live).iter().filter(|entry| !is_tool(entry)).cloned().collect();
    // With no manager at all, the server would make one up for every field.
    if !kept.iter().any(|entry| entry["manager"] == MANAGER) {
        kept.push(json!({
            "manager": MANAGER,
            "operation": "Apply",
            "apiVersion": api_version,
            "fieldsType": "FieldsV1",
            "fieldsV1": { "f:metadata": { "f:name": {} } },
        }));
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn adoption_takes_fields_from_tools_and_leaves_those_of_controllers() {
        let entries = json!([
            { "manager": "helm" },
            { "manager": "kubectl-client-side-apply" },
            { "manager": "kubectl", "subresource": "scale" },
            { "manager": "kube-controller-manager" },
        ]);
        let kept = managers_after_adoption(&json!({ "metadata": { "managedFields": entries } }), "apps/v1");
        let names: Vec<_> = kept.iter().map(|entry| text(entry, "/manager")).collect();
        assert_eq!(names, ["kubectl", "kube-controller-manager", "shipway"]);
    }
}
