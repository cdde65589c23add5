//! Volumes with no name: the engine makes one for each `VOLUME` of an image that has nothing mounted there.
//!
//! Those of a service hold data like any other. They pass to its successor, outlive it, and are deleted only with a
//! permit.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bollard::models::MountType;
use shipway_exec::{Holding, Result, Run};
use shipway_schema::OpId;
use shipway_schema::spec::{ContainerSpec, WorkloadSpec, op_type};
use shipway_state::Record;

use crate::engine::volumes::Volumes;
use crate::image::local::LocalImages;
use crate::observe::container::{Container, MountedVolume};
use crate::observe::snapshot::Snapshot;
use crate::options::ContainerOptions;
use crate::volume::unnamed_set::{UnnamedSet, normalized};

pub(crate) struct UnnamedVolumes {
    pub volumes: Arc<Volumes>,
    pub images: Arc<LocalImages>,
    pub snapshot: Arc<Snapshot>,
    /// What the sources of bind mounts are relative to.
    pub folder: PathBuf,
}

impl UnnamedVolumes {
    /// Tells of the data that a service's new pods lack: what its `earlier` ones have, and what is gone.
    pub async fn describe_losses(&self, earlier: &UnnamedSet, inherited: &UnnamedSet) -> Result<Vec<String>> {
        let mut losses = Vec::new();
        for volume in earlier.mounted() {
            if !inherited.is_mounted(&volume.name) {
                losses.push(format!("starts without {}, which is kept", describe(&volume)));
            }
        }
        for volume in inherited.all() {
            if !earlier.is_mounted(&volume.name) && !self.exists(&volume).await? {
                losses.push(format!("{} was removed, and starts empty", describe(&volume)));
            }
        }
        Ok(losses)
    }

    /// The paths at which a container gets an unnamed volume, or `None` while its image is not there to ask.
    pub async fn paths(&self, spec: &ContainerSpec) -> Result<Option<Vec<String>>> {
        let reference = &spec.image.reference;
        if !reference.is_known() {
            return Ok(None);
        }
        let Some(image) = self.images.find(reference.expose()).await? else { return Ok(None) };
        unnamed_paths(spec, image.volumes, &self.folder).map(Some)
    }

    /// Those of `unnamed` that the containers of `workload` have a place for.
    pub async fn inheritable(&self, mut unnamed: UnnamedSet, workload: &WorkloadSpec) -> Result<UnnamedSet> {
        if unnamed.is_empty() {
            return Ok(unnamed);
        }
        let mut paths = BTreeMap::from([("", self.paths(&workload.main).await?)]);
        for sidecar in &workload.sidecars {
            paths.insert(sidecar.name.as_str(), self.paths(&sidecar.container).await?);
        }
        unnamed.retain_slots(|slot| match paths.get(slot.container.as_str()) {
            Some(Some(paths)) => paths.contains(&slot.path),
            // Its image is still to come, and may well have the path.
            Some(None) => true,
            None => false,
        });
        Ok(unnamed)
    }

    /// The services among `records` that have an unnamed volume in the engine.
    pub async fn holdings(&self, records: &[&Record]) -> Result<BTreeMap<OpId, Holding>> {
        let mut holdings = BTreeMap::new();
        for record in records {
            if record.op.op_type != op_type::ENSURE_SERVICE {
                continue;
            }
            let unnamed = self.known_for(record);
            for volume in unnamed.all() {
                if self.exists(&volume).await? {
                    let holding = Holding::Beside { what: describe(&volume), traces: unnamed.to_outputs() };
                    holdings.insert(record.op.id.clone(), holding);
                    break;
                }
            }
        }
        Ok(holdings)
    }

    /// Deletes the op's, if it has a permit. `containers` were its own.
    pub async fn delete(&self, containers: &[&Container], run: &Run<'_>) -> Result<()> {
        let Ok(permit) = run.permit() else { return Ok(()) };
        let unnamed = UnnamedSet::recorded(run.record()).with_those_of(containers.iter().copied());
        for volume in unnamed.all() {
            self.volumes.delete_data(&volume.name, &permit).await?;
        }
        Ok(())
    }

    fn known_for(&self, record: &Record) -> UnnamedSet {
        let observed = self.snapshot.lock();
        let own = observed.containers.iter().filter(|container| container.belongs_to(&record.op.id));
        UnnamedSet::recorded(Some(record)).with_those_of(own)
    }

    async fn exists(&self, volume: &MountedVolume) -> Result<bool> {
        Ok(self.volumes.find(&volume.name).await?.is_some())
    }
}

fn describe(volume: &MountedVolume) -> String {
    format!("its unnamed volume {:.12} at {}", volume.name, volume.path)
}

/// The paths that the image has `declared` or the block asks a volume for, and at which nothing else is mounted.
fn unnamed_paths(spec: &ContainerSpec, declared: Vec<String>, folder: &Path) -> Result<Vec<String>> {
    let options = ContainerOptions::of(spec)?;
    let mut wanted = declared;
    let mut taken: Vec<String> = options.tmpfs_paths().map(str::to_owned).collect();
    taken.extend(spec.volumes.keys().chain(spec.files.keys()).chain(spec.texts.keys()).chain(&spec.temporary).cloned());
    for mount in options.binds(folder) {
        if mount.typ == Some(MountType::VOLUME) && mount.source.as_ref().is_none_or(String::is_empty) {
            wanted.extend(mount.target);
        } else {
            taken.extend(mount.target);
        }
    }
    let is_free = |path: &&str| taken.iter().all(|other| normalized(other) != *path);
    Ok(wanted.iter().map(|path| normalized(path)).filter(is_free).map(str::to_owned).collect())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_path_gets_an_unnamed_volume_only_if_nothing_else_is_mounted_there() {
        let block =
            json!({ "tmpfs": ["/run:size=1m"], "volumes": ["./a:/bound/", { "type": "volume", "target": "/asked" }] });
        let spec = ContainerSpec { temporary: ["/tmp".to_owned()].into(), options: Some(block), ..Default::default() };
        let declared = ["/data/", "/run", "/bound", "/tmp"].map(str::to_owned).to_vec();
        assert_eq!(unnamed_paths(&spec, declared, Path::new("/stack")).unwrap(), ["/data", "/asked"]);
    }
}
