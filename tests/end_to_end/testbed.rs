//! Where the binary and the testbed are.

use std::path::{Path, PathBuf};
use std::process::Command;

pub const REGISTRY: &str = "localhost:5555";

/// The same images, for `tester` with the password `let-me-in`.
pub const PRIVATE_REGISTRY: &str = "localhost:5556";

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn setting(name: &str) -> PathBuf {
    std::env::var_os(name).unwrap_or_else(|| panic!("{name} is not set; run these tests with `cargo xtask e2e`")).into()
}

/// A `shipway` that takes public images from the testbed, and no setting from whoever runs the tests.
pub fn shipway_at(program: &Path) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_string_lossy().starts_with("SHIPWAY_")) {
        command.env_remove(name);
    }
    command.env_remove("RUST_LOG").env("SHIPWAY_MIRROR", format!("docker.io={REGISTRY}"));
    command
}

pub fn shipway() -> Command {
    shipway_at(&setting("SHIPWAY_TEST_BINARY"))
}

/// What a program that must succeed prints.
#[track_caller]
pub fn printed(command: &mut Command) -> String {
    let output = command.output().unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
    assert!(output.status.success(), "{command:?} failed: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// A port that nothing on this machine listens on.
pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// The body of the answer to a GET.
pub fn get(url: &str) -> String {
    printed(Command::new("curl").args([
        "--silent",
        "--show-error",
        "--fail",
        "--noproxy",
        "*",
        "--max-time",
        "20",
        url,
    ]))
}

/// Gives an image of the testbed another name.
pub fn copy_image(from: &str, repository: &str, tag: &str) {
    printed(Command::new("crane").args([
        "copy",
        &format!("{REGISTRY}/{from}"),
        &format!("{REGISTRY}/{repository}:{tag}"),
    ]));
}
