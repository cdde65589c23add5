//! Pulling with the user's credentials.

use std::os::unix::fs::PermissionsExt;

use shipway_conformance::App;

use super::Docker;
use crate::testbed::PRIVATE_REGISTRY;

#[test]
fn missing_credential_helper_fails_only_a_private_image() {
    let mut app = App::new(&Docker, "jobs: { pull: { image: 'testbed/pause', entrypoint: ['true'] } }");
    let config = app.write("docker/config.json", r#"{"credsStore": "shipway-test"}"#);
    app.set("DOCKER_CONFIG", config.parent().unwrap().to_str().unwrap());
    app.ok("up --refresh").never_says("warning");

    // The engine keeps what it has pulled, so each run asks for a name that it has not seen.
    let image = format!("{PRIVATE_REGISTRY}/{}:1", app.name);
    crate::testbed::copy_image("library/busybox:1.37", &app.name, "1");
    app.edit("testbed/pause", &image);
    app.run("up").exits(1).says("docker-credential-shipway-test could not be run");

    let helper = app.write(
        "bin/docker-credential-shipway-test",
        "#!/bin/sh\ncat >/dev/null\necho '{\"Username\": \"tester\", \"Secret\": \"let-me-in\"}'\n",
    );
    std::fs::set_permissions(&helper, PermissionsExt::from_mode(0o755)).unwrap();
    app.set("PATH", &format!("{}:{}", helper.parent().unwrap().display(), std::env::var("PATH").unwrap()));
    app.up();

    // A build's base image takes the same credentials.
    super::docker(&["image", "rm", "--force", &image]);
    app.write("app/Dockerfile", format!("FROM {image}\nRUN true\n"));
    app.stack("jobs: { pull: { build: app, entrypoint: ['true'] } }");
    app.up();
}
