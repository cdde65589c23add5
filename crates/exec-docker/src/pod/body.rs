//! Turns a container's spec into the engine's terms.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::Arc;

use bollard::models::{ContainerCreateBody, HostConfig, Mount, PortBinding};
use shipway_exec::Result;
use shipway_schema::spec::{ContainerSpec, PortSpec};
use shipway_schema::{Name, Text};

use crate::engine::body::{Access, volume_mount};
use crate::names::{Names, role};
use crate::options::ContainerOptions;

pub(crate) struct Bodies {
    pub names: Arc<Names>,
    /// What the sources of bind mounts are relative to.
    pub folder: PathBuf,
}

impl Bodies {
    /// All but its network. `files` are its mounts from the files volume.
    pub fn of(
        &self,
        spec: &ContainerSpec,
        labels: HashMap<String, String>,
        files: Vec<Mount>,
    ) -> Result<ContainerCreateBody> {
        let mut mounts = Vec::new();
        for (path, volume) in &spec.volumes {
            let access = if volume.read_only { Access::ReadOnly } else { Access::ReadWrite };
            mounts.push(volume_mount(&self.names, volume.name.expose(), role::DATA, path, access));
        }
        mounts.extend(files);
        let host = HostConfig {
            mounts: Some(mounts),
            nano_cpus: spec.limits.millicpus.map(|millicpus| millicpus as i64 * 1_000_000),
            memory: spec.limits.memory.map(|bytes| bytes as i64),
            // A cluster gives no swap beyond the limit, and neither does this.
            memory_swap: spec.limits.memory.map(|bytes| bytes as i64),
            cpu_shares: spec.requests.millicpus.map(|millicpus| (millicpus as i64 * 1024 / 1000).max(2)),
            memory_reservation: spec.requests.memory.map(|bytes| bytes as i64),
            ..Default::default()
        };
        let mut body = ContainerCreateBody {
            image: Some(spec.image.reference.expose().to_owned()),
            entrypoint: spec.entrypoint.as_deref().map(entrypoint),
            cmd: spec.command.as_deref().map(exposed),
            working_dir: spec.workdir.clone(),
            user: spec.user.clone(),
            env: Some(spec.env.iter().map(|(name, value)| format!("{name}={}", value.expose())).collect()),
            labels: Some(labels),
            host_config: Some(host),
            ..Default::default()
        };
        ContainerOptions::of(spec)?.apply(&mut body, &self.folder);
        Ok(body)
    }
}

fn exposed(words: &[Text]) -> Vec<String> {
    words.iter().map(|word| word.expose().to_owned()).collect()
}

/// The engine takes an empty list for "not set", and one empty word for "none".
fn entrypoint(words: &[Text]) -> Vec<String> {
    if words.is_empty() { vec![String::new()] } else { exposed(words) }
}

/// Declares each port, and binds those that are published.
pub(crate) fn apply_ports(body: &mut ContainerCreateBody, ports: &BTreeMap<Name, PortSpec>) {
    let mut declared = Vec::new();
    let mut bindings = HashMap::new();
    for port in ports.values() {
        let key = format!("{}/{}", port.port, port.protocol.as_str());
        if let Some(address) = port.publish {
            // With no port, the engine chooses a free one.
            let host_port = (address.port() != 0).then(|| address.port().to_string());
            let binding = PortBinding { host_ip: Some(address.ip().to_string()), host_port };
            bindings.insert(key.clone(), Some(vec![binding]));
        }
        declared.push(key);
    }
    body.exposed_ports = Some(declared);
    body.host_config.get_or_insert_default().port_bindings = Some(bindings);
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use shipway_schema::Json;

    use super::*;
    use crate::fixtures::names;

    fn body_of(mut spec: Json) -> ContainerCreateBody {
        spec["image"] = json!({ "reference": "web:1", "id": "sha256:1" });
        let bodies = Bodies { names: Arc::new(names()), folder: "/stack".into() };
        bodies.of(&serde_json::from_value(spec).unwrap(), HashMap::new(), Vec::new()).unwrap()
    }

    #[test]
    fn an_empty_entrypoint_clears_the_images_and_a_missing_one_keeps_it() {
        assert_eq!(body_of(json!({ "entrypoint": [] })).entrypoint, Some(vec![String::new()]));
        assert_eq!(body_of(json!({})).entrypoint, None);
    }

    #[test]
    fn a_memory_limit_allows_no_swap_and_a_tiny_request_gets_the_least_share() {
        let spec = json!({ "limits": { "memory": 4096, "millicpus": 500 }, "requests": { "millicpus": 1 } });
        let host = body_of(spec).host_config.unwrap();
        assert_eq!([host.memory, host.memory_swap], [Some(4096); 2]);
        assert_eq!(host.nano_cpus, Some(500_000_000));
        assert_eq!(host.cpu_shares, Some(2));
    }

    #[test]
    fn a_volume_is_not_filled_from_the_image_and_is_the_deployments_even_if_the_engine_makes_it() {
        let spec = json!({ "volumes": { "/data": { "name": "shop_dev_db", "instance": "1" } } });
        let mount = body_of(spec).host_config.unwrap().mounts.unwrap().remove(0);
        assert_eq!(mount.source.as_deref(), Some("shop_dev_db"));
        let options = mount.volume_options.unwrap();
        assert_eq!(options.no_copy, Some(true));
        assert!(names().owns(&options.labels.unwrap()));
    }

    #[test]
    fn only_published_ports_are_bound_and_port_0_is_left_to_the_engine() {
        let ports = json!({
            "any": { "port": 53, "protocol": "udp", "publish": "127.0.0.1:0" },
            "fixed": { "port": 80, "publish": "0.0.0.0:8080" },
            "inner": { "port": 9000 },
        });
        let mut body = ContainerCreateBody::default();
        apply_ports(&mut body, &serde_json::from_value(ports).unwrap());
        assert_eq!(body.exposed_ports.unwrap(), ["53/udp", "80/tcp", "9000/tcp"]);
        let expected =
            json!({ "53/udp": [{ "HostIp": "127.0.0.1" }], "80/tcp": [{ "HostIp": "0.0.0.0", "HostPort": "8080" }] });
        assert_eq!(json!(body.host_config.unwrap().port_bindings), expected);
    }
}
