//! Volumes with no name: the engine makes one for each `VOLUME` of an image that has nothing mounted there.
//!
//! Those of a service hold data like any other. They pass to its successor, outlive it, and are deleted only with a permit. The
//! service's record names them, since no label does.

use std::collections::BTreeMap;

use bollard::models::{ContainerCreateBody, Mount, MountType};
use serde::{Deserialize, Serialize};
use serde_json::json;
use shipway_exec::{Holding, Result, Run};
use shipway_schema::spec::{ContainerSpec, WorkloadSpec, op_type};
use shipway_schema::{OpId, Output, Outputs};
use shipway_state::Record;

use crate::engine::{DockerResult, Engine};
use crate::names::label;
use crate::observe::Container;
use crate::options::{self, ContainerOptions};

const SLOTS: &str = ".unnamed";
const DISPLACED: &str = ".displaced";

/// Where a volume is mounted.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Slot {
    replica: u32,
    /// A sidecar's name, or none for the main container.
    container: String,
    path: String,
}

#[derive(Clone, Default)]
pub(crate) struct Unnamed {
    /// The volume in each slot.
    slots: BTreeMap<Slot, String>,
    /// The volumes whose slots have others by now, each with its path.
    displaced: BTreeMap<String, String>,
}

impl Unnamed {
    pub fn recorded(record: Option<&Record>) -> Self {
        let output = |name: &str| Some(&record?.applied.as_ref()?.outputs.get(name)?.value);
        let slots = output(SLOTS).and_then(|value| Vec::<(Slot, String)>::deserialize(value).ok());
        let displaced = output(DISPLACED).and_then(|value| BTreeMap::deserialize(value).ok());
        Self { slots: slots.into_iter().flatten().collect(), displaced: displaced.unwrap_or_default() }
    }

    /// Adds those of `containers`, in the place of what their slots had.
    pub fn with_those_of<'c>(mut self, containers: impl IntoIterator<Item = &'c Container>) -> Self {
        for container in containers.into_iter().filter(|container| !container.is_one_off()) {
            let replica = container.label(label::REPLICA).parse().unwrap_or(1);
            self.add(container, replica);
        }
        self
    }

    pub fn add(&mut self, container: &Container, replica: u32) {
        for (path, name) in &container.unnamed {
            let slot = Slot { replica, container: container.label(label::CONTAINER).to_owned(), path: path.clone() };
            self.displaced.extend(self.slots.insert(slot, name.clone()).map(|earlier| (earlier, path.clone())));
            self.displaced.remove(name);
        }
    }

    pub fn extend(&mut self, later: Self) {
        self.slots.extend(later.slots);
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Each volume's name and path.
    pub fn all(&self) -> impl Iterator<Item = (&String, &String)> {
        self.slots.iter().map(|(slot, name)| (name, &slot.path)).chain(&self.displaced)
    }

    pub fn mounts(&self, volume: &str) -> bool {
        self.slots.values().any(|name| name == volume)
    }

    pub fn to_outputs(&self) -> Outputs {
        let slots = (!self.slots.is_empty()).then(|| (SLOTS, json!(Vec::from_iter(&self.slots))));
        let displaced = (!self.displaced.is_empty()).then(|| (DISPLACED, json!(self.displaced)));
        slots.into_iter().chain(displaced).map(|(name, value)| (name.to_owned(), Output::plain(value))).collect()
    }

    /// Mounts those of one container where it would get new ones.
    pub fn mount(&self, body: &mut ContainerCreateBody, replica: u32, container: &str) {
        let mounts = body.host_config.get_or_insert_default().mounts.get_or_insert_default();
        for (slot, name) in self.slots.iter().filter(|(slot, _)| slot.replica == replica && slot.container == container)
        {
            mounts.retain(|mount| mount.target.as_deref().map(normal) != Some(&slot.path));
            let (source, target) = (Some(name.clone()), Some(slot.path.clone()));
            mounts.push(Mount { typ: Some(MountType::VOLUME), source, target, ..Default::default() });
        }
    }
}

fn normal(path: &str) -> &str {
    path.trim_end_matches('/')
}

fn describe(name: &str, path: &str) -> String {
    format!("its unnamed volume {name:.12} at {path}")
}

impl Engine {
    async fn has_volume(&self, name: &str) -> Result<bool> {
        Ok(self.docker.inspect_volume(name).await.unless(404).cannot("look for a volume")?.is_some())
    }

    /// Tells of the data that a service's new pods lack: what its `earlier` ones have, and what is gone.
    pub async fn unnamed_gaps(&self, earlier: &Unnamed, inherited: &Unnamed) -> Result<Vec<String>> {
        let left = earlier.slots.iter().filter(|(_, name)| !inherited.mounts(name));
        let mut gaps: Vec<_> =
            left.map(|(slot, name)| format!("starts without {}, which is kept", describe(name, &slot.path))).collect();
        for (name, path) in inherited.all().filter(|(name, _)| !earlier.mounts(name)).collect::<Vec<_>>() {
            if !self.has_volume(name).await? {
                gaps.push(format!("{} was removed, and starts empty", describe(name, path)));
            }
        }
        Ok(gaps)
    }

    /// The paths at which a container gets an unnamed volume, or `None` while its image is not there to ask.
    pub async fn unnamed_paths(&self, spec: &ContainerSpec) -> Result<Option<Vec<String>>> {
        let reference = &spec.image.reference;
        let image = if reference.is_known() { self.local_image(reference.expose()).await? } else { None };
        let Some(image) = image else { return Ok(None) };
        let options = options::read::<ContainerOptions>(spec.options.as_ref())?;
        let is_unnamed =
            |mount: &Mount| mount.typ == Some(MountType::VOLUME) && mount.source.as_ref().is_none_or(String::is_empty);
        let (asked, others): (Vec<_>, Vec<_>) = options.binds(&self.folder).into_iter().partition(is_unnamed);
        let own = spec.volumes.keys().chain(spec.files.keys()).chain(spec.texts.keys()).chain(&spec.temporary);
        let taken = own.chain(others.iter().flat_map(|mount| &mount.target)).map(String::as_str);
        let taken: Vec<_> = taken.chain(options.tmpfs_paths()).map(normal).collect();
        let paths = image.volumes.iter().chain(asked.iter().flat_map(|mount| &mount.target)).map(|path| normal(path));
        Ok(Some(paths.filter(|path| !taken.contains(path)).map(str::to_owned).collect()))
    }

    /// Those of `unnamed` that the containers of `workload` have a place for.
    pub async fn inheritable(&self, mut unnamed: Unnamed, workload: &WorkloadSpec) -> Result<Unnamed> {
        if unnamed.is_empty() {
            return Ok(unnamed);
        }
        let sidecars = workload.sidecars.iter().map(|sidecar| (sidecar.name.as_str(), &sidecar.container));
        let mut paths = BTreeMap::new();
        for (name, spec) in [("", &workload.main)].into_iter().chain(sidecars).collect::<Vec<_>>() {
            paths.insert(name, self.unnamed_paths(spec).await?);
        }
        unnamed.displaced.clear();
        unnamed.slots.retain(|slot, _| {
            let paths = paths.get(slot.container.as_str());
            paths.is_some_and(|paths| paths.as_ref().is_none_or(|paths| paths.contains(&slot.path)))
        });
        Ok(unnamed)
    }

    pub async fn unnamed_holdings(&self, records: &[&Record]) -> Result<BTreeMap<OpId, Holding>> {
        let mut holdings = BTreeMap::new();
        for record in records.iter().filter(|record| record.op.op_type == op_type::ENSURE_SERVICE).collect::<Vec<_>>() {
            let unnamed = {
                let observed = self.observed();
                let own = observed.containers.iter().filter(|own| own.label(label::OP) == record.op.id.as_str());
                Unnamed::recorded(Some(record)).with_those_of(own)
            };
            for (name, path) in unnamed.all().collect::<Vec<_>>() {
                if self.has_volume(name).await? {
                    let (what, traces) = (describe(name, path), unnamed.to_outputs());
                    holdings.insert(record.op.id.clone(), Holding::Beside { what, traces });
                    break;
                }
            }
        }
        Ok(holdings)
    }

    /// Deletes the op's, if it has leave to. `containers` were its own.
    pub async fn delete_unnamed(&self, containers: &[&Container], run: &Run<'_>) -> Result<()> {
        let Ok(permit) = run.permit() else { return Ok(()) };
        let unnamed = Unnamed::recorded(run.record()).with_those_of(containers.iter().copied());
        for (name, _) in unnamed.all().collect::<Vec<_>>() {
            self.delete_volume(name, &permit).await?;
        }
        Ok(())
    }
}
