//! What the controller writes on a Shipment: its status and its events.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::api::{Patch, PatchParams};
use kube::runtime::events::{Event, EventType, Recorder};
use kube::{Api, Client, Resource, ResourceExt};
use serde_json::json;
use shipway_exec::{Result, ResultExt};
use shipway_schema::Json;

use crate::outcome::{Outcome, PackageOutcome};
use crate::shipment::{Shipment, Status};

/// In bytes. The cluster refuses an event with a longer note.
const LONGEST_NOTE: usize = 1000;

pub(crate) struct Reporter<'a> {
    client: &'a Client,
    shipment: &'a Shipment,
    status: Status,
}

impl<'a> Reporter<'a> {
    pub fn new(client: &'a Client, shipment: &'a Shipment) -> Self {
        Self { client, shipment, status: shipment.status.clone().unwrap_or_default() }
    }

    /// A check at an interval is no news, and leaves the status alone.
    pub async fn begin(&mut self) -> Result<()> {
        if self.status.observed_generation == self.shipment.metadata.generation {
            return Ok(());
        }
        self.set("Reconciling", true, "Progressing", "a run is under way");
        self.set("Ready", false, "Progressing", "a run is under way");
        self.set("Stalled", false, "Progressing", "");
        self.write().await
    }

    pub async fn end(&mut self, outcome: &Outcome) -> Result<()> {
        let reason = outcome.ending.as_str();
        let message = outcome.message.as_str();
        self.status.observed_generation = self.shipment.metadata.generation;
        if let Some(packages) = &outcome.packages {
            self.status.packages = Some(packages.iter().map(describe).collect());
            self.set("Fetched", true, "Resolved", &format!("{} packages", packages.len()));
        } else {
            self.set("Fetched", false, reason, message);
        }
        self.set("Stalled", outcome.is_stalled(), reason, if outcome.is_stalled() { message } else { "" });
        let retries = !outcome.is_ready() && !outcome.is_stalled();
        self.set("Reconciling", retries, if retries { "Retrying" } else { reason }, "");

        let is_known = self.condition("Ready").is_some_and(|old| old.reason == reason && old.message == message);
        self.set("Ready", outcome.is_ready(), reason, message);
        if !is_known || outcome.altered {
            self.publish(outcome).await;
        }
        self.write().await
    }

    fn condition(&self, name: &str) -> Option<&Condition> {
        self.status.conditions.iter().find(|condition| condition.type_ == name)
    }

    fn set(&mut self, name: &str, holds: bool, reason: &str, message: &str) {
        let status = if holds { "True" } else { "False" };
        let since = match self.condition(name) {
            Some(old) if old.status == status => old.last_transition_time.clone(),
            _ => Time(k8s_openapi::jiff::Timestamp::now()),
        };
        let conditions = &mut self.status.conditions;
        conditions.retain(|condition| condition.type_ != name);
        conditions.push(Condition {
            type_: name.to_owned(),
            status: status.to_owned(),
            reason: reason.to_owned(),
            message: message.to_owned(),
            last_transition_time: since,
            observed_generation: self.shipment.metadata.generation,
        });
        conditions.sort_by(|one, other| one.type_.cmp(&other.type_));
    }

    async fn write(&self) -> Result<()> {
        let api = Api::<Shipment>::namespaced(self.client.clone(), &self.shipment.namespace().unwrap_or_default());
        let patch = Patch::Merge(json!({ "status": self.status }));
        api.patch_status(&self.shipment.name_any(), &PatchParams::default(), &patch)
            .await
            .cannot("write a Shipment's status")?;
        Ok(())
    }

    async fn publish(&self, outcome: &Outcome) {
        let message = &outcome.message;
        let event = Event {
            type_: if outcome.is_ready() { EventType::Normal } else { EventType::Warning },
            reason: outcome.ending.as_str().into(),
            note: Some(message[..message.floor_char_boundary(LONGEST_NOTE)].into()),
            action: "Reconcile".into(),
            secondary: None,
        };
        let recorder = Recorder::new(self.client.clone(), "shipway-controller".into());
        if let Err(error) = recorder.publish(&event, &self.shipment.object_ref(&())).await {
            tracing::warn!(%error, "cannot write an event");
        }
    }
}

fn describe(PackageOutcome { resolution, is_ready }: &PackageOutcome) -> Json {
    let mut fields = json!(resolution);
    fields["dependencies"] = resolution.dependencies.values().map(|name| json!(name)).collect();
    fields["ready"] = (*is_ready).into();
    fields
}
