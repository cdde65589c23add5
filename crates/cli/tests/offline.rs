//! What users see from the commands that need no engine.

#![allow(clippy::unwrap_used)]

use std::path::Path;
use std::process::Command;

/// The exit code, then all that was printed.
fn shipway(folder: &Path, arguments: &[&str]) -> String {
    let mut command = Command::new(env!("CARGO_BIN_EXE_shipway"));
    let output = command.args(arguments).current_dir(folder).env_clear().output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    format!("exit {}\n{}", output.status.code().unwrap(), printed.replace(folder.to_str().unwrap(), "."))
}

fn check(text: impl AsRef<[u8]>, flags: &[&str]) -> String {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("shipway.yaml"), text).unwrap();
    shipway(folder.path(), &[&["check"], flags].concat())
}

#[test]
fn every_mistake_is_reported_in_one_pass() {
    insta::assert_snapshot!(check(
        "name: shop
secrets:
  stripe: { env: STRIPE_KEY }
resources:
  orders: { class: postgres.database, with: { init: [schema.sql] } }
services:
  api:
    image: api
    image: api:2
    enviroment: {}
    requires: [services.web]
    replicas: many
    env:
      URL: ${resources.orders.uri}
  web:
    image: web
    requires: [services.api]
    command: [serve, '${secrets.stripe}']
",
        &[]
    ));
}

#[test]
fn file_as_editors_save_it_reads_like_a_clean_one() {
    let clean = "name: shop\nservices:\n  web:\n    image: web\n    mounts:\n      /a:\n        text: |\n          one\n          two\n";
    let expected = check(clean, &["--json"]);
    assert!(expected.starts_with("exit 0") && expected.contains(r"one\ntwo\n"), "{expected}");
    for saved in [clean.replace('\n', "\r\n"), format!("\u{feff}{clean}"), format!("---\n---\n{clean}---\n# end\n")] {
        assert_eq!(check(saved, &["--json"]), expected);
    }
}

#[test]
fn hostile_file_is_refused() {
    let aliases = (1..30).map(|level| format!("x-{level}: &a{level} [*a{0}, *a{0}, *a{0}]\n", level - 1));
    let bomb = format!("name: shop\nx-0: &a0 [x]\n{}", aliases.collect::<String>());
    for (text, cause) in
        [(bomb, "values"), ("#".repeat(5 << 20), "larger than 4 MiB"), (format!("x-a: {}", "[".repeat(9000)), "deep")]
    {
        let refusal = check(text, &[]);
        assert!(refusal.starts_with("exit 2") && refusal.contains(cause), "{refusal}");
    }
}

#[test]
fn text_from_the_file_cannot_command_the_terminal() {
    let refusal = check("name: shop\n\"\\e]0;title\\a\": 1 # \u{202e}\n", &[]);
    assert!(refusal.starts_with("exit 2") && !refusal.contains(['\x1b', '\x07', '\u{202e}']), "{refusal:?}");
}

#[test]
fn init_writes_a_valid_file_once() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("Dockerfile"), "FROM scratch\nEXPOSE 3000\n").unwrap();
    assert!(shipway(folder.path(), &["init"]).starts_with("exit 0"));
    assert!(shipway(folder.path(), &["check", "--json"]).contains("\"port\": 3000"));
    assert!(shipway(folder.path(), &["init"]).starts_with("exit 2"));
}

#[test]
fn empty_variable_does_not_widen_delete_data_to_everything() {
    assert!(shipway(Path::new("/tmp"), &["down", "--delete-data="]).starts_with("exit 2\nerror: a value is required"));
}
