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

#[test]
fn job_of_a_dropped_cron_job_ends_first() {
    let app = App::new(&Kube, "manifests: { cron: { path: cron.yaml } }");
    let container = json!({ "name": "a", "image": "localhost:5555/library/busybox:1.37", "command": ["sh", "-c", "trap 'exit 1' TERM; sleep 8 & wait"] });
    let template =
        json!({ "spec": { "template": { "spec": { "restartPolicy": "Never", "containers": [container] } } } });
    let spec = json!({ "schedule": "0 0 29 2 *", "jobTemplate": template });
    let cron_job =
        json!({ "apiVersion": "batch/v1", "kind": "CronJob", "metadata": { "name": "nightly" }, "spec": spec });
    app.write("cron.yaml", cron_job.to_string());
    app.up();
    kubectl(&format!("create job now --from=cronjob/nightly -n {}", app.name));
    app.ok("down").says("waiting for Job now to end");
}

#[test]
fn partition_is_drift_and_a_deleted_claim_is_not_given_up() {
    let app = App::new(&Kube, &store("store", ""));
    app.up();
    let partition = json!({ "spec": { "updateStrategy": { "rollingUpdate": { "partition": 1 } } } });
    kubectl(&format!("patch statefulset store -n {} -p {partition}", app.name));
    app.edit("VERSION: one", "VERSION: two");
    app.up();
    assert_eq!(app.shell("store", "echo $VERSION"), "two");

    kubectl(&format!("delete pvc files -n {} --wait=false", app.name));
    app.run("up").exits(2).says("Its data is there until the pod store-0 stops");
}

#[test]
fn fewer_replicas_delete_no_claim_without_the_flag() {
    let app = App::new(&Kube, "manifests: { db: { path: db.yaml } }");
    let set = |replicas: u32| {
        let container =
            json!({ "name": "a", "image": "localhost:5555/library/busybox:1.37", "command": ["sleep", "1000"] });
        let pod = json!({ "terminationGracePeriodSeconds": 0, "containers": [container] });
        let claim = json!({ "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Mi" } } });
        let spec = json!({
            "replicas": replicas,
            "selector": { "matchLabels": { "app": "db" } },
            "template": { "metadata": { "labels": { "app": "db" } }, "spec": pod },
            "volumeClaimTemplates": [{ "metadata": { "name": "rows" }, "spec": claim }],
            "persistentVolumeClaimRetentionPolicy": { "whenScaled": "Delete" },
        });
        let set = json!({ "apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": { "name": "db" }, "spec": spec });
        app.write("db.yaml", set.to_string());
    };
    set(1);
    app.up();
    set(0);
    app.run("up --delete-data").exits(2).says("spec.replicas 1 → 0").says("That deletes its data");
    assert!(get(&app, "pvc rows-db-0").is_object());
    app.ok("up --delete-data=manifests.db");
}
