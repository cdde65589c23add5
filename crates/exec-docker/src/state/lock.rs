//! The lock is a container that is never started: the engine gives its name to one caller only.
//!
//! A container's labels cannot change, but its restart policy can. The holder keeps the lock's age in seconds there,
//! as the retry count, so that others can tell by the engine's own clock how long it has been silent.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bollard::models::{ContainerInspectResponse, ContainerUpdateBody, RestartPolicy, RestartPolicyNameEnum};
use bollard::query_parameters::{RemoveContainerOptions, RemoveImageOptions};
use jiff::Timestamp;
use shipway_exec::{Holder, Lock, Result};
use shipway_ops::lease::{self, Heartbeat, Lease};

use crate::engine::client::Client;
use crate::engine::containers::{Containers, NAME_TRIES, RETRY_PAUSE, Removal};
use crate::engine::info::EngineInfo;
use crate::engine::result::{CONFLICT, DockerResult, NOT_FOUND};
use crate::image::pause::PauseImage;
use crate::names::{Names, ObjectKind, label, not_owned, role};

pub(crate) struct Locker {
    pub client: Arc<Client>,
    pub containers: Arc<Containers>,
    pub pause: Arc<PauseImage>,
    pub info: Arc<EngineInfo>,
    pub names: Arc<Names>,
    pub heartbeat: Heartbeat,
}

impl Locker {
    pub async fn take(&self, holder: &Holder) -> Result<Box<dyn Lock>> {
        let name = self.names.own(role::LOCK);
        let mut labels = self.names.labels(role::LOCK);
        labels.insert(label::HOLDER.into(), serde_json::json!(holder).to_string());
        let body = self.pause.idle_container(labels, Vec::new()).await?;
        for _ in 0..NAME_TRIES {
            let taken = SystemTime::now();
            let created = self.containers.try_create(&name, body.clone()).await;
            if let Some(id) = created.unless(CONFLICT).cannot("take the lock")? {
                let lease = LockContainer { client: self.client.clone(), names: self.names.clone(), id, taken };
                return Ok(self.heartbeat.hold(lease, taken));
            }
            match self.find().await? {
                Some(other) => self.free_if_dead(other).await?,
                None => tokio::time::sleep(RETRY_PAUSE).await,
            }
        }
        Err(lease::held_by(None))
    }

    /// Whether a run other than this one holds the lock, and lives.
    pub async fn is_held_by_another_run(&self) -> Result<bool> {
        if self.heartbeat.has_taken_lock() {
            return Ok(false);
        }
        Ok(self.find().await?.is_some_and(|lock| !is_dead(&lock, Some(self.info.now()))))
    }

    async fn find(&self) -> Result<Option<ContainerInspectResponse>> {
        self.containers.find(&self.names.own(role::LOCK)).await.cannot("look at the lock")
    }

    async fn free_if_dead(&self, lock: ContainerInspectResponse) -> Result<()> {
        if !self.containers.is_owned(&lock) {
            return Err(not_owned(ObjectKind::Container, &self.names.own(role::LOCK)));
        }
        let now = self.client.direct().info().await.cannot("ask the engine for its time")?.system_time;
        if !is_dead(&lock, now.and_then(|now| now.parse().ok())) {
            return Err(lease::held_by(holder_of(&lock).as_ref()));
        }
        self.await_earlier_write().await?;
        // By its ID, so that of two runs that find it dead, neither removes the other's new lock.
        self.containers.remove(&lock.id.unwrap_or_default(), Removal::KeepVolumes).await
    }

    /// Waits for a write that a killed run has sent. The engine shows a container only between two writes to it.
    async fn await_earlier_write(&self) -> Result<()> {
        let keeper = self.containers.find(&self.names.own(role::KEEPER)).await;
        keeper.cannot("look at the container that holds the state").map(drop)
    }
}

/// The lock, while this run holds it.
struct LockContainer {
    client: Arc<Client>,
    names: Arc<Names>,
    id: String,
    taken: SystemTime,
}

#[async_trait]
impl Lease for LockContainer {
    async fn renew(&self) -> Result<bool> {
        let age = self.taken.elapsed().unwrap_or_default().as_secs() as i64;
        let policy = RestartPolicy { name: Some(RestartPolicyNameEnum::ON_FAILURE), maximum_retry_count: Some(age) };
        let update = ContainerUpdateBody { restart_policy: Some(policy), ..Default::default() };
        let updated = self.client.direct().update_container(&self.id, update).await;
        Ok(updated.unless(NOT_FOUND).cannot("renew the lock")?.is_some())
    }

    async fn release(&self) -> Result<()> {
        let docker = self.client.direct();
        let options = RemoveContainerOptions { force: true, ..Default::default() };
        docker.remove_container(&self.id, Some(options)).await.unless(NOT_FOUND).cannot("free the lock")?;
        let state = docker.inspect_volume(&self.names.own(role::STATE)).await;
        if state.unless(NOT_FOUND).cannot("look for the state")?.is_none() {
            // The lock was the last user of the image. Another run may have begun to use it, and then it stays.
            drop(docker.remove_image(&self.names.pause_image(), None::<RemoveImageOptions>, None).await);
        }
        Ok(())
    }
}

fn holder_of(lock: &ContainerInspectResponse) -> Option<Holder> {
    serde_json::from_str(lock.config.as_ref()?.labels.as_ref()?.get(label::HOLDER)?).ok()
}

/// `now` is the time by the engine's clock.
fn is_dead(lock: &ContainerInspectResponse, now: Option<Timestamp>) -> bool {
    lease::is_dead(holder_of(lock).as_ref(), silence(lock, now))
}

/// How long ago the lock was taken or last renewed.
fn silence(lock: &ContainerInspectResponse, now: Option<Timestamp>) -> Duration {
    let age = now.zip(lock.created).map_or(0, |(now, created)| now.as_second() - created.unix_timestamp());
    let policy = lock.host_config.as_ref().and_then(|host| host.restart_policy.as_ref());
    let age_at_renewal = policy.and_then(|policy| policy.maximum_retry_count).unwrap_or_default();
    Duration::from_secs((age - age_at_renewal).max(0) as u64)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn silence_counts_from_the_last_renewal_and_is_none_without_a_clock() {
        let host = json!({ "RestartPolicy": { "Name": "on-failure", "MaximumRetryCount": 50 } });
        let lock = serde_json::from_value(json!({ "Created": "2030-01-01T00:00:00Z", "HostConfig": host })).unwrap();
        assert_eq!(silence(&lock, "2030-01-01T00:01:00Z".parse().ok()), Duration::from_secs(10));
        assert_eq!(silence(&lock, None), Duration::ZERO);
    }
}
