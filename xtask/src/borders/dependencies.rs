//! Holds the dependency graph against what each crate must not know.

use anyhow::Result;

use crate::shell::{command, printed};

const BACKENDS: &[&str] = &["bollard", "kube", "shipway-exec-docker", "shipway-exec-kube"];
const TERMINAL: &[&str] = &["clap", "console", "indicatif", "miette"];
const IO: &[&str] = &["tokio", "walkdir", "shipway-exec", "shipway-stackfile"];
const SOURCES: &[&str] =
    &["shipway-stackfile", "shipway-compose", "shipway-package", "shipway-program", "shipway-project"];
const PLANNING: &[&str] = &["shipway-planner", "shipway-engine"];
const CLOCK_AND_CHANCE: &[&str] = &["jiff", "rand"];

/// Each crate, and what it may not depend on, directly or through others.
const RULES: &[(&str, &[&[&str]])] = &[
    ("graph", &[IO, BACKENDS, &["shipway-schema"]]),
    ("schema", &[IO, BACKENDS, TERMINAL]),
    ("state", &[IO, BACKENDS, TERMINAL, PLANNING]),
    ("policy", &[IO, BACKENDS, TERMINAL, CLOCK_AND_CHANCE]),
    ("planner", &[IO, BACKENDS, TERMINAL, CLOCK_AND_CHANCE]),
    ("readiness", &[IO, BACKENDS]),
    ("stackfile", &[BACKENDS, TERMINAL, &["shipway-exec"]]),
    ("manifests", &[BACKENDS, TERMINAL, &["shipway-exec"]]),
    ("compose", &[BACKENDS, TERMINAL, &["shipway-exec"]]),
    ("package", &[BACKENDS, TERMINAL, PLANNING]),
    ("program", &[BACKENDS, TERMINAL, PLANNING]),
    ("exec", &[BACKENDS, TERMINAL, SOURCES, PLANNING]),
    ("ops", &[BACKENDS, TERMINAL, SOURCES, PLANNING]),
    ("workload", &[BACKENDS, TERMINAL, SOURCES, PLANNING]),
    ("conformance", &[BACKENDS, TERMINAL, SOURCES, PLANNING]),
    ("exec-http-check", &[BACKENDS, TERMINAL, SOURCES, PLANNING, &["shipway-ops"]]),
    ("exec-docker", &[TERMINAL, SOURCES, PLANNING, &["kube"]]),
    ("exec-kube", &[TERMINAL, SOURCES, PLANNING, &["bollard"]]),
    ("engine", &[BACKENDS, TERMINAL, SOURCES]),
    ("status", &[BACKENDS, TERMINAL, SOURCES]),
    ("project", &[BACKENDS, TERMINAL]),
    ("publish", &[BACKENDS, TERMINAL]),
    ("watch", &[BACKENDS, TERMINAL]),
    ("controller", &[TERMINAL, &["bollard"]]),
];

pub fn broken() -> Result<Vec<String>> {
    let mut broken = Vec::new();
    for (name, forbidden) in RULES {
        let tree = printed(&mut command(&format!(
            "cargo tree --locked --edges normal --prefix none --package shipway-{name}"
        )))?;
        let known: Vec<_> = tree.lines().skip(1).filter_map(|line| line.split(' ').next()).collect();
        for unwanted in forbidden.concat().into_iter().filter(|unwanted| known.contains(unwanted)) {
            broken.push(format!("crates/{name} must not know {unwanted}"));
        }
    }
    Ok(broken)
}
