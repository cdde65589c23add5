//! The `docker:` block of a container.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;
use std::path::Path;

use bollard::models::{
    ContainerCreateBody, DeviceMapping, HostConfig, HostConfigLogConfig, Mount, MountType, ResourcesUlimits,
};
use schemars::JsonSchema;
use serde::Deserialize;
use shipway_exec::Result;
use shipway_schema::spec::ContainerSpec;

use crate::options::bind::Bind;
use crate::options::block;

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

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ContainerOptions {
    // With any of the next six, it is run as Compose would run it: see `pod::standalone`.
    pub compose_project: Option<String>,
    #[schemars(pattern("^[a-zA-Z0-9][a-zA-Z0-9_.-]+$"))]
    pub container_name: Option<String>,
    #[schemars(extend("enum" = ["host", "none", "bridge"]), description = "write host, none or bridge")]
    pub network_mode: Option<String>,
    #[schemars(extend("propertyNames" = { "pattern": "^[a-zA-Z0-9_.-]+$" }))]
    pub networks: BTreeMap<String, NetworkOptions>,
    ports: Vec<String>,
    #[schemars(pattern("^(no|always|unless-stopped|on-failure(:[0-9]{1,9})?)$"))]
    #[schemars(description = "write no, always, unless-stopped or on-failure")]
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
    #[schemars(extend("propertyNames" = { "not": { "pattern": "^shipway\\.dev/" } }))]
    #[schemars(description = "write a map of text; keys under shipway.dev/ are Shipway's")]
    labels: HashMap<String, String>,
    logging: Option<Logging>,
    pids_limit: Option<i64>,
    privileged: Option<bool>,
    read_only: Option<bool>,
    security_opt: Option<Vec<String>>,
    #[schemars(pattern("^[0-9]{1,9}([kKmMgG][iI]?)?[bB]?$"), description = "write a size such as 256m")]
    shm_size: Option<String>,
    stop_signal: Option<String>,
    sysctls: Option<HashMap<String, String>>,
    tmpfs: Vec<String>,
    ulimits: BTreeMap<String, Ulimit>,
    #[schemars(extend("enum" = ["start-first", "stop-first"]), description = "write start-first or stop-first")]
    update: Option<String>,
    #[schemars(description = "write a list of bind mounts")]
    volumes: Vec<Bind>,
}

#[derive(Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(deny_unknown_fields)]
pub(crate) struct NetworkOptions {
    pub aliases: Vec<String>,
    pub external: Option<String>,
    pub internal: bool,
}

#[derive(Deserialize, JsonSchema)]
#[schemars(deny_unknown_fields)]
struct Logging {
    driver: Option<String>,
    options: Option<HashMap<String, String>>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged)]
#[schemars(deny_unknown_fields, description = "write a number, or { soft: N, hard: N }")]
enum Ulimit {
    Both(i64),
    Each { soft: i64, hard: i64 },
}

/// One entry of `ports`.
pub(crate) struct PublishedPort<'a> {
    /// On the engine's machine.
    pub address: SocketAddr,
    /// `PORT/PROTOCOL` in the container.
    pub target: &'a str,
}

impl ContainerOptions {
    pub fn of(spec: &ContainerSpec) -> Result<Self> {
        block::read(spec.options.as_ref())
    }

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

    /// The folders and the volumes from outside the stack that it may write to. A socket, such as Docker's, holds no
    /// data.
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

    pub fn published(&self) -> impl Iterator<Item = PublishedPort<'_>> {
        self.ports.iter().filter_map(|written| {
            let (address, target) = written.rsplit_once(':')?;
            Some(PublishedPort { address: address.parse().ok()?, target })
        })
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
        self.volumes.iter().map(|bind| bind.to_mount(folder)).collect()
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

    /// Sets all that does not belong to the network namespace.
    pub fn apply(self, body: &mut ContainerCreateBody, folder: &Path) {
        let host = body.host_config.get_or_insert_default();
        self.apply_mounts(host, folder);
        host.cap_add = self.cap_add;
        host.cap_drop = self.cap_drop;
        host.group_add = self.group_add;
        host.init = self.init;
        host.privileged = self.privileged;
        host.readonly_rootfs = self.read_only;
        host.pids_limit = self.pids_limit;
        host.security_opt = self.security_opt;
        host.sysctls = self.sysctls;
        host.shm_size = self.shm_size.as_deref().and_then(bytes);
        host.log_config =
            self.logging.map(|logging| HostConfigLogConfig { typ: logging.driver, config: logging.options });
        host.devices = Some(self.devices.iter().map(|entry| device(entry)).collect());
        host.ulimits = Some(self.ulimits.into_iter().map(|(name, limit)| ulimit(name, limit)).collect());

        body.stop_signal = self.stop_signal;
        body.tty = self.tty;
        body.open_stdin = self.stdin_open;
        body.labels.get_or_insert_default().extend(self.labels);
    }

    fn apply_mounts(&self, host: &mut HostConfig, folder: &Path) {
        let mounts = host.mounts.get_or_insert_default();
        let mut creating = Vec::new();
        for bind in &self.volumes {
            match bind.to_creating_text(folder) {
                Some(text) => creating.push(text),
                None => mounts.push(bind.to_mount(folder)),
            }
        }
        host.binds = Some(creating);
        let tmpfs = self.tmpfs.iter().map(|entry| entry.split_once(':').unwrap_or((entry, "")));
        host.tmpfs = Some(tmpfs.map(|(path, options)| (path.to_owned(), options.to_owned())).collect());
    }
}

fn ulimit(name: String, limit: Ulimit) -> ResourcesUlimits {
    match limit {
        Ulimit::Both(both) => ResourcesUlimits { name: Some(name), soft: Some(both), hard: Some(both) },
        Ulimit::Each { soft, hard } => ResourcesUlimits { name: Some(name), soft: Some(soft), hard: Some(hard) },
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
    use serde_json::json;
    use shipway_schema::Json;

    use super::*;
    use crate::options::schema_of;

    fn options(written: Json) -> ContainerOptions {
        block::read(Some(&written)).unwrap()
    }

    fn body_with(block: Json) -> ContainerCreateBody {
        let options = options(block);
        let mut body = ContainerCreateBody::default();
        options.apply_network(&mut body);
        options.apply(&mut body, Path::new("/stack"));
        body
    }

    #[test]
    fn every_key_of_the_schema_is_read_and_changes_the_container() {
        let samples = json!({
            "cap_add": ["a"], "cap_drop": ["a"], "devices": ["/dev/a"], "dns": ["a"], "extra_hosts": ["a=b"], "group_add": ["a"],
            "hostname": "a", "init": true, "labels": { "a": "b" }, "logging": { "driver": "a" }, "pids_limit": 1, "privileged": true,
            "read_only": true, "security_opt": ["a"], "shm_size": "1m", "stop_signal": "a", "sysctls": { "a": "b" }, "tmpfs": ["/a"],
            "compose_project": "a", "container_name": "aa", "network_mode": "host", "networks": { "a": {} }, "ports": ["a"],
            "restart": "no", "stdin_open": true, "tty": true, "ulimits": { "a": 1 }, "update": "stop-first", "volumes": ["./a:/b:ro"],
        });
        let effect = |block: Json| (body_with(block.clone()), options(block).stops_first());
        for key in schema_of::<ContainerOptions>()["properties"].as_object().unwrap().keys() {
            assert_ne!(effect(json!({ key: samples[key] })), effect(json!({})), "{key}");
        }
    }

    #[test]
    fn sizes_count_in_powers_of_1024() {
        assert_eq!(["7", "7b", "2k", "1MiB", "1gb"].map(bytes), [7, 7, 2 << 10, 1 << 20, 1 << 30].map(Some));
    }

    #[test]
    fn only_a_bind_whose_source_is_to_be_made_is_given_as_text() {
        let volumes = json!(["./a:/a:ro", { "source": "./b", "target": "/b", "create": true }]);
        let host = body_with(json!({ "volumes": volumes })).host_config.unwrap();
        assert_eq!(host.binds.unwrap(), ["/stack/b:/b:rw"]);
        let mounts = host.mounts.unwrap();
        assert_eq!(mounts.len(), 1);
        assert_eq!(mounts[0].source.as_deref(), Some("/stack/a"));
        assert_eq!(mounts[0].read_only, Some(true));
    }

    #[test]
    fn sockets_and_read_only_binds_hold_no_data() {
        let volumes = json!(["./data:/data", "./conf:/conf:ro", "/run/app.sock:/app.sock"]);
        assert_eq!(options(json!({ "volumes": volumes })).writable_sources(Path::new("/stack")), ["/stack/data"]);
    }
}
