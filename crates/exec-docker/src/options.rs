//! The `docker:` blocks. Their keys are Compose's.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::path::Path;

use bollard::models::{
    ContainerCreateBody, DeviceMapping, HostConfigLogConfig, Mount, MountBindOptions, MountType, ResourcesUlimits,
};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::json;
use shipway_exec::{Error, Result};
use shipway_schema::Json;

/// The keys that stay within the container.
pub(crate) const CONTAINED: &[&str] = &[
    "cap_drop",
    "dns",
    "group_add",
    "hostname",
    "init",
    "pids_limit",
    "read_only",
    "shm_size",
    "stop_signal",
    "tmpfs",
    "ulimits",
    "update",
];

pub(crate) fn read<T: DeserializeOwned + Default>(block: Option<&Json>) -> Result<T> {
    let Some(block) = block else { return Ok(T::default()) };
    serde_json::from_value(shipway_schema::reveal(block).value)
        .map_err(|error| Error::refused(format!("in a `docker` block: {error}")))
}

fn text_map() -> Json {
    json!({ "type": "object", "additionalProperties": { "type": "string" }, "description": "write a map of text" })
}

pub(crate) fn volume_schema() -> Json {
    json!({ "additionalProperties": false, "properties": { "driver": { "type": "string" }, "driver_opts": text_map(), "adopts": { "type": "string" }, "compose_project": { "type": "string" } } })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub(crate) struct VolumeOptions {
    pub driver: Option<String>,
    pub driver_opts: HashMap<String, String>,
    /// A volume that another tool has made for the same data.
    pub adopts: Option<String>,
    pub compose_project: Option<String>,
}

pub(crate) fn container_schema() -> Json {
    let (text, flag) =
        (json!({ "type": "string" }), json!({ "type": "boolean", "description": "write true or false" }));
    let texts = json!({ "type": "array", "items": text, "description": "write a list of text" });
    let bind = json!({
        "type": ["string", "object"],
        "description": "write ./source:/target, with :ro if it is read-only; a named volume goes under `mounts`",
        "pattern": "^[./~][^:]*:/[^:]+(:r[ow])?$",
        "additionalProperties": false,
        "required": ["target"], "properties": { "type": { "enum": ["bind", "volume", "tmpfs"] }, "create": flag, "source": text, "target": { "type": "string", "pattern": "^/" }, "read_only": flag },
    });
    let limit = json!({
        "type": ["integer", "object"],
        "description": "write a number, or { soft: N, hard: N }",
        "additionalProperties": false,
        "required": ["soft", "hard"],
        "properties": { "soft": { "type": "integer" }, "hard": { "type": "integer" } },
    });
    let network = json!({ "type": "object", "additionalProperties": false, "properties": { "aliases": texts, "external": text, "internal": flag } });
    let mut labels = text_map();
    labels["propertyNames"] = json!({ "not": { "pattern": "^shipway\\.dev/" } });
    labels["description"] = "write a map of text; keys under shipway.dev/ are Shipway's".into();
    json!({
        "additionalProperties": false,
        "properties": {
            "cap_add": texts,
            "cap_drop": texts,
            "compose_project": text,
            "container_name": { "type": "string", "pattern": "^[a-zA-Z0-9][a-zA-Z0-9_.-]+$" },
            "network_mode": { "enum": ["host", "none", "bridge"], "description": "write host, none or bridge" },
            "networks": { "type": "object", "propertyNames": { "pattern": "^[a-zA-Z0-9_.-]+$" }, "additionalProperties": network },
            "ports": texts,
            "restart": { "type": "string", "pattern": "^(no|always|unless-stopped|on-failure(:[0-9]{1,9})?)$", "description": "write no, always, unless-stopped or on-failure" },
            "stdin_open": flag,
            "tty": flag,
            "devices": texts,
            "dns": texts,
            "extra_hosts": texts,
            "group_add": texts,
            "hostname": text,
            "init": flag,
            "labels": labels,
            "logging": { "type": "object", "additionalProperties": false, "properties": { "driver": text, "options": text_map() } },
            "pids_limit": { "type": "integer" },
            "privileged": flag,
            "read_only": flag,
            "security_opt": texts,
            "shm_size": { "type": "string", "pattern": "^[0-9]{1,9}([kKmMgG][iI]?)?[bB]?$", "description": "write a size such as 256m" },
            "stop_signal": text,
            "sysctls": text_map(),
            "tmpfs": texts,
            "ulimits": { "type": "object", "additionalProperties": limit },
            "update": { "enum": ["start-first", "stop-first"], "description": "write start-first or stop-first" },
            "volumes": { "type": "array", "items": bind, "description": "write a list of bind mounts" },
        },
    })
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ContainerOptions {
    /// It is run as Compose would: see `standalone`.
    pub compose_project: Option<String>,
    pub container_name: Option<String>,
    pub network_mode: Option<String>,
    pub networks: BTreeMap<String, NetworkOptions>,
    pub ports: Vec<String>,
    pub restart: Option<String>,
    stdin_open: Option<bool>,
    tty: Option<bool>,
    cap_add: Option<Vec<String>>,
    cap_drop: Option<Vec<String>>,
    devices: Vec<String>,
    dns: Option<Vec<String>>,
    extra_hosts: Vec<String>,
    group_add: Option<Vec<String>>,
    hostname: Option<String>,
    init: Option<bool>,
    labels: HashMap<String, String>,
    logging: Option<Logging>,
    pids_limit: Option<i64>,
    privileged: Option<bool>,
    read_only: Option<bool>,
    security_opt: Option<Vec<String>>,
    shm_size: Option<String>,
    stop_signal: Option<String>,
    sysctls: Option<HashMap<String, String>>,
    tmpfs: Vec<String>,
    ulimits: BTreeMap<String, Limit>,
    update: Option<String>,
    volumes: Vec<Bind>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub(crate) struct NetworkOptions {
    pub aliases: Vec<String>,
    pub external: Option<String>,
    pub internal: bool,
}

#[derive(Deserialize)]
struct Logging {
    driver: Option<String>,
    options: Option<HashMap<String, String>>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Limit {
    Both(i64),
    Each { soft: i64, hard: i64 },
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Bind {
    Short(String),
    Long {
        #[serde(rename = "type")]
        kind: Option<MountType>,
        #[serde(default)]
        create: bool,
        #[serde(default)]
        source: String,
        target: String,
        #[serde(default)]
        read_only: bool,
    },
}

impl ContainerOptions {
    pub fn stops_first(&self) -> bool {
        self.update.as_deref() == Some("stop-first") || self.is_standalone()
    }

    /// The user has said that two versions may share what they bind.
    pub fn starts_first(&self) -> bool {
        self.update.as_deref() == Some("start-first")
    }

    /// Whether the engine starts it again even when it ends well.
    pub fn always_restarts(&self) -> bool {
        matches!(self.restart.as_deref(), Some("always" | "unless-stopped"))
    }

    /// The folders and the volumes from outside the stack that it may write to. A socket, such as Docker's, holds no data.
    pub fn writable_sources(&self, folder: &Path) -> Vec<String> {
        let mounts = self.binds(folder).into_iter();
        let writable = mounts.filter(|mount| mount.read_only != Some(true) && mount.typ != Some(MountType::TMPFS));
        writable
            .filter_map(|mount| mount.source)
            .filter(|source| !source.is_empty() && !source.ends_with(".sock"))
            .collect()
    }

    pub fn tmpfs_paths(&self) -> impl Iterator<Item = &str> {
        self.tmpfs.iter().filter_map(|entry| entry.split(':').next())
    }

    /// Each of `ports`, as its address on the machine and its `PORT/PROTOCOL` in the container.
    pub fn published(&self) -> impl Iterator<Item = (SocketAddr, &str)> {
        let pairs = self.ports.iter().filter_map(|written| written.rsplit_once(':'));
        pairs.filter_map(|(address, port)| Some((address.parse().ok()?, port)))
    }

    pub fn is_standalone(&self) -> bool {
        self.compose_project.is_some()
            || self.container_name.is_some()
            || self.network_mode.is_some()
            || !self.networks.is_empty()
            || !self.ports.is_empty()
            || self.restart.is_some()
    }

    /// The bind mounts, with their sources made absolute.
    pub fn binds(&self, folder: &Path) -> Vec<Mount> {
        let mount = |bind: &Bind| {
            let (source, target, read_only) = match bind {
                Bind::Long {
                    kind: Some(kind @ (MountType::VOLUME | MountType::TMPFS)),
                    source,
                    target,
                    read_only,
                    ..
                } => {
                    return Mount {
                        typ: Some(*kind),
                        source: Some(source.clone()),
                        target: Some(target.clone()),
                        read_only: Some(*read_only),
                        ..Default::default()
                    };
                }
                Bind::Long { source, target, read_only, .. } => (source.as_str(), target.as_str(), *read_only),
                Bind::Short(text) => {
                    let mut parts = text.split(':');
                    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default(), parts.next() == Some("ro"))
                }
            };
            let in_home =
                Path::new(source).strip_prefix("~").ok().zip(std::env::home_dir()).map(|(rest, home)| home.join(rest));
            let source: std::path::PathBuf = in_home.unwrap_or_else(|| folder.join(source)).components().collect();
            Mount {
                typ: Some(MountType::BIND),
                source: Some(source.to_string_lossy().into_owned()),
                target: Some(target.to_owned()),
                read_only: Some(read_only),
                bind_options: Some(MountBindOptions::default()),
                ..Default::default()
            }
        };
        self.volumes.iter().map(mount).collect()
    }

    /// Sets what belongs to the network namespace, on the container that has it.
    pub fn apply_network(&self, body: &mut ContainerCreateBody) {
        body.hostname = self.hostname.clone();
        let host = body.host_config.get_or_insert_default();
        host.dns = self.dns.clone();
        host.extra_hosts = Some(self.extra_hosts.iter().map(|entry| entry.replacen('=', ":", 1)).collect());
    }

    pub fn sets_network(&self) -> bool {
        self.hostname.is_some() || self.dns.is_some() || !self.extra_hosts.is_empty()
    }

    pub fn apply(self, body: &mut ContainerCreateBody, folder: &Path) {
        let binds = self.binds(folder);
        // The engine makes a missing source only for a bind in the older form.
        let (created, binds): (Vec<_>, Vec<_>) = binds.into_iter().zip(&self.volumes).partition(|(mount, bind)| {
            matches!(bind, Bind::Long { create: true, .. })
                && !mount.source.as_deref().unwrap_or_default().contains(':')
        });
        let older = |mount: Mount| {
            format!(
                "{}:{}:{}",
                mount.source.unwrap_or_default(),
                mount.target.unwrap_or_default(),
                if mount.read_only == Some(true) { "ro" } else { "rw" }
            )
        };
        let (created, binds) =
            (created.into_iter().map(|(mount, _)| older(mount)).collect(), binds.into_iter().map(|(mount, _)| mount));
        body.host_config.get_or_insert_default().binds = Some(created);
        (body.stop_signal, body.tty, body.open_stdin) = (self.stop_signal, self.tty, self.stdin_open);
        body.labels.get_or_insert_default().extend(self.labels);
        let host = body.host_config.get_or_insert_default();
        host.mounts.get_or_insert_default().extend(binds);
        (host.cap_add, host.cap_drop, host.group_add) = (self.cap_add, self.cap_drop, self.group_add);
        (host.init, host.privileged, host.readonly_rootfs) = (self.init, self.privileged, self.read_only);
        (host.pids_limit, host.security_opt, host.sysctls) = (self.pids_limit, self.security_opt, self.sysctls);
        host.shm_size = self.shm_size.as_deref().and_then(bytes);
        host.log_config =
            self.logging.map(|logging| HostConfigLogConfig { typ: logging.driver, config: logging.options });
        let tmpfs = self.tmpfs.iter().map(|entry| entry.split_once(':').unwrap_or((entry, "")));
        host.tmpfs = Some(tmpfs.map(|(path, options)| (path.to_owned(), options.to_owned())).collect());
        host.devices = Some(self.devices.iter().map(|entry| device(entry)).collect());
        let ulimits = self.ulimits.into_iter().map(|(name, limit)| {
            let (Limit::Each { soft, hard } | Limit::Both(soft @ hard)) = limit;
            ResourcesUlimits { name: Some(name), soft: Some(soft), hard: Some(hard) }
        });
        host.ulimits = Some(ulimits.collect());
    }
}

/// Docker's sizes count in powers of 1024, however the unit is spelled.
fn bytes(text: &str) -> Option<i64> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let power = unit.to_lowercase().chars().next().and_then(|unit| "bkmg".find(unit)).unwrap_or_default();
    number.parse::<i64>().ok()?.checked_mul(1 << (10 * power))
}

fn device(entry: &str) -> DeviceMapping {
    let mut parts = entry.split(':').map(str::to_owned);
    let path_on_host = parts.next();
    DeviceMapping {
        path_in_container: parts.next().or_else(|| path_on_host.clone()),
        cgroup_permissions: parts.next().or_else(|| Some("rwm".into())),
        path_on_host,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_key_of_the_schema_is_read_and_changes_the_container() {
        let samples = json!({
            "cap_add": ["a"], "cap_drop": ["a"], "devices": ["/dev/a"], "dns": ["a"], "extra_hosts": ["a=b"], "group_add": ["a"],
            "hostname": "a", "init": true, "labels": { "a": "b" }, "logging": { "driver": "a" }, "pids_limit": 1, "privileged": true,
            "read_only": true, "security_opt": ["a"], "shm_size": "1m", "stop_signal": "a", "sysctls": { "a": "b" }, "tmpfs": ["/a"],
            "compose_project": "a", "container_name": "aa", "network_mode": "host", "networks": { "a": {} }, "ports": ["a"],
            "restart": "no", "stdin_open": true, "tty": true, "ulimits": { "a": 1 }, "update": "stop-first", "volumes": ["./a:/b:ro"],
        });
        let effect = |block: Json| {
            let (options, mut body) = (read::<ContainerOptions>(Some(&block)).unwrap(), ContainerCreateBody::default());
            let stops_first = options.stops_first();
            options.apply_network(&mut body);
            options.apply(&mut body, Path::new("/stack"));
            (body, stops_first)
        };
        for key in container_schema()["properties"].as_object().unwrap().keys() {
            assert_ne!(effect(json!({ key: samples[key] })), effect(json!({})), "{key}");
        }
        let host = effect(samples).0.host_config.unwrap();
        assert_eq!((host.shm_size, host.mounts.unwrap()[0].source.as_deref()), (Some(1 << 20), Some("/stack/a")));
    }
}
