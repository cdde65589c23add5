//! What only Docker has: published ports, the `docker` block, and engines that are elsewhere or absent.

use shipway_conformance::{App, Site, eventually};

use super::{Docker, docker};
use crate::testbed::{free_port, get};

#[test]
fn fixed_port_stops_first_and_comes_back() {
    let port = free_port();
    let app = App::new(
        &Docker,
        &format!(
            "services: {{ web: {{ <<: *web, ports: {{ http: {{ port: 8080, publish: {port} }} }}, env: {{ VERSION: one }} }} }}"
        ),
    );
    let url = format!("http://127.0.0.1:{port}");
    app.up().says(&url);
    assert_eq!(docker(&["port", &app.instances("web")[0]]).trim(), format!("8080/tcp -> 127.0.0.1:{port}"));
    app.edit("VERSION: one", "VERSION: two");
    app.up().says("stops first: downtime");
    assert_eq!(get(&url), "two\n");
    app.edit("VERSION: two", "BEFORE: exit 3");
    app.run("up").exits(1).says("The previous version was started again");
    assert_eq!(get(&url), "two\n");

    // A renamed service takes the port over from its old self.
    app.edit("BEFORE: exit 3", "VERSION: three");
    app.edit("{ web: {", "{ site: {");
    app.up().says("takes over from services.web");
    assert_eq!(get(&url), "three\n");
}

#[test]
fn port_that_something_else_holds_is_named() {
    let holder = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let port = holder.local_addr().unwrap().port();
    let app = App::new(
        &Docker,
        &format!("services: {{ web: {{ <<: *web, ports: {{ http: {{ port: 8080, publish: {port} }} }} }} }}"),
    );
    app.run("up").exits(1).says(&port.to_string()).says("something else has that port");
    drop(holder);
    app.up();
}

#[test]
fn image_with_no_shell_is_probed_from_here_or_through_the_relay() {
    for probing in ["direct", "relay"] {
        let stack = "services:\n  by-http: { build: ., ports: { http: 8080 }, ready: { http: /runtime.json } }\n  by-tcp: { build: ., ports: { http: 8080 } }";
        let mut app = App::new(&Docker, &stack.replace("build: .", "build: app, stopTimeout: 0s"));
        let command = r#"["/httpd", "-f", "-p", "8080", "-h", "/shipway/config"]"#;
        app.write(
            "app/Dockerfile",
            format!("FROM scratch\nCOPY --from=busybox:1.37 /bin/busybox /httpd\nCMD {command}\n"),
        );
        app.set("SHIPWAY_DOCKER_PROBE", probing);
        app.up();
        assert_eq!(app.inventory().keys().any(|name| name.contains("prober")), probing == "relay");
        app.edit("0s, ports: { http: 8080 }", "0s, ports: { http: 8081 }, timeout: 2s");
        app.run("up").exits(1).says("\"by-http\" was not ready").says("port 8081 accepts no connection");
        app.destroy();
    }
}

#[test]
fn docker_block_reaches_the_container() {
    let block =
        "{ volumes: ['./live:/live:ro'], ulimits: { nofile: 512 }, hostname: named, read_only: true, tmpfs: [/tmp] }";
    let app =
        App::new(&Docker, &format!("services: {{ web: {{ <<: *web, limits: {{ memory: 64Mi }}, docker: {block} }} }}"));
    app.write("live/file", "before");
    app.up();
    app.write("live/file", "after");
    assert_eq!(
        app.shell("web", "ulimit -n; hostname; cat /live/file; touch /x || echo ' read-only'"),
        "512\nnamed\nafter read-only"
    );
    assert_eq!(
        docker(&["inspect", "--format", "{{.HostConfig.Memory}}", &app.instances("web")[0]]).trim(),
        (64 << 20).to_string()
    );
}

#[test]
fn stopped_or_disconnected_container_is_restored() {
    let app = App::new(&Docker, "services: { one: *web, two: *web, three: *web }");
    app.up();
    docker(&["stop", &app.instances("one")[0]]);
    docker(&["network", "disconnect", &app.owner().replace('.', "_"), &app.instances("two")[0]]);
    app.ok("status").says("service one stopped");
    app.up().says("a container is stopped").says("a container left the network");
    assert_eq!(app.shell("three", "wget -qO- one:8080 two:8080"), "1\n1");
}

#[test]
fn volume_of_another_owner_is_never_touched() {
    let app = App::new(
        &Docker,
        "volumes: { files: {} }\nservices: { web: { <<: *web, mounts: { /data: { volume: files } } } }",
    );
    let name = format!("{}_local_files", app.name);
    docker(&["volume", "create", &name]);
    app.run("up").exits(2).says(&format!("{name} exists, and is not this deployment's"));
    app.ok("down --delete-data");
    docker(&["volume", "rm", &name]);
}

#[test]
fn data_without_its_state_is_refused() {
    let app = App::new(&Docker, "volumes: { files: {} }");
    app.up();
    app.ok("down");
    docker(&["volume", "rm", &format!("{}_local_shipway_state", app.name)]);
    app.run("up").exits(2).says("state is missing, but its data is there");
}

#[test]
fn engine_that_does_not_answer_is_named() {
    let mut app = App::new(&Docker, "services: { web: *web }");
    let host = format!("tcp://127.0.0.1:{}", free_port());
    app.set("DOCKER_HOST", &host);
    app.run("up").exits(1).says(&format!("cannot reach the Docker engine at {host}")).says("docker info");
    app.ok("check");
    assert_eq!(Docker.inventory(&app.owner()), Default::default());
}

#[test]
fn slip_in_a_rename_costs_no_data() {
    let web = |volume: &str| {
        format!(
            "services: {{ web: {{ image: 'busybox:1.37', command: [sleep, '1000'], stopTimeout: 0, ready: {{ exec: ['true'] }}, mounts: {{ /data: {{ volume: {volume} }} }} }} }}"
        )
    };
    let app = App::new(&Docker, &format!("volumes: {{ a: {{}} }}\n{}", web("a")));
    app.up();
    app.stack("volumes: { b: { was: typo } }");
    app.ok("plan").says("its `was` names volumes.typo, which is not deployed");
    app.run("up --delete-data").exits(2).says("volumes.a would be deleted");
    app.stack("volumes: { b: { was: a, protect: true } }");
    app.run("down --delete-data").exits(2).says("is protected");

    app.stack(&format!("volumes: {{ b: {{ was: a }} }}\n{}", web("b")));
    app.up();
    app.stack(&format!("volumes: {{ a: {{}}, b: {{}} }}\n{}", web("b")));
    app.up();
    app.run("rollback 1").exits(2).says("stands for other data now");
}

#[test]
fn local_step_needs_its_script_where_it_is_applied_and_ends_with_its_children() {
    let mut app = App::new(
        &Docker,
        "classes: { c: { outputs: {} } }\nproviders: { p: { class: c, ensure: { local: [sh, step.sh], timeout: 1s } } }\nresources: { r: { class: c } }",
    );
    app.write("step.sh", "sleep 1000 &\necho child $! started\nwait");
    let plans = tempfile::tempdir().unwrap();
    let plan = plans.path().join("plan").display().to_string();
    app.ok(&format!("plan --out {plan}"));
    let failed = app.run("up").exits(1).says("did not complete within 1 s");
    let pid = failed.stderr.split("child ").nth(1).unwrap().split(' ').next().unwrap();
    eventually("the child has ended", || {
        !std::fs::read_to_string(format!("/proc/{pid}/cmdline")).unwrap_or_default().contains("sleep")
    });
    app.empty_checkout();
    app.run(&format!("apply {plan}")).exits(2).says("needs step.sh, which is not here");
}
