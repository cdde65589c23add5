//! Volumes with no name: the engine makes one for each `VOLUME` of an image that has nothing mounted there.
//!
//! A service's hold data like any other. They pass to its successor, outlive it, and are deleted only with a permit. The
//! service's record names them, since no label does.

use std::collections::BTreeMap;

use bollard::models::{ContainerCreateBody, Mount, MountType};
use serde::{Deserialize, Serialize};
use serde_json::json;
use shipway_exec::{Holding, Result, Run};
use shipway_schema::spec::{ContainerSpec, WorkloadSpec, op_type};
use shipway_schema::{OpId, Output, Outputs, Record};

use crate::engine::{DockerResult, Engine};
use crate::names::label;
use crate::observe::Container;
use crate::options::{self, ContainerOptions};

const OUTPUT: &str = ".unnamed";

/// Where a volume is mounted.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Slot {
    replica: u32,
    /// A sidecar's name, or none for the main container.
    container: String,
    path: String,
}

/// The volume in each slot.
#[derive(Clone, Default)]
pub(crate) struct Unnamed(BTreeMap<Slot, String>);

impl Unnamed {
    pub fn recorded(record: Option<&Record>) -> Self {
        let output = record.and_then(|record| record.applied.as_ref()?.outputs.get(OUTPUT));
        let slots = output.and_then(|output| Vec::<(Slot, String)>::deserialize(&output.value).ok());
        Self(slots.into_iter().flatten().collect())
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
            self.0.insert(slot, name.clone());
        }
    }

    pub fn extend(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.0.values()
    }

    pub fn to_outputs(&self) -> Outputs {
        let slots: Vec<_> = self.0.iter().collect();
        Outputs::from_iter((!slots.is_empty()).then(|| (OUTPUT.to_owned(), Output::plain(json!(slots)))))
    }

    /// Mounts those of one container where it would get new ones.
    pub fn mount(&self, body: &mut ContainerCreateBody, replica: u32, container: &str) {
        let mounts = body.host_config.get_or_insert_default().mounts.get_or_insert_default();
        for (slot, name) in self.0.iter().filter(|(slot, _)| slot.replica == replica && slot.container == container) {
            mounts.retain(|mount| mount.target.as_deref().map(normal) != Some(&slot.path));
            let (source, target) = (Some(name.clone()), Some(slot.path.clone()));
            mounts.push(Mount { typ: Some(MountType::VOLUME), source, target, ..Default::default() });
        }
    }
}

fn normal(path: &str) -> &str {
    path.trim_end_matches('/')
}

impl Engine {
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
        unnamed.0.retain(|slot, _| {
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
            for (slot, name) in unnamed.0 {
                if self.docker.inspect_volume(&name).await.unless(404).cannot("look for a volume")?.is_some() {
                    let what = format!("its unnamed volume {name:.12} at {}", slot.path);
                    holdings.insert(record.op.id.clone(), Holding::Beside(what));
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
        for name in unnamed.names() {
            self.delete_volume(name, &permit).await?;
        }
        Ok(())
    }
}
