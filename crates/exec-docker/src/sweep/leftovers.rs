//! Decides what a sweep removes.

use std::collections::{BTreeSet, HashSet};

use shipway_schema::spec::{op_type, output};
use shipway_state::{Presence, Record, State};

use crate::names::{Names, label, role};
use crate::observe::container::Container;
use crate::observe::snapshot::Observed;
use crate::state::files::{CONFIGS, POD_INDEX, PODS};

/// What the state has a use for.
#[derive(Default)]
pub(super) struct InUse {
    /// Whether any op is live. None is after `down`.
    pub is_up: bool,
    /// The IDs of the live services and jobs.
    workloads: HashSet<String>,
    configs: HashSet<String>,
    /// Also those that a rollback would need.
    images: HashSet<String>,
}

impl InUse {
    pub fn by(state: &State, names: &Names) -> Self {
        let mut in_use = Self::default();
        for record in state.records.values() {
            let is_live = record.presence == Presence::Live;
            in_use.is_up |= is_live;
            match record.op.op_type.as_str() {
                op_type::ENSURE_SERVICE | op_type::RUN_JOB if is_live => {
                    in_use.workloads.insert(record.op.id.to_string());
                }
                op_type::ENSURE_RUNTIME_CONFIG if is_live => in_use.configs.extend(output_of(record, output::NAME)),
                op_type::BUILD_IMAGE => in_use.images.extend(output_of(record, output::REFERENCE)),
                _ => {}
            }
        }
        in_use.images.extend(state.history.past.iter().filter_map(|past| Some(past.op.image()?.pinned()?.to_owned())));
        in_use.images.insert(names.pause_image());
        in_use
    }

    fn has_container(&self, container: &Container) -> bool {
        [role::KEEPER, role::READER, role::LOCK, role::PROBER].contains(&container.role())
            || self.workloads.contains(container.label(label::OP))
    }
}

fn output_of(record: &Record, name: &str) -> Option<String> {
    Some(record.applied.as_ref()?.outputs.get(name)?.expose())
}

#[derive(Default)]
pub(super) struct Leftovers {
    pub containers: Vec<Container>,
    /// Paths in the files volume, in the order in which they are erased.
    pub files: Vec<String>,
    pub images: Vec<String>,
}

impl Leftovers {
    pub fn among(observed: &Observed, in_use: &InUse) -> Self {
        let (kept, unused): (Vec<&Container>, Vec<&Container>) =
            observed.containers.iter().partition(|container| in_use.has_container(container));
        let containers = unused.into_iter().cloned().collect();
        if !in_use.is_up {
            // The images stay through `down`, so that the next `up` builds nothing.
            return Self { containers, ..Self::default() };
        }
        let mut images = observed.images.clone();
        images.retain(|image| !in_use.images.contains(image) && kept.iter().all(|container| container.image != *image));
        Self { containers, files: unused_files(observed, in_use, &kept), images }
    }
}

/// The runtime configs and the pods' folders that neither the state names nor a `kept` container mounts.
fn unused_files(observed: &Observed, in_use: &InUse, kept: &[&Container]) -> Vec<String> {
    let mounted_configs: HashSet<_> = kept.iter().map(|container| container.label(label::CONFIG)).collect();
    let pods: HashSet<_> = kept.iter().map(|container| container.label(label::POD)).collect();
    let mut files = Vec::new();
    let configs: BTreeSet<_> = observed.index.keys().filter_map(|path| entry_in(CONFIGS, path)).collect();
    for config in configs {
        if !in_use.configs.contains(config) && !mounted_configs.contains(config) {
            files.push(format!("{CONFIGS}/{config}"));
        }
    }
    for path in observed.index.keys() {
        if let Some(pod) = entry_in(POD_INDEX, path)
            && !pods.contains(pod)
        {
            // The mark goes last, so that a sweep that is cut off leaves no folder that nothing names.
            files.extend([format!("{PODS}/{pod}"), path.clone()]);
        }
    }
    files
}

/// The step of `path` that comes after `folder`.
fn entry_in<'p>(folder: &str, path: &'p str) -> Option<&'p str> {
    path.strip_prefix(folder)?.strip_prefix('/')?.split('/').next()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::container;

    fn in_use() -> InUse {
        let set = |name: &str| HashSet::from([name.to_owned()]);
        InUse { is_up: true, workloads: set("web"), configs: set("recorded"), images: set("recorded") }
    }

    /// A pod of `op`, whose config and image have the op's name too.
    fn main_of(op: &str) -> Container {
        let labels = [(label::OP, op), (label::POD, op), (label::CONFIG, op)];
        Container { image: op.to_owned(), ..container(role::MAIN, &labels) }
    }

    fn observed() -> Observed {
        let own =
            [role::KEEPER, role::READER, role::LOCK, role::PROBER, role::SCRATCH].map(|role| container(role, &[]));
        let index = [
            "index/configs/gone/a",
            "index/configs/gone/b",
            "index/configs/recorded/a",
            "index/configs/web/a",
            "index/pods/gone",
            "index/pods/web",
        ];
        Observed {
            containers: own.into_iter().chain([main_of("web"), main_of("gone")]).collect(),
            images: ["gone", "recorded", "web"].map(str::to_owned).to_vec(),
            index: index.map(|path| (path.to_owned(), Vec::new())).into(),
            ..Observed::default()
        }
    }

    fn ids(leftovers: &Leftovers) -> Vec<&str> {
        leftovers.containers.iter().map(|container| container.id.as_str()).collect()
    }

    #[test]
    fn scratch_containers_and_those_of_no_live_workload_are_swept() {
        assert_eq!(ids(&Leftovers::among(&observed(), &in_use())), ["/scratch", "gone/main"]);
    }

    #[test]
    fn files_stay_while_the_state_names_them_or_a_container_mounts_them() {
        let files = Leftovers::among(&observed(), &in_use()).files;
        assert_eq!(files, ["index/configs/gone", "pods/gone", "index/pods/gone"]);
    }

    #[test]
    fn an_image_stays_while_the_state_names_it_or_a_container_has_it() {
        assert_eq!(Leftovers::among(&observed(), &in_use()).images, ["gone"]);
    }

    #[test]
    fn images_stay_through_down() {
        let leftovers = Leftovers::among(&observed(), &InUse::default());
        assert_eq!(ids(&leftovers), ["/scratch", "web/main", "gone/main"]);
        assert_eq!(leftovers.images, [""; 0]);
    }
}
