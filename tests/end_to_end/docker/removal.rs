//! The state outlives the containers through which it is read and written, whenever those are removed.

use std::io::{Read, Write};
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use serde_json::Value;
use shipway_conformance::App;

use super::{Docker, docker, engine_socket, keeper};
use crate::hands::Hands;
use crate::proxy::answer;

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

/// Ends when the engine has come to the container's files.
fn begin_removal(socket: &Path, container: &str) {
    let (to, request): (PathBuf, _) = (socket.into(), format!("DELETE /containers/{container}?force=true"));
    let removal = std::thread::spawn(move || ask(&to, &request));
    while !removal.is_finished()
        && ask(socket, &format!("GET /containers/{container}/json")).contains(r#""Running":true"#)
    {}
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
    let (seen, socket) = (Arc::clone(&mounts), engine_socket());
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
    let (left, socket) = (Arc::clone(&removals), engine_socket());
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
        let mut wrong = answer(status, body);
        link.intercept(move |sent| {
            let container = read_container(sent).filter(|_| wrong.is_some())?;
            docker(&["rm", "--force", container]);
            wrong.take()
        });
        assert_eq!(app.output("secrets.made"), made);
    }
}

#[test]
fn keeper_that_a_killed_down_has_stopped_is_not_written_through() {
    let app = App::new(&Docker, STACK);
    app.up();
    let (made, keeper) = (app.output("secrets.made"), keeper(&app.owner()));
    let id = || docker(&["inspect", "--format", "{{.Id}}", &keeper]);
    let before = id();
    docker(&["stop", &keeper]);
    app.up();
    assert_ne!(id(), before);
    assert_eq!(app.output("secrets.made"), made);
}
