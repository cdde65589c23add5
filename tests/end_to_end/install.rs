//! An installed binary needs nothing from the checkout.

use std::process::Command;

use shipway_conformance::{App, Running};

use crate::docker::Docker;
use crate::testbed::{printed, repository, shipway_at};

#[test]
fn binary_installed_from_a_path_or_from_git_deploys() {
    let (url, path) = (format!("file://{}", repository().display()), repository().join("crates/cli"));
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
