//! Carries out a sweep, or erases the whole deployment.

use std::sync::Arc;

use futures::future::try_join_all;
use shipway_exec::Result;
use shipway_state::State;

use crate::engine::archive::Archive;
use crate::engine::containers::Containers;
use crate::engine::volumes::Volumes;
use crate::image::local::LocalImages;
use crate::names::{Names, role};
use crate::network::own::OwnNetwork;
use crate::network::side::SideNetworks;
use crate::observe::container::Container;
use crate::observe::lister::Lister;
use crate::observe::snapshot::Snapshot;
use crate::state::files::FilesVolume;
use crate::state::keeper::Keeper;
use crate::sweep::leftovers::{InUse, Leftovers};

pub(crate) struct Sweeper {
    pub containers: Arc<Containers>,
    pub volumes: Arc<Volumes>,
    pub images: Arc<LocalImages>,
    pub network: Arc<OwnNetwork>,
    pub side_networks: Arc<SideNetworks>,
    pub keeper: Arc<Keeper>,
    pub files: Arc<FilesVolume>,
    pub lister: Arc<Lister>,
    pub snapshot: Arc<Snapshot>,
    pub names: Arc<Names>,
}

impl Sweeper {
    /// Whether what was observed is a reason to take the lock and sweep.
    pub fn is_needed(&self, state: &State) -> bool {
        let in_use = InUse::by(state, &self.names);
        let observed = self.snapshot.lock();
        let has_volume = |role| observed.volumes.contains_key(&self.names.own(role));
        let is_keeper_wrong = if in_use.is_up {
            !self.keeper.is_in_place(&observed)
        } else {
            // It cannot be removed before the keeper and the reader are.
            has_volume(role::FILES)
        };
        let is_half_erased = state.records.is_empty() && (!observed.images.is_empty() || has_volume(role::STATE));
        // An image that someone else's container uses cannot be removed, and is no reason to take the lock each time.
        let Leftovers { containers, files, images: _ } = Leftovers::among(&observed, &in_use);
        observed.with_role(role::LOCK).is_some()
            || is_keeper_wrong
            || is_half_erased
            || !containers.is_empty()
            || !files.is_empty()
    }

    pub async fn sweep(&self, state: &State) -> Result<()> {
        let in_use = InUse::by(state, &self.names);
        let (mut containers, images) = tokio::try_join!(self.lister.containers(), self.lister.images())?;
        let leftovers = {
            let mut observed = self.snapshot.lock();
            observed.containers = containers.clone();
            observed.images = images;
            Leftovers::among(&observed, &in_use)
        };
        self.remove_containers(&leftovers.containers).await?;
        containers.retain(|container| leftovers.containers.iter().all(|removed| removed.id != container.id));
        self.side_networks.sweep(&containers).await?;
        if !in_use.is_up {
            self.keeper.remove(&containers).await?;
            return self.volumes.remove_own(role::FILES).await;
        }
        let files = async {
            self.keeper.ensure_again().await?;
            self.erase_files(&leftovers.files).await
        };
        tokio::try_join!(files, self.images.remove_unused(&leftovers.images)).map(drop)
    }

    /// Removes all but the lock and the image that it is made from. Those go when the lock is freed.
    pub async fn erase(&self) -> Result<()> {
        let (containers, mut images) = tokio::try_join!(self.lister.containers(), self.lister.images())?;
        let mut others = containers.clone();
        others.retain(|container| ![role::LOCK, role::KEEPER, role::READER].contains(&container.role()));
        tokio::try_join!(self.remove_containers(&others), self.keeper.remove(&containers))?;
        self.side_networks.sweep(&[]).await?;
        images.retain(|image| *image != self.names.pause_image());
        tokio::try_join!(
            self.images.remove_unused(&images),
            self.network.remove(),
            self.volumes.remove_own(role::FILES)
        )?;
        self.volumes.remove_own(role::STATE).await
    }

    async fn remove_containers(&self, containers: &[Container]) -> Result<()> {
        let removals = containers.iter().map(|container| self.containers.remove(&container.id, container.removal()));
        try_join_all(removals).await.map(drop)
    }

    async fn erase_files(&self, paths: &[String]) -> Result<()> {
        if paths.is_empty() {
            return Ok(());
        }
        let mut archive = Archive::default();
        for path in paths {
            archive.erase(path);
        }
        self.files.write(archive).await
    }
}
