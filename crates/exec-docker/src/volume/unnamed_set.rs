//! Which unnamed volumes a service has, and where. Its record names them, since no label does.

use std::collections::BTreeMap;

use bollard::models::{ContainerCreateBody, Mount, MountType};
use serde::{Deserialize, Serialize};
use serde_json::json;
use shipway_schema::{Output, Outputs};
use shipway_state::Record;

use crate::names::label;
use crate::observe::container::{Container, MountedVolume};

const SLOTS: &str = ".unnamed";
const DISPLACED: &str = ".displaced";

/// Where a volume is mounted.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct MountSlot {
    replica: u32,
    /// A sidecar's name, or none for the main container.
    pub container: String,
    pub path: String,
}

#[derive(Clone, Default)]
pub(crate) struct UnnamedSet {
    /// The volume in each slot.
    slots: BTreeMap<MountSlot, String>,
    /// The volumes whose slots have others by now, each with its path.
    displaced: BTreeMap<String, String>,
}

impl UnnamedSet {
    pub fn recorded(record: Option<&Record>) -> Self {
        let output = |name: &str| Some(&record?.applied.as_ref()?.outputs.get(name)?.value);
        let slots = output(SLOTS).and_then(|value| Vec::<(MountSlot, String)>::deserialize(value).ok());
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
        for MountedVolume { name, path } in &container.unnamed {
            let slot =
                MountSlot { replica, container: container.label(label::CONTAINER).to_owned(), path: path.clone() };
            if let Some(earlier) = self.slots.insert(slot, name.clone()) {
                self.displaced.insert(earlier, path.clone());
            }
            self.displaced.remove(name);
        }
    }

    /// Takes the slots of `later`, and forgets what those had before.
    pub fn overlay(&mut self, later: Self) {
        self.slots.extend(later.slots);
    }

    /// Keeps only the volumes in slots that `is_wanted`.
    pub fn retain_slots(&mut self, is_wanted: impl Fn(&MountSlot) -> bool) {
        self.displaced.clear();
        self.slots.retain(|slot, _| is_wanted(slot));
    }

    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    /// Those that have a slot.
    pub fn mounted(&self) -> Vec<MountedVolume> {
        self.slots.iter().map(|(slot, name)| MountedVolume { name: name.clone(), path: slot.path.clone() }).collect()
    }

    /// Those too that had one.
    pub fn all(&self) -> Vec<MountedVolume> {
        let mut all = self.mounted();
        all.extend(self.displaced.iter().map(|(name, path)| MountedVolume { name: name.clone(), path: path.clone() }));
        all
    }

    pub fn is_mounted(&self, volume: &str) -> bool {
        self.slots.values().any(|name| name == volume)
    }

    pub fn to_outputs(&self) -> Outputs {
        let mut outputs = Outputs::new();
        if !self.slots.is_empty() {
            outputs.insert(SLOTS.to_owned(), Output::plain(json!(Vec::from_iter(&self.slots))));
        }
        if !self.displaced.is_empty() {
            outputs.insert(DISPLACED.to_owned(), Output::plain(json!(self.displaced)));
        }
        outputs
    }

    /// Mounts those of one container where it would get new ones.
    pub fn mount(&self, body: &mut ContainerCreateBody, replica: u32, container: &str) {
        let mounts = body.host_config.get_or_insert_default().mounts.get_or_insert_default();
        for (slot, name) in &self.slots {
            if slot.replica == replica && slot.container == container {
                mounts.retain(|mount| mount.target.as_deref().map(normalized) != Some(&slot.path));
                mounts.push(Mount {
                    typ: Some(MountType::VOLUME),
                    source: Some(name.clone()),
                    target: Some(slot.path.clone()),
                    ..Default::default()
                });
            }
        }
    }
}

/// A mount's path as the engine lists it.
pub(crate) fn normalized(path: &str) -> &str {
    path.trim_end_matches('/')
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::container;
    use crate::names::role;

    fn holder(role: &str, replica: &str, volume: &str) -> Container {
        let unnamed = vec![MountedVolume { name: volume.into(), path: "/data".into() }];
        Container { unnamed, ..container(role, &[(label::REPLICA, replica)]) }
    }

    #[test]
    fn a_volume_that_loses_its_slot_is_still_recorded_and_scratch_space_is_not() {
        let holders = [holder(role::MAIN, "1", "old"), holder(role::MAIN, "1", "new"), holder(role::INIT, "1", "tmp")];
        let outputs = UnnamedSet::default().with_those_of(&holders).to_outputs();
        assert_eq!(outputs[".unnamed"].value, json!([[{ "replica": 1, "container": "", "path": "/data" }, "new"]]));
        assert_eq!(outputs[".displaced"].value, json!({ "old": "/data" }));
    }

    #[test]
    fn each_replica_inherits_its_own_volume_in_the_place_of_a_new_one() {
        let set =
            UnnamedSet::default().with_those_of(&[holder(role::MAIN, "1", "one"), holder(role::MAIN, "2", "two")]);
        let asked = json!({ "HostConfig": { "Mounts": [{ "Type": "volume", "Target": "/data/" }] } });
        let mut body = serde_json::from_value(asked).unwrap();
        set.mount(&mut body, 2, "");
        let mounts = json!(body.host_config.unwrap().mounts);
        assert_eq!(mounts, json!([{ "Type": "volume", "Source": "two", "Target": "/data" }]));
    }
}
