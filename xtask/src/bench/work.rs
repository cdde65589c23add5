//! What is deployed. Shipway and its peers get the same containers, checks and objects.

use serde_json::{Value as Json, json};

use super::measure::NAME;

pub const IMAGE: &str = "localhost:5555/library/busybox:1.37";
const SERVE: [&str; 3] = ["sh", "-c", "trap exit TERM; httpd -f -p 8080 -h /etc & wait"];
const LAYER: usize = 4;

/// A stack and a Compose file of `count` services in layers, each after the layer before. The last has `value`.
pub fn services(count: usize, value: &str) -> (Json, Json) {
    let mut stack = json!({ "name": NAME });
    let mut compose = json!({ "name": NAME });
    for at in 0..count {
        let first = at / LAYER * LAYER;
        let earlier = (first.saturating_sub(LAYER)..first).map(|other| format!("s{other}"));
        let name = format!("s{at}");
        let variables = json!({ "VALUE": if at + 1 == count { value } else { "" } });
        stack["services"][&name] = json!({
        "image": IMAGE, "command": SERVE, "env": variables, "ports": { "http": 8080 }, "ready": { "http": "/hostname" },
        "requires": earlier.clone().map(|other| format!("services.{other}")).collect::<Json>(),
        });
        compose["services"][&name] = json!({
        "image": IMAGE, "command": SERVE, "environment": variables,
        "healthcheck": { "test": ["CMD", "wget", "-qO-", "127.0.0.1:8080/hostname"], "interval": "1s", "retries": 60 },
        "depends_on": earlier.map(|other| (other, json!({ "condition": "service_healthy" }))).collect::<Json>(),
        });
    }
    (stack, compose)
}

fn documents(objects: impl Iterator<Item = Json>) -> String {
    objects.map(|object| format!("---\n{object}\n")).collect()
}

pub fn config_maps(count: usize) -> String {
    documents((0..count).map(|at| json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": { "name": format!("c{at}") }, "data": { "key": format!("value {at}") } })))
}

pub fn deployments(count: usize) -> String {
    documents((0..count).flat_map(|at| {
let metadata = json!({ "name": format!("d{at}") });
let labels = json!({ "app": format!("d{at}") });
let probe = json!({ "httpGet": { "port": 8080, "path": "/hostname" }, "periodSeconds": 1 });
let pod = json!({ "containers": [{ "name": "web", "image": IMAGE, "command": SERVE, "readinessProbe": probe }] });
let spec = json!({ "selector": { "matchLabels": labels }, "template": { "metadata": { "labels": labels }, "spec": pod } });
[
json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec }),
json!({ "apiVersion": "v1", "kind": "Service", "metadata": metadata, "spec": { "selector": labels, "ports": [{ "port": 8080 }] } }),
]
}))
}

/// A stack of `count` ops that cost the target nothing. Each reads an output of those that `needs` gives.
pub fn graph(count: usize, needs: fn(usize) -> Vec<usize>) -> Json {
    let resource = |at| {
        let read: String = needs(at).iter().map(|other| format!("${{resources.r{other}.own}}")).collect();
        (
            format!("r{at}"),
            json!({ "class": "node", "provider": "external", "with": { "own": format!("v{at}"), "read": read } }),
        )
    };
    json!({ "name": NAME, "classes": { "node": { "outputs": { "own": "string", "read": "string" } } }, "resources": (0..count).map(resource).collect::<Json>() })
}
