//! The names and labels of what a deployment has in an engine.
//!
//! A stack's names hold no underscore, so joining with one keeps all of these apart. State and data are found by
//! them: never change one.

use std::collections::HashMap;

use shipway_exec::Error;
use shipway_schema::{Deployment, Name};

pub(crate) mod label {
    pub use shipway_schema::labels::{DEPLOYMENT, NAME};

    /// What a container or volume is for. A container that someone starts from a built image inherits the image's
    /// labels, but never this one.
    pub const ROLE: &str = "shipway.dev/role";
    pub const OP: &str = "shipway.dev/op";
    /// The containers that run together share it.
    pub const POD: &str = "shipway.dev/pod";
    pub const REPLICA: &str = "shipway.dev/replica";
    /// A keyed digest of all that a pod is made from.
    pub const VERSION: &str = "shipway.dev/version";
    /// An init container's or sidecar's name.
    pub const CONTAINER: &str = "shipway.dev/container";
    pub const ADDRESS: &str = "shipway.dev/address";
    pub const CONFIG: &str = "shipway.dev/config";
    /// A random mark on a volume, to tell it from an earlier one of the same name.
    pub const INSTANCE: &str = "shipway.dev/instance";
    /// On a container that is run as Compose would run it.
    pub const STANDALONE: &str = "shipway.dev/standalone";
    /// In milliseconds: the timeout that a pod was started with.
    pub const TIMEOUT: &str = "shipway.dev/timeout";
    pub const HOLDER: &str = "shipway.dev/holder";
}

pub(crate) mod role {
    pub const MAIN: &str = "main";
    pub const INIT: &str = "init";
    pub const SIDECAR: &str = "sidecar";
    /// Holds the network address of a pod that has sidecars.
    pub const ANCHOR: &str = "anchor";
    pub const STEP: &str = "step";
    pub const KEEPER: &str = "keeper";
    pub const READER: &str = "reader";
    pub const LOCK: &str = "lock";
    pub const PROBER: &str = "prober";
    /// Lives for one read or write of a volume.
    pub const SCRATCH: &str = "scratch";
    pub const NETWORK: &str = "network";
    pub const DATA: &str = "data";
    pub const STATE: &str = "state";
    pub const FILES: &str = "files";
}

pub(crate) const STATE_SUFFIX: &str = "_shipway_state";

/// The deployment whose state a volume of this name holds.
pub(crate) fn deployment_of(volume: &str) -> Option<Deployment> {
    let (stack, environment) = volume.strip_suffix(STATE_SUFFIX)?.split_once('_')?;
    Some(Deployment { stack: stack.parse().ok()?, environment: environment.parse().ok()? })
}

pub(crate) struct Names {
    deployment: Deployment,
    prefix: String,
}

impl Names {
    pub fn new(deployment: &Deployment) -> Self {
        Self { deployment: deployment.clone(), prefix: format!("{}_{}", deployment.stack, deployment.environment) }
    }

    pub fn network(&self) -> &str {
        &self.prefix
    }

    /// A further network, which a `docker` block names.
    pub fn side_network(&self, name: &str) -> String {
        format!("{}_network_{name}", self.prefix)
    }

    /// What the name of each volume begins with.
    pub fn volume_prefix(&self) -> String {
        format!("{}_", self.prefix)
    }

    pub fn volume(&self, name: &Name) -> String {
        format!("{}_{name}", self.prefix)
    }

    /// One of Shipway's own containers or volumes.
    pub fn own(&self, role: &str) -> String {
        format!("{}_shipway_{role}", self.prefix)
    }

    pub fn pod(&self, name: &Name, replica: u32, version: &str) -> String {
        format!("{}_{name}_{replica}_{version}", self.prefix)
    }

    /// No registry answers at `.invalid`, so a missing image is never pulled from a stranger.
    pub fn image_prefix(&self) -> String {
        format!("shipway.invalid/{}/{}/", self.deployment.stack, self.deployment.environment)
    }

    pub fn image(&self, path: &str, tag: &str) -> String {
        format!("{}{path}:{tag}", self.image_prefix())
    }

    pub fn pause_image(&self) -> String {
        self.image("pause", "1")
    }

    /// The label that all of the deployment's objects have, as a filter for a list.
    pub fn owner_filter(&self) -> String {
        format!("{}={}", label::DEPLOYMENT, self.deployment.id())
    }

    pub fn owner_labels(&self) -> HashMap<String, String> {
        self.deployment.labels().into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
    }

    pub fn labels(&self, role: &str) -> HashMap<String, String> {
        let mut labels = self.owner_labels();
        labels.insert(label::ROLE.into(), role.into());
        labels
    }

    pub fn owns(&self, labels: &HashMap<String, String>) -> bool {
        labels.get(label::DEPLOYMENT) == Some(&self.deployment.id())
    }

    /// A volume that was restored from a copy has no labels, and none can be added to it. So one that has a name of
    /// Shipway's, or that the state names, is the deployment's unless its labels say that it is another's.
    pub fn may_own(&self, labels: &HashMap<String, String>) -> bool {
        labels.is_empty() || self.owns(labels)
    }
}

#[derive(Debug, Clone, Copy)]
pub(crate) enum ObjectKind {
    Container,
    Network,
    Volume,
}

/// Refuses an object that has one of the deployment's names, and is somebody else's.
pub(crate) fn not_owned(kind: ObjectKind, name: &str) -> Error {
    let (noun, advice) = match kind {
        ObjectKind::Container => ("container", ""),
        ObjectKind::Network => ("network", ""),
        ObjectKind::Volume => ("volume", ". If it was restored from a copy, restore the state's volume too"),
    };
    Error::refused(format!("the {noun} {name} exists, and is not this deployment's"))
        .hint(format!("Shipway does not touch what it does not own, so give the stack another name{advice}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_find_stored_data_are_frozen() {
        let names = Names::new(&Deployment { stack: "shop".parse().unwrap(), environment: "pr-7".parse().unwrap() });
        assert_eq!(names.volume(&"uploads".parse().unwrap()), "shop_pr-7_uploads");
        assert_eq!(names.own(role::STATE), "shop_pr-7_shipway_state");
        assert_eq!(deployment_of(&names.own(role::STATE)), Some(names.deployment));
    }
}
