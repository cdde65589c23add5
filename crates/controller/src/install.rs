//! The controller is itself a stack of manifests.

use kube::CustomResourceExt;
use serde_json::json;
use shipway_engine::{Failure, Targets};
use shipway_exec::{Error, ResultExt};
use shipway_exec_kube::KubeTarget;
use shipway_project::{Project, Request, load_stack};
use shipway_schema::manifest::ManifestSource;
use shipway_schema::stack::Stack;
use shipway_schema::{Json, Located};

use crate::shipment::Shipment;

const NAME: &str = "shipway-controller";
const DEFAULT_NAMESPACE: &str = "shipway-system";
const FILE: &str = "controller.yaml";

/// The stack that adds the Shipment kind, and runs `image` as the controller.
pub async fn installation(
    request: &Request,
    targets: &Targets,
    image: &str,
    pull_secret: Option<&str>,
) -> Result<Project, Failure> {
    let mut request = request.clone();
    let selection = &mut request.selection;
    selection.environment = None;
    selection.target = Some(KubeTarget::NAME.into());
    let namespace = selection.place.namespace.get_or_insert_with(|| DEFAULT_NAMESPACE.into()).clone();
    let environment = selection.bare_environment(targets.profiles())?;

    let documents = [
        json!(Shipment::crd()).to_string(),
        include_str!("install.yaml").to_owned(),
        binding(&namespace).to_string(),
        deployment(container(&request, image), pull_secret).to_string(),
    ];
    let folder = tempfile::tempdir().cannot("make a folder")?;
    std::fs::write(folder.path().join(FILE), documents.join("\n---\n")).cannot("write the controller's manifests")?;
    let source = ManifestSource::Path(Located::nowhere(FILE.to_owned()));
    let stack = Stack::of_manifests(NAME.parse().map_err(Error::failed)?, environment, source);
    load_stack(stack, folder.path(), &request, targets).await
}

fn binding(namespace: &str) -> Json {
    json!({
        "apiVersion": "rbac.authorization.k8s.io/v1",
        "kind": "ClusterRoleBinding",
        "metadata": { "name": NAME },
        "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": NAME },
        "subjects": [{ "kind": "ServiceAccount", "name": NAME, "namespace": namespace }],
    })
}

fn container(request: &Request, image: &str) -> Json {
    let mut arguments = vec!["controller".to_owned(), "run".to_owned()];
    arguments.extend(request.mirrors.iter().map(|(from, to)| format!("--mirror={from}={to}")));
    json!({
        "name": "controller",
        "image": image,
        "args": arguments,
        "env": [{ "name": "HOME", "value": "/tmp" }],
        "volumeMounts": [{ "name": "scratch", "mountPath": "/tmp" }],
        "resources": { "requests": { "cpu": "50m", "memory": "128Mi" } },
        "securityContext": {
            "runAsNonRoot": true,
            "runAsUser": 65532,
            "readOnlyRootFilesystem": true,
            "allowPrivilegeEscalation": false,
            "capabilities": { "drop": ["ALL"] },
            "seccompProfile": { "type": "RuntimeDefault" },
        },
    })
}

/// Each deployment's lock keeps two controllers apart, so there is no election.
fn deployment(container: Json, pull_secret: Option<&str>) -> Json {
    let pod = json!({
        "serviceAccountName": NAME,
        "containers": [container],
        "volumes": [{ "name": "scratch", "emptyDir": {} }],
        "imagePullSecrets": pull_secret.map(|name| json!([{ "name": name }])),
    });
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": { "name": NAME },
        "spec": {
            "replicas": 1,
            "selector": { "matchLabels": { "app": NAME } },
            "template": { "metadata": { "labels": { "app": NAME } }, "spec": pod },
        },
    })
}
