//! The controller, running as a pod.

use std::process::Command;

use serde_json::{Value as Json, json};
use shipway_conformance::{App, eventually};

use crate::executors::{WITH_VISITOR, run_as};
use crate::kube::manifests::config_map;
use crate::kube::{Kube, apply, kubectl, object};
use crate::packages::{push, reference};
use crate::testbed::{PRIVATE_REGISTRY, REGISTRY, printed, setting};

fn login(namespace: &str, password: &str) {
    let config = json!({ "auths": { PRIVATE_REGISTRY: { "auth": data_encoding::BASE64.encode(format!("tester:{password}").as_bytes()) } } });
    let metadata = json!({ "name": "login", "namespace": namespace });
    apply(&json!({ "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/dockerconfigjson", "metadata": metadata, "stringData": { ".dockerconfigjson": config.to_string() } }).to_string());
}

fn release(app: &App<'_>, version: &str, more: &str) {
    app.write("app/map.yaml", config_map("settings", version));
    let job = "jobs: { slow: { image: 'busybox:1.37', command: [sleep, SECONDS], env: { VERSION: NOW }, mounts: { /data: { volume: data } } } }";
    let job = job.replace("NOW", version).replace("SECONDS", if version == "slow" { "8" } else { "0" });
    push(app, "app:stable", &format!("volumes: {{ data: {{}} }}\nmanifests: {{ all: map.yaml }}\n{job}\n{more}"));
}

#[test]
fn shipment_follows_its_packages_through_faults() {
    let app = App::new(&Kube, "");
    let image = format!("{REGISTRY}/controller:{}", std::process::id());
    let name = &app.name;
    printed(Command::new(setting("SHIPWAY_TEST_XTASK")).args(["image", &image, "--binary"]).arg(WITH_VISITOR));
    crate::docker::docker(&["image", "rm", &image]);
    app.ok(&format!("controller install --image {image}"));
    // The testbed's registries are on the node's localhost.
    kubectl(&format!(
        "patch deployment shipway-controller -n shipway-system -p {}",
        json!({ "spec": { "template": { "spec": { "hostNetwork": true } } } })
    ));
    kubectl("rollout status deployment shipway-controller -n shipway-system");
    kubectl(&format!("create namespace {name}"));
    kubectl(&format!("create serviceaccount deployer -n {name}"));
    kubectl(&format!("create rolebinding deployer --clusterrole=edit --serviceaccount={name}:deployer -n {name}"));
    release(&app, "one", "");
    login(name, "expired");
    let spec = json!({ "packages": [{ "from": format!("oci://{PRIVATE_REGISTRY}/{name}/app:stable") }], "pullSecrets": ["login"], "interval": "2s", "serviceAccountName": "deployer" });
    let shipment = json!({ "apiVersion": "shipway.dev/v1alpha1", "kind": "Shipment", "metadata": { "name": "app", "namespace": name }, "spec": spec }).to_string();
    apply(&shipment);

    let get = |what: &str| object(&format!("{what} -n {name}"));
    let awaits = |condition: &str, status: &str, reason: &str| {
        let is_it = |found: &Json| found["type"] == condition && found["status"] == status && found["reason"] == reason;
        eventually(&format!("{condition} is {status}: {reason}"), || {
            get("shipment app")["status"]["conditions"].as_array().is_some_and(|all| all.iter().any(is_it))
        });
    };
    let has = |version: &str| {
        eventually(&format!("it has {version}"), || get("configmap settings")["data"]["key"] == version)
    };
    awaits("Fetched", "False", "FetchFailed");
    login(name, "let-me-in");
    awaits("Ready", "True", "Deployed");
    let status = get("shipment app")["status"].clone();
    assert_eq!(
        [&status["observedGeneration"], &status["packages"][0]["version"], &status["packages"][0]["ready"]],
        [&json!(1), &json!("stable"), &json!(true)]
    );
    assert!(kubectl(&format!("get events -n {name}")).contains("revision 1 is ready"));

    release(&app, "two", "");
    has("two");
    kubectl(&format!("delete configmap settings -n {name}"));
    has("two");

    // Nothing listens at this port of the node: to the controller, the registry has stopped.
    let point_at = |registry: &str| {
        let patch = json!({ "spec": { "packages": [{ "from": format!("oci://{registry}/{name}/app:stable") }] } });
        kubectl(&format!("patch shipment app -n {name} --type=merge -p {patch}"));
    };
    point_at("localhost:5557");
    awaits("Reconciling", "True", "Retrying");
    has("two");
    point_at(PRIVATE_REGISTRY);

    release(&app, "slow", "");
    eventually("the job runs", || get("job app-slow")["spec"]["template"]["spec"]["containers"][0]["args"][1] == "8");
    let job = get("job app-slow")["metadata"]["uid"].clone();
    kubectl("delete pods -n shipway-system -l app=shipway-controller --grace-period=0 --force");
    eventually("it has gone on", || {
        get("shipment app")["status"]["conditions"].to_string().contains("revision 4 is ready")
    });
    assert_eq!(get("job app-slow")["metadata"]["uid"], job, "the job ran once");

    // An object that holds data is not replaced, and no retry would change that.
    let frozen = |value: &str| {
        config_map("frozen", value).replace(" }\ndata", ", finalizers: [example.com/data] }\nimmutable: true\ndata")
    };
    let release_frozen = |value: &str| {
        app.write("app/map.yaml", config_map("settings", "slow") + &frozen(value));
        let stack = std::fs::read_to_string(app.path().join("app/shipway.yaml")).unwrap();
        push(&app, "app:stable", &stack[stack.find("volumes:").unwrap()..]);
    };
    release_frozen("one");
    eventually("it is there", || get("configmap frozen").is_object());
    release_frozen("two");
    awaits("Stalled", "True", "Refused");
    assert!(get("configmap frozen")["metadata"]["deletionTimestamp"].is_null());

    // Its binary has an executor that the stock one lacks.
    let web = "{ image: 'busybox:1.37', command: [sh, -c, 'echo served > index.html; httpd -p 8080; trap exit TERM; sleep 1000 & wait'], workdir: /tmp, ports: { http: 8080 } }";
    let look = "{ type: visit, spec: { service: web, script: 'true' }, requires: [services.web] }";
    let stack = std::fs::read_to_string(app.path().join("app/shipway.yaml")).unwrap();
    app.write("app/map.yaml", config_map("settings", "slow"));
    app.write("app/shipway.yaml", format!("{stack}services: {{ web: {web} }}\nops: {{ look: {look} }}\n"));
    run_as(WITH_VISITOR, &app, &format!("package push app {}", reference(&app, "app:stable"))).exits(0);
    let page = format!("output ops.app.look.page --name app --env shipment --namespace {name}");
    eventually("the op has run", || app.run(&page).stdout == "served\n");
    // Only now that no package has it, or the controller would make it anew with its finalizer.
    kubectl(&format!(
        "patch configmap frozen -n {name} --type=merge -p {}",
        json!({ "metadata": { "finalizers": null } })
    ));

    // Its account may not make this.
    app.write(
        "app/role.yaml",
        "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: { name: wanted }\n",
    );
    push(&app, "app:stable", "manifests: { all: role.yaml }");
    awaits("Ready", "False", "DeployFailed");
    push(&app, "app:stable", "variants: { eks: {} }");
    awaits("Stalled", "True", "Empty");
    has("slow");

    kubectl(&format!("delete shipment app -n {name}"));
    assert!(get("configmap settings").is_null() && get("job app-slow").is_null() && get("pvc app-data").is_object());
    apply(&shipment);
    awaits("Stalled", "True", "Empty");
    kubectl(&format!("delete rolebinding deployer -n {name}"));
    kubectl(&format!("delete namespace {name} --timeout 120s"));
    app.ok("down --delete-data --name shipway-controller --namespace shipway-system");
}
