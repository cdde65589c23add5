//! The controller is itself a stack of manifests.

use serde_json::json;
use shipway_engine::{FILE_NAMES, Request};
use shipway_exec::{Result, ResultExt};
use tempfile::TempDir;

const NAME: &str = "shipway-controller";

/// The request that deploys it, and the folder that must last until then.
pub fn installation(request: &Request, image: &str, pull_secret: Option<&str>) -> Result<(TempDir, Request)> {
    let namespace = request.selection.place.namespace.clone().unwrap_or("shipway-system".into());
    let binding = json!({
    "apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRoleBinding", "metadata": { "name": NAME },
    "roleRef": { "apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": NAME },
    "subjects": [{ "kind": "ServiceAccount", "name": NAME, "namespace": namespace }],
    });
    let mirrors = request.mirrors.iter().map(|(from, to)| format!("--mirror={from}={to}"));
    let arguments: Vec<_> = ["controller".to_owned(), "run".into()].into_iter().chain(mirrors).collect();
    let container = json!({
    "name": "controller", "image": image, "args": arguments,
    "env": [{ "name": "HOME", "value": "/tmp" }], "volumeMounts": [{ "name": "scratch", "mountPath": "/tmp" }],
    "resources": { "requests": { "cpu": "50m", "memory": "128Mi" } },
    "securityContext": { "runAsNonRoot": true, "runAsUser": 65532, "readOnlyRootFilesystem": true, "allowPrivilegeEscalation": false, "capabilities": { "drop": ["ALL"] }, "seccompProfile": { "type": "RuntimeDefault" } },
    });
    let pod = json!({ "serviceAccountName": NAME, "containers": [container], "volumes": [{ "name": "scratch", "emptyDir": {} }], "imagePullSecrets": pull_secret.map(|name| json!([{ "name": name }])) });
    // Each deployment's lock keeps two controllers apart, so there is no election.
    let deployment = json!({
    "apiVersion": "apps/v1", "kind": "Deployment", "metadata": { "name": NAME },
    "spec": { "replicas": 1, "selector": { "matchLabels": { "app": NAME } }, "template": { "metadata": { "labels": { "app": NAME } }, "spec": pod } },
    });
    let folder = tempfile::tempdir().cannot("make a folder")?;
    let file = folder.path().join("controller.yaml");
    std::fs::write(&file, format!("{}---\n{binding}\n---\n{deployment}\n", include_str!("install.yaml")))
        .cannot("write the controller's manifests")?;
    let mut request = Request {
        file: Some(folder.path().join(FILE_NAMES[0])),
        text: Some(json!({ "name": NAME, "manifests": { "all": "controller.yaml" } }).to_string()),
        ..request.clone()
    };
    (
        request.selection.name,
        request.selection.environment,
        request.selection.target,
        request.selection.place.namespace,
    ) = (None, None, Some("kube".into()), Some(namespace));
    Ok((folder, request))
}
