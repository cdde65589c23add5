//! No two pods of a service have its volume at once.

use serde_json::json;
use shipway_conformance::{App, eventually};

use super::manifests::get;
use super::{Kube, kubectl};
use crate::hands::{Hands, Meddling};

fn store(name: &str, more: &str) -> String {
    let store = format!("{{ <<: *store, mounts: {{ /data: {{ volume: files }} }}, env: {{ VERSION: one }}, {more} }}");
    format!("volumes: {{ files: {{}} }}\nservices: {{ client: *web, {name}: {store} }}")
}

#[test]
fn deleted_or_scaled_pod_has_no_double() {
    for (more, host) in [("", "store-0"), ("kube: { pod: { hostname: named } }", "named")] {
        let app = App::new(&Kube, &store("store", more));
        app.up();
        for how in [Meddling::Restart, Meddling::Scale, Meddling::Delete] {
            Kube.meddle(&app, "store", how);
            if how == Meddling::Scale {
                eventually("there is a second pod", || get(&app, "pods")["items"].as_array().unwrap().len() == 3);
            }
            app.up();
            assert_eq!(
                app.shell("store", "wget -qO- store:8080; hostname; ls /data"),
                format!("one\n{host}\nowner"),
                "{how:?}"
            );
        }
    }
}

#[test]
fn claim_moves_between_a_deployment_and_a_stateful_set_and_back() {
    let name = "n".repeat(63);
    // With a host name of its own it is a Deployment, as every service of an earlier release is.
    let app = App::new(&Kube, &store(&name, "kube: { pod: { hostname: named } }"));
    let kinds = || kubectl(&format!("get deployments,statefulsets -n {} -l shipway.dev/name={name} -o name", app.name));
    let serves = |kind: &str| {
        assert_eq!(kinds().lines().map(|line| line.split('.').next().unwrap()).collect::<Vec<_>>(), [kind]);
        assert_eq!(app.shell(&name, "cat /data/file; ls /data"), "kept\nfile\nowner");
        assert_eq!(app.shell("client", &format!("wget -qO- {name}:8080")), "one");
    };
    app.up();
    app.shell(&name, "echo kept >/data/file");

    app.stack(&store(&name, "").replace("VERSION: one", "BEFORE: exit 3"));
    app.run("up").exits(1).says("is replaced by StatefulSet").says("stops first: downtime").says("was started again");
    serves("deployment");
    app.stack(&store(&name, ""));
    app.up();
    serves("statefulset");

    // This version never becomes ready, and would block its own replacement.
    app.stack(&store(&name, "timeout: 12s").replace("VERSION: one", "BEFORE: 'trap exit TERM; sleep 1000 & wait'"));
    app.run("up").exits(1).says("was not ready within").says("was started again, and is serving");
    serves("statefulset");
    app.ok("rollback 1");
    serves("deployment");
    app.destroy();
}

#[test]
fn fields_of_a_deployment_are_refused_with_a_volume() {
    let cases = [
        ("strategy: { type: Recreate }", "no `strategy`"),
        ("spec: { paused: true }", "no `paused`"),
        ("replicas: 2", "one replica"),
    ];
    for (patch, why) in cases {
        let app = App::new(&Kube, &store("store", &format!("kube: {{ workload: {{ {patch} }} }}")));
        app.run("up").exits(2).says(why);
        app.run("render").exits(2).says(why);
    }
    App::new(&Kube, &store("store", "")).ok("render").says("kind: StatefulSet");
}

#[test]
fn suspended_schedule_goes_on() {
    let app = App::new(&Kube, "jobs: { nightly: { <<: *box, schedule: '0 3 * * *', command: ['true'] } }");
    app.up();
    kubectl(&format!("patch cronjob nightly -n {} -p {}", app.name, json!({ "spec": { "suspend": true } })));
    app.up().says("spec.suspend true → false");
    assert_eq!(get(&app, "cronjob nightly")["spec"]["suspend"], false);
}
