//! The lock is a Lease. How long its holder has been silent is told by the server's clock alone.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use http::Method;
use jiff::Timestamp;
use serde_json::json;
use shipway_exec::{Holder, Lock, Result};
use shipway_ops::lease::{self, Heartbeat};
use shipway_schema::Json;

use crate::api::fields::{annotation_of, managed_fields, name, text, uid};
use crate::api::refusal::CreateRefusal;
use crate::api::{Api, ReplyExt, Served, cannot};
use crate::objects::Namespaces;
use crate::owner::{ObjectOwner, annotation, label, role};

const TRIES: usize = 5;

pub(crate) struct Locker {
    pub api: Arc<Api>,
    pub owner: Arc<ObjectOwner>,
    pub namespaces: Arc<Namespaces>,
    pub heartbeat: Heartbeat,
}

impl Locker {
    pub async fn take(&self, holder: &Holder) -> Result<Box<dyn Lock>> {
        let served = Served::known("Lease");
        let home = &self.owner.home;
        let body = self.lease(holder);
        let path = served.path(home, name(&body));
        for _ in 0..TRIES {
            let asked = SystemTime::now();
            match self.api.send(Method::POST, &served.collection(home), Some(&body)).await {
                Ok(taken) => {
                    // Renewing is how the fence learns whether the lock is still held, so it cannot be fenced itself.
                    let api = Api::clone(&self.api).fenced_by(Heartbeat::default());
                    return Ok(self.heartbeat.hold(HeldLease { api, path, uid: uid(&taken).to_owned() }, asked));
                }
                Err(failure) => match CreateRefusal::of(&failure) {
                    CreateRefusal::NameTaken => self.free_if_dead(&path).await?,
                    CreateRefusal::NoNamespace => self.namespaces.ensure(home).await?,
                    CreateRefusal::Other => return Err(cannot("take the lock", &failure)),
                },
            }
        }
        Err(lease::held_by(None))
    }

    fn lease(&self, holder: &Holder) -> Json {
        let mut body = self.owner.object("Lease", &self.owner.own_name(role::LOCK), &[(label::ROLE, role::LOCK)]);
        body["metadata"]["annotations"] = json!({ annotation::HOLDER: json!(holder).to_string() });
        body["spec"] = json!({
            "holderIdentity": holder.to_string(),
            "leaseDurationSeconds": lease::EXPIRES_AFTER.as_secs(),
            "renewTime": now(),
        });
        body
    }

    async fn free_if_dead(&self, path: &str) -> Result<()> {
        let Some(answer) = self.api.get_dated(path).await.unless(&[404]).cannot("look at the lock")? else {
            return Ok(());
        };
        let lock = &answer.body;
        let holder: Option<Holder> = serde_json::from_str(annotation_of(lock, annotation::HOLDER)).ok();
        if !lease::is_dead(holder.as_ref(), silence(lock, answer.date)) {
            return Err(lease::held_by(holder.as_ref()));
        }
        let options = json!({
            "preconditions": { "uid": uid(lock), "resourceVersion": lock["metadata"]["resourceVersion"] },
        });
        let deleted = self.api.send(Method::DELETE, path, Some(&options)).await;
        deleted.unless(&[404, 409]).cannot("free a dead run's lock")?;
        Ok(())
    }
}

/// How long ago the Lease was last written. The server stamps its managed fields, and the holder its `renewTime`.
fn silence(lock: &Json, server_time: Option<Timestamp>) -> Duration {
    let written = managed_fields(lock).iter().filter_map(|entry| text(entry, "/time").parse::<Timestamp>().ok()).max();
    let Some((now, written)) = server_time.zip(written) else { return Duration::ZERO };
    Duration::from_secs((now.as_second() - written.as_second()).max(0) as u64)
}

fn now() -> String {
    Timestamp::now().strftime("%Y-%m-%dT%H:%M:%S.%6fZ").to_string()
}

struct HeldLease {
    api: Api,
    path: String,
    uid: String,
}

#[async_trait]
impl lease::Lease for HeldLease {
    async fn renew(&self) -> Result<bool> {
        // A UID cannot change, so this fails on another run's Lease of the same name.
        let renewal = json!({ "metadata": { "uid": self.uid }, "spec": { "renewTime": now() } });
        let renewed = self.api.merge_patch(&self.path, &renewal).await;
        Ok(renewed.unless(&[404, 409, 422]).cannot("renew the lock")?.is_some())
    }

    async fn release(&self) -> Result<()> {
        let options = json!({ "preconditions": { "uid": self.uid } });
        let deleted = self.api.send(Method::DELETE, &self.path, Some(&options)).await;
        deleted.unless(&[404, 409]).cannot("free the lock")?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_holders_silence_goes_by_the_servers_clock_alone() {
        let lock = json!({
            "metadata": { "managedFields": [{ "time": "2030-01-01T00:00:00Z" }, { "time": "2030-01-01T00:00:10Z" }] },
            "spec": { "renewTime": "2001-01-01T00:00:00.000000Z" },
        });
        assert_eq!(silence(&lock, "2030-01-01T00:00:17Z".parse().ok()), Duration::from_secs(7));
        assert_eq!(silence(&lock, None), Duration::ZERO);
    }
}
