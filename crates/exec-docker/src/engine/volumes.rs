//! Creates, finds and removes volumes.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bollard::models::{Volume, VolumeCreateRequest};
use bollard::query_parameters::RemoveVolumeOptions;
use shipway_exec::{Permit, Result};

use crate::engine::client::Client;
use crate::engine::result::{CONFLICT, DockerResult, NOT_FOUND};
use crate::names::{Names, ObjectKind, label, not_owned, role};

/// How long a volume may stay in use after the deployment's containers are gone: the engine frees it a moment after it
/// has removed a container, and a command that only reads may have begun a scratch container on it.
const RELEASE_TIME: Duration = Duration::from_secs(5);

pub(crate) struct Volumes {
    pub client: Arc<Client>,
    pub names: Arc<Names>,
}

impl Volumes {
    pub async fn find(&self, name: &str) -> Result<Option<Volume>> {
        self.client.direct().inspect_volume(name).await.unless(NOT_FOUND).cannot("look for a volume")
    }

    /// Creates a volume with a new instance mark, or gives the one of this name if it is the deployment's.
    pub async fn ensure(&self, name: &str, role: &str, request: VolumeCreateRequest) -> Result<Volume> {
        let mut labels = self.names.labels(role);
        labels.insert(label::INSTANCE.into(), shipway_ops::random_hex(8)?);
        let request = VolumeCreateRequest { name: Some(name.to_owned()), labels: Some(labels), ..request };
        let creating = async { self.client.changing().await?.create_volume(request).await };
        let volume = creating.await.cannot(format_args!("create the volume {name}"))?;
        let is_owned =
            if role == role::DATA { self.names.owns(&volume.labels) } else { self.names.may_own(&volume.labels) };
        if !is_owned {
            return Err(not_owned(ObjectKind::Volume, name));
        }
        Ok(volume)
    }

    /// Removes the files volume, or the state's once no record is left in it.
    pub async fn remove_own(&self, role: &str) -> Result<()> {
        let name = self.names.own(role);
        match self.find(&name).await? {
            Some(volume) if self.names.may_own(&volume.labels) => self.remove(&name).await,
            _ => Ok(()),
        }
    }

    /// The one way to delete a volume that holds the app's data.
    pub async fn delete_data(&self, name: &str, _: &Permit) -> Result<()> {
        self.remove(name).await
    }

    async fn remove(&self, name: &str) -> Result<()> {
        let began = Instant::now();
        let removed = loop {
            let removed = self.client.changing_slowly().await?.remove_volume(name, None::<RemoveVolumeOptions>).await;
            let is_in_use = removed.has_status(CONFLICT);
            if !is_in_use || began.elapsed() > RELEASE_TIME {
                break removed.unless(NOT_FOUND);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        };
        let hint = format!("`docker ps -a --filter volume={name}` shows what uses it");
        removed.map(drop).cannot(format_args!("remove the volume {name}")).map_err(|error| error.hint(hint))
    }
}
