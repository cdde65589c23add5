//! Removes what is the deployment's and is of no more use: what old versions and killed runs have left.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use bollard::errors::Error as DockerError;
use bollard::query_parameters::{RemoveImageOptions, RemoveVolumeOptions};
use futures::future::try_join_all;
use shipway_exec::{Permit, Result};
use shipway_schema::spec::{op_type, output};
use shipway_state::{Presence, Record, State};

use crate::archive::Archive;
use crate::engine::{DockerResult, Engine};
use crate::files::{CONFIGS, POD_INDEX, PODS};
use crate::names::{label, role};
use crate::observe::{Container, Observed};

/// How long a volume may stay in use after the deployment's containers are gone: the engine frees it a moment after it
/// has removed a container, and a command that only reads may have begun a scratch container on it.
const RELEASE_TIME: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Leftovers {
    containers: Vec<Container>,
    files: Archive,
    images: Vec<String>,
}

fn live(state: &State) -> impl Iterator<Item = &Record> {
    state.records.values().map(AsRef::as_ref).filter(|record: &&Record| record.presence == Presence::Live)
}

fn outputs<'a>(records: impl Iterator<Item = &'a Record>, op_type: &str, name: &str) -> HashSet<String> {
    let applied = records.filter(|record| record.op.op_type == op_type).filter_map(|record| record.applied.as_ref());
    applied.filter_map(|applied| Some(applied.outputs.get(name)?.expose())).collect()
}

impl Engine {
    fn leftovers(&self, observed: &Observed, state: &State) -> Leftovers {
        let workloads = live(state)
            .filter(|record| [op_type::ENSURE_SERVICE, op_type::RUN_JOB].contains(&record.op.op_type.as_str()));
        let workloads: HashSet<_> = workloads.map(|record| record.op.id.as_str()).collect();
        let (used, unused): (Vec<&Container>, Vec<_>) = observed.containers.iter().partition(|container| {
            [role::KEEPER, role::READER, role::LOCK, role::PROBER].contains(&container.role())
                || workloads.contains(container.label(label::OP))
        });
        let mut leftovers = Leftovers { containers: unused.into_iter().cloned().collect(), ..Default::default() };
        if live(state).next().is_none() {
            // The images stay through `down`, so that the next `up` builds nothing.
            return leftovers;
        }

        let mut configs = outputs(live(state), op_type::ENSURE_RUNTIME_CONFIG, output::NAME);
        configs.extend(used.iter().map(|container| container.label(label::CONFIG).to_owned()));
        let pods: HashSet<_> = used.iter().map(|container| container.label(label::POD)).collect();
        for path in observed.index.keys() {
            let below = |folder| path.strip_prefix(folder)?.strip_prefix('/')?.split('/').next();
            if let Some(config) = below(CONFIGS).filter(|config| configs.insert((*config).to_owned())) {
                leftovers.files.erase(format!("{CONFIGS}/{config}"));
            } else if let Some(pod) = below(POD_INDEX).filter(|pod| !pods.contains(pod)) {
                leftovers.files.erase(format!("{PODS}/{pod}")).erase(path);
            }
        }

        let mut images = outputs(state.records.values().map(AsRef::as_ref), op_type::BUILD_IMAGE, output::REFERENCE);
        images.extend(state.history.past.iter().filter_map(|past| Some(past.op.image()?.pinned()?.to_owned())));
        images.extend(used.iter().map(|container| container.image.clone()).chain([self.pause_image_name()]));
        leftovers.images = observed.images.iter().filter(|image| !images.contains(*image)).cloned().collect();
        leftovers
    }

    pub fn needs_sweep(&self, state: &State) -> bool {
        let observed = self.observed();
        let is_keeper_amiss = match live(state).next() {
            Some(_) => !self.is_state_held(&observed),
            // It cannot be removed before the keeper and the reader are.
            None => observed.volumes.contains_key(&self.names.own(role::FILES)),
        };
        let is_half_erased = state.records.is_empty()
            && (!observed.images.is_empty() || observed.volumes.contains_key(&self.names.own(role::STATE)));
        // An image that someone else's container uses cannot be removed, and is no reason to take the lock each time.
        let Leftovers { containers, files, .. } = self.leftovers(&observed, state);
        observed.with_role(role::LOCK).is_some()
            || is_keeper_amiss
            || is_half_erased
            || !containers.is_empty()
            || !files.is_empty()
    }

    pub async fn sweep_for(&self, state: &State) -> Result<()> {
        let (containers, images) = tokio::try_join!(self.containers(), self.own_images())?;
        let leftovers = {
            let mut observed = self.observed();
            (observed.containers, observed.images) = (containers, images);
            self.leftovers(&observed, state)
        };
        try_join_all(leftovers.containers.iter().map(|container| self.remove_listed(container))).await?;
        let left: Vec<_> = self
            .observed()
            .containers
            .iter()
            .filter(|container| leftovers.containers.iter().all(|removed| removed.id != container.id))
            .cloned()
            .collect();
        self.sweep_side_networks(&left).await?;
        if live(state).next().is_none() {
            self.release_state(&left).await?;
            return self.remove_own_volume(role::FILES).await;
        }
        let files = async {
            // Also if this run has had a keeper: it may have been stopped since, at a killed run's request.
            self.hold_state().await?;
            self.keeper.get_or_init(async || ()).await;
            if leftovers.files.is_empty() { Ok(()) } else { self.write_files(leftovers.files).await }
        };
        tokio::try_join!(files, self.remove_images(&leftovers.images)).map(drop)
    }

    pub async fn erase_all(&self) -> Result<()> {
        let (containers, mut images) = tokio::try_join!(self.containers(), self.own_images())?;
        let others =
            containers.iter().filter(|container| ![role::LOCK, role::KEEPER, role::READER].contains(&container.role()));
        let others = try_join_all(others.map(|container| self.remove_listed(container)));
        tokio::try_join!(others, self.release_state(&containers))?;
        self.sweep_side_networks(&[]).await?;
        images.retain(|image| *image != self.pause_image_name());
        tokio::try_join!(self.remove_images(&images), self.remove_network(), self.remove_own_volume(role::FILES))?;
        self.remove_own_volume(role::STATE).await
    }

    /// An image that a container of someone else's uses stays.
    async fn remove_images(&self, images: &[String]) -> Result<()> {
        for image in images {
            self.changing_slowly()
                .await?
                .remove_image(image, None::<RemoveImageOptions>, None)
                .await
                .unless(409)
                .unless(404)
                .cannot("remove an image")?;
        }
        Ok(())
    }

    /// Removes the files volume, or the state's once no record is left in it.
    async fn remove_own_volume(&self, role: &str) -> Result<()> {
        let name = self.names.own(role);
        let found = self.docker.inspect_volume(&name).await.unless(404).cannot("look for a volume")?;
        if found.is_some_and(|volume| self.may_be_own(&volume)) { self.remove_volume(&name).await } else { Ok(()) }
    }

    /// The one way to delete a volume that holds the app's data.
    pub async fn delete_volume(&self, name: &str, _: &Permit) -> Result<()> {
        self.remove_volume(name).await
    }

    async fn remove_volume(&self, name: &str) -> Result<()> {
        let began = Instant::now();
        let removed = loop {
            let removed = self.changing_slowly().await?.remove_volume(name, None::<RemoveVolumeOptions>).await;
            let is_in_use = matches!(removed, Err(DockerError::DockerResponseServerError { status_code: 409, .. }));
            if !is_in_use || began.elapsed() > RELEASE_TIME {
                break removed.unless(404);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        };
        let hint = format!("`docker ps -a --filter volume={name}` shows what uses it");
        removed.map(drop).cannot(format_args!("remove the volume {name}")).map_err(|error| error.hint(hint))
    }
}
