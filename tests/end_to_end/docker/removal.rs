//! The state outlives the containers through which it is read and written, whenever those are removed.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use shipway_conformance::App;

use super::{Docker, docker, engine_socket, keeper};
use crate::hands::Hands;
use crate::proxy::answer;
use crate::testbed::REGISTRY;

const STACK: &str =
    "secrets: { made: { generate: {} } }\nservices: { web: { <<: *web, env: { MADE: '${secrets.made}' } } }";

/// The `docker` command takes longer to start than a removal lasts.
fn ask(socket: &Path, request: &str) -> String {
    let mut stream = UnixStream::connect(socket).unwrap();
    write!(stream, "{request} HTTP/1.0\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

/// Ends when the engine has begun it.
fn begin_removal(socket: &Path, container: &str) {
    let (to, request): (PathBuf, _) = (socket.into(), format!("DELETE /containers/{container}?force=true"));
    let removal = std::thread::spawn(move || ask(&to, &request));
    let has_begun = || ask(socket, &format!("GET /containers/{container}/json")).contains(r#""Status":"removing""#);
    while !removal.is_finished() && !has_begun() {}
}

fn inspect(container: &str, format: &str) -> String {
    docker(&["inspect", "--format", format, container]).trim().to_owned()
}

/// The container that a request reads a file of.
fn read_container(sent: &str) -> Option<&str> {
    let path = sent.strip_prefix("GET ")?.split_once("/containers/")?.1;
    Some(path.lines().next()?.split_once("/archive")?.0)
}

#[test]
fn state_is_read_only_through_mounts_that_cannot_be_written() {
    let mut app = App::new(&Docker, STACK);
    let link = Docker.link(&mut app);
    let mounts = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&mounts);
    let socket = engine_socket();
    link.intercept(move |sent| {
        let inspected = ask(&socket, &format!("GET /containers/{}/json", read_container(sent)?));
        let inspected: Value = serde_json::from_str(inspected.split_once("\r\n\r\n")?.1).ok()?;
        seen.lock().unwrap().extend(inspected["Mounts"].as_array()?.clone());
        None
    });
    for command in ["up", "plan", "status", "down", "plan", "up", "down --delete-data"] {
        app.ok(command);
    }
    let mounts = mounts.lock().unwrap();
    assert!(mounts.len() >= 6);
    assert_eq!(mounts.iter().find(|mount| mount["RW"] != false), None);
}

#[test]
fn container_that_is_removed_during_a_read_costs_no_state() {
    let mut app = App::new(&Docker, STACK);
    let link = Docker.link(&mut app);
    app.up();
    let made = app.output("secrets.made");
    let removals = Arc::new(AtomicUsize::new(0));
    let left = Arc::clone(&removals);
    let socket = engine_socket();
    link.intercept(move |sent| {
        let container = read_container(sent)?;
        left.fetch_update(Ordering::Relaxed, Ordering::Relaxed, |left| left.checked_sub(1)).ok()?;
        begin_removal(&socket, container);
        None
    });
    // The second and third are the containers that are made because the first is gone.
    for count in [1, 2, 3, 1, 2, 3] {
        removals.store(count, Ordering::Relaxed);
        assert_eq!(app.output("secrets.made"), made);
        assert_eq!(removals.load(Ordering::Relaxed), 0);
        app.up();
    }
    assert_eq!(app.output("secrets.made"), made);
}

/// A read meets a removal at the worst moment only now and then, so the link gives the answers that it then has.
#[test]
fn answer_from_a_container_that_is_being_removed_is_not_believed() {
    let mut app = App::new(&Docker, STACK);
    let link = Docker.link(&mut app);
    let empty_tar = "\0".repeat(1024);
    for (status, body) in [(500, r#"{"message": "error processing tar file"}"#), (200, empty_tar.as_str())] {
        app.up();
        let made = app.output("secrets.made");
        let reader = format!("{}_local_shipway_reader", app.name);
        let mut wrong = answer(status, body);
        let name = reader.clone();
        let image = inspect(&reader, "{{.Config.Image}}");
        let old_id = inspect(&reader, "{{.Id}}");
        link.intercept(move |sent| {
            let container = read_container(sent).filter(|_| wrong.is_some())?;
            docker(&["rm", "--force", container]);
            // Another run makes a new one at once.
            docker(&["create", "--name", &name, &image, "/pause"]);
            wrong.take()
        });
        assert_eq!(app.output("secrets.made"), made);
        assert_ne!(inspect(&reader, "{{.Id}}"), old_id);
        docker(&["rm", &reader]);
    }
}

#[test]
fn stopped_keeper_is_replaced() {
    let app = App::new(&Docker, STACK);
    app.up();
    let made = app.output("secrets.made");
    let keeper = keeper(&app.owner());
    let id = || inspect(&keeper, "{{.Id}}");
    let before = id();
    docker(&["stop", &keeper]);
    app.up();
    assert_ne!(id(), before);
    assert_eq!(app.output("secrets.made"), made);
}

#[test]
fn keeper_is_stopped_before_it_is_removed() {
    let mut app = App::new(&Docker, STACK);
    let link = Docker.link(&mut app);
    for command in ["down", "down --delete-data"] {
        app.up();
        let id = inspect(&keeper(&app.owner()), "{{.Id}}");
        let statuses = Arc::new(Mutex::new(Vec::new()));
        let seen = Arc::clone(&statuses);
        link.intercept(move |sent| {
            if sent.starts_with("DELETE") && sent.contains(&id) {
                seen.lock().unwrap().push(inspect(&id, "{{.State.Status}}"));
            }
            None
        });
        app.ok(command);
        assert_eq!(*statuses.lock().unwrap(), ["exited"]);
    }
}

#[test]
fn container_that_the_engine_makes_late_for_a_killed_run_is_replaced() {
    let mut app = App::new(&Docker, STACK);
    let link = Docker.link(&mut app);
    let names = Arc::new(Mutex::new(Vec::new()));
    let taken = Arc::clone(&names);
    let label = format!("shipway.dev/deployment={}", app.owner());
    link.intercept(move |sent| {
        let name = sent.split_once("/containers/create?name=")?.1.split(['&', ' ']).next()?.to_owned();
        let mut taken = taken.lock().unwrap();
        if !name.ends_with("_lock") && !taken.contains(&name) {
            docker(&["create", "--name", &name, "--label", &label, &format!("{REGISTRY}/library/busybox:1.37")]);
            taken.push(name);
        }
        None
    });
    app.up();
    app.ok("plan --exit-code");
    assert!(names.lock().unwrap().len() >= 3, "the keeper, the reader and the service");
}

#[test]
fn commands_that_only_read_neither_disturb_a_run_nor_miss_the_state() {
    let app = App::new(&Docker, STACK);
    // Each of `commands` succeeds, and so does `reading`, if `must_read`, however they overlap.
    let beside = |commands: &[&str], must_read: bool| {
        let mut reading = app.command(&["output", "secrets.made"]);
        let is_done = AtomicBool::new(false);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                while !is_done.load(Ordering::Relaxed) {
                    let read = reading.output().unwrap();
                    assert!(read.status.success() || !must_read, "{}", String::from_utf8_lossy(&read.stderr));
                }
            });
            let outcomes: Vec<_> = commands.iter().map(|command| app.run(command)).collect();
            is_done.store(true, Ordering::Relaxed);
            outcomes.into_iter().for_each(|outcome| drop(outcome.exits(0)));
        });
    };
    for _ in 0..3 {
        app.up();
        beside(&["down", "up"], true);
        beside(&["down --delete-data"], false);
        assert_eq!(app.inventory(), Default::default());
    }
}
