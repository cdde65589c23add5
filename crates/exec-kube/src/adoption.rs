//! Takes over another tool's object, and gives a workload back if its new version fails.

use std::sync::{Arc, PoisonError};

use http::Method;
use serde_json::json;
use shipway_exec::{Error, Result, Run};
use shipway_schema::Json;
use shipway_workload::service::Previous;

use crate::api::{MANAGER, PATCHER, ReplyExt, name, text, uid};
use crate::cluster::Cluster;
use crate::kinds::Served;
use crate::verdict::{Wanted, managers};

/// The error for a running workload that could be adopted only by deleting it first.
pub(crate) fn cannot_adopt(title: &str, why: &[String]) -> Error {
    Error::refused(format!("{title} cannot be adopted while it runs: {}", why.join(", ")))
        .note("It would be gone before its successor is ready.")
        .hint("write those fields as they are in the cluster")
}

impl Cluster {
    /// A field that the tool which made an object still managed would stay when it is dropped from the file.
    pub async fn begin_adopting(&self, wanted: &Wanted) -> Result<()> {
        let is_tool = |entry: &Json| {
            let tools = ["kubectl", "helm", "kustomize", "before-first-apply", PATCHER];
            entry["subresource"].is_null() && tools.iter().any(|tool| text(entry, "/manager").starts_with(tool))
        };
        let live = self.api.get(&wanted.path()).await.cannot(format!("read {}", wanted.title()))?;
        // With no manager at all, the server would make one up for every field.
        let own = json!({ "manager": MANAGER, "operation": "Apply", "apiVersion": wanted.served.api_version, "fieldsType": "FieldsV1", "fieldsV1": { "f:metadata": { "f:name": {} } } });
        let kept: Vec<_> = managers(&live).iter().filter(|entry| !is_tool(entry)).cloned().collect();
        let kept = if kept.iter().any(|entry| entry["manager"] == MANAGER) { kept } else { [kept, vec![own]].concat() };
        let patch = json!({ "metadata": { "uid": uid(&live), "managedFields": kept } });
        if wanted.served.api_version == "apps/v1" {
            self.adopted.lock().unwrap_or_else(PoisonError::into_inner).insert(wanted.path(), Arc::new(live));
        }
        self.api
            .dated(Method::PATCH, &wanted.path(), "application/merge-patch+json", Some(&patch))
            .await
            .cannot(format!("adopt {}", wanted.title()))
            .map(drop)
    }

    /// If this run adopted the workload at `path`, puts it back as it was.
    pub async fn give_back(&self, served: &Served, path: &str, run: &Run<'_>) -> Result<Previous> {
        let before = self.adopted.lock().unwrap_or_else(PoisonError::into_inner).remove(path);
        let Some(before) = before else { return Ok(Previous::Absent) };
        let title = format!("{} {}", served.kind, name(&before));
        let restore = async {
            // It keeps the deployment's labels while it is awaited, since the watch goes by them.
            let live = self.overwrite(path, |live| live["spec"] = before["spec"].clone()).await?;
            let ready = run.interruptible(self.await_ready(served, Arc::new(live), &title, run)).await;
            self.overwrite(path, |live| {
                for key in ["labels", "annotations", "managedFields"] {
                    live["metadata"][key] = before["metadata"][key].clone();
                }
            })
            .await?;
            ready
        };
        restore.await?;
        Ok(Previous::GivenBack(title))
    }

    /// Replaces an object with what `change` makes of it. Its controller may write to it in between.
    async fn overwrite(&self, path: &str, change: impl Fn(&mut Json)) -> Result<Json> {
        let mut tries = 0;
        loop {
            let mut object = self.api.get(path).await.cannot("read it")?;
            change(&mut object);
            match self.api.send(Method::PUT, &format!("{path}?fieldManager={PATCHER}"), Some(&object)).await {
                Err(failure) if failure.code == 409 && tries < 10 => tries += 1,
                written => return written.cannot("write it"),
            }
        }
    }
}
