//! A failed adoption leaves the old thing serving.

use serde_json::{Value as Json, json};
use shipway_conformance::App;

use super::manifests::get;
use super::{Kube, apply, kubectl};
use crate::testbed::REGISTRY;

const SERVE: &str = "echo theirs >/tmp/index.html; httpd -p 8080 -h /tmp; trap exit TERM; sleep 1000 & wait";

fn deployment(app: &App<'_>, script: &str) -> Json {
    let probe = json!({ "tcpSocket": { "port": 8080 }, "periodSeconds": 1 });
    let container = json!({ "name": "theirs", "image": format!("{REGISTRY}/library/busybox:1.37"), "command": ["sh", "-c", script], "readinessProbe": probe });
    let template = json!({ "metadata": { "labels": { "app": "web" } }, "spec": { "containers": [container] } });
    let spec = json!({ "selector": { "matchLabels": { "app": "web" } }, "strategy": { "type": "Recreate" }, "template": template });
    json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": "web", "namespace": app.name }, "spec": spec })
}

/// Deploys `web` with kubectl, beside a client of Shipway's. Gives its UID.
fn deploy_by_hand(app: &App<'_>, deployment: &Json) -> Json {
    let spec = json!({ "selector": { "app": "web" }, "ports": [{ "name": "http", "port": 8080 }] });
    apply(&json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": "web", "namespace": app.name }, "spec": spec }).to_string());
    apply(&deployment.to_string());
    kubectl(&format!("rollout status deployment/web -n {}", app.name));
    get(app, "deployment web")["metadata"]["uid"].clone()
}

fn with_client() -> App<'static> {
    let app = App::new(&Kube, "services: { client: *web }");
    app.up();
    app
}

#[track_caller]
fn assert_is_theirs(app: &App<'_>, uid: &Json) {
    let metadata = &get(app, "deployment web")["metadata"];
    assert!(metadata["uid"] == *uid && metadata["labels"]["shipway.dev/deployment"].is_null());
    shipway_conformance::eventually("it answers", || {
        app.try_shell("client", "wget -qO- web:8080").stdout == "theirs\n"
    });
}

#[test]
fn deployment_with_another_selector_goes_once_its_successor_serves() {
    let app = with_client();
    let uid = deploy_by_hand(&app, &deployment(&app, SERVE));
    app.stack("services: { client: *web, web: { <<: *web, env: { BEFORE: exit 3 } } }");
    app.ok("plan --adopt").says("Deployment web is replaced: spec.selector cannot change");
    app.run("up --adopt").exits(1).says("The previous version is still serving");
    assert_is_theirs(&app, &uid);

    app.shell(
        "client",
        "while :; do timeout 10 wget -qO- web:8080 || echo failed; usleep 50000; done >/tmp/answers 2>&1 </dev/null &",
    );
    app.edit("BEFORE: exit 3", "VERSION: ours");
    app.ok("up --adopt");
    app.ok("plan --exit-code");
    assert_eq!(app.shell("client", "sort -u /tmp/answers"), "ours\ntheirs");
    assert_eq!(
        kubectl(&format!("get deployments -n {} -o name", app.name)),
        "deployment.apps/client\ndeployment.apps/web\n"
    );
}

#[test]
fn deployment_with_a_claim_stops_first_and_comes_back() {
    let app = with_client();
    let claim = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Gi" } } });
    apply(&json!({ "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": { "name": "files", "namespace": app.name }, "spec": claim }).to_string());
    let mut theirs = deployment(&app, &format!("echo kept >/data/file; {SERVE}"));
    let pod = &mut theirs["spec"]["template"]["spec"];
    pod["volumes"] = json!([{ "name": "a", "persistentVolumeClaim": { "claimName": "files" } }]);
    pod["containers"][0]["volumeMounts"] = json!([{ "name": "a", "mountPath": "/data" }]);
    let uid = deploy_by_hand(&app, &theirs);

    let patch = "kube: { pod: { volumes: [{ name: a, persistentVolumeClaim: { claimName: files } }] } }";
    app.stack(&format!("services: {{ client: *web, web: {{ <<: *web, {patch} }} }}"));
    app.run("up --adopt").exits(2).says("spec.selector");
    assert_is_theirs(&app, &uid);

    app.stack("volumes: { files: {} }\nservices: { client: *web, web: { <<: *web, mounts: { /data: { volume: files } }, env: { BEFORE: exit 3 } } }");
    app.run("up").exits(2).says("--adopt");
    app.run("up --adopt").exits(1).says("Deployment web is replaced by StatefulSet web").says("was started again");
    assert_is_theirs(&app, &uid);
    app.edit("BEFORE: exit 3", "VERSION: ours");
    app.ok("up --adopt");
    app.ok("plan --exit-code");
    assert_eq!(app.shell("web", "wget -qO- web:8080; cat /data/file"), "ours\nkept");
    assert!(get(&app, "deployment web").is_null());
}

#[test]
fn manifest_that_fails_gives_its_workload_back() {
    let app = with_client();
    let uid = deploy_by_hand(&app, &deployment(&app, SERVE));
    app.stack("services: { client: *web }\nmanifests: { all: { path: web.json } }");
    app.write("web.json", deployment(&app, SERVE).to_string().replace(r#""app":"web""#, r#""app":"other""#));
    app.run("up --adopt").exits(2).says("cannot be adopted while it runs: spec.selector cannot change");
    app.write("web.json", deployment(&app, "exit 3").to_string());
    app.run("up --adopt").exits(1).says("was not adopted: it is as it was, and is serving");
    assert_is_theirs(&app, &uid);

    app.write("web.json", deployment(&app, SERVE).to_string());
    app.ok("up --adopt");
    // Among manifests too, a workload that someone has halted is drift.
    kubectl(&format!("scale deployment web -n {} --replicas=0", app.name));
    kubectl(&format!("rollout pause deployment web -n {}", app.name));
    app.up().says("its rollout is paused").says("spec.replicas 0 → 1");
    let live = get(&app, "deployment web");
    assert_eq!([&live["metadata"]["uid"], &live["status"]["readyReplicas"]], [&uid, &json!(1)]);
}
