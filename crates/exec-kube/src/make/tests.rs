use serde::de::DeserializeOwned;
use serde_json::json;
use shipway_exec::Result;
use shipway_schema::{Blob, Digest, Json};

use super::*;
use crate::api::fields::{name, pod_spec, title};
use crate::owner::ObjectOwner;

/// Every file holds its own digest.
struct FakeFiles;

impl Materials for FakeFiles {
    fn digest(&self, bytes: &str) -> Digest {
        Digest::of(bytes)
    }

    fn file(&self, digest: &Digest) -> Result<Blob> {
        Ok(Blob(digest.as_str().as_bytes().into()))
    }
}

fn read<T: DeserializeOwned>(spec: Json) -> T {
    serde_json::from_value(spec).unwrap()
}

fn workload<T: DeserializeOwned>(fields: Json) -> T {
    let mut spec = json!({
        "name": "web",
        "image": { "reference": "app:1", "id": "sha256:1" },
        "config": "ConfigMap/web-config",
    });
    merge(&mut spec, &fields);
    read(spec)
}

fn maker(owner: &ObjectOwner) -> WorkloadMaker<'_> {
    WorkloadMaker { owner, materials: &FakeFiles, pull_secret: None, can_drain: true }
}

fn service(fields: Json) -> Result<ServiceObjects> {
    maker(&ObjectOwner::example()).service(&workload(fields))
}

fn main_container(fields: Json) -> Json {
    pod_spec(&service(fields).unwrap().workload)["containers"][0].clone()
}

fn with_volume(options: Json) -> Result<ServiceObjects> {
    service(json!({ "volumes": { "/data": { "name": "data", "instance": "1" } }, "options": options }))
}

#[test]
fn a_service_with_a_port_rolls_and_drains() {
    let made = service(json!({ "ports": { "http": { "port": 80, "ingress": { "host": "a.test", "tls": "true" } } } }));
    let ServiceObjects { workload, routes, .. } = made.unwrap();
    assert_eq!(title(&workload), "Deployment web");
    assert_eq!(workload["spec"]["strategy"]["rollingUpdate"]["maxUnavailable"], 0);
    assert_eq!(pod_spec(&workload)["containers"][0]["lifecycle"]["preStop"]["sleep"]["seconds"], 2);
    assert_eq!(pod_spec(&workload)["terminationGracePeriodSeconds"], 12);
    assert_eq!(Vec::from_iter(routes.iter().map(title)), ["Service web", "Ingress web-http"]);
    assert_eq!(routes[1]["spec"]["tls"][0]["secretName"], "web-http-tls");
}

#[test]
fn a_service_without_ports_is_headless() {
    assert_eq!(service(json!({})).unwrap().routes[0]["spec"]["clusterIP"], "None");
}

#[test]
fn a_service_with_a_volume_is_a_stateful_set_unless_it_names_its_host() {
    let set = with_volume(json!({})).unwrap().workload;
    assert_eq!(title(&set), "StatefulSet web");
    assert_eq!(set["spec"]["replicas"], 1);

    let named = with_volume(json!({ "pod": { "hostname": "queue" } })).unwrap().workload;
    assert_eq!(title(&named), "Deployment web");
    assert_eq!(named["spec"]["strategy"], json!({ "type": "Recreate" }));
}

#[test]
fn no_patch_lets_two_pods_have_one_volume() {
    let refusal = |patch| with_volume(json!({ "workload": patch })).err().unwrap().message;
    assert_eq!(refusal(json!({ "replicas": 2 })), "service \"web\" has a volume, so it has one replica");
    assert_eq!(
        refusal(json!({ "spec": { "strategy": {} } })),
        "service \"web\" has a volume, so it takes no `strategy`"
    );
}

#[test]
fn a_secret_variable_is_in_a_secret_whose_name_changes_with_it() {
    let made = |value| service(json!({ "env": { "KEY": { "$hidden": value } } })).unwrap();
    let first = made("hunter2");
    let reference = &pod_spec(&first.workload)["containers"][0]["env"][0]["valueFrom"]["secretKeyRef"];
    assert_eq!(*reference, json!({ "name": name(&first.contents[0]), "key": "0-KEY" }));
    assert_eq!(first.contents[0]["data"], json!({ "0-KEY": "aHVudGVyMg==" }));
    assert_ne!(name(&first.contents[0]), name(&made("hunter3").contents[0]));
}

#[test]
fn a_folder_is_mounted_before_what_is_below_it() {
    let container = main_container(json!({ "temporary": ["/app/cache"], "texts": { "/app": "x" } }));
    let paths: Vec<_> = container["volumeMounts"].as_array().unwrap().iter().map(|it| &it["mountPath"]).collect();
    assert_eq!(paths, ["/app", "/app/cache", "/shipway/config"]);
}

#[test]
fn an_empty_entrypoint_makes_the_command_the_program_and_dollars_stay_literal() {
    let container = main_container(json!({ "entrypoint": [], "command": ["echo", "$(HOME)"] }));
    assert_eq!(container["command"], json!(["echo", "$$(HOME)"]));
    assert_eq!(container.get("args"), None);
}

#[test]
fn a_user_is_a_number_or_root() {
    let context = |user| main_container(json!({ "user": user }))["securityContext"].take();
    assert_eq!(context("root"), json!({ "runAsUser": 0 }));
    assert_eq!(context("1000:root"), json!({ "runAsUser": 1000, "runAsGroup": 0 }));
    let error = service(json!({ "user": "nobody" })).err().unwrap();
    assert_eq!(error.message, "a cluster knows a user only by number, not as \"nobody\"");
}

#[test]
fn a_built_image_keeps_its_pod_to_nodes_that_can_run_it() {
    let selector = |id| pod_spec(&service(json!({ "image": { "id": id } })).unwrap().workload)["nodeSelector"].clone();
    assert_eq!(selector("linux/arm64 sha256:1"), json!({ "kubernetes.io/arch": "arm64" }));
    assert_eq!(selector("sha256:1"), Json::Null);
}

#[test]
fn the_workload_patch_of_a_scheduled_job_goes_to_its_cron_job() {
    let spec = workload(json!({ "schedule": "0 * * * *", "options": { "workload": { "timeZone": "UTC" } } }));
    let JobObjects { job, cron_job, .. } = maker(&ObjectOwner::example()).job(&spec).unwrap();
    let cron_job = cron_job.unwrap();
    assert_eq!(cron_job["spec"]["timeZone"], "UTC");
    assert_eq!(cron_job["spec"]["jobTemplate"]["spec"], job["spec"]);
    assert_eq!(job["spec"].get("timeZone"), None);
}

#[test]
fn a_claims_size_is_in_the_largest_whole_unit() {
    let storage = |size: Option<u64>| {
        let claim = claim(&ObjectOwner::example(), &read(json!({ "name": "data", "size": size })));
        claim["spec"]["resources"]["requests"]["storage"].clone()
    };
    assert_eq!([storage(None), storage(Some(1536 << 20)), storage(Some(1000))], ["1Gi", "1536Mi", "1000"]);
}

#[test]
fn a_manifest_loses_what_the_cluster_fills_in() {
    let made = |object| manifest(&read(json!({ "object": object, "origin": "a.yaml", "namespace": "shop" })));
    let secret = made(json!({ "apiVersion": "v1", "kind": "Secret", "stringData": { "key": "a" } }));
    assert_eq!(secret, json!({ "apiVersion": "v1", "kind": "Secret", "data": { "key": "YQ==" } }));

    let hooks = made(json!({ "webhooks": [{ "clientConfig": { "caBundle": "Cg==" } }] }));
    assert_eq!(hooks, json!({ "webhooks": [{ "clientConfig": {} }] }));
}
