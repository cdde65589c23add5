use std::collections::BTreeMap;

use serde_json::json;
use shipway_schema::manifest::Object;
use shipway_schema::{Problem, Secret, Sources};

use super::*;

struct Read {
    objects: Vec<Object>,
    problems: Vec<Problem>,
    secrets: BTreeMap<String, Option<Secret>>,
}

fn read(text: &str) -> Read {
    read_as("all.yaml", ".", text)
}

/// Writes `text` to `file`, and reads an entry that names `path`.
fn read_as(file: &str, path: &str, text: &str) -> Read {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join(file), text).unwrap();
    let stack_file = format!("name: a\nmanifests: {{ all: {path} }}");
    let stack = shipway_stackfile::parse("shipway.yaml", &stack_file, &Default::default(), &[]).stack.unwrap();
    let (name, entry) = stack.entries.manifests.first_key_value().unwrap();

    let mut sources = Sources::default();
    let mut problems = Vec::new();
    let mut secrets = BTreeMap::new();
    let mut reader =
        Reader { folder: folder.path(), sources: &mut sources, problems: &mut problems, secrets: &mut secrets };
    let objects = reader.read(&"manifests.all".into(), name, entry, "a");
    Read { objects, problems, secrets }
}

#[test]
fn scalars_keep_their_spelling_where_text_is_expected_and_are_typed_elsewhere() {
    let Read { objects, .. } = read(
        "apiVersion: v1\nkind: Pod\nmetadata: { name: a, labels: { v: 1.10 } }\nspec: { hostNetwork: no, mode: 0755, size: 1Gi, part: 0.5, port: '80', containers: [{ args: [off, 72044e0] }] }",
    );
    assert_eq!(objects[0].body["metadata"]["labels"], json!({ "v": "1.10" }));
    let spec = json!({ "hostNetwork": false, "mode": 493, "size": "1Gi", "part": 0.5, "port": "80", "containers": [{ "args": ["off", "72044e0"] }] });
    assert_eq!(objects[0].body["spec"], spec);
}

#[test]
fn lists_and_empty_documents_read_like_plain_ones() {
    let item = "{ apiVersion: v1, kind: ConfigMap, metadata: { name: a } }";
    let Read { objects, problems, .. } =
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
    let Read { objects, secrets, .. } = read(secret);
    assert!(!format!("{objects:?}").contains("hunter2") && !format!("{objects:?}").contains("c3dvcmRmaXNo"));
    assert_eq!(
        secrets.values().flatten().map(Secret::expose).collect::<Vec<_>>(),
        ["c3dvcmRmaXNo", "swordfish", "hunter2"]
    );

    let Read { problems, .. } = read(&secret.replace("hunter2 }", "hunter2 ]"));
    assert!(
        problems[0].message.starts_with("all.yaml, document 1: invalid YAML")
            && problems[0].message.ends_with("(line 4)"),
        "{problems:?}"
    );
    assert_eq!(problems[0].span.bytes().len(), "all".len(), "it points at the entry");
}

#[test]
fn document_that_is_no_object_is_named() {
    let Read { problems, .. } =
        read("apiVersion: v1\nkind: ConfigMap\nmetadata: { name: a }\n---\napiVersion: v1\nkind: ConfigMap\n");
    assert_eq!(problems[0].message, "all.yaml, document 2 has no `metadata.name`");
}

#[test]
fn syntax_error_names_its_file_even_if_the_message_starts_like_that_name() {
    let Read { problems, .. } = read_as("invalid", "invalid", "kind: [");
    assert!(problems[0].message.starts_with("invalid, document 1: invalid YAML"), "{problems:?}");
}
