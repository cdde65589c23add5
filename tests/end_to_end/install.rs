//! An installed binary needs nothing from the checkout.

use std::process::Command;
use std::sync::Mutex;

use shipway_conformance::{App, Running};

use crate::docker::Docker;
use crate::testbed::{printed, repository, setting, shipway_at};

/// The builds share one folder, and so take turns.
static CARGO: Mutex<()> = Mutex::new(());

#[test]
fn scaffolded_executor_builds_apart_and_deploys() {
    let _turn = CARGO.lock();
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path().join("note");
    let target = repository().join("target");
    printed(Command::new(setting("SHIPWAY_TEST_XTASK")).args(["new-executor", "note-file", "--out"]).arg(&folder));
    for verb in ["build", "test"] {
        let said = printed(
            Command::new(env!("CARGO")).args([verb, "--offline", "--target-dir"]).arg(&target).current_dir(&folder),
        );
        assert!(verb == "build" || said.contains("conforms ... ok"), "{said}");
    }
    let app = App::new(
        &Docker,
        "ops: { note: { type: note-file, spec: { path: note.txt, text: written } } }\nservices: { web: { <<: *web, env: { VERSION: '${ops.note.path}' } } }",
    );
    app.run("up").exits(2).says("no executor serves the op type \"note-file\"").says("http-check");
    let own = |line: &str| {
        let mut command = shipway_at(&target.join("debug/shipway-exec-note-file"));
        command.args(line.split(' ')).current_dir(app.path());
        Running::new(command).finish()
    };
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
