//! The lock is a container that is never started: the engine gives its name to one caller only.
//!
//! A container's labels cannot change, but its restart policy can. The holder keeps the lock's age in seconds there,
//! as the retry count, so that others can tell by the engine's own clock how long it has been silent.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, SystemTime};

use async_trait::async_trait;
use bollard::Docker;
use bollard::models::{ContainerInspectResponse, ContainerUpdateBody, RestartPolicy, RestartPolicyNameEnum};
use bollard::query_parameters::{RemoveContainerOptions, RemoveImageOptions};
use shipway_exec::{Holder, Lock, Result};
use shipway_ops::lease;
use tokio_util::task::AbortOnDropHandle;

use crate::engine::{DockerResult, Engine};
use crate::names::{label, role};

pub(crate) struct Lease {
    docker: Docker,
    container: String,
    /// By the wall clock, which goes on while a laptop sleeps.
    taken: SystemTime,
    renewed: Mutex<SystemTime>,
}

impl Lease {
    fn silent(&self) -> Duration {
        self.renewed.lock().unwrap_or_else(PoisonError::into_inner).elapsed().unwrap_or_default()
    }

    /// Gives false if the lock is lost.
    async fn renew(&self) -> bool {
        let now = SystemTime::now();
        let age = self.taken.elapsed().unwrap_or_default().as_secs() as i64;
        let policy = RestartPolicy { name: Some(RestartPolicyNameEnum::ON_FAILURE), maximum_retry_count: Some(age) };
        let update = self.docker.update_container(
            &self.container,
            ContainerUpdateBody { restart_policy: Some(policy), ..Default::default() },
        );
        match tokio::time::timeout(lease::RENEW_EVERY, update).await.map(|updated| updated.unless(404)) {
            Ok(Ok(Some(()))) => *self.renewed.lock().unwrap_or_else(PoisonError::into_inner) = now,
            Ok(Ok(None)) => return false,
            _ => {}
        }
        self.silent() < lease::GIVE_UP_AFTER
    }
}

struct Held {
    lease: Arc<Lease>,
    lost: tokio::sync::watch::Receiver<()>,
    _renewing: AbortOnDropHandle<()>,
    state_volume: String,
    pause_image: String,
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
            if let Some(container) = self.create(&name, body.clone()).await.unless(409).cannot("take the lock")? {
                return Ok(self.hold(Lease {
                    docker: self.docker.clone(),
                    container,
                    taken,
                    renewed: Mutex::new(taken),
                }));
            }
            match self.docker.inspect_container(&name, None).await.unless(404).cannot("look at the lock")? {
                Some(other) => self.free_if_dead(&name, other).await?,
                None => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
        Err(lease::held_by(None))
    }

    async fn free_if_dead(&self, name: &str, lock: ContainerInspectResponse) -> Result<()> {
        let labels = lock.config.and_then(|config| config.labels).unwrap_or_default();
        self.check_owner("container", name, self.names.owns(&labels))?;
        let holder: Option<Holder> = labels.get(label::HOLDER).and_then(|holder| serde_json::from_str(holder).ok());
        let now = self.docker.info().await.cannot("ask the engine for its time")?.system_time;
        let now = now.and_then(|now| now.parse::<jiff::Timestamp>().ok()).map(jiff::Timestamp::as_second);
        let age = now.zip(lock.created).map_or(0, |(now, created)| now - created.unix_timestamp());
        let renewed_at = lock.host_config.and_then(|host| host.restart_policy?.maximum_retry_count).unwrap_or_default();
        let silent = Duration::from_secs((age - renewed_at).max(0) as u64);
        if !holder.as_ref().map_or(silent > lease::EXPIRES_AFTER, |holder| lease::is_dead(holder, silent)) {
            return Err(lease::held_by(holder.as_ref()));
        }
        // By its ID, so that of two runs that find it dead, neither removes the other's new lock.
        self.remove(&lock.id.unwrap_or_default()).await
    }

    fn hold(&self, lease: Lease) -> Box<dyn Lock> {
        let lease = Arc::new(lease);
        *self.lease.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::clone(&lease));
        let ((alive, lost), renewed) = (tokio::sync::watch::channel(()), Arc::clone(&lease));
        let renewing = tokio::spawn(async move {
            let _alive = alive;
            loop {
                tokio::time::sleep(lease::RENEW_EVERY).await;
                if !renewed.renew().await {
                    return;
                }
            }
        });
        let (state_volume, pause_image) = (self.names.own(role::STATE), self.pause_image_name());
        Box::new(Held { lease, lost, _renewing: AbortOnDropHandle::new(renewing), state_volume, pause_image })
    }

    /// A process that was suspended may wake up after its lock was taken. It must not write the state then.
    pub async fn confirm_lock(&self) -> Result<()> {
        let held = self.lease.lock().unwrap_or_else(PoisonError::into_inner).clone();
        match held {
            Some(held) if held.silent() < lease::GIVE_UP_AFTER || held.renew().await => Ok(()),
            _ => Err(lease::lost()),
        }
    }
}

#[async_trait]
impl Lock for Held {
    async fn lost(&self) {
        while self.lost.clone().changed().await.is_ok() {}
    }

    async fn release(self: Box<Self>) -> Result<()> {
        let docker = &self.lease.docker;
        let options = RemoveContainerOptions { force: true, ..Default::default() };
        docker.remove_container(&self.lease.container, Some(options)).await.unless(404).cannot("free the lock")?;
        // The lock was the last user of the image. Another run may have begun to use it, and then it stays.
        if docker.inspect_volume(&self.state_volume).await.unless(404).cannot("look for the state")?.is_none() {
            drop(docker.remove_image(&self.pause_image, None::<RemoveImageOptions>, None).await);
        }
        Ok(())
    }
}
