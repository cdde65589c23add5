//! What people do to a deployment behind Shipway's back, with `docker` and `kubectl`.

use std::process::Command;

use serde_json::json;
use shipway_conformance::{App, Site, eventually};

use crate::docker::{Docker, docker};
use crate::kube::{Kube, apply, kubectl, kubectl_command, object};
use crate::link::Link;
use crate::testbed::REGISTRY;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Meddling {
    Stop,
    Restart,
    /// On Docker, which has no replicas, the container is killed.
    Scale,
    Pause,
    Delete,
    Edit,
}

impl Meddling {
    pub const ALL: [Self; 6] = [Self::Stop, Self::Restart, Self::Scale, Self::Pause, Self::Delete, Self::Edit];
}

pub trait Hands: Site {
    /// That the target refuses, as when the service is not there just then, is no failure.
    fn meddle(&self, app: &App<'_>, service: &str, how: Meddling);

    /// Starts a container of someone else's that has the volume mounted. The function ends it.
    fn hold_volume(&self, app: &App<'_>, volume: &str) -> Box<dyn FnOnce()>;

    /// Makes the app's commands reach the target through a link.
    fn link(&self, app: &mut App<'_>) -> Link;
}

impl Hands for Docker {
    fn meddle(&self, app: &App<'_>, service: &str, how: Meddling) {
        let network = app.owner().replace('.', "_");
        let attempt = |arguments: &[&str]| Command::new("docker").args(arguments).output().unwrap().stdout;
        for id in &app.instances(service) {
            match how {
                Meddling::Stop => attempt(&["stop", id]),
                Meddling::Restart => attempt(&["restart", id]),
                Meddling::Scale => attempt(&["kill", id]),
                Meddling::Pause => attempt(&["pause", id]),
                Meddling::Delete => attempt(&["rm", "--force", id]),
                // It keeps its address, and loses its name.
                Meddling::Edit => {
                    let address = attempt(&[
                        "inspect",
                        "--format",
                        "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}",
                        id,
                    ]);
                    attempt(&["network", "disconnect", &network, id]);
                    attempt(&["network", "connect", "--ip", String::from_utf8_lossy(&address).trim(), &network, id])
                }
            };
        }
    }

    fn hold_volume(&self, app: &App<'_>, volume: &str) -> Box<dyn FnOnce()> {
        let mount = format!("{}_local_{volume}:/held", app.name);
        let image = format!("{REGISTRY}/library/busybox:1.37");
        let id = docker(&["create", "--volume", &mount, &image]);
        Box::new(move || drop(docker(&["rm", id.trim()])))
    }

    fn link(&self, app: &mut App<'_>) -> Link {
        let socket = app.path().join("engine.sock");
        app.set("DOCKER_HOST", &format!("unix://{}", socket.display()));
        Link::to_socket(&socket, crate::docker::engine_socket())
    }
}

impl Hands for Kube {
    fn meddle(&self, app: &App<'_>, service: &str, how: Meddling) {
        let line = match how {
            Meddling::Stop => "scale deployments,statefulsets --replicas=0",
            Meddling::Restart => "delete pods --wait=false",
            Meddling::Scale => "scale deployments,statefulsets --replicas=2",
            Meddling::Pause => "rollout pause deployments",
            Meddling::Delete => "delete deployments,statefulsets --wait=false",
            Meddling::Edit => "set env deployments,statefulsets VERSION=edited",
        };
        let line = format!("{line} -n {} -l shipway.dev/name={service}", app.name);
        kubectl_command(&line.split(' ').collect::<Vec<_>>()).output().unwrap();
    }

    fn hold_volume(&self, app: &App<'_>, volume: &str) -> Box<dyn FnOnce()> {
        let container = json!({ "name": "a", "image": format!("{REGISTRY}/testbed/pause"), "volumeMounts": [{ "name": "a", "mountPath": "/held" }] });
        let volumes = json!([{ "name": "a", "persistentVolumeClaim": { "claimName": volume } }]);
        let spec = json!({ "containers": [container], "volumes": volumes, "terminationGracePeriodSeconds": 0 });
        apply(&json!({ "apiVersion": "v1", "kind": "Pod", "metadata": { "name": "holder", "namespace": app.name }, "spec": spec }).to_string());
        let pod = format!("pod holder -n {}", app.name);
        eventually("the holder runs", || object(&pod)["status"]["phase"] == "Running");
        Box::new(move || drop(kubectl(&format!("delete {pod}"))))
    }

    fn link(&self, app: &mut App<'_>) -> Link {
        let mut config: serde_json::Value = kubectl("config view --minify --flatten -o json").parse().unwrap();
        let cluster = &mut config["clusters"][0]["cluster"];
        let address = cluster["server"].as_str().unwrap().trim_start_matches("https://").to_owned();
        cluster["tls-server-name"] = address.split(':').next().into();
        let (link, port) = Link::to_address(address);
        cluster["server"] = format!("https://127.0.0.1:{port}").into();
        let path = app.write("kubeconfig", config.to_string());
        app.set("KUBECONFIG", path.to_str().unwrap());
        link
    }
}
