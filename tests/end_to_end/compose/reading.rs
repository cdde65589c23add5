//! Shipway's reading of Compose files, beside that of the real `docker-compose config`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Command;

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value as Json, json};
use shipway_schema::Sources;

use crate::testbed::repository;

const SHELL: [(&str, &str); 4] = [("SET", "value"), ("BLANK", ""), ("PAIR", "KEY=whole"), ("DOLLAR", "$SET}")];

fn shell() -> Vec<(String, String)> {
    let own = ["HOME", "PATH"].map(|name| (name.to_owned(), std::env::var(name).unwrap()));
    SHELL.map(|(name, value)| (name.to_owned(), value.to_owned())).into_iter().chain(own).collect()
}

fn theirs(folder: &Path, flags: &[&str]) -> Result<Json, String> {
    let mut config = Command::new("docker-compose");
    let output = config
        .env_clear()
        .envs(shell())
        .current_dir(folder)
        .args(flags)
        .args(["config", "--format", "json"])
        .output()
        .unwrap();
    // It prints a file that can be read again, so each `$` is doubled.
    serde_json::from_str(&String::from_utf8_lossy(&output.stdout).replace("$$", "$"))
        .map_err(|_| String::from_utf8_lossy(&output.stderr).into_owned())
}

fn ours(folder: &Path, flags: &[&str]) -> Result<Json, String> {
    let given = |flag: &'static str| flags.chunks(2).filter(move |pair| pair[0] == flag).map(|pair| pair[1].to_owned());
    let files: Vec<PathBuf> = given("-f").map(|file| folder.join(file)).collect();
    let files = if files.is_empty() { shipway_compose::files_in(folder) } else { files };
    let mut problems = Vec::new();
    let model = shipway_compose::read(
        &files,
        &given("--profile").collect::<Vec<_>>(),
        shell(),
        &mut Sources::default(),
        &mut problems,
    );
    let mut root = model.revealed();
    root["name"] = model.name.into();
    problems.first().map_or(Ok(root), |problem| Err(problem.message.clone()))
}

/// Each scalar as text, by its path. An entry that has no settings stands as an empty text.
fn flatten(path: String, value: &Json, all: &mut BTreeMap<String, String>) {
    let steps: Vec<_> = path.split('|').collect();
    let is_entry = steps.len() == 3
        || steps.len() == 5 && steps[3] == "networks"
        || path.ends_with("|entrypoint") && value.is_array();
    all.extend(is_entry.then(|| (path.clone(), String::new())));
    match value {
        Json::Null => {}
        Json::Object(fields) => fields
            .iter()
            .filter(|(key, _)| steps.len() > 1 || !key.starts_with("x-"))
            .for_each(|(key, field)| flatten(format!("{path}|{key}"), field, all)),
        Json::Array(items) => {
            let mut items = items.clone();
            if path.ends_with("|extra_hosts") {
                items.sort_by_key(Json::to_string);
            }
            items.iter().enumerate().for_each(|(at, item)| flatten(format!("{path}|{at}"), item, all));
        }
        scalar => drop(all.insert(path, scalar.as_str().map_or_else(|| scalar.to_string(), str::to_owned))),
    }
}

/// Without the defaults that only one of the two writes out.
fn comparable(model: &Json) -> BTreeMap<String, String> {
    let mut all = BTreeMap::new();
    let project = model["name"].as_str().unwrap();
    flatten(String::new(), model, &mut all);
    all.retain(|path, value| match (&path.split('|').skip(1).collect::<Vec<_>>()[..], value.as_str()) {
        (["version"] | ["networks", "default", ..], _) => false,
        ([_, name, "name"], value) => value != *name && value != format!("{project}_{name}"),
        ([.., "ports", _, "mode"], "ingress") | ([.., "create_host_path"], "true") | ([.., "labels", _], "") => false,
        ([.., "configs", _, "target"], target) => target.matches('/').count() > 1,
        // It is about Compose's `restart` command.
        ([.., "depends_on", _, "restart"], _) => false,
        _ => true,
    });
    all
}

#[test]
fn files_are_read_as_compose_reads_them() {
    let cases: Vec<_> =
        std::fs::read_dir(repository().join("tests/compose")).unwrap().map(|case| case.unwrap().path()).collect();
    let mut differences = Vec::new();
    for case in &cases {
        let flags = std::fs::read_to_string(case.join("flags")).unwrap_or_default();
        let flags: Vec<_> = flags.split_whitespace().collect();
        let [ours, theirs] = [ours, theirs].map(|read| {
            read(case, &flags).map_or_else(|why| panic!("{}: {why}", case.display()), |model| comparable(&model))
        });
        for path in ours.keys().chain(theirs.keys()).filter(|path| ours.get(*path) != theirs.get(*path)) {
            differences.push(format!(
                "{}{path}: {:?}, not {:?}",
                case.file_name().unwrap().display(),
                ours.get(path),
                theirs.get(path)
            ));
        }
    }
    assert!(cases.len() >= 30 && differences.is_empty(), "{}", differences.join("\n"));
}

fn templates() -> impl Strategy<Value = String> {
    let name = || prop::sample::select(&["SET", "BLANK", "UNSET", "DOLLAR"][..]);
    let text =
        prop::sample::select(&["a", " ", "$$", "/", ":", "-", "é", "$ ", "$1", "+", "?"][..]).prop_map(str::to_owned);
    let piece =
        prop_oneof![text, name().prop_map(|name| format!("${name}")), name().prop_map(|name| format!("${{{name}}}"))];
    let piece = piece.prop_recursive(3, 12, 3, move |inner| {
        let operation = prop::sample::select(&["-", ":-", "+", ":+", "-", ":-", "+", ":+", "?", ":?"][..]);
        (name(), operation, prop::collection::vec(inner, 0..3))
            .prop_map(|(name, operation, inner)| format!("${{{name}{operation}{}}}", inner.concat()))
    });
    prop::collection::vec(piece, 1..4).prop_map(|pieces| pieces.concat())
}

#[test]
fn interpolation_gives_what_compose_gives_and_fails_where_it_does() {
    let mut runner = TestRunner::deterministic();
    let folder = tempfile::tempdir().unwrap();
    let strategy = templates();
    let read = |read: fn(&Path, &[&str]) -> Result<Json, String>, templates: &[String]| {
        let environment: Json =
            templates.iter().enumerate().map(|(at, template)| (format!("V{at}"), template.clone())).collect();
        let file = json!({ "name": "app", "services": { "app": { "image": "app", "environment": environment } } });
        std::fs::write(folder.path().join("compose.yaml"), file.to_string()).unwrap();
        read(folder.path(), &[]).map(|model| model["services"]["app"]["environment"].clone())
    };
    let all = (0..1000).map(|_| strategy.new_tree(&mut runner).unwrap().current());
    let (good, bad): (Vec<_>, Vec<_>) = all.partition(|template| read(ours, std::slice::from_ref(template)).is_ok());
    let own = read(ours, &good).unwrap();
    let real = read(theirs, &good).unwrap();
    for (key, template) in good.iter().enumerate().map(|(at, template)| (format!("V{at}"), template)) {
        assert_eq!(own[&key], real[&key], "{template}");
    }
    assert!(good.len() > 700 && bad.len() > 30);
    for template in bad {
        assert!(read(theirs, std::slice::from_ref(&template)).is_err(), "only Shipway refuses {template}");
    }
}
