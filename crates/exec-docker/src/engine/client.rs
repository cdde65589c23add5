//! Hands out the API client, and refuses it for a change once this run has lost the lock.

use std::collections::HashMap;
use std::time::Duration;

use bollard::Docker;
use bollard::errors::Error as DockerError;
use shipway_exec::Result;
use shipway_ops::lease::Heartbeat;

pub(crate) struct Client {
    docker: Docker,
    patient: Docker,
    heartbeat: Heartbeat,
}

impl Client {
    pub fn new(docker: Docker, heartbeat: Heartbeat) -> Self {
        let patient = docker.clone().with_timeout(Duration::from_hours(24));
        Self { docker, patient, heartbeat }
    }

    /// For a request that needs no lock. A change to the deployment goes through [`Self::changing`].
    pub fn direct(&self) -> &Docker {
        &self.docker
    }

    /// The same for one that lasts as long as a container runs, or a context takes to upload.
    pub fn patient(&self) -> &Docker {
        &self.patient
    }

    /// The client for one change, unless this run has lost the lock.
    pub async fn changing(&self) -> Result<&Docker, DockerError> {
        self.heartbeat.fence().await.map_err(std::io::Error::other)?;
        Ok(&self.docker)
    }

    /// The same for a change that lasts as long as a container takes to stop.
    pub async fn changing_slowly(&self) -> Result<&Docker> {
        self.heartbeat.fence().await?;
        Ok(&self.patient)
    }
}

/// The `filters` of a request for a list.
pub(crate) fn filters(key: &str, values: impl Into<Vec<String>>) -> Option<HashMap<String, Vec<String>>> {
    Some(HashMap::from([(key.to_owned(), values.into())]))
}
