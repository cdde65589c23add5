use std::collections::BTreeMap;

use serde_json::json;
use shipway_schema::{Problem, Secret};

use super::*;

fn read(text: &str) -> (Vec<Object>, Vec<Problem>, BTreeMap<String, Option<Secret>>) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("all.yaml"), text).unwrap();
    let stack = shipway_stackfile::parse("shipway.yaml", "name: a\nmanifests: { all: . }", &Default::default(), &[])
        .stack
        .unwrap();
    let (name, entry) = stack.entries.manifests.first_key_value().unwrap();
    let (mut sources, mut problems, mut secrets) = Default::default();
    let objects =
        Reader { folder: folder.path(), sources: &mut sources, problems: &mut problems, secrets: &mut secrets }.read(
            &"manifests.all".into(),
            name,
            entry,
            "a",
        );
    (objects, problems, secrets)
}

#[test]
fn scalars_keep_their_spelling_where_text_is_expected_and_are_typed_elsewhere() {
    let (objects, ..) = read(
        "apiVersion: v1\nkind: Pod\nmetadata: { name: a, labels: { v: 1.10 } }\nspec: { hostNetwork: no, mode: 0755, size: 1Gi, part: 0.5, port: '80', containers: [{ args: [off, 72044e0] }] }",
    );
    assert_eq!(objects[0].body["metadata"]["labels"], json!({ "v": "1.10" }));
    let spec = json!({ "hostNetwork": false, "mode": 493, "size": "1Gi", "part": 0.5, "port": "80", "containers": [{ "args": ["off", "72044e0"] }] });
    assert_eq!(objects[0].body["spec"], spec);
}

#[test]
fn lists_and_empty_documents_read_like_plain_ones() {
    let item = "{ apiVersion: v1, kind: ConfigMap, metadata: { name: a } }";
    let (objects, problems, _) =
        read(&format!("\u{feff}---\r\n# nothing\r\n---\r\n{item}\r\n---\r\nkind: List\r\nitems: [{item}]\r\n---\r\n"));
    assert_eq!(problems, []);
    assert_eq!(
        objects.iter().map(|object| object.origin.as_str()).collect::<Vec<_>>(),
        ["all.yaml, document 1", "all.yaml, document 2, item 1"]
    );
    assert_eq!(objects[0].body, objects[1].body);
}

#[test]
fn secret_data_is_set_aside_and_never_excerpted() {
    let secret =
        "apiVersion: v1\nkind: Secret\nmetadata: { name: a }\nstringData: { a: hunter2 }\ndata: { b: c3dvcmRmaXNo }\n";
    let (objects, _, secrets) = read(secret);
    assert!(!format!("{objects:?}").contains("hunter2") && !format!("{objects:?}").contains("c3dvcmRmaXNo"));
    assert_eq!(
        secrets.values().flatten().map(Secret::expose).collect::<Vec<_>>(),
        ["c3dvcmRmaXNo", "swordfish", "hunter2"]
    );

    let (_, problems, _) = read(&secret.replace("hunter2 }", "hunter2 ]"));
    assert!(
        problems[0].message.starts_with("all.yaml, document 1: invalid YAML")
            && problems[0].message.ends_with("(line 4)"),
        "{problems:?}"
    );
    assert_eq!(problems[0].span.bytes().len(), "all".len(), "it points at the entry");
}

#[test]
fn document_that_is_no_object_is_named() {
    let (_, problems, _) =
        read("apiVersion: v1\nkind: ConfigMap\nmetadata: { name: a }\n---\napiVersion: v1\nkind: ConfigMap\n");
    assert_eq!(problems[0].message, "all.yaml, document 2 has no `metadata.name`");
}
