//! Compose files, run as they are.

mod reading;

use std::process::Command;

use shipway_conformance::{App, Running, Site, eventually};

use crate::docker::{Docker, docker};
use crate::examples::example;
use crate::kube::Kube;
use crate::testbed::{REGISTRY, free_port, get};

fn with_compose<'a>(site: &'a dyn Site, text: &str) -> App<'a> {
    let mut app = App::new(site, "");
    app.empty_checkout();
    app.write("compose.yaml", format!("name: {}\n{text}", app.name));
    app
}

fn poll(site: &dyn Site) -> App<'_> {
    let app = example(site, "poll");
    app.write(
        ".env",
        format!("DB_PASSWORD=planted-in-dotenv\nBALLOT_PORT={}\nRESULTS_PORT={}\n", free_port(), free_port()),
    );
    drop(std::fs::remove_file(app.path().join("shipway.yaml")));
    app
}

fn five_services_run_from_their_unchanged_file(site: &dyn Site) {
    let app = poll(site);
    app.up().never_says("planted-in-dotenv");
    let count = || app.shell("ballot", "wget -qO- results/cgi-bin/count");
    app.shell("results", "/app/busybox wget -qO- ballot/cgi-bin/vote?tea");
    eventually("the vote is counted", || count() == "tea|1");
    assert!(!site.public_text(&app.owner()).contains("planted-in-dotenv"));
    app.ok("down");
    app.up();
    assert_eq!(count(), "tea|1");
    app.destroy();
}

on_both_targets! { five_services_run_from_their_unchanged_file }

#[test]
fn import_plans_the_same_ops_and_copies_no_secret() {
    for site in [&Docker as &dyn Site, &Kube] {
        let app = poll(site);
        let before = app.ok("plan --json").json();
        app.ok("import compose.yaml");
        assert!(!std::fs::read_to_string(app.path().join("shipway.yaml")).unwrap().contains("planted"));
        std::fs::remove_file(app.path().join("compose.yaml")).unwrap();
        assert_eq!(app.ok("plan --json").json()["ops"], before["ops"]);
    }
}

#[test]
fn import_refuses_to_copy_a_secret_or_to_change_it() {
    let app = with_compose(
        &Docker,
        "services:\n  app:\n    image: app\n    env_file: app.env\n    environment: [PW]\n    configs: [conf]\nconfigs: { conf: { content: 'pw ${PW}' } }\n",
    );
    app.write(".env", "PW=planted\nPAIR=TOKEN=planted-too\n");
    app.write("app.env", "URL=pg://u:${PW}@db\n");
    app.ok("check --json").never_says("planted");
    app.ok("import compose.yaml");
    std::fs::remove_file(app.path().join("shipway.yaml")).unwrap();
    app.write("compose.yaml", "name: app\nservices: { app: { image: app, environment: ['${PAIR}'] } }");
    app.ok("check --json").says("TOKEN").never_says("planted");
    app.run("import compose.yaml").exits(2).says("would read another value");
    app.write("compose.yaml", "name: app\nservices: { app: { image: app, environment: [PW], command: 'run ${PW}' } }");
    app.ok("check").says("PW is a secret, and here it is plain text");
    app.run("import compose.yaml").exits(2).says("$$PW").never_says("planted");
}

#[test]
fn volume_of_another_project_or_environment_is_not_adopted() {
    let app = with_compose(
        &Docker,
        "services: { app: { image: 'busybox:1.37', volumes: [data:/data] } }\nvolumes: { data: }\n",
    );
    let volume = format!("{}_data", app.name);
    docker(&["volume", "create", "--label", "com.docker.compose.project=other", &volume]);
    let local = app.run("plan --adopt");
    let staging = app.run("plan --adopt -e staging");
    docker(&["volume", "rm", &volume]);
    local.exits(2).says("shared with the project other");
    staging.exits(0).never_says("adopts");
}

#[test]
fn on_docker_it_means_what_it_means_to_compose() {
    let port = free_port();
    let app = with_compose(
        &Docker,
        &format!(
            r#"
x-idle: &idle {{ image: "busybox:1.37", command: sleep 1000, stop_signal: SIGKILL }}
services:
  seed: {{ image: "busybox:1.37", command: sh -c 'echo seeded >/data/seed', volumes: [data:/data] }}
  once: {{ image: "busybox:1.37", command: "true" }}
  web_site:
    <<: *idle
    command: httpd -f -h /www
    ports: ["127.0.0.1:{port}:80"]
    volumes: [./www:/www:ro, data:/data, /unnamed]
    depends_on: {{ seed: {{ condition: service_completed_successfully }} }}
    networks: {{ front: {{ aliases: [site] }} }}
  near: {{ <<: *idle, networks: [front, back], depends_on: [web_site] }}
  far: {{ <<: *idle, networks: [back] }}
volumes: {{ data: }}
networks: {{ front: , back: }}
"#
        ),
    );
    app.write("www/index.html", "one");
    app.up().says("job seed");
    app.write("www/index.html", "two");
    assert_eq!(get(&format!("localhost:{port}")), "two");
    assert_eq!(app.shell("near", "wget -qO- site; wget -qO- web_site"), "twotwo");
    app.try_shell("far", "timeout 2 wget -qO- site || exit 7").exits(7);
    app.shell("web-site", "cp /data/seed /unnamed/");
    let text = std::fs::read_to_string(app.path().join("compose.yaml")).unwrap();
    app.write("compose.yaml", text.replace("httpd -f", "httpd -v -f"));
    app.up();
    assert_eq!(app.shell("web-site", "cat /unnamed/seed"), "seeded");
    let unnamed = docker(&[
        "inspect",
        "--format",
        r#"{{range .Mounts}}{{if eq .Destination "/unnamed"}}{{.Name}}{{end}}{{end}}"#,
        &app.instances("web-site")[0],
    ]);
    app.destroy();
    assert!(!docker(&["volume", "ls"]).contains(unnamed.trim()));
}

#[test]
fn what_a_cluster_cannot_have_is_one_report_with_lines() {
    let app = with_compose(
        &Kube,
        "services:\n  db:\n    image: postgres:17\n    volumes:\n      - ./data:/var/lib/postgresql/data\n    ulimits: { nofile: 100 }\n  agent:\n    image: busybox:1.37\n    volumes: [/var/run/docker.sock:/var/run/docker.sock]\n    imgae: ${NAME:?name it}\n",
    );
    app.run("up")
        .exits(2)
        .says("its data would be lost")
        .says("compose.yaml:5:")
        .says("compose.yaml:10:")
        .says("did you mean \"image\"")
        .says("name it");
    app.write("compose.yaml", "name: app\nservices:\n  db:\n    image: postgres:17\n    ulimits: { nofile: 100 }\n");
    app.ok("check").says("compose.yaml:5: `ulimits` applies to Docker");
    app.write(".env", "KEY=planted");
    app.write("compose.yaml", "name: app\nservices: { app: { image: app, volumes: ['.:/src:ro'] } }");
    app.run("check").exits(2).says("would be copied with its .env");
    app.write("compose.yaml", "name: app\nservices: { app: { image: app, volumes: ['./.env:/src/.env'] } }");
    app.ok("render").never_says("planted");
    app.write("compose.yaml", "");
    app.run("up").exits(2).says("has no service to run");
}

#[test]
fn app_that_compose_started_is_adopted_with_its_rows() {
    for volume in ["rows:", ""] {
        let app = with_compose(
            &Docker,
            &format!(
                "services:\n  db:\n    image: {REGISTRY}/library/postgres:17\n    container_name: db-${{COMPOSE_PROJECT_NAME}}\n    environment: [POSTGRES_PASSWORD=in-the-file, PGUSER=postgres]\n    healthcheck: {{ test: pg_isready -h 127.0.0.1, interval: 1s, retries: 60 }}\n    volumes: ['{volume}/var/lib/postgresql/data']\nvolumes: {{ rows: }}\n"
            ),
        );
        let compose = |words: &[&str]| {
            let mut compose = Command::new("docker-compose");
            compose.args(words).current_dir(app.path());
            Running::new(compose).finish().exits(0).stdout
        };
        compose(&["up", "--detach", "--wait"]);
        compose(&["exec", "-T", "db", "psql", "-c", "CREATE TABLE kept AS SELECT 'a row'"]);
        app.run("up").exits(2).says("--adopt");
        assert!(!compose(&["ps", "--quiet"]).is_empty());
        app.ok("up --adopt");
        app.up();
        assert_eq!(app.shell("db", "psql -Atc 'TABLE kept'"), "a row");
        assert_eq!(compose(&["ps", "--quiet", "--all"]), "");
        app.destroy();
        assert!(!docker(&["volume", "ls"]).contains(&format!("{}_", app.name)));
        compose(&["down"]);
    }
}

fn dev_outlives_broken_saves(site: &dyn Site) {
    let app = with_compose(site, "");
    let port = free_port();
    let file = format!(
        "name: {}\nservices:\n  web: {{ build: web, ports: ['127.0.0.1:{port}:80'] }}\n  other: {{ image: 'busybox:1.37', command: [sh, -c, 'trap exit TERM; echo idling; sleep 1000 & wait'] }}\n",
        app.name
    );
    let build = |line: &str| {
        app.write(
            "web/Dockerfile",
            format!(
                "FROM busybox:1.37\nRUN {line} >/index.html\nCMD trap exit TERM; cat /index.html; httpd -f & wait\n"
            ),
        )
    };
    app.write("compose.yaml", &file);
    build("echo first");
    let mut dev = app.start("dev");
    dev.awaits("│ idling");
    dev.awaits("watching for changes");
    let other = app.instances("other");
    app.write("compose.yaml", format!("{file}  broken: [\n"));
    dev.awaits("invalid YAML");
    build("false");
    app.write("compose.yaml", &file);
    dev.awaits("cannot build");
    assert_eq!(get(&format!("localhost:{port}")), "first\n");
    build("echo sec'o'nd");
    dev.awaits("│ second");
    eventually("the new version answers", || {
        Command::new("curl").args(["--noproxy", "*", &format!("localhost:{port}")]).output().unwrap().stdout
            == b"second\n"
    });
    dev.signal("INT");
    dev.finish().exits(0).says("the app goes on running");
    assert_eq!(app.instances("other"), other);
}

on_both_targets! { dev_outlives_broken_saves }

#[test]
fn unhealthy_service_fails_every_up() {
    let app = with_compose(&Docker, "services: { app: { build: ., stop_signal: SIGKILL } }");
    app.write("Dockerfile", "FROM busybox:1.37\nHEALTHCHECK CMD test -e /healthy\nCMD sleep 1000\n");
    for _ in 0..2 {
        app.run("up --timeout 3s").exits(1).says("was not ready within 3 s");
        app.run("plan --exit-code").exits(3).says("it has not been ready yet");
    }
    app.shell("app", "touch /healthy");
    app.up();
    app.shell("app", "rm /healthy");
    app.run("up --timeout 3s").exits(1).says("was not ready within 3 s");
}

#[test]
fn failed_adoption_leaves_composes_container_serving() {
    let port = free_port();
    let serve = |before: &str| {
        format!(
            "[sh, -c, '{before}; httpd -f -h /tmp'], stop_signal: SIGKILL, image: '{REGISTRY}/library/busybox:1.37'"
        )
    };
    let file = |before: &str| {
        let db = serve("echo rows >/tmp/index.html");
        let web = serve(before);
        format!(
            "services:\n  db: {{ command: {db} }}\n  web: {{ command: {web}, depends_on: [db], ports: ['127.0.0.1:{port}:80'] }}\n"
        )
    };
    let app = with_compose(&Docker, &file("echo old >/tmp/index.html"));
    let compose = |words: &[&str]| {
        let mut compose = Command::new("docker-compose");
        compose.args(words).current_dir(app.path());
        Running::new(compose).finish().exits(0).stdout
    };
    compose(&["up", "--detach", "--wait"]);
    app.write("compose.yaml", format!("name: {}\n{}", app.name, file("exit 3")));
    app.run("up --adopt").exits(1).says("The previous version was started again");
    assert_eq!(get(&format!("localhost:{port}")), "old\n");
    // It still reaches the service that was adopted.
    assert_eq!(compose(&["exec", "-T", "web", "wget", "-qO-", "db"]), "rows\n");

    app.write("compose.yaml", format!("name: {}\n{}", app.name, file("echo new >/tmp/index.html")));
    app.ok("up --adopt");
    app.ok("plan --exit-code");
    assert_eq!(
        (get(&format!("localhost:{port}")), compose(&["ps", "--quiet", "--all"])),
        ("new\n".into(), String::new())
    );
    app.destroy();
    compose(&["down"]);
}
