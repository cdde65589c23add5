use std::collections::BTreeSet;
use std::path::Path;

use serde_json::json;
use shipway_schema::{Json, Name, Problem, RequiredSetting, Sources, Span, TargetProfile};
use shipway_yaml::{Node, Value};

use super::*;
use crate::built_in::BUILT_IN;
use crate::limits::LIMITS;
use crate::shape::Shape;

const EVERY_KEY: &str = include_str!("every_key.yaml");

fn targets() -> [TargetProfile; 2] {
    let mut cluster = TargetProfile::plain("kube");
    cluster.capabilities.noun = Some("a cluster");
    cluster.capabilities.required_settings = &[RequiredSetting { key: "context", hint: "add one" }];
    [TargetProfile::plain("docker"), cluster]
}

#[test]
fn the_built_in_providers_have_no_mistakes() {
    for (name, text) in BUILT_IN {
        let selection = Selection { name: Name::closest("any"), ..Selection::default() };
        assert_eq!(parse(name, text, &selection, &targets()).problems, []);
    }
}

fn read(text: &str, selection: &Selection) -> Loaded {
    parse("shipway.yaml", text, selection, &targets())
}

fn in_environment(name: &str) -> Selection {
    Selection { environment: Some(name.into()), ..Selection::default() }
}

fn resolved(text: &str, selection: &Selection) -> Json {
    let loaded = read(text, selection);
    assert_eq!(loaded.problems, []);
    json!(loaded.stack.unwrap())
}

/// Each problem as the text that it points at, and its message.
fn problems(text: &str) -> Vec<String> {
    let mut loaded = read(text, &Selection::default());
    loaded.problems.sort();
    loaded.problems.dedup();
    let describe = |problem: &Problem| {
        assert!(problem.hint.is_some() || problem.label.is_some(), "{problem:?} has no hint");
        let place = problem.place(&loaded.sources).map_or("", |(source, bytes)| &source.text[bytes]);
        format!("{place}: {}", problem.message)
    };
    loaded.problems.iter().map(describe).collect()
}

fn as_json(text: &str) -> Json {
    fn convert(node: &Node) -> Json {
        match &node.value {
            Value::Null { .. } => Json::Null,
            Value::Scalar { text, bare } => {
                serde_json::from_str(text).ok().filter(|_| *bare).unwrap_or_else(|| json!(**text))
            }
            Value::List(items) => items.iter().map(convert).collect(),
            Value::Map(entries) => entries.iter().map(|(key, value)| (key.to_string(), convert(value))).collect(),
        }
    }
    convert(&shipway_yaml::parse(text, Sources::default().add("", ""), LIMITS, &mut Vec::new()).unwrap()[0])
}

#[test]
fn no_key_of_the_grammar_is_lost_in_decoding() {
    fn keys(shape: &Shape, found: &mut BTreeSet<&'static str>) {
        match shape {
            Shape::List(of) | Shape::Map(of) | Shape::Named(of) => keys(of, found),
            Shape::Record(record) => record.fields.iter().for_each(|field| {
                found.insert(field.key);
                keys(&field.shape, found);
            }),
            _ => {}
        }
    }
    let mut all = BTreeSet::new();
    keys(&grammar::STACK, &mut all);
    all.retain(|key| !EVERY_KEY.contains(&format!("{key}:")));
    assert_eq!(all, BTreeSet::new(), "every_key.yaml lacks these");

    let mut expected = as_json(&EVERY_KEY.replace(", only: [docker]", "").replace("    only: [docker]\n", ""));
    expected
        .as_object_mut()
        .unwrap()
        .retain(|key, _| !["parameters", "environments", "variants"].contains(&key.as_str()));
    assert_eq!(resolved(EVERY_KEY, &Selection::default()), expected);
}

#[test]
fn the_resolved_stack_reads_back_as_itself() {
    let once = resolved(EVERY_KEY, &Selection::default());
    assert_eq!(resolved(&once.to_string(), &Selection::default()), once);
}

#[test]
fn the_json_schema_names_the_targets_that_are_registered() {
    let schema = json_schema(&["one", "two"].map(TargetProfile::plain), &Default::default());
    assert_eq!(
        schema["definitions"]["environment"]["properties"]["target"]["description"],
        "The environment deploys to `one` or to `two`. The default is `one`."
    );
}

#[test]
fn the_json_schema_takes_what_the_reader_takes_and_refuses_unknown_keys() {
    let validator = jsonschema::validator_for(&json_schema(&targets(), &Default::default())).unwrap();
    assert!(validator.is_valid(&as_json(EVERY_KEY)));
    assert!(!validator.is_valid(&as_json("name: a\nservices: {a: {imgae: b}}")));
}

#[test]
fn scalars_arrive_as_typed() {
    let stack = resolved(
        "name: a\nservices: {a: {image: b, env: {A: no, B: off, C: 1.10, D: 0755, E: 72044e0, F: True}}}",
        &Selection::default(),
    );
    let env = json!({ "A": "no", "B": "off", "C": "1.10", "D": "0755", "E": "72044e0", "F": "True" });
    assert_eq!(stack["services"]["a"]["env"], env);
}

#[test]
fn anchors_merge_keys_and_x_keys_work() {
    let text = "name: a\nx-base: &base {image: b, command: run 'two words'}\nservices:\n  x-more: 1\n  a: {<<: *base, x-note: 1, env: {x-a: b}}";
    let expected = json!({ "a": { "image": "b", "command": ["run", "two words"], "env": { "x-a": "b" } } });
    assert_eq!(resolved(text, &Selection::default())["services"], expected);
}

#[test]
fn overrides_merge_maps_and_replace_the_rest() {
    let text = "
name: a
resources:
  db: { class: c, with: { version: 17 } }
  same: { class: c, provider: p, with: { a: 1, b: 2 } }
services:
  gone: { image: b }
  untouched: { image: b }
  web:
    build: ./web
    command: [a, b]
    ports: { http: 80 }
    env: { A: a, B: b, C: c }
    ready: { http: /, port: http }
    mounts: { /a: { volume: v, readOnly: true } }
environments:
  prod:
    override:
      resources:
        db: { provider: external, with: { host: h } }
        same: { provider: p, with: { b: 3 } }
      services:
        gone: null
        untouched:
        web:
          image: web
          command: [c]
          ports: { http: { ingress: example.com } }
          env: { A: null, B: , D: d }
          ready: { tcp: http }
          mounts: { /a: { temporary: true } }
";
    let stack = resolved(text, &in_environment("prod"));
    let web = json!({
        "image": "web",
        "command": ["c"],
        "ports": { "http": { "port": 80, "ingress": { "host": "example.com" } } },
        "env": { "B": "b", "C": "c", "D": "d" },
        "ready": { "tcp": "http" },
        "mounts": { "/a": { "temporary": true } },
    });
    assert_eq!(stack["services"], json!({ "untouched": { "image": "b" }, "web": web }));
    assert_eq!(stack["resources"]["db"]["with"], json!({ "host": "h" }));
    assert_eq!(stack["resources"]["same"]["with"], json!({ "a": 1, "b": 3 }));
}

#[test]
fn a_flag_wins_over_the_environment_and_its_value_is_only_text() {
    let text = "
name: a
parameters: { a: { default: 1 }, b: { default: 1 }, c: { default: 1 } }
outputs: { all: '${parameters.a} ${parameters.b} ${parameters.c} ${environment.name} ${parameters.c|url}' }
environments: { pr-*: { parameters: { b: 2, c: 2 } }, '*': { parameters: { a: 9 } } }";
    let selection = Selection { set: vec![("c".into(), "${a.b}".into())], ..in_environment("pr-7") };
    assert_eq!(resolved(text, &selection)["outputs"]["all"], "1 2 $${a.b} pr-7 %24%7Ba.b%7D");
    assert_eq!(resolved(text, &Selection::default())["outputs"]["all"], "1 1 1 local 1");
}

#[test]
fn only_leaves_an_entry_out_of_other_targets() {
    let text = "name: a\nservices: {a: {image: b, only: [kube]}}";
    assert_eq!(resolved(text, &Selection::default()), json!({ "name": "a" }));
    assert!(
        resolved(text, &Selection { target: Some("kube".into()), ..Selection::default() })["services"]["a"].is_object()
    );
}

#[test]
fn every_mistake_is_reported_once_with_its_place() {
    let text = "
name: a
parameters: { needed: {} }
services:
  My_App: { image: b }
  typo: { imgae: b, replicas: many, ports: [80], ready: { tcp: http } }
  both: { image: b, build: c, env: { A: 1, A: 2, B: '${parameters.neded}', C: '${parameters.needed}' } }
  none: { mounts: { data: { volume: v } }, command: a && b }
environments:
  prod: { target: kub, override: { services: { typo: { timeout: soon } } } }";
    let expected = [
        "{}: the parameter \"needed\" has no value",
        "My_App: \"My_App\" cannot be a name",
        "imgae: a service has no key \"imgae\"",
        "many: \"many\" is not a number that fits here",
        "[80]: expected a map, but this is a list",
        "c: a service cannot have both `image` and `build`",
        "A: the key \"A\" is written twice",
        "neded: there is no parameter \"neded\"",
        "none: a service needs one of: image, build",
        "data: \"data\" is not a path to mount at",
        "a && b: this command has an open quote, or needs a shell",
        "kub: there is no target \"kub\"",
        "soon: \"soon\" is not a duration",
    ];
    assert_eq!(problems(text), expected);
}

#[test]
fn parameters_cannot_blow_the_file_up() {
    let text = format!(
        "name: a\nparameters: {{ p: {} }}\noutputs: {{ a: '{}' }}",
        "x".repeat(100_000),
        "${parameters.p}".repeat(1000)
    );
    let found = problems(&text);
    assert!(found.len() == 1 && found[0].ends_with("the file is too large"));
}

#[test]
fn an_endless_file_is_refused() {
    let loaded = load(Path::new("/dev/zero"), &Selection::default(), &targets());
    assert!(loaded.problems[0].message.contains("larger than 4 MiB"));
}

#[test]
fn missing_secrets_are_reported_together_and_optional_ones_are_absent() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("key"), "from a file\r\n").unwrap();
    let text = "
name: a
secrets:
  file: { file: key }
  command: { command: [echo, from a command] }
  optional: { env: SHIPWAY_TEST_NOT_SET, optional: true }
  no-variable: { env: SHIPWAY_TEST_NOT_SET }
  no-file: { file: nothing }
  failing: { command: ['false'], optional: true }";
    let mut found = Vec::new();
    let secrets = read_secrets(
        &read(text, &Selection::default()).stack.unwrap(),
        folder.path(),
        Commands::Run,
        &|_| None,
        &mut found,
    );
    assert_eq!(json!(secrets), json!({ "file": "from a file", "command": "from a command", "optional": null }));
    assert_eq!(found.len(), 3);
}

#[test]
fn a_secrets_file_is_never_copied_as_a_plain_one() {
    let folder = tempfile::tempdir().unwrap();
    for name in ["key", "plain"] {
        std::fs::write(folder.path().join(name), name).unwrap();
    }
    let mut reader = FileReader::new(folder.path(), &["key".into()]);
    assert!(reader.read("./key", Span::default()).is_err());
    let tree = reader.read(".", Span::default()).unwrap();
    assert_eq!(tree.files().iter().map(|(path, _)| *path).collect::<Vec<_>>(), ["plain"]);
}
