//! A command acts where the user means, or not at all.

use std::process::Command;

use serde_json::json;
use shipway_conformance::{App, Running};

use super::manifests::config_map;
use super::{Kube, kubectl};

#[test]
fn down_that_cannot_know_the_place_and_finds_nothing_is_refused() {
    let local = App::new(&Kube, "manifests: { all: { path: a.yaml } }\nenvironments: { pr-*: {} }");
    local.write("a.yaml", config_map("a", "a"));
    let mut app = local.in_environment("pr-12");
    app.up();
    let down = format!("down --name {}", app.name);
    let before = app.inventory();
    let with_no_target = |app: &App<'_>| {
        let mut command = app.command(&down.split(' ').collect::<Vec<_>>());
        command.env_remove("SHIPWAY_TARGET");
        Running::new(command).finish()
    };

    app.empty_checkout();
    with_no_target(&app).exits(2).says("nothing says where").says("--target");
    app.stack("services: {}");
    with_no_target(&app).exits(2).says("nothing says where");
    for (file, text) in [("shipway.yaml", "name: [\n"), ("compose.yaml", "services: [\n")] {
        app.empty_checkout();
        app.write(file, text);
        app.run(&down).exits(2).says(file);
    }
    assert_eq!(app.inventory(), before);

    app.empty_checkout();
    app.ok(&down).says("is down");
    app.ok(&down).says("nothing was removed");
}

#[test]
fn broken_kubeconfig_in_a_pod_does_not_mean_its_own_cluster() {
    let app = App::new(&Kube, "services: { web: *web }");
    let config: serde_json::Value = kubectl("config view --minify --flatten -o json").parse().unwrap();
    let text = |pointer: &str| config.pointer(pointer).unwrap().as_str().unwrap();
    let authority = data_encoding::BASE64.decode(text("/clusters/0/cluster/certificate-authority-data").as_bytes());
    app.write("account/ca.crt", authority.unwrap());
    app.write("account/token", text("/users/0/user/token"));
    app.write("account/namespace", "default");
    let (host, port) = text("/clusters/0/cluster/server").trim_start_matches("https://").split_once(':').unwrap();

    // What a pod has, in a mount namespace of its own.
    let in_a_pod = |variables: serde_json::Value| {
        let script = r#"mount -t tmpfs pod /var/run && mkdir -p /var/run/secrets/kubernetes.io &&
            cp -r account /var/run/secrets/kubernetes.io/serviceaccount && exec "$0" status --target kube"#;
        let mut command = Command::new("unshare");
        command.args(["--mount", "sh", "-c", script]).arg(app.command(&[]).get_program()).current_dir(app.path());
        command
            .env_remove("KUBECONFIG")
            .env("HOME", app.path())
            .env("KUBERNETES_SERVICE_HOST", host)
            .env("KUBERNETES_SERVICE_PORT", port);
        command.envs(variables.as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap())));
        Running::new(command).finish()
    };
    in_a_pod(json!({})).exits(0).says("cluster in-cluster");
    in_a_pod(json!({ "KUBECONFIG": "absent" })).exits(2).says("cannot read the kubeconfig");
    app.write(".kube/config", "clusters: [\n");
    in_a_pod(json!({})).exits(2).says("cannot read the kubeconfig");
}
