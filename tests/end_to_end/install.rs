//! An installed binary needs nothing from the checkout.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Mutex;

use shipway_conformance::{App, Running};

use crate::docker::Docker;
use crate::executors::run_as;
use crate::testbed::{printed, repository, setting, shipway_at};

/// The builds share one folder, and so take turns.
static CARGO: Mutex<()> = Mutex::new(());

/// Runs cargo on a crate outside the workspace, with the dependencies that the tests' build has compiled.
fn cargo(folder: &Path, line: &str) -> String {
    let mut cargo = Command::new(env!("CARGO"));
    printed(cargo.args(line.split(' ')).env("CARGO_TARGET_DIR", repository().join("target")).current_dir(folder))
}

fn built(binary: &str) -> PathBuf {
    repository().join("target/debug").join(binary)
}

#[test]
fn scaffolded_executor_builds_apart_and_deploys() {
    let _turn = CARGO.lock();
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("note");
    printed(Command::new(setting("SHIPWAY_TEST_XTASK")).args(["new-executor", "note-file", "--out"]).arg(&folder));
    let needed = cargo(&folder, "tree --offline --edges normal --depth 1 --prefix none");
    let ours: Vec<_> = needed.lines().skip(1).filter(|line| line.starts_with("shipway")).collect();
    assert!(matches!(ours[..], [only] if only.starts_with("shipway-exec ")), "{needed}");
    cargo(&folder, "build --offline --features cli");
    assert!(cargo(&folder, "test --offline --features cli").contains("conforms ... ok"));

    let app = App::new(
        &Docker,
        "ops: { note: { type: note-file, spec: { path: note.txt, text: written } } }\nservices: { web: { <<: *web, env: { VERSION: '${ops.note.path}' } } }",
    );
    app.run("up").exits(2).says("no executor serves the op type \"note-file\"").says("http-check");
    let own = |line: &str| run_as(built("shipway-exec-note-file"), &app, line);
    own("up").exits(0);
    assert_eq!(own("exec web -- wget -qO- web:8080").stdout, "note.txt\n");
    app.write("note.txt", "drifted");
    own("plan --exit-code").exits(3).says("~ op note");
    app.edit("text: written", "txet: written");
    own("check").exits(2).says("did you mean \"text\"");
    own("down").exits(0);
    assert!(!app.path().join("note.txt").exists());
}

#[test]
fn binary_installed_from_a_path_or_from_git_deploys() {
    let _turn = CARGO.lock();
    let url = format!("file://{}", repository().display());
    let path = repository().join("crates/cli");
    for source in [["--path", path.to_str().unwrap()].as_slice(), &["--git", &url, "shipway"]] {
        let root = tempfile::tempdir().unwrap();
        let mut install = Command::new(env!("CARGO"));
        // A debug build that shares the tests' compiled dependencies, where a release build would take ten minutes.
        install.args(["install", "--locked", "--debug", "--target-dir"]).arg(repository().join("target"));
        printed(install.arg("--root").arg(root.path()).args(source).current_dir(root.path()));

        let app = App::new(
            &Docker,
            "resources: { cache: { class: redis.server } }\nservices: { web: { <<: *web, uses: [cache] } }",
        );
        let mut up = shipway_at(&root.path().join("bin/shipway"));
        up.arg("up").current_dir(app.path());
        Running::new(up).finish().exits(0);
        assert_eq!((app.instances("web").len(), app.instances("cache").len()), (1, 1));
    }
}
