//! Typed views of the built-in specs, for code that is not their executor.
//!
//! A spec in a plan or a record still holds references, so it cannot be read as a whole. A view reads only the fields
//! that the planner always writes as plain values. [`Op`](crate::Op) gives the view that fits its type.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::manifest::group_and_kind;
use crate::spec::{PortSpec, Protocol};
use crate::{Digest, Json, Name};

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

/// Of `ensure-service`.
#[derive(Clone, Copy)]
pub struct ServiceView<'a>(pub(crate) &'a Json);

impl<'a> ServiceView<'a> {
    pub fn name(self) -> Option<&'a str> {
        self.0["name"].as_str()
    }

    pub fn replicas(self) -> Option<u64> {
        self.0["replicas"].as_u64()
    }

    pub fn ports(self) -> BTreeMap<Name, PortSpec> {
        BTreeMap::deserialize(&self.0["ports"]).unwrap_or_default()
    }
}

/// Of `run-job`.
#[derive(Clone, Copy)]
pub struct JobView<'a>(pub(crate) &'a Json);

impl<'a> JobView<'a> {
    pub fn name(self) -> Option<&'a str> {
        self.0["name"].as_str()
    }

    pub fn is_manual(self) -> bool {
        self.0["manual"] == true
    }

    pub fn schedule(self) -> Option<&'a str> {
        self.0["schedule"].as_str()
    }
}

/// Of `ensure-volume`.
#[derive(Clone, Copy)]
pub struct VolumeView<'a>(pub(crate) &'a Json);

impl<'a> VolumeView<'a> {
    /// The name that its data is stored under.
    pub fn name(self) -> Option<&'a str> {
        self.0["name"].as_str()
    }
}

/// Of `ensure-image` and `build-image`.
#[derive(Clone, Copy)]
pub struct ImageView<'a>(pub(crate) &'a Json);

impl<'a> ImageView<'a> {
    /// Of an image that is pulled: its name as written.
    pub fn written(self) -> Option<&'a str> {
        self.0["reference"].as_str()
    }

    /// Of an image that is built: its context's folder.
    pub fn context(self) -> Option<&'a str> {
        self.0["context"].as_str()
    }

    /// What to run it by, if a saved plan or an earlier revision has fixed that.
    pub fn pinned(self) -> Option<&'a str> {
        self.0["pinned"]["reference"].as_str()
    }
}

/// Of `invoke-provider`.
#[derive(Clone, Copy)]
pub struct ResourceView<'a>(pub(crate) &'a Json);

impl<'a> ResourceView<'a> {
    /// What its provider names its data by.
    pub fn id(self) -> Option<&'a str> {
        self.0["id"].as_str()
    }

    pub fn class(self) -> Option<&'a str> {
        self.0["class"].as_str()
    }

    pub fn has_ensure_step(self) -> bool {
        !self.0["ensure"].is_null()
    }

    /// Whether one of its steps runs on this machine.
    pub fn has_local_step(self) -> bool {
        ["ensure", "delete"].iter().any(|step| self.0[step]["local"] == true)
    }

    /// The plain words of its `ensure` step's command, if that runs on this machine.
    pub fn local_command(self) -> impl Iterator<Item = &'a str> {
        let step = &self.0["ensure"];
        let command = if step["local"] == true { &step["entrypoint"] } else { &Json::Null };
        items(command).filter_map(Json::as_str)
    }

    /// The result of the `prepare` step that was given what `key` is the digest of.
    pub fn prepared(self, key: &Digest) -> Option<&'a str> {
        self.0["prepared"][key.as_str()].as_str()
    }

    /// Whether the two agree in all that cannot change while a resource exists.
    pub fn can_become(self, other: Self) -> bool {
        ["provider", "bindings", "immutable"].iter().all(|key| self.0[key] == other.0[key])
    }
}

/// Of `capture-output`.
#[derive(Clone, Copy)]
pub struct OutputView<'a>(pub(crate) &'a Json);

impl<'a> OutputView<'a> {
    /// With its references still in it.
    pub fn value(self) -> &'a Json {
        &self.0["value"]
    }
}

/// Of `apply-object`.
#[derive(Clone, Copy)]
pub struct ObjectView<'a>(pub(crate) &'a Json);

impl<'a> ObjectView<'a> {
    /// The user's manifest.
    pub fn body(self) -> &'a Json {
        &self.0["object"]
    }

    pub fn namespace(self) -> Option<&'a str> {
        self.0["namespace"].as_str()
    }

    pub fn name(self) -> Option<&'a str> {
        self.body()["metadata"]["name"].as_str()
    }

    pub fn is_job(self) -> bool {
        group_and_kind(self.body()) == ("batch", "Job")
    }

    pub fn is_definition(self) -> bool {
        group_and_kind(self.body()) == ("apiextensions.k8s.io", "CustomResourceDefinition")
    }

    /// Whether it runs pods that `status`, `logs` and `exec` know by its name.
    pub fn is_workload(self) -> bool {
        self.is_job() || matches!(group_and_kind(self.body()), ("apps", "Deployment" | "StatefulSet" | "DaemonSet"))
    }

    pub fn replicas(self) -> Option<u64> {
        self.body()["spec"]["replicas"].as_u64()
    }

    /// The TCP ports of its pods' containers.
    pub fn ports(self) -> Vec<(Name, PortSpec)> {
        let containers = items(&self.body()["spec"]["template"]["spec"]["containers"]);
        let ports = containers.flat_map(|container| items(&container["ports"]));
        ports.filter(|port| port["protocol"] != "UDP").filter_map(container_port).collect()
    }
}

fn container_port(written: &Json) -> Option<(Name, PortSpec)> {
    let name = Name::closest(written["name"].as_str().unwrap_or("tcp"))?;
    let port = written["containerPort"].as_u64()?.try_into().ok()?;
    Some((name, PortSpec { port, protocol: Protocol::Tcp, publish: None, ingress: None }))
}
