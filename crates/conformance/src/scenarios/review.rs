//! Saved plans, history and rollback.

use crate::{App, Site};

const BUILT: &str = r#"
secrets: { key: { env: KEY } }
volumes: { files: {} }
jobs: { count: { <<: *box, command: [sh, -c, "echo ran >>/data/runs"], env: { FOR: one }, mounts: { /data: { volume: files } } } }
services:
  web:
    build: app
    command: *serve
    ports: { http: 8080 }
    env: { KEY: "${secrets.key}" }
    mounts: { /etc/app.conf: { file: app.conf }, /data: { volume: files } }
"#;

fn built(site: &dyn Site) -> App<'_> {
    let mut app = App::new(site, BUILT);
    app.set("KEY", "first-key");
    app.write("app/Dockerfile", "FROM busybox:1.37\nCOPY code /\n");
    write_version(&app, "one");
    app
}

fn write_version(app: &App<'_>, version: &str) {
    app.write("app/code", format!("code {version}\n"));
    app.write("app.conf", format!("conf {version}\n"));
}

pub fn saved_plan_applies_with_no_checkout(site: &dyn Site) {
    let mut app = built(site);
    app.ok("plan --out saved.plan").says("+ service web");
    app.ok("status").says("not deployed");
    let (saved, stack) =
        ["saved.plan", "shipway.yaml"].map(|file| std::fs::read(app.path().join(file)).unwrap()).into();
    app.empty_checkout();
    app.write("saved.plan", saved);
    app.set("KEY", "");
    app.run("apply saved.plan").exits(2).says("\"key\" is missing");
    app.set("KEY", "their-key");
    app.ok("apply saved.plan");

    app.write("shipway.yaml", stack);
    app.write("app/Dockerfile", "FROM busybox:1.37\nCOPY code /\n");
    write_version(&app, "one");
    assert_eq!(app.shell("web", "cat /code /etc/app.conf; echo $KEY"), "code one\nconf one\ntheir-key");
    app.ok("plan --exit-code");
}

pub fn stale_altered_or_harmful_plan_is_refused(site: &dyn Site) {
    let mut app = built(site);
    app.up();
    app.edit("FOR: one", "FOR: two");
    app.ok("plan --out saved.plan");
    let before = app.inventory();
    let saved = std::fs::read_to_string(app.path().join("saved.plan")).unwrap();
    app.write("altered.plan", saved.replace("\"two\"", "\"three\""));
    app.run("apply altered.plan").exits(2).says("was altered");
    app.write("cut.plan", &saved[..saved.len() / 2]);
    app.run("apply cut.plan").exits(2).says("not a whole saved plan");
    app.run("apply saved.plan -e other").exits(2).says("was made for");
    app.set("KEY", "second-key");
    app.run("apply saved.plan").exits(2).says("would stop service web, which it did not show");
    assert_eq!(app.inventory(), before);

    app.set("KEY", "first-key");
    app.ok("apply saved.plan");
    let before = app.inventory();
    app.run("apply saved.plan").exits(2).says("stale");
    assert_eq!(app.inventory(), before);
}

pub fn rollback_restores_services_and_leaves_data(site: &dyn Site) {
    let mut app = built(site);
    app.up();
    app.run("rollback").exits(2).says("no earlier revision");
    write_version(&app, "two");
    app.edit("FOR: one", "FOR: two");
    app.edit("volumes: { files: {} }", "volumes: { files: {}, more: {} }");
    app.edit("services:\n", "services:\n  added: *web\n");
    app.up();

    app.set("KEY", "second-key");
    app.ok("rollback").says("- service added").says("runs no job").says("revision 3");
    assert_eq!(
        app.shell("web", "cat /code /etc/app.conf /data/runs; echo $KEY"),
        "code one\nconf one\nran\nran\nsecond-key"
    );
    app.ok("status").says("volume more ready");
    app.ok("history").says("rollback to 1");
    let listed = app.ok("list --json").json();
    assert!(
        listed
            .as_array()
            .unwrap()
            .iter()
            .any(|one| one["stack"] == app.name && one["state"] == "up" && one["revision"]["number"] == 3)
    );

    // With no checkout, the secrets are those last deployed.
    app.empty_checkout();
    app.set("SHIPWAY_NAME", &app.name.clone());
    app.ok("rollback 2");
    assert_eq!(
        app.shell("web", "cat /code /etc/app.conf /data/runs; echo $KEY"),
        "code two\nconf two\nran\nran\nsecond-key"
    );
    app.run("rollback 9").exits(2).says("shipway history");
    app.destroy();
}

pub fn manual_job_with_new_code_leaves_the_last_revision_as_it_was(site: &dyn Site) {
    let app = App::new(
        site,
        "services: { web: { <<: *web, image: null, build: app } }\njobs: { migrate: { build: app, manual: true, command: ['true'] } }",
    );
    app.write("app/Dockerfile", "FROM busybox:1.37\nCOPY code /\n");
    write_version(&app, "one");
    app.up();
    write_version(&app, "two");
    app.ok("up migrate");
    app.run("rollback").exits(2).says("no earlier revision");
    app.up();
    app.ok("rollback").says("rollback to 1");
    assert_eq!(app.shell("web", "cat /code"), "code one");
}

pub fn rollback_fails_while_a_resources_server_is_down(site: &dyn Site) {
    let app = App::new(
        site,
        "resources: { cache: { class: redis.server } }\nservices: { web: { <<: *web, env: { VERSION: one } } }",
    );
    app.up();
    app.edit("VERSION: one", "VERSION: two");
    app.up();
    site.remove_service(&app.owner(), "cache");
    app.run("rollback").exits(1).says("service \"cache\"").says("`shipway up` repairs it");
    assert_eq!(app.shell("web", "echo $VERSION"), "one");
}

pub fn rollback_goes_past_manual_jobs_and_repairs(site: &dyn Site) {
    let app = App::new(
        site,
        "services: { web: { <<: *web, env: { VERSION: one } } }\njobs: { report: { <<: *box, manual: true, command: ['true'] } }",
    );
    let revisions = || app.ok("history --json").json().as_array().unwrap().len();
    app.up();
    app.edit("VERSION: one", "VERSION: two");
    app.up();
    app.ok("up report").says("revision 2");
    app.up();
    assert_eq!(revisions(), 2);
    site.remove_service(&app.owner(), "web");
    app.up();
    app.ok("rollback").says("rollback to 1");
    assert_eq!(app.shell("web", "echo $VERSION"), "one");
}
