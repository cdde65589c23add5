//! What services and jobs come to on a cluster.

use serde_json::json;
use shipway_conformance::{App, eventually};

use super::{Kube, apply, kubectl, object};
use crate::testbed::{copy_image, free_port, get};

#[test]
fn pod_that_cannot_start_fails_with_its_cause() {
    let cases = [
        ("requests: { cpu: 500 }", "Insufficient cpu"),
        ("kube: { container: { image: 'localhost:5555/library/busybox:absent' } }", "not found"),
        ("kube: { container: { envFrom: [{ secretRef: { name: absent } }] } }", "secret \"absent\" not found"),
        ("entrypoint: [/absent]", "no such file"),
    ];
    for (setting, cause) in cases {
        let app = App::new(&Kube, &format!("services: {{ web: {{ <<: *web, {setting} }} }}"));
        app.run("up").exits(1).says("service \"web\"").says(cause).never_says("within");
    }
}

#[test]
fn quota_fails_services_and_jobs_with_its_name() {
    let app = App::new(&Kube, "services: { web: *web }\njobs: { once: { <<: *box, command: ['true'] } }");
    kubectl(&format!("create namespace {}", app.name));
    kubectl(&format!("create quota tight --hard=pods=0 -n {}", app.name));
    app.run("up")
        .exits(1)
        .says("service \"web\" cannot start")
        .says("job \"once\" cannot start")
        .says("exceeded quota: tight");
    // The namespace was there before.
    app.ok("down --delete-data");
    assert!(object(&format!("namespace {}", app.name))["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn autoscalers_replicas_outlive_an_update_and_a_hand_edit_does_not() {
    let app = App::new(&Kube, "services: { web: { <<: *web, replicas: 1, env: { VERSION: one } } }");
    let deployment = format!("deployment web -n {}", app.name);
    app.up();
    kubectl(&format!("scale {deployment} --replicas=2"));
    kubectl(&format!("set env {deployment} VERSION=edited"));
    app.up().says("spec.replicas 2 → 1").says("\"edited\" → \"one\"");

    // This is the request that an autoscaler makes.
    kubectl(&format!(
        "patch {deployment} --subresource=scale --field-manager=kube-controller-manager --type=merge -p {}",
        json!({ "spec": { "replicas": 5 } })
    ));
    kubectl(&format!("annotate {deployment} note=theirs"));
    app.ok("plan --exit-code");
    app.edit("VERSION: one", "VERSION: two");
    app.up();
    assert_eq!((&object(&deployment)["spec"]["replicas"], app.instances("web").len()), (&json!(5), 5));
    assert_eq!(object(&deployment)["metadata"]["annotations"]["note"], "theirs");
}

#[test]
fn tag_is_pinned_until_it_is_refreshed() {
    let app = App::new(&Kube, "");
    copy_image("library/busybox:1.37", &format!("library/{}", app.name), "1");
    app.stack(&format!("services: {{ web: {{ <<: *web, image: '{}:1', entrypoint: [] }} }}", app.name));
    app.up();
    let image = || {
        object(&format!("deployment web -n {}", app.name))["spec"]["template"]["spec"]["containers"][0]["image"]
            .to_string()
    };
    let first = image();
    assert!(first.contains(":1@sha256:"), "{first}");
    copy_image("testbed/pause", &format!("library/{}", app.name), "1");
    app.ok("plan --exit-code");
    app.ok("up --refresh");
    assert_ne!(image(), first);
}

#[test]
fn cluster_keys_become_their_objects_and_go_with_them() {
    let app = App::new(
        &Kube,
        r#"
jobs: { nightly: { <<: *box, schedule: "0 3 * * *", command: [echo, by name], mounts: { /a: { text: a } } } }
services:
  web:
    <<: *web
    ports: { http: { port: 8080, ingress: { host: shop.example.com, tls: true } } }
    live: { http: / }
    limits: { memory: 64Mi }
    kube:
      workload: { metadata: { annotations: { team: 1.10 } } }
      pod: { hostname: named }
      container: { env: [{ name: VERSION, value: 2 }] }
      service: { type: NodePort }
"#,
    );
    let get = |what: &str| object(&format!("{what} -n {}", app.name));
    app.up().never_says("by name");
    assert_eq!(app.shell("web", "hostname; wget -qO- web:8080"), "named\n2");
    assert_eq!(
        get("ingress web-http")["spec"]["tls"],
        json!([{ "hosts": ["shop.example.com"], "secretName": "web-http-tls" }])
    );
    assert_eq!(
        [&get("service web")["spec"]["type"], &get("cronjob nightly")["spec"]["schedule"]],
        ["NodePort", "0 3 * * *"]
    );
    assert_eq!(get("deployment web")["metadata"]["annotations"]["team"], "1.10");
    app.ok("up nightly").says("by name");

    // With no port its Service is headless, which takes a new one.
    app.stack("volumes: { files: {} }\nservices: { web: { <<: *box, command: *serve, mounts: { /data: { volume: files } } } }");
    app.up();
    assert!(get("ingress web-http").is_null() && get("cronjob nightly").is_null());
    assert_eq!(app.shell("web", "wget -qO- web:8080"), "1");
    app.stack("services: { web: *web }");
    app.up();
    assert_ne!(get("service web")["spec"]["clusterIP"], "None");
    app.destroy();
}

#[test]
fn old_configs_are_collected_once_nothing_uses_them() {
    let app = App::new(
        &Kube,
        "services: { web: { <<: *web, mounts: { /a: { text: v0 } }, kube: { workload: { revisionHistoryLimit: 0 } } } }",
    );
    app.up();
    let files =
        || app.inventory().into_keys().filter(|name| name.starts_with("ConfigMap web-files")).collect::<Vec<_>>();
    let first = files();
    app.edit("text: v0", "text: v1");
    app.up();
    eventually("the old pod is gone", || {
        object(&format!("pods -n {}", app.name))["items"].as_array().unwrap().len() == 1
    });
    app.edit("text: v1", "text: v2");
    app.up();
    assert!(first.len() == 1 && !files().contains(&first[0]), "{first:?} is among {:?}", files());
}

#[test]
fn forward_outlives_an_update() {
    let port = free_port();
    let app = App::new(
        &Kube,
        &format!(
            "services: {{ web: {{ <<: *web, ports: {{ http: {{ port: 8080, publish: {port} }} }}, env: {{ VERSION: one }} }} }}"
        ),
    );
    app.up().says("shipway forward");
    let mut forward = app.start("forward");
    let url = format!("http://127.0.0.1:{port}");
    forward.awaits(&url);
    assert_eq!(get(&url), "one\n");
    app.edit("VERSION: one", "VERSION: two");
    app.up();
    assert_eq!(get(&url), "two\n");
}

#[test]
fn rendered_stack_serves_when_kubectl_applies_it() {
    let mut app = App::new(
        &Kube,
        "secrets: { key: { env: KEY } }\nservices: { web: { <<: *web, env: { VERSION: '${secrets.key}', A: no, B: 0755 } } }",
    );
    app.ok("render").says("kind: Deployment").never_says("kind: Secret").says("with the keys 0-VERSION is left out");
    app.set("KEY", "revealed");
    kubectl(&format!("create namespace {}", app.name));
    apply(&app.ok("render --reveal").stdout);
    kubectl(&format!("rollout status deployment/web -n {}", app.name));
    let variables = kubectl(&format!("exec deployment/web -n {} -- env", app.name));
    assert!(
        ["VERSION=revealed", "A=no", "B=0755"].iter().all(|set| variables.lines().any(|line| line == *set)),
        "{variables}"
    );
}
