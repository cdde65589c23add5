//! What the controller writes on a Shipment: its finalizer, its status and its events.

use jiff::Timestamp;
use kube::api::{DynamicObject, Patch, PatchParams};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;
use shipway_exec::{Result, ResultExt};
use shipway_schema::Json;
use shipway_schema::package::Resolution;

use crate::FINALIZER;
use crate::deploy::Outcome;
use crate::shipment::resource;

pub(crate) struct Reporter<'a> {
    api: Api<DynamicObject>,
    client: &'a Client,
    object: &'a DynamicObject,
    conditions: Vec<Json>,
}

impl<'a> Reporter<'a> {
    pub fn new(client: &'a Client, object: &'a DynamicObject) -> Self {
        let api = Api::namespaced_with(client.clone(), &object.namespace().unwrap_or_default(), &resource());
        Self {
            api,
            client,
            object,
            conditions: object.data["status"]["conditions"].as_array().cloned().unwrap_or_default(),
        }
    }

    pub async fn set_finalizer(&self, is_wanted: bool) -> Result<()> {
        let current = self.api.get(&self.object.name_any()).await.cannot("read a Shipment")?;
        let finalizers: Vec<_> = current
            .finalizers()
            .iter()
            .map(String::as_str)
            .filter(|name| *name != FINALIZER)
            .chain(is_wanted.then_some(FINALIZER))
            .collect();
        let patch = json!({ "metadata": { "resourceVersion": current.resource_version(), "finalizers": finalizers } });
        self.api
            .patch(&self.object.name_any(), &PatchParams::default(), &Patch::Merge(patch))
            .await
            .cannot("set a Shipment's finalizer")
            .map(drop)
    }

    /// Gives whether it is news.
    fn set(&mut self, name: &str, holds: bool, reason: &str, message: &str) -> bool {
        let status = if holds { "True" } else { "False" };
        let old = self
            .conditions
            .iter()
            .position(|old| old["type"] == name)
            .map(|at| self.conditions.remove(at))
            .unwrap_or_default();
        let since = if old["status"] == status {
            old["lastTransitionTime"].clone()
        } else {
            Timestamp::now().strftime("%Y-%m-%dT%H:%M:%SZ").to_string().into()
        };
        self.conditions.push(json!({ "type": name, "status": status, "reason": reason, "message": message, "lastTransitionTime": since, "observedGeneration": self.object.metadata.generation }));
        self.conditions.sort_by_key(|condition| condition["type"].to_string());
        old["reason"] != reason || old["message"] != message
    }

    async fn write(&self, mut status: Json) -> Result<()> {
        status["conditions"] = json!(self.conditions);
        self.api
            .patch_status(&self.object.name_any(), &PatchParams::default(), &Patch::Merge(json!({ "status": status })))
            .await
            .cannot("write a Shipment's status")
            .map(drop)
    }

    /// A check at an interval is no news, and leaves the status alone.
    pub async fn begin(&mut self) -> Result<()> {
        if self.object.data["status"]["observedGeneration"].as_i64() == self.object.metadata.generation {
            return Ok(());
        }
        self.set("Reconciling", true, "Progressing", "a run is under way");
        self.set("Ready", false, "Progressing", "a run is under way");
        self.set("Stalled", false, "Progressing", "");
        self.write(json!({})).await
    }

    pub async fn end(&mut self, outcome: &Outcome) -> Result<()> {
        let (reason, message, is_ready) = (outcome.reason, outcome.message.as_str(), outcome.is_ready());
        let mut status = json!({ "observedGeneration": self.object.metadata.generation });
        match &outcome.packages {
            Some(packages) => {
                let describe = |(package, is_ready): &(Resolution, bool)| {
                    let mut fields = json!(package);
                    (fields["dependencies"], fields["ready"]) =
                        (package.dependencies.values().map(|name| json!(name)).collect(), (*is_ready).into());
                    fields
                };
                status["packages"] = packages.iter().map(describe).collect();
                self.set("Fetched", true, "Resolved", &format!("{} packages", packages.len()))
            }
            None => self.set("Fetched", false, reason, message),
        };
        self.set("Stalled", outcome.is_stalled, reason, if outcome.is_stalled { message } else { "" });
        self.set(
            "Reconciling",
            !is_ready && !outcome.is_stalled,
            if is_ready || outcome.is_stalled { reason } else { "Retrying" },
            "",
        );
        if self.set("Ready", is_ready, reason, message) || outcome.altered {
            let event = Event {
                type_: if is_ready { EventType::Normal } else { EventType::Warning },
                reason: reason.into(),
                note: Some(message[..message.floor_char_boundary(1000)].into()),
                action: "Reconcile".into(),
                secondary: None,
            };
            let published = Recorder::new(self.client.clone(), "shipway-controller".into())
                .publish(&event, &self.object.object_ref(&resource()))
                .await;
            drop(published.inspect_err(|error| tracing::warn!(%error, "cannot write an event")));
        }
        self.write(status).await
    }
}
