//! Ways in which a deployment on Docker looks well and does not serve, or cannot be removed.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::json;
use shipway_conformance::App;

use super::{Docker, docker};
use crate::hands::Hands;
use crate::proxy::answer;
use crate::testbed::{free_port, get};

#[test]
fn service_and_its_sidecar_are_repaired_after_a_restart() {
    let side = "{ <<: *box, name: side, command: [sleep, '1000'] }";
    let app = App::new(
        &Docker,
        &format!(
            "services: {{ client: *web, web: {{ <<: *web, stopTimeout: 0s, timeout: 20s, sidecars: [{side}] }} }}"
        ),
    );
    app.up();
    let mut names: Vec<_> =
        app.inventory().into_keys().filter_map(|name| Some(name.strip_prefix("container ")?.to_owned())).collect();
    names.retain(|name| name.contains("_web_"));
    // The container that holds their network comes last.
    names.sort_by_key(|name| name.ends_with("anchor"));
    names.iter().for_each(|name| drop(docker(&["restart", name])));
    app.up().says("lost its network in a restart");
    assert_eq!(app.shell("client", "wget -qO- web:8080"), "1");
}

#[test]
fn failed_swap_of_two_ports_leaves_both_serving() {
    // The two start together; or the second starts after the first; or it is never reached.
    for (more, fault) in
        [("", "BEFORE: exit 3"), ("requires: [services.one],", "BEFORE: exit 3"), ("requires: [jobs.check],", "")]
    {
        let first = free_port();
        let second = free_port();
        let stack = |one: u16, other: u16, check: &str, fault: &str| {
            format!(
                "jobs: {{ check: {{ <<: *box, command: ['{check}'] }} }}
services:
  one: {{ <<: *web, ports: {{ http: {{ port: 8080, publish: {one} }} }}, env: {{ VERSION: one }} }}
  other: {{ <<: *web, {more} ports: {{ http: {{ port: 8080, publish: {other} }} }}, env: {{ VERSION: other, {fault} }} }}"
            )
        };
        let answers = || [first, second].map(|port| get(&format!("http://127.0.0.1:{port}")));
        let app = App::new(&Docker, &stack(first, second, "true", ""));
        app.up();
        app.stack(&stack(second, first, if fault.is_empty() { "false" } else { "true" }, fault));
        app.run("up one").exits(2).says("deploy the two together");
        app.run("up").exits(1).says("went back to how the run found them");
        assert_eq!(answers(), ["one\n", "other\n"]);
        app.stack(&stack(second, first, "true", ""));
        app.up();
        assert_eq!(answers(), ["other\n", "one\n"]);
    }
}

/// No request makes an engine lose track of an endpoint, so the link answers as one does that has.
#[test]
fn down_gets_past_the_endpoint_of_a_container_that_is_gone() {
    let mut app = App::new(&Docker, "services: { web: *web }");
    let link = Docker.link(&mut app);
    app.up();
    let was_dropped = Arc::new(AtomicBool::new(false));
    let has_been_refused = AtomicBool::new(false);
    let is_dropped = Arc::clone(&was_dropped);
    link.intercept(move |sent| {
        let (method, path) = sent.split_once(' ').filter(|_| !is_dropped.load(Ordering::Relaxed))?;
        let path = path.split(' ').next().filter(|path| path.contains("/networks/"))?;
        match method {
            "DELETE" => {
                has_been_refused.store(true, Ordering::Relaxed);
                answer(403, r#"{"message": "error while removing network: it has active endpoints"}"#)
            }
            "GET" if has_been_refused.load(Ordering::Relaxed) => {
                answer(200, &json!({ "Containers": { "0".repeat(64): { "Name": "ghost" } } }).to_string())
            }
            "POST" if path.ends_with("/disconnect") && sent.contains(r#""Container":"ghost","Force":true"#) => {
                is_dropped.store(true, Ordering::Relaxed);
                answer(200, "")
            }
            _ => None,
        }
    });
    app.destroy();
    assert!(was_dropped.load(Ordering::Relaxed));
}

#[test]
fn exit_code_of_a_plan_outlives_its_reader() {
    let app = App::new(&Docker, "services: { web: *web }");
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    assert_eq!(app.command(&["plan", "--exit-code"]).stdout(writer).status().unwrap().code(), Some(3));
}

#[test]
fn broken_docker_config_does_not_mean_this_machine() {
    let mut app = App::new(&Docker, "services: { web: *web }");
    let config = app.write("docker/config.json", "{ \"currentContext\": \"server\",\n");
    app.set("DOCKER_CONFIG", config.parent().unwrap().to_str().unwrap());
    app.set("DOCKER_HOST", "");
    app.run("up").exits(2).says("config.json is not JSON");
}
