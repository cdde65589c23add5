//! Contexts, rights, two clusters, and how many requests a run makes. These need the testbed's own cluster.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

use serde_json::{Value as Json, json};
use shipway_conformance::{App, eventually};

use super::manifests::{config_map, definition, job, with_manifests};
use super::{Kube, apply, kubeconfig, kubectl, object};

/// Puts a file with a user and a current context of its own before the testbed's kubeconfig.
fn log_in(app: &mut App<'_>, user: Json) {
    let config = json!({
        "current-context": "other", "users": [{ "name": "other", "user": user }],
        "contexts": [{ "name": "other", "context": { "cluster": "testbed", "user": "other" } }],
    });
    let first = app.write("kubeconfig", config.to_string());
    app.set("KUBECONFIG", &format!("{}:{}", first.display(), kubeconfig().display()));
}

#[test]
fn rights_in_one_namespace_are_enough_and_a_denial_names_verb_and_resource() {
    let mut app = crate::examples::example(&Kube, "shop");
    let name = app.name.clone();
    kubectl(&format!("create namespace {name}"));
    kubectl(&format!("create serviceaccount deployer -n {name}"));
    kubectl(&format!("create rolebinding deployer --clusterrole=edit --serviceaccount={name}:deployer -n {name}"));
    // Through an exec plugin, as clouds' kubeconfigs do.
    let status = json!({ "token": kubectl(&format!("create token deployer -n {name}")).trim() });
    let credential =
        json!({ "apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": status });
    let calls = app.write("calls", "");
    let arguments = json!(["-c", r#"echo called >> "$0"; echo "$1""#, calls, credential.to_string()]);
    log_in(
        &mut app,
        json!({ "exec": { "apiVersion": "client.authentication.k8s.io/v1", "command": "sh", "args": arguments, "interactiveMode": "Never" } }),
    );
    app.ok("up").says("cluster other");
    assert_eq!(std::fs::read_to_string(calls).unwrap(), "called\n");
    app.ok("plan --exit-code");
    assert_eq!(app.shell("web", "psql -tAc 'SELECT count(*) FROM orders'"), "0");

    app.write("role.yaml", "apiVersion: rbac.authorization.k8s.io/v1\nkind: ClusterRole\nmetadata: { name: wanted }\n");
    app.edit("outputs:", "manifests: { role: { path: role.yaml } }\noutputs:");
    app.run("up").exits(1).says("cannot list resource \"clusterroles\"");
    app.destroy();
}

/// Answers a client's request for a tunnel, in the protocol of `scheme`.
fn agree_to_tunnel(scheme: &str, client: &mut TcpStream) -> std::io::Result<()> {
    if scheme == "http" {
        BufReader::new(&*client).lines().map_while(Result::ok).take_while(|line| !line.is_empty()).for_each(drop);
        return client.write_all(b"HTTP/1.1 200 OK\r\n\r\n");
    }
    // A greeting with one method, then a request with an IPv4 address.
    client.read_exact(&mut [0; 3])?;
    client.write_all(&[5, 0])?;
    client.read_exact(&mut [0; 10])?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])
}

#[test]
fn a_cluster_is_reached_through_an_http_or_a_socks_proxy() {
    for scheme in ["http", "socks5"] {
        let mut config: Json = serde_json::from_str(&kubectl("config view --raw --minify -o json")).unwrap();
        let cluster = &mut config["clusters"][0]["cluster"];
        let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
        let server = cluster["server"].as_str().unwrap().trim_start_matches("https://").to_owned();
        // Nothing listens there, so only the proxy leads to the cluster.
        cluster["server"] = "https://127.0.0.1:1".into();
        cluster["tls-server-name"] = server.rsplit_once(':').unwrap().0.into();
        cluster["proxy-url"] = format!("{scheme}://{}", proxy.local_addr().unwrap()).into();
        std::thread::spawn(move || {
            for mut client in proxy.incoming().flatten() {
                // A run may end while one of its connections is still being made.
                if agree_to_tunnel(scheme, &mut client).is_err() {
                    continue;
                }
                let server = TcpStream::connect(&server).unwrap();
                let back = (server.try_clone().unwrap(), client.try_clone().unwrap());
                for (mut from, mut to) in [(client, server), back] {
                    std::thread::spawn(move || std::io::copy(&mut from, &mut to).and(to.shutdown(Shutdown::Write)));
                }
            }
        });
        let mut app = with_manifests(&config_map("a", "proxied"));
        let file = app.write("kubeconfig", config.to_string());
        app.set("KUBECONFIG", &file.to_string_lossy());
        ["NO_PROXY", "no_proxy"].iter().for_each(|name| app.set(name, ""));
        app.up();
        assert!(object(&format!("configmap a -n {}", app.name)).is_object(), "{scheme}");
    }
}

#[test]
fn unchanged_up_makes_no_request_per_object() {
    let mut app = with_manifests("");
    let folder = kubeconfig().with_file_name("");
    let tokens = std::fs::read_to_string(folder.join("tokens.csv")).unwrap();
    log_in(&mut app, json!({ "token": tokens.lines().last().unwrap().split(',').next().unwrap() }));
    let audited = || {
        std::fs::read_to_string(folder.join("testbed.audit"))
            .unwrap_or_default()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect::<Vec<Json>>()
    };
    let requests = [1, 3].map(|size| {
        app.write("k8s/all.yaml", (0..size * 20).map(|at| config_map(&format!("c{at}"), "a")).collect::<String>());
        let services: String = (0..size).map(|at| format!("  s{at}: *web\n")).collect();
        app.stack(&format!("manifests: {{ all: {{ path: k8s }} }}\nservices:\n{services}"));
        app.up();
        let before = app.inventory();
        let start = audited().len();
        app.ok("up").says("No changes");
        assert_eq!(app.inventory(), before);
        let made: Vec<_> =
            audited().split_off(start).into_iter().filter(|request| request["verb"] != "watch").collect();
        assert!(made.iter().all(|request| request["verb"] == "list" || request["verb"] == "get"), "{made:?}");
        made.len()
    });
    assert!(requests[0] > 0 && requests[0] == requests[1], "{requests:?}");
}

#[test]
fn each_layer_lands_in_its_own_cluster_and_infra_is_awaited_first() {
    let stack = "manifests:\n  cloud: { path: infra.yaml, layer: infra }\n  app: { path: app.yaml }\nenvironments: { local: { infraContext: infra, infraNamespace: NAME-cloud } }";
    let app = App::new(&Kube, "");
    let name = &app.name;
    app.stack(&stack.replace("NAME", name));
    let widget = format!("widgets.{name}.example.com w --context infra -n {name}-cloud");
    let report = |status| {
        let patch =
            json!({ "status": { "conditions": [{ "type": "Ready", "status": status, "reason": "Provisioning" }] } });
        kubectl(&format!("patch {widget} --subresource=status --type=merge -p {patch}"));
    };
    let infra = |size| {
        definition(name, json!({ "size": { "type": "integer" } }))
            + &format!(
                "---\napiVersion: {name}.example.com/v1\nkind: Widget\nmetadata: {{ name: w }}\nspec: {{ size: {size} }}\n"
            )
    };
    app.write("infra.yaml", infra(1));
    app.write("app.yaml", config_map("a", "a"));
    app.run("up --infra-context nowhere").exits(2).says("no context \"nowhere\"");
    assert_eq!(app.inventory(), Default::default());
    app.up();
    assert!(
        object(&format!("configmap a -n {name}")).is_object()
            && object(&format!("configmap a -n {name} --context infra")).is_null()
    );
    assert!(object(&widget).is_object() && object(&format!("crd widgets.{name}.example.com")).is_null());

    // Both are applied, but the job's failure is not looked at until the widget is ready.
    report("False");
    app.write("infra.yaml", infra(2));
    app.write("app.yaml", job("j", "exit 5"));
    let mut run = app.start("up");
    eventually("the job has failed", || object(&format!("job j -n {name}"))["status"]["failed"] == 1);
    run.awaits("Widget w: Provisioning");
    assert_eq!(object(&widget)["spec"]["size"], 2);
    run.so_far().never_says("✗ Job j");
    report("True");
    run.finish().exits(1).says("✓ Widget w").says("exited with code 5");

    app.ok("up --layers infra").says("No changes");
    app.run("down --delete-data --infra-context testbed").exits(1).says("the infra layer is in another cluster");
    app.destroy();
    assert!(object(&format!("crd widgets.{name}.example.com --context infra")).is_null());
}

#[test]
fn broken_aggregated_api_stops_no_deploy_that_does_not_use_it() {
    let mut app =
        with_manifests(&(config_map("a", "a") + "---\napiVersion: v1\nkind: ServiceAccount\nmetadata: { name: a }\n"));
    // In the second cluster, where it cannot keep other tests' namespaces from being deleted.
    app.set("SHIPWAY_CONTEXT", "infra");
    let spec = json!({ "group": format!("{}.example.org", app.name), "version": "v1", "groupPriorityMinimum": 1, "versionPriority": 1, "insecureSkipTLSVerify": true, "service": { "name": "absent", "namespace": "default" } });
    let name = format!("v1.{}.example.org", app.name);
    let file = app.write("broken.json", json!({ "apiVersion": "apiregistration.k8s.io/v1", "kind": "APIService", "metadata": { "name": name }, "spec": spec }).to_string());
    kubectl(&format!("create --context infra -f {}", file.display()));
    app.up();
    app.ok("down");
    kubectl(&format!("delete apiservice {name} --context infra"));
}

#[test]
fn environment_on_a_cluster_names_its_context() {
    let app = App::new(&Kube, "environments: { local: { target: kube } }");
    app.run("up").exits(2).says("needs `context`");
    app.edit("target: kube", "target: kube, context: absent");
    app.run("up").exits(2).says("no context \"absent\"").says("testbed");
    apply(&format!("apiVersion: v1\nkind: Namespace\nmetadata: {{ name: {} }}", app.name));
    app.ok("up --context testbed").says("cluster testbed");
}

#[test]
fn plan_saved_for_one_cluster_is_refused_by_another_of_the_same_name() {
    let mut app = with_manifests(&config_map("a", "a"));
    app.ok("plan --out saved.plan");
    let config = json!({ "contexts": [{ "name": "testbed", "context": { "cluster": "infra", "user": "admin" } }] });
    let first = app.write("kubeconfig", config.to_string());
    app.set("KUBECONFIG", &format!("{}:{}", first.display(), kubeconfig().display()));
    app.run("apply saved.plan")
        .exits(2)
        .says("made for another engine, cluster or namespace than this cluster testbed");
    assert!(object(&format!("namespace {} --context infra", app.name)).is_null());
}
