//! The cluster as a site, seen through `kubectl`.

mod access;
mod adoption;
pub mod manifests;
pub mod operators;
mod place;
mod stateful;
mod workloads;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use data_encoding::BASE64;
use serde_json::{Value as Json, json};
use shipway_conformance::Site;

use crate::testbed::{printed, setting, shipway};

shipway_conformance::scenarios!(&Kube);

pub struct Kube;

const KINDS: &str =
    "deployments,statefulsets,services,jobs,cronjobs,configmaps,secrets,persistentvolumeclaims,leases,ingresses,pods";

pub fn kubeconfig() -> PathBuf {
    setting("SHIPWAY_TEST_KUBECONFIG")
}

pub fn kubectl_command(arguments: &[&str]) -> Command {
    let mut command = Command::new("kubectl");
    command.env("KUBECONFIG", kubeconfig()).args(arguments);
    command
}

/// Runs `kubectl` with the words of `line`.
#[track_caller]
pub fn kubectl(line: &str) -> String {
    printed(&mut kubectl_command(&line.split(' ').collect::<Vec<_>>()))
}

#[track_caller]
pub fn object(line: &str) -> Json {
    serde_json::from_str(&kubectl(&format!("get {line} --ignore-not-found -o json"))).unwrap_or_default()
}

#[track_caller]
pub fn apply(text: &str) {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    kubectl(&format!("apply --server-side -f {}", file.path().display()));
}

fn namespace(owner: &str) -> String {
    owner.trim_end_matches(".local").replace('.', "-")
}

/// What the deployment has of these kinds, but for what is on its way out.
fn owned(kinds: &str, owner: &str, more: &str) -> Vec<Json> {
    let listed = object(&format!("{kinds} -n {} -l shipway.dev/deployment={owner}{more}", namespace(owner)));
    listed["items"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|item| item["metadata"]["deletionTimestamp"].is_null())
        .cloned()
        .collect()
}

fn text(value: &Json) -> String {
    value.as_str().unwrap_or_default().to_owned()
}

impl Site for Kube {
    fn shipway(&self) -> Command {
        let mut command = shipway();
        let registry =
            std::env::var("SHIPWAY_TEST_REGISTRY").unwrap_or_else(|_| format!("{}/built", crate::testbed::REGISTRY));
        command.env("KUBECONFIG", kubeconfig()).env("SHIPWAY_TARGET", "kube").env("SHIPWAY_REGISTRY", registry);
        command
    }

    fn instances(&self, owner: &str, service: &str) -> Vec<String> {
        let pods = owned("pods", owner, &format!(",shipway.dev/name={service},shipway.dev/role=service"));
        pods.iter().filter(|pod| pod["status"]["phase"] == "Running").map(|pod| text(&pod["metadata"]["uid"])).collect()
    }

    fn inventory(&self, owner: &str) -> BTreeMap<String, String> {
        // Controllers write to a status in their own time, and that leaves the generation alone.
        let mark = |item: &Json| match item["kind"].as_str() {
            Some("ConfigMap" | "Secret" | "Service") => item["metadata"]["resourceVersion"].to_string(),
            _ => format!("{} {}", item["metadata"]["uid"], item["metadata"]["generation"]),
        };
        let all = owned(&format!("{KINDS},namespaces"), owner, "");
        all.iter()
            .map(|item| (format!("{} {}", text(&item["kind"]), text(&item["metadata"]["name"])), mark(item)))
            .collect()
    }

    fn public_text(&self, owner: &str) -> String {
        let public = kubectl(&format!(
            "get {},replicasets,events -n {} -o json",
            KINDS.replace(",secrets", ""),
            namespace(owner)
        ));
        let maps = owned("configmaps", owner, "");
        let files = maps.iter().filter_map(|map| map["binaryData"].as_object()).flatten();
        let files = files
            .map(|(_, bytes)| String::from_utf8_lossy(&BASE64.decode(text(bytes).as_bytes()).unwrap()).into_owned());
        let secrets = owned("secrets", owner, "").into_iter().map(|secret| secret["metadata"].to_string());
        files.chain(secrets).chain([public]).collect::<Vec<_>>().join("\n")
    }

    fn remove_service(&self, owner: &str, service: &str) {
        let kinds = "deployments,statefulsets";
        let name = format!("shipway.dev/name={service}");
        kubectl(&format!("delete {kinds} -l {name} -n {} --cascade=foreground", namespace(owner)));
    }

    fn alter_state(&self, owner: &str, change: &dyn Fn(Vec<u8>) -> Vec<u8>) {
        let mut secrets = owned("secrets", owner, ",shipway.dev/role=state");
        secrets.sort_by_key(|secret| text(&secret["metadata"]["name"]).len());
        for secret in secrets {
            let bytes = BASE64.encode(&change(BASE64.decode(text(&secret["data"]["bytes"]).as_bytes()).unwrap()));
            kubectl(&format!(
                "patch secret {} -n {} -p {}",
                text(&secret["metadata"]["name"]),
                namespace(owner),
                json!({ "data": { "bytes": bytes } })
            ));
        }
    }

    fn shared_publish(&self) -> String {
        "0".into()
    }

    fn shared_address(&self, owner: &str, service: &str, port: u16) -> (String, u16) {
        (format!("{service}.{}", namespace(owner)), port)
    }

    fn purge(&self, owner: &str) {
        let selector = format!("shipway.dev/deployment={owner}");
        drop(
            kubectl_command(&[
                "delete",
                "namespaces,customresourcedefinitions,clusterroles,validatingwebhookconfigurations",
                "-l",
                &selector,
                "--wait=false",
            ])
            .output(),
        );
        drop(kubectl_command(&["delete", "namespace", &namespace(owner), "--wait=false"]).output());
    }
}
