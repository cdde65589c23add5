//! The lock is a Lease. How long its holder has been silent is told by the server's clock alone.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use http::Method;
use jiff::Timestamp;
use serde_json::json;
use shipway_exec::{Holder, Lock, Result};
use shipway_ops::lease;

use crate::api::{Api, ReplyExt, items, name, text, uid};
use crate::backend::Kube;
use crate::cluster::{Cluster, annotation, annotation_of, label, role};
use crate::kinds::Served;

struct Held {
    api: Api,
    path: String,
    uid: String,
}

fn now() -> String {
    Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S.%6fZ").to_string()
}

#[async_trait]
impl lease::Lease for Held {
    async fn renew(&self) -> Result<bool> {
        // A UID cannot change, so this fails on another run's Lease of the same name.
        let renewal = json!({ "metadata": { "uid": self.uid }, "spec": { "renewTime": now() } });
        let renewed = self.api.dated(Method::PATCH, &self.path, "application/merge-patch+json", Some(&renewal)).await;
        Ok(renewed.unless(&[404, 409, 422]).cannot("renew the lock")?.is_some())
    }

    async fn release(&self) -> Result<()> {
        let options = json!({ "preconditions": { "uid": self.uid } });
        self.api
            .send(Method::DELETE, &self.path, Some(&options))
            .await
            .unless(&[404, 409])
            .cannot("free the lock")
            .map(drop)
    }
}

impl Kube {
    pub async fn take_lock(&self, holder: &Holder) -> Result<Box<dyn Lock>> {
        let (Cluster { api, owner, .. }, served) = (&*self.main, Served::known("Lease"));
        let mut body = owner.object("Lease", &owner.own_name(role::LOCK), &[(label::ROLE, role::LOCK)]);
        body["metadata"]["annotations"] = json!({ annotation::HOLDER: json!(holder).to_string() });
        body["spec"] = json!({ "holderIdentity": holder.to_string(), "leaseDurationSeconds": lease::EXPIRES_AFTER.as_secs(), "renewTime": now() });
        let path = served.path(&owner.home, name(&body));
        for _ in 0..5 {
            let asked = SystemTime::now();
            match api.send(Method::POST, &served.collection(&owner.home), Some(&body)).await {
                Ok(taken) => {
                    // Renewing is how the fence learns whether the lock is still held.
                    let api = api.clone().fenced_by(Default::default());
                    return Ok(self.heartbeat.hold(Held { api, path, uid: uid(&taken).to_owned() }, asked));
                }
                Err(failure) if failure.code == 409 => self.free_if_dead(&path).await?,
                Err(failure) if failure.code == 404 || failure.message.contains("being terminated") => {
                    self.main.ensure_namespace(&owner.home).await?
                }
                Err(failure) => return Err(failure.cannot("take the lock")),
            }
        }
        Err(lease::held_by(None))
    }

    async fn free_if_dead(&self, path: &str) -> Result<()> {
        let api = &self.main.api;
        let Some((lock, now)) =
            api.dated(Method::GET, path, "application/json", None).await.unless(&[404]).cannot("look at the lock")?
        else {
            return Ok(());
        };
        let holder: Option<Holder> = serde_json::from_str(annotation_of(&lock, annotation::HOLDER)).ok();
        let written = items(&lock["metadata"]["managedFields"])
            .iter()
            .filter_map(|entry| text(entry, "/time").parse::<Timestamp>().ok())
            .max();
        let silent = now.zip(written).map_or(0, |(now, written)| (now.as_second() - written.as_second()).max(0));
        if !lease::is_dead(holder.as_ref(), Duration::from_secs(silent as u64)) {
            return Err(lease::held_by(holder.as_ref()));
        }
        let options =
            json!({ "preconditions": { "uid": uid(&lock), "resourceVersion": lock["metadata"]["resourceVersion"] } });
        api.send(Method::DELETE, path, Some(&options))
            .await
            .unless(&[404, 409])
            .cannot("free a dead run's lock")
            .map(drop)
    }
}
