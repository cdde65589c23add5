//! The lock is a container that is never started: the engine gives its name to one caller only.
//!
//! A container's labels cannot change, but its restart policy can. The holder keeps the lock's age in seconds there,
//! as the retry count, so that others can tell by the engine's own clock how long it has been silent.

use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bollard::Docker;
use bollard::models::{ContainerInspectResponse, ContainerUpdateBody, RestartPolicy, RestartPolicyNameEnum};
use bollard::query_parameters::{RemoveContainerOptions, RemoveImageOptions};
use shipway_exec::{Holder, Lock, Result};
use shipway_ops::lease;

use crate::engine::{DockerResult, Engine};
use crate::names::{label, role};

struct LockContainer {
    docker: Docker,
    id: String,
    taken: SystemTime,
    state_volume: String,
    pause_image: String,
}

#[async_trait]
impl lease::Lease for LockContainer {
    async fn renew(&self) -> Result<bool> {
        let age = self.taken.elapsed().unwrap_or_default().as_secs() as i64;
        let policy = RestartPolicy { name: Some(RestartPolicyNameEnum::ON_FAILURE), maximum_retry_count: Some(age) };
        let update = ContainerUpdateBody { restart_policy: Some(policy), ..Default::default() };
        Ok(self.docker.update_container(&self.id, update).await.unless(404).cannot("renew the lock")?.is_some())
    }

    async fn release(&self) -> Result<()> {
        let options = RemoveContainerOptions { force: true, ..Default::default() };
        self.docker.remove_container(&self.id, Some(options)).await.unless(404).cannot("free the lock")?;
        // The lock was the last user of the image. Another run may have begun to use it, and then it stays.
        if self.docker.inspect_volume(&self.state_volume).await.unless(404).cannot("look for the state")?.is_none() {
            drop(self.docker.remove_image(&self.pause_image, None::<RemoveImageOptions>, None).await);
        }
        Ok(())
    }
}

impl Engine {
    pub async fn take_lock(&self, holder: &Holder) -> Result<Box<dyn Lock>> {
        let name = self.names.own(role::LOCK);
        let mut labels = self.names.labels(role::LOCK);
        labels.insert(label::HOLDER.into(), serde_json::json!(holder).to_string());
        let body = self.idle_container(labels, Vec::new()).await?;
        // The engine reserves a name a moment before it shows the container, and frees it a moment after.
        for _ in 0..50 {
            let taken = SystemTime::now();
            if let Some(id) = self.try_create(&name, body.clone()).await.unless(409).cannot("take the lock")? {
                let (state_volume, pause_image) = (self.names.own(role::STATE), self.pause_image_name());
                return Ok(self
                    .heartbeat
                    .hold(LockContainer { docker: self.docker.clone(), id, taken, state_volume, pause_image }, taken));
            }
            match self.docker.inspect_container(&name, None).await.unless(404).cannot("look at the lock")? {
                Some(other) => self.free_if_dead(&name, other).await?,
                None => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
        Err(lease::held_by(None))
    }

    /// Whether a run other than this one holds the lock, and lives.
    pub async fn is_locked_by_another_run(&self) -> Result<bool> {
        if self.heartbeat.has_taken_lock() {
            return Ok(false);
        }
        let inspected = self.docker.inspect_container(&self.names.own(role::LOCK), None).await;
        let Some(lock) = inspected.unless(404).cannot("look at the lock")? else { return Ok(false) };
        Ok(!is_dead(&lock, Some(self.now())))
    }

    async fn free_if_dead(&self, name: &str, lock: ContainerInspectResponse) -> Result<()> {
        self.check_owner("container", name, self.owns_container(&lock))?;
        let now = self.docker.info().await.cannot("ask the engine for its time")?.system_time;
        if !is_dead(&lock, now.and_then(|now| now.parse().ok())) {
            return Err(lease::held_by(holder_of(&lock).as_ref()));
        }
        self.await_earlier_write().await?;
        // By its ID, so that of two runs that find it dead, neither removes the other's new lock.
        self.remove(&lock.id.unwrap_or_default()).await
    }
}

fn holder_of(lock: &ContainerInspectResponse) -> Option<Holder> {
    serde_json::from_str(lock.config.as_ref()?.labels.as_ref()?.get(label::HOLDER)?).ok()
}

/// `now` is the time by the engine's clock.
fn is_dead(lock: &ContainerInspectResponse, now: Option<jiff::Timestamp>) -> bool {
    let age = now.zip(lock.created).map_or(0, |(now, created)| now.as_second() - created.unix_timestamp());
    let policy = lock.host_config.as_ref().and_then(|host| host.restart_policy.as_ref());
    let renewed_at = policy.and_then(|policy| policy.maximum_retry_count).unwrap_or_default();
    lease::is_dead(holder_of(lock).as_ref(), Duration::from_secs((age - renewed_at).max(0) as u64))
}
