//! Operators' objects: when they hold data, what stays with them, and when they are ready. The tests play the operator.

use std::time::Duration;

use serde_json::{Value as Json, json};
use shipway_conformance::{App, eventually};

use super::manifests::{config_map, definition, get};
use super::{Kube, apply, kubectl, object};

/// The kind `Widget`, whose `engine` cannot change.
pub fn widgets(group: &str) -> String {
    let rule = json!([{ "rule": "self == oldSelf", "message": "it is immutable" }]);
    definition(group, json!({ "engine": { "type": "string", "maxLength": 20, "x-kubernetes-validations": rule } }))
}

pub fn widget(group: &str, engine: &str) -> String {
    format!(
        "---\napiVersion: {group}.example.com/v1\nkind: Widget\nmetadata: {{ name: w }}\nspec: {{ engine: {engine} }}\n"
    )
}

fn kind(app: &App<'_>) -> String {
    format!("widgets.{}.example.com", app.name)
}

fn uid(app: &App<'_>) -> Json {
    get(app, &format!("{} w", kind(app)))["metadata"]["uid"].clone()
}

fn patch(app: &App<'_>, more: &str, fields: Json) {
    kubectl(&format!("patch {} w -n {}{more} --type=merge -p {fields}", kind(app), app.name));
}

/// A database of an operator's, the operator, and something that has nothing to do with them.
fn database() -> App<'static> {
    let app = App::new(
        &Kube,
        "manifests: { operator: { path: operator.yaml }, other: { path: other.yaml }, db: { path: db.yaml } }",
    );
    app.write("operator.yaml", widgets(&app.name) + &config_map("operator", "a"));
    app.write("other.yaml", config_map("other", "a"));
    app.write("db.yaml", widget(&app.name, "one"));
    app.up();
    app
}

/// Through a ConfigMap, as an operator's object owns claims through a StatefulSet.
fn give_it_a_claim(app: &App<'_>) {
    let owned = |name: &str, api_version: &str, kind: &str, owner: &str, uid: Json| json!({ "name": name, "namespace": app.name, "ownerReferences": [{ "apiVersion": api_version, "kind": kind, "name": owner, "uid": uid }] });
    let metadata = owned("between", &format!("{}.example.com/v1", app.name), "Widget", "w", uid(app));
    apply(&json!({ "apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata }).to_string());
    let metadata =
        owned("rows", "v1", "ConfigMap", "between", get(app, "configmap between")["metadata"]["uid"].clone());
    let spec = json!({ "storageClassName": "none", "accessModes": ["ReadWriteOnce"], "resources": { "requests": { "storage": "1Mi" } } });
    apply(
        &json!({ "apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec }).to_string(),
    );
}

/// Neither a change, nor dropping it, nor `down` deletes it or its operator.
fn assert_is_kept(app: &App<'_>, why: &str) {
    let before = uid(app);
    app.write("db.yaml", widget(&app.name, "two"));
    for command in ["up", "up --delete-data"] {
        app.run(command).exits(2).says("That deletes its data").says(why);
    }
    app.write("db.yaml", "");
    app.up().says("= Widget w");
    app.write("db.yaml", widget(&app.name, "one"));
    app.up();
    app.ok("down").says("= Widget w kept").says("Widget w needs it").says("- ConfigMap other");
    app.run("down --delete-data=manifests.operator").exits(2).says("the data of manifests.db is kept");
    assert!(uid(app) == before && get(app, "configmap operator").is_object() && get(app, "configmap other").is_null());
    app.up();
}

#[test]
fn object_that_owns_a_claim_is_data() {
    let app = database();
    give_it_a_claim(&app);
    assert_is_kept(&app, "it owns the claim rows");
    let before = uid(&app);
    app.write("db.yaml", widget(&app.name, "two"));
    app.ok("up --delete-data=manifests.db").says("its data is deleted");
    assert_ne!(uid(&app), before);
}

#[test]
fn object_with_a_finalizer_is_data_and_goes_before_its_operator() {
    let app = database();
    patch(&app, "", json!({ "metadata": { "finalizers": ["example.com/drop-database"] } }));
    assert_is_kept(&app, "it has the finalizer example.com/drop-database");
    let mut removal = app.start("down --delete-data");
    removal.awaits("waiting until Widget w is gone");
    assert!(get(&app, "configmap operator").is_object());
    patch(&app, "", json!({ "metadata": { "finalizers": null } }));
    removal.finish().exits(0).says("Widget w deleted with its data").never_says("stays");
}

#[test]
fn object_of_a_protected_entry_is_data() {
    let app = database();
    app.edit("path: db.yaml", "path: db.yaml, protect: true");
    app.up().says("protected");
    assert_is_kept(&app, "it is protected");
    app.write("db.yaml", widget(&app.name, "two"));
    for command in ["up --delete-data=manifests.db", "down --delete-data"] {
        app.run(command).exits(2).says("is protected");
    }
    app.write("db.yaml", widget(&app.name, "one"));
    app.edit(", protect: true", "");
    app.up().says("no longer protected");
    app.ok("down").says("- Widget w");
    app.destroy();
}

#[test]
fn object_is_removed_after_its_version_has_gone() {
    let app = App::new(&Kube, "manifests: { db: { path: db.yaml } }");
    let definition = widgets(&app.name).replace(
        r#""metadata":{"#,
        &format!(r#""metadata":{{"labels":{{"shipway.dev/deployment":"{}"}},"#, app.owner()),
    );
    let mut definition: Json = definition.trim_start_matches("---").parse().unwrap();
    apply(&definition.to_string());
    kubectl(&format!("wait --for condition=Established crd/{}", kind(&app)));
    app.write("db.yaml", widget(&app.name, "one"));
    app.up();

    let mut newer = definition["spec"]["versions"][0].clone();
    (newer["name"], newer["storage"]) = ("v2".into(), false.into());
    let mut serve = |v2: bool| {
        newer["served"] = v2.into();
        let mut older = definition["spec"]["versions"][0].clone();
        older["served"] = false.into();
        definition["spec"]["versions"] = json!([older, newer]);
        apply(&definition.to_string());
        let groups = || kubectl("api-versions");
        eventually("discovery has it", || {
            !groups().contains(&format!("{}.example.com/v1", app.name))
                && groups().contains(&format!("{}.example.com/v2", app.name)) == v2
        });
    };
    serve(false);
    app.run("down").exits(1).says("serves no version of the kind Widget");
    serve(true);
    let path = format!("get --raw /apis/{}.example.com/v2/widgets", app.name);
    assert!(kubectl(&path).contains(r#""name":"w""#));
    app.ok("down");
    assert!(!kubectl(&path).contains(r#""name":"w""#));
}

#[test]
fn what_requires_a_new_object_waits_for_its_first_status() {
    let app =
        App::new(&Kube, "manifests: { db: { path: db.yaml }, app: { path: app.yaml, requires: [manifests.db] } }");
    app.write("db.yaml", widgets(&app.name) + &widget(&app.name, "one"));
    app.write("app.yaml", config_map("app", "a"));
    let ready = |status: &str| json!({ "status": { "conditions": [{ "type": "Ready", "status": status, "reason": "Starting" }] } });
    let mut run = app.start("up");
    run.awaits("waiting for its first status");
    patch(&app, " --subresource=status", ready("False"));
    run.awaits("Starting");
    std::thread::sleep(Duration::from_secs(1));
    assert!(get(&app, "configmap app").is_null());
    patch(&app, " --subresource=status", ready("True"));
    run.finish().exits(0).never_says("going on without");

    app.ok("down");
    app.up().says("no operator gave it a status within 10 s");
    app.up().never_says("no operator");
    assert!(object(&format!("configmap app -n {}", app.name)).is_object());
}
