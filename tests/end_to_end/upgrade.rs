//! Deploys with the released Shipway, and goes on with this one. `cargo xtask upgrade` builds the former and runs these.
//!
//! With `SHIPWAY_TEST_FIXTURES` set to a folder, what the released one has stored is copied there.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use shipway_conformance::{App, Outcome, Running, Site};

use crate::docker::Docker;
use crate::kube::manifests::{config_map, job};
use crate::testbed::{REGISTRY, printed, repository, setting};

/// Runs the released binary as the app would run today's.
#[track_caller]
fn released(app: &App<'_>, line: &str) -> Outcome {
    let today = app.command(&[]);
    let mut command = Command::new(setting("SHIPWAY_TEST_RELEASED"));
    for (name, value) in today.get_envs() {
        match value {
            Some(value) => command.env(name, value),
            None => command.env_remove(name),
        };
    }
    command.args(line.split(' ')).current_dir(app.path());
    Running::new(command).finish()
}

fn is_on_a_cluster(app: &App<'_>) -> bool {
    app.command(&[])
        .get_envs()
        .any(|(name, value)| name == "SHIPWAY_TARGET" && value.is_some_and(|value| value == "kube"))
}

/// The descriptions of the entries that the next `up` says it restarts.
fn planned_restarts(app: &App<'_>) -> Vec<String> {
    let plan = app.ok("plan --json").json();
    let changes = plan["changes"].as_array().unwrap().iter();
    let restarted = changes.inspect(|change| assert!(!change["impact"].is_null(), "{change} is no restart"));
    let mut names: Vec<_> =
        restarted.map(|change| change["entry"].as_str().unwrap().split('.').nth(1).unwrap().to_owned()).collect();
    names.sort();
    names
}

/// Deploys with today's binary, and checks that what restarts is what the plan said.
fn go_on(app: &App<'_>, services: &[&str]) {
    let planned = planned_restarts(app);
    let before = services.iter().map(|name| app.instances(name)).collect::<Vec<_>>();
    app.up();
    let restarted = services.iter().zip(before).filter(|(name, before)| app.instances(name) != *before);
    assert_eq!(restarted.map(|(name, _)| *name).collect::<Vec<_>>(), planned);
}

/// A chart whose install hook leaves a line in the volume each time that it runs.
fn add_chart(app: &App<'_>) {
    let stack = std::fs::read_to_string(app.path().join("shipway.yaml")).unwrap();
    app.write(
        "shipway.yaml",
        stack + "manifests:\n  chart: { helm: { chart: ./chart }, requires: [volumes.uploads] }\n",
    );
    app.write("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n");
    let hook = job("install", "echo installed >>/data/hooks")
        .replace(" }\nspec", ", annotations: { helm.sh/hook: pre-install } }\nspec")
        .replace("command:", "volumeMounts: [{ name: a, mountPath: /data }], command:")
        .replace(
            "restartPolicy:",
            "volumes: [{ name: a, persistentVolumeClaim: { claimName: uploads } }], restartPolicy:",
        );
    app.write("chart/templates/all.yaml", hook + &config_map("settings", "{{ .Release.Name }}"));
}

const SERVICES: [&str; 7] = ["cache", "curl", "postgres", "psql", "redis", "s3", "web"];

/// All that the stack's stores hold, and its passwords.
fn contents(app: &App<'_>) -> Vec<String> {
    let read = [
        ("psql", "psql -tA \"$URL\" -c 'TABLE seeds'"),
        ("redis", "redis-cli -e -h cache get note"),
        ("curl", "curl -K /etc/curl.conf \"$OBJECT\""),
        ("web", "cat /data/*; echo $SESSION"),
    ];
    let outputs = ["secrets.session", "resources.orders.url", "resources.cache.password", "resources.files.secret_key"];
    read.map(|(service, script)| app.shell(service, script))
        .into_iter()
        .chain(outputs.map(|name| app.output(name)))
        .collect()
}

fn stack_goes_on(site: &dyn Site) {
    let app = App::copy_of(site, &repository().join("crates/cli/tests/released/stack"));
    if is_on_a_cluster(&app) {
        add_chart(&app);
    }
    released(&app, "up --set version=one").exits(0);
    released(&app, "up --set version=two").exits(0);
    released(&app, "up").exits(0).says("revision 3");
    app.shell("psql", "psql \"$URL\" -c \"INSERT INTO seeds VALUES ('row')\"");
    app.shell("redis", "redis-cli -e -h cache set note key");
    app.shell("curl", "curl -K /etc/curl.conf -X PUT -d object \"$OBJECT\"");
    app.shell("web", "echo file >/data/file");
    let before = contents(&app);
    assert_eq!(before[..3], ["seed\nrow", "key", "object"]);
    released(&app, "plan --set version=four --out saved.plan").exits(0);
    if let Some(folder) = std::env::var_os("SHIPWAY_TEST_FIXTURES") {
        copy_fixtures(&app, &PathBuf::from(folder));
    }

    go_on(&app, &SERVICES);
    assert_eq!(contents(&app), before);
    app.ok("rollback").says("rollback to 2");
    assert_eq!((app.shell("psql", "wget -qO- web:8080"), contents(&app)), ("two".into(), before.clone()));
    app.up();
    assert_eq!((app.shell("psql", "wget -qO- web:8080"), contents(&app)), ("three".into(), before));
    // It would start a second server beside a StatefulSet.
    released(&app, "up").exits(2).says("upgrade Shipway");
    app.destroy();
}

/// The first thing that today's binary does may be a saved plan, a bad version, or `down`.
fn first_run_need_not_be_a_plain_up(site: &dyn Site) {
    let stack = "volumes: { files: {} }
jobs: { seed: { <<: *box, command: [sh, -c, 'echo seed >>/data/rows'], mounts: { /data: { volume: files } } } }
services: { client: *web, store: { <<: *store, env: { VERSION: one }, mounts: { /data: { volume: files } } } }";
    for first in ["apply", "fail", "down"] {
        let app = App::new(site, stack);
        released(&app, "up").exits(0);
        match first {
            "apply" => {
                app.edit("VERSION: one", "VERSION: one, MORE: set");
                released(&app, "plan --out saved.plan").exits(0);
                app.ok("apply saved.plan");
            }
            "fail" => {
                app.edit("VERSION: one", "BEFORE: exit 3");
                app.run("up").exits(1).says("was started again, and is serving");
                assert_eq!(app.shell("client", "wget -qO- store:8080"), "one");
                app.stack(stack);
            }
            _ => drop(app.ok("down")),
        }
        app.up();
        assert_eq!(app.shell("store", "wget -qO- store:8080; cat /data/rows; ls /data"), "one\nseed\nowner\nrows");
        app.destroy();
    }
}

fn first_run_may_be_a_rollback(site: &dyn Site) {
    let app = App::new(
        site,
        "resources: { cache: { class: redis.server } }\nservices: { web: { <<: *web, env: { VERSION: one } } }",
    );
    released(&app, "up").exits(0);
    app.edit("VERSION: one", "VERSION: two");
    released(&app, "up").exits(0);
    app.ok("rollback");
    assert_eq!(app.shell("web", "echo $VERSION"), "one");
    app.destroy();
}

#[test]
fn unnamed_volume_outlives_a_first_down() {
    let app = App::new(&Docker, "services: { store: { <<: *web, image: null, build: app } }");
    app.write("app/Dockerfile", "FROM busybox:1.37\nVOLUME /data\n");
    released(&app, "up").exits(0);
    app.shell("store", "echo kept >/data/file");
    app.ok("down").says("at /data stays");
    app.up();
    assert_eq!(app.shell("store", "cat /data/file"), "kept");
    app.destroy();
}

fn compose_file_goes_on(site: &dyn Site) {
    let mut app = App::new(site, "");
    app.empty_checkout();
    app.write(".env", "PASSWORD=from-the-file\n");
    let file = r#"
services:
  db:
    image: postgres:17
    environment: { POSTGRES_PASSWORD: "${PASSWORD}" }
    healthcheck: { test: pg_isready -h 127.0.0.1, interval: 1s, retries: 60 }
    volumes: [rows:/var/lib/postgresql/data]
  seed:
    image: postgres:17
    environment: &login { PGHOST: db, PGUSER: postgres, PGPASSWORD: "${PASSWORD}" }
    command: [psql, -c, "CREATE TABLE IF NOT EXISTS seeds (seed text); INSERT INTO seeds VALUES ('seed')"]
    depends_on: { db: { condition: service_healthy } }
  queue:
    image: busybox:1.37
    hostname: named
    command: [sh, -c, "trap exit TERM; touch /data/$$(hostname); sleep 1000 & wait"]
    volumes: [queue:/data]
  web:
    image: postgres:17
    environment: { <<: *login, VERSION: NOW }
    entrypoint: [sh, -c, "trap exit TERM; sleep 1000 & wait"]
    depends_on: { seed: { condition: service_completed_successfully } }
volumes: { rows: , queue: }
"#;
    for version in ["one", "two"] {
        app.write("compose.yaml", format!("name: {}{}", app.name, file.replace("NOW", version)));
        released(&app, "up").exits(0);
    }
    app.shell("web", "psql -c \"INSERT INTO seeds VALUES ('row')\"");
    let holds = |version: &str| {
        assert_eq!(app.shell("web", "psql -tAc 'TABLE seeds'; echo $VERSION"), format!("seed\nrow\n{version}"));
        assert_eq!(app.shell("queue", "ls /data"), "named");
    };
    go_on(&app, &["db", "queue", "web"]);
    holds("two");
    app.ok("rollback");
    holds("one");
    app.up();
    holds("two");
    app.destroy();
}

on_both_targets! { stack_goes_on first_run_need_not_be_a_plain_up first_run_may_be_a_rollback compose_file_goes_on }

fn copy_fixtures(app: &App<'_>, folder: &Path) {
    let target = if is_on_a_cluster(app) { "kube" } else { "docker" };
    let pieces = RefCell::new(Vec::new());
    app.site.alter_state(&app.owner(), &|piece| {
        pieces.borrow_mut().push(piece.clone());
        piece
    });
    std::fs::create_dir_all(folder.join(target)).unwrap();
    let mut counts = HashMap::<String, u32>::new();
    for piece in pieces.into_inner() {
        let generation = String::from_utf8_lossy(piece.split(|byte| *byte == b' ').nth(2).unwrap()).into_owned();
        let number = counts.entry(generation.clone()).or_default();
        std::fs::write(folder.join(format!("{target}/state-{generation}-{number}")), piece).unwrap();
        *number += 1;
    }
    std::fs::copy(app.path().join("saved.plan"), folder.join(target).join("saved.plan")).unwrap();
    std::fs::write(
        folder.join(target).join("plan.json"),
        released(app, "plan --set version=four --json").exits(0).stdout,
    )
    .unwrap();
    if target == "docker" {
        let package = format!("oci://{REGISTRY}/released/greeter:1");
        app.write("greeter/words.txt", "hello\n");
        let job = "jobs: { greet: { image: 'busybox:1.37', command: [cat, /words], mounts: { /words: { file: words.txt } } } }";
        app.write("greeter/shipway.yaml", format!("name: greeter\nversion: 1\n{job}\n"));
        app.write("user/shipway.yaml", format!("name: user\npackages:\n  greeter: {package}\n"));
        released(app, &format!("package push greeter {package}")).exits(0);
        released(app, "package resolve -f user").exits(0);
        printed(Command::new("cp").arg("-R").arg(app.path().join("user/.")).arg(folder.join("package-user")));
        std::fs::create_dir_all(folder.join("package")).unwrap();
        printed(Command::new("cp").arg("-R").arg(app.cache().join("packages/blobs")).arg(folder.join("package")));
    }
}
