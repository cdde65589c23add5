//! Applying plain manifests, charts and overlays.

use serde_json::{Value as Json, json};
use shipway_conformance::{App, Site};

use super::{Kube, apply, kubectl, object};

pub fn config_map(name: &str, value: &str) -> String {
    format!("---\napiVersion: v1\nkind: ConfigMap\nmetadata: {{ name: {name} }}\ndata: {{ key: {value} }}\n")
}

pub fn job(name: &str, script: &str) -> String {
    let container =
        format!("{{ name: a, image: 'localhost:5555/library/busybox:1.37', command: [sh, -c, '{script}'] }}");
    format!(
        "---\napiVersion: batch/v1\nkind: Job\nmetadata: {{ name: {name} }}\nspec: {{ backoffLimit: 0, template: {{ spec: {{ restartPolicy: Never, containers: [{container}] }} }} }}\n"
    )
}

/// Defines the kind `Widget` in the group `GROUP.example.com`.
pub fn definition(group: &str, properties: Json) -> String {
    let open = json!({ "type": "object", "x-kubernetes-preserve-unknown-fields": true });
    let schema = json!({ "type": "object", "properties": { "spec": { "type": "object", "properties": properties }, "status": open } });
    let version = json!({ "name": "v1", "served": true, "storage": true, "subresources": { "status": {} }, "schema": { "openAPIV3Schema": schema } });
    let spec = json!({ "group": format!("{group}.example.com"), "scope": "Namespaced", "names": { "kind": "Widget", "plural": "widgets" }, "versions": [version] });
    let metadata = json!({ "name": format!("widgets.{group}.example.com") });
    format!(
        "---\n{}\n",
        json!({ "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": metadata, "spec": spec })
    )
}

pub fn with_manifests(text: &str) -> App<'static> {
    let app = App::new(&Kube, "manifests: { all: { path: k8s } }");
    app.write("k8s/all.yaml", text);
    app
}

pub fn get(app: &App<'_>, what: &str) -> Json {
    object(&format!("{what} -n {}", app.name))
}

#[test]
fn folder_deploys_with_no_stack_file_and_plans_by_field() {
    let secret =
        |value| format!("---\napiVersion: v1\nkind: Secret\nmetadata: {{ name: s }}\nstringData: {{ {value} }}\n");
    let app =
        with_manifests(&(config_map("a", "no") + &config_map("b", "1.10") + &secret("one: hunter2, two: swordfish")));
    std::fs::remove_file(app.path().join("shipway.yaml")).unwrap();
    let flags = format!("-f k8s --name {}", app.name);
    app.run("up -f k8s").exits(2).says("--name");
    app.ok(&format!("up {flags}")).says("+ ConfigMap a");
    assert_eq!([&get(&app, "configmap a")["data"]["key"], &get(&app, "configmap b")["data"]["key"]], ["no", "1.10"]);

    app.write("k8s/all.yaml", config_map("a", "yes") + &secret("one: changed-it"));
    let plan = app
        .ok(&format!("plan {flags}"))
        .says("data.key \"no\" → \"yes\"")
        .says("- ConfigMap b")
        .says("data.one (secret) changed")
        .says("data.two (secret) removed");
    let all = plan.text()
        + &app.ok(&format!("plan --json {flags}")).text()
        + &app.ok(&format!("up -vv {flags}")).text()
        + &Kube.public_text(&app.owner());
    assert!(["hunter2", "changed-it", "aHVudGVyMg", "Y2hhbmdlZC1pdA"].iter().all(|secret| !all.contains(secret)));
    assert_eq!(get(&app, "secret s")["data"], json!({ "one": "Y2hhbmdlZC1pdA==" }));

    kubectl(&format!(
        "patch configmap a -n {} -p {}",
        app.name,
        json!({ "data": { "key": "edited", "theirs": "kept" } })
    ));
    app.ok(&format!("up {flags}")).says("\"edited\" → \"yes\"");
    assert_eq!(get(&app, "configmap a")["data"], json!({ "key": "yes", "theirs": "kept" }));
    app.ok(&format!("plan --exit-code {flags}"));
    app.ok(&format!("down {flags}"));
    assert_eq!(app.inventory(), Default::default());
}

#[test]
fn definition_and_its_objects_apply_in_one_run_upgrades_included() {
    let app = with_manifests("");
    let widget = |spec: &str| {
        format!(
            "---\napiVersion: {0}.example.com/v1\nkind: Widget\nmetadata: {{ name: w, namespace: {0}-apps }}\nspec: {spec}\n",
            app.name
        )
    };
    let namespace = format!("---\napiVersion: v1\nkind: Namespace\nmetadata: {{ name: {}-apps }}\n", app.name);
    let size = json!({ "type": "integer", "description": "large ".repeat(140_000) });
    app.write("k8s/all.yaml", widget("{ size: 1 }") + &definition(&app.name, json!({ "size": size })) + &namespace);
    app.up();
    app.write(
        "k8s/all.yaml",
        widget("{ size: 1, colour: red }")
            + &definition(&app.name, json!({ "size": size, "colour": { "type": "string" } }))
            + &namespace,
    );
    app.up();
    assert_eq!(object(&format!("widgets.{0}.example.com w -n {0}-apps", app.name))["spec"]["colour"], "red");

    app.write("k8s/all.yaml", "");
    app.up().says("= CustomResourceDefinition").says("= Namespace").says("- Widget").says("manifests all: skipped");
    app.ok("status").says("kept");
    app.destroy();
    assert!(object(&format!("crd widgets.{}.example.com", app.name)).is_null());
}

#[test]
fn only_an_immutable_field_replaces() {
    let claim = |class| {
        format!(
            "---\napiVersion: v1\nkind: PersistentVolumeClaim\nmetadata: {{ name: c }}\nspec: {{ storageClassName: {class}, accessModes: [ReadWriteOnce], resources: {{ requests: {{ storage: 1Mi }} }} }}\n"
        )
    };
    let app = with_manifests(&(job("j", "echo one") + &claim("first")));
    app.up();
    let uids = || ["job j", "pvc c"].map(|what| get(&app, what)["metadata"]["uid"].clone());
    let before = uids();

    app.write("k8s/all.yaml", job("j", "echo two").replace("Never", "Sometimes") + &claim("first"));
    app.run("up").exits(2).says("k8s/all.yaml, document 1").says("restartPolicy");
    app.write("k8s/all.yaml", job("j", "echo two") + &claim("second"));
    app.run("up").exits(2).says("That deletes its data").says("--delete-data=manifests.all");
    // The bare flag is for what is no longer declared.
    app.run("up --delete-data").exits(2).says("--delete-data=manifests.all");
    app.edit("path: k8s", "path: k8s, force: false");
    app.run("up --delete-data").exits(2).says("force: false");
    assert_eq!(uids(), before);

    app.edit(", force: false", "");
    app.ok("up --delete-data=manifests.all").says("Job j replace: spec.template cannot change");
    assert!(uids().iter().zip(&before).all(|(now, before)| now != before));
    app.write("k8s/all.yaml", job("j", "echo it broke; exit 5"));
    app.run("up").exits(1).says("exited with code 5").says("│ it broke");
}

#[test]
fn collision_is_refused_with_the_full_list_and_adopted_with_its_uid() {
    let app = with_manifests("");
    let namespace = format!("---\napiVersion: v1\nkind: Namespace\nmetadata: {{ name: {} }}\n", app.name);
    app.write("k8s/all.yaml", namespace.clone() + &config_map("a", "ours") + &config_map("b", "ours"));
    apply(&namespace);
    for name in ["a", "b"] {
        kubectl(&format!("create configmap {name} --from-literal=key=ours -n {}", app.name));
    }
    let before = get(&app, "configmap a");
    app.run("up").exits(2).says("ConfigMap a exists").says("ConfigMap b exists").says("the Namespace").says("--adopt");
    assert_eq!((get(&app, "configmap a"), app.inventory()), (before.clone(), Default::default()));
    app.ok("up --adopt").says("adopted");
    app.ok("plan --exit-code");
    assert_eq!(get(&app, "configmap a")["metadata"]["uid"], before["metadata"]["uid"]);
    // Its first manager no longer holds a field that the file drops.
    app.write("k8s/all.yaml", namespace + &config_map("a", "ours").replace("key:", "other:"));
    app.up();
    assert_eq!(get(&app, "configmap a")["data"], json!({ "other": "ours" }));
    app.ok("down --delete-data");
    assert!(object(&format!("namespace {}", app.name))["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn object_moves_between_entries_and_what_is_not_pruned_keeps_its_namespace() {
    let app = App::new(&Kube, "manifests: { one: { path: one.yaml }, two: { path: two.yaml, prune: false } }");
    app.write("one.yaml", config_map("a", "a"));
    app.write("two.yaml", "");
    app.up();
    let uid = get(&app, "configmap a")["metadata"]["uid"].clone();
    app.write("two.yaml", config_map("a", "a"));
    app.run("up").exits(2).says("in both one.yaml, document 1 and two.yaml, document 1");
    app.write("one.yaml", "");
    app.up().says("moved to manifests.two").never_says("- ConfigMap");
    app.ok("down --delete-data").says("left in place");
    assert_eq!(get(&app, "configmap a")["metadata"]["uid"], uid);
    assert!(object(&format!("namespace {}", app.name))["metadata"]["deletionTimestamp"].is_null());
}

#[test]
fn bad_manifest_is_named_and_nothing_is_deleted() {
    let app = with_manifests(&config_map("a", "a"));
    app.up();
    let cases = [
        ("kind: [", 2),
        ("apiVersion: v1\nkind: Gadget\nmetadata: { name: g }", 2),
        ("apiVersion: v1\nkind: ConfigMap\nmetadata: { name: b }\ndatta: {}", 2),
    ];
    for (document, code) in cases {
        app.write("k8s/all.yaml", config_map("c", "c") + "---\n" + document);
        app.run("up").exits(code).says("k8s/all.yaml, document 2");
        assert!(get(&app, "configmap a").is_object());
    }
}

#[test]
fn state_of_five_mebibytes_that_do_not_compress_deploys_updates_and_rolls_back() {
    let app = with_manifests("");
    let mut dice = 1_u64;
    let mut noise = || -> String {
        let bytes = (0..500_000).map(|_| {
            dice = dice.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (dice >> 56) as u8
        });
        format!("'{}'", data_encoding::BASE64.encode(&bytes.collect::<Vec<_>>()))
    };
    (0..8).for_each(|at| drop(app.write(&format!("k8s/{at}.yaml"), config_map(&format!("big-{at}"), &noise()))));
    app.up();
    let changed = noise();
    app.write("k8s/3.yaml", config_map("big-3", &changed));
    app.up().says("1 to change, 7 unchanged");
    assert_eq!(get(&app, "configmap big-3")["data"]["key"], changed.trim_matches('\''));
    app.ok("rollback").says("1 to change, 7 unchanged");
    assert_ne!(get(&app, "configmap big-3")["data"]["key"], changed.trim_matches('\''));
}

#[test]
fn references_are_substituted_only_where_asked() {
    let stack = "parameters: { word: 'a: b' }\nsecrets: { made: { generate: {} } }\nmanifests: { plain: { path: plain.yaml }, filled: { path: filled.yaml, substitute: true } }";
    let app = App::new(&Kube, stack);
    app.write("plain.yaml", config_map("plain", "'${parameters.word}'"));
    let secret =
        "---\napiVersion: v1\nkind: Secret\nmetadata: { name: s }\nstringData: { url: 'pw=${secrets.made}' }\n";
    app.write("filled.yaml", config_map("filled", "'${parameters.word} ${their.own} $HOME'") + secret);
    app.up();
    assert_eq!(
        ["plain", "filled"].map(|name| get(&app, &format!("configmap {name}"))["data"]["key"].clone()),
        ["${parameters.word}", "a: b ${their.own} $HOME"]
    );
    assert_eq!(
        get(&app, "secret s")["data"]["url"],
        data_encoding::BASE64.encode(format!("pw={}", app.output("secrets.made")).as_bytes())
    );
    app.write("filled.yaml", config_map("filled", "'${secrets.made}'"));
    app.run("up").exits(2).says("a secret cannot go into");
}

#[test]
fn chart_and_overlay_are_rendered_by_the_real_tools() {
    let app = App::new(
        &Kube,
        "manifests:\n  chart: { helm: { chart: ./chart, values: { word: set } } }\n  overlay: { kustomize: overlay }",
    );
    app.write("overlay/kustomization.yaml", "namePrefix: over-\nresources: [a.yaml]\n");
    app.write("overlay/a.yaml", config_map("a", "a"));
    app.write("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n");
    app.write("chart/templates/map.yaml", config_map("main", "{{ .Values.word }}-{{ .Release.Name }}"));
    let hook = |name: &str, events: &str| {
        job(name, "sleep 1").replace(" }\nspec", &format!(", annotations: {{ helm.sh/hook: '{events}' }} }}\nspec"))
    };
    app.write(
        "chart/templates/hooks.yaml",
        hook("before", "pre-install,pre-upgrade") + &hook("cleanup", "post-delete") + &hook("probe", "test"),
    );
    app.run("up").exits(2).says("hook \"cleanup\" is for post-delete");
    app.edit("values:", "skipHooks: [cleanup], values:");
    app.up();
    assert_eq!(
        [&get(&app, "configmap main")["data"]["key"], &get(&app, "configmap over-a")["data"]["key"]],
        ["set-chart", "a"]
    );
    assert!(
        get(&app, "job before")["status"]["conditions"][0]["lastTransitionTime"].as_str()
            <= get(&app, "configmap main")["metadata"]["creationTimestamp"].as_str()
    );
    assert!(get(&app, "job probe").is_null() && get(&app, "job cleanup").is_null());

    app.write("chart/templates/map.yaml", config_map("main", "x{{ randAlphaNum 20 }}"));
    app.run("up").exits(2).says("app/templates/map.yaml is different each time");
}

#[test]
fn reference_that_a_chart_or_an_overlay_encodes_is_refused() {
    let stack = |source: &str| {
        format!("secrets: {{ admin: {{ generate: {{}} }} }}\nmanifests: {{ all: {{ {source}, substitute: true }} }}")
    };
    let app = App::new(&Kube, &stack("helm: { chart: ./chart, values: { password: '${secrets.admin}' } }"));
    app.write("chart/Chart.yaml", "apiVersion: v2\nname: app\nversion: 1.0.0\n");
    let template = |field: &str, filter: &str| {
        let metadata = "{ name: s, annotations: { checksum: '{{ sha256sum .Values.password }}' } }";
        let data = format!("{field}:\n  password: {{{{ .Values.password | {filter} }}}}");
        app.write(
            "chart/templates/secret.yaml",
            format!("apiVersion: v1\nkind: Secret\nmetadata: {metadata}\n{data}\n"),
        );
    };
    template("data", "b64enc");
    app.run("up").exits(2).says("has ${secrets.admin} in base64");
    for filter in ["urlquery | quote", "trunc 8", "sha256sum"] {
        template("stringData", filter);
        app.run("up").exits(2).says("app/templates/secret.yaml encodes or changes a value that is a reference");
    }
    app.write("values.yaml", "password: ${secrets.admin}\n");
    app.stack(&stack("helm: { chart: ./chart, valuesFiles: [values.yaml] }"));
    app.run("up").exits(2).says("encodes or changes");
    template("stringData", "quote");
    app.up();
    assert_eq!(
        get(&app, "secret s")["data"]["password"],
        data_encoding::BASE64.encode(app.output("secrets.admin").as_bytes())
    );

    app.write(
        "overlay/kustomization.yaml",
        "secretGenerator: [{ name: s, literals: ['password=${secrets.admin}'] }]\n",
    );
    app.stack(&stack("kustomize: overlay"));
    app.run("up").exits(2).says("has ${secrets.admin} in base64");
}

#[test]
fn webhook_comes_after_what_it_would_block() {
    let app = with_manifests("");
    let hook = json!({
        "name": "never.example.com", "sideEffects": "None", "admissionReviewVersions": ["v1"], "timeoutSeconds": 1,
        "clientConfig": { "service": { "name": "absent", "namespace": app.name } },
        "objectSelector": { "matchLabels": { "shipway.dev/stack": app.name } },
        "rules": [{ "apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"] }],
    });
    let webhook = json!({ "apiVersion": "admissionregistration.k8s.io/v1", "kind": "ValidatingWebhookConfiguration", "metadata": { "name": app.name }, "webhooks": [hook] });
    app.write(
        "k8s/all.yaml",
        (0..60).fold(format!("{webhook}\n"), |all, at| all + &config_map(&format!("z{at}"), "a")),
    );
    app.up().never_says("failed calling webhook");
    app.destroy();
}

fn workload(kind: &str, image: &str, script: &str) -> String {
    let container = json!({ "name": "a", "image": format!("localhost:5555/library/busybox:{image}"), "command": ["sh", "-c", script] });
    let template = json!({ "metadata": { "labels": { "app": "w" } }, "spec": { "terminationGracePeriodSeconds": 0, "containers": [container] } });
    json!({ "apiVersion": "apps/v1", "kind": kind, "metadata": { "name": "w" }, "spec": { "selector": { "matchLabels": { "app": "w" } }, "template": template } }).to_string()
}

#[test]
fn workload_fails_with_its_cause_and_the_next_up_mends_it() {
    for kind in ["Deployment", "StatefulSet", "DaemonSet"] {
        let app = with_manifests(&workload(kind, "absent", "true"));
        app.run("up").exits(1).says("not found").never_says("within");
        app.ok("status").says("w pending");
        app.write("k8s/all.yaml", workload(kind, "1.37", "echo serving; sleep 1000"));
        app.up();
        app.ok("logs w").says("serving");
        assert_eq!(app.shell("w", "echo inside"), "inside");
    }
    let app = with_manifests(&workload("Deployment", "1.37", "echo late; exit 3"));
    app.run("up").exits(1).says("exited with code 3").says("│ late");
}

#[test]
fn dependant_reaches_a_new_workload_at_its_first_try() {
    let app = App::new(
        &Kube,
        r#"
manifests: { all: { path: k8s } }
jobs: { client: { <<: *box, requires: [manifests.all], env: { ROUND: v0 }, command: [wget, -qO-, "w:8080"] } }
"#,
    );
    let server = |name: &str, answer: &str| {
        let script = format!("echo {answer} >/tmp/index.html; httpd -f -p 8080 -h /tmp");
        let mut server: Json =
            workload("Deployment", "1.37", &script).replace(r#""w""#, &format!("{name:?}")).parse().unwrap();
        server["spec"]["template"]["spec"]["containers"][0]["readinessProbe"] =
            json!({ "tcpSocket": { "port": 8080 }, "periodSeconds": 1 });
        server
    };
    // New pods, then changed pods, then only another selector.
    for (round, (blue, chosen, answer)) in
        [("one", "blue", "one"), ("two", "blue", "two"), ("two", "green", "three")].into_iter().enumerate()
    {
        let spec = json!({ "selector": { "app": chosen }, "ports": [{ "port": 8080 }] });
        let service = json!({ "apiVersion": "v1", "kind": "Service", "metadata": { "name": "w" }, "spec": spec });
        app.write(
            "k8s/all.yaml",
            format!("{service}\n---\n{}\n---\n{}", server("blue", blue), server("green", "three")),
        );
        app.edit(&format!("ROUND: v{round}"), &format!("ROUND: v{}", round + 1));
        app.up().says(&format!("client │ {answer}"));
    }
}

#[test]
fn failed_job_that_was_cleaned_up_is_not_taken_for_done() {
    let app = with_manifests(&job("j", "exit 5").replace("backoffLimit", "ttlSecondsAfterFinished: 2, backoffLimit"));
    app.run("up").exits(1);
    shipway_conformance::eventually("it is cleaned up", || get(&app, "job j").is_null());
    app.run("up").exits(1).says("exited with code 5");
}
