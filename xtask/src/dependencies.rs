//! Checks the "must not know" column of ARCHITECTURE.md against the dependency graph.

use anyhow::{Result, ensure};

use crate::shell::{command, printed};

const BACKENDS: &[&str] = &["bollard", "kube", "shipway-exec-docker", "shipway-exec-kube"];
const TERMINAL: &[&str] = &["clap", "console", "miette"];
const IO: &[&str] = &["tokio", "walkdir", "shipway-exec", "shipway-stackfile"];

/// Each crate, and what it may not depend on, directly or through others.
const RULES: &[(&str, &[&[&str]])] = &[
    ("shipway-graph", &[IO, BACKENDS, &["shipway-schema"]]),
    ("shipway-schema", &[IO, BACKENDS, TERMINAL]),
    ("shipway-policy", &[IO, BACKENDS, TERMINAL, &["jiff", "rand"]]),
    ("shipway-planner", &[IO, BACKENDS, TERMINAL, &["jiff", "rand"]]),
    ("shipway-stackfile", &[BACKENDS, TERMINAL, &["shipway-exec"]]),
    ("shipway-exec", &[BACKENDS, TERMINAL, &["shipway-stackfile"]]),
    ("shipway-ops", &[BACKENDS, TERMINAL, &["shipway-stackfile"]]),
    ("shipway-manifests", &[BACKENDS, TERMINAL, &["shipway-exec"]]),
    ("shipway-readiness", &[IO, BACKENDS]),
    ("shipway-exec-kube", &[TERMINAL, &["bollard", "shipway-stackfile", "shipway-planner"]]),
    ("shipway-package", &[BACKENDS, TERMINAL]),
    ("shipway-program", &[BACKENDS, TERMINAL]),
    ("shipway-exec-http-check", &[BACKENDS, TERMINAL, &["shipway-planner", "shipway-ops", "shipway-engine"]]),
    ("shipway-compose", &[BACKENDS, TERMINAL, &["shipway-exec"]]),
    ("shipway-engine", &[BACKENDS, TERMINAL]),
    ("shipway-exec-docker", &[TERMINAL, &["kube", "shipway-stackfile", "shipway-planner"]]),
];

pub fn check() -> Result<()> {
    for (package, forbidden) in RULES {
        let tree =
            printed(&mut command(&format!("cargo tree --locked --edges normal --prefix none --package {package}")))?;
        let known = tree.lines().skip(1).filter_map(|line| line.split(' ').next());
        let broken: Vec<_> = known.filter(|name| forbidden.concat().contains(name)).collect();
        ensure!(broken.is_empty(), "{package} must not know {}; see ARCHITECTURE.md", broken.join(", "));
    }
    Ok(())
}
