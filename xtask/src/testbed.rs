//! The real servers that the tests and the demo use. The recipes are the scripts in `testbed/`.

use std::path::PathBuf;

use anyhow::Result;

use crate::shell::{command, run};

pub const MIRROR: &str = "docker.io=localhost:5555";

pub fn folder() -> PathBuf {
    std::env::var_os("SHIPWAY_TESTBED").unwrap_or("/var/tmp/shipway-testbed".into()).into()
}

/// That of the cluster that a contributor names, or else of the testbed's. Never the user's own.
pub fn kubeconfig() -> PathBuf {
    std::env::var_os("SHIPWAY_TEST_KUBECONFIG").map_or_else(|| folder().join("cluster/kubeconfig"), PathBuf::from)
}

pub fn start(part: &str) -> Result<()> {
    run(&mut command(&format!("testbed/{part} up")))
}

pub fn up() -> Result<()> {
    ["engine", "registry"].into_iter().try_for_each(start)?;
    if std::env::var_os("SHIPWAY_TEST_KUBECONFIG").is_none() { start("cluster") } else { Ok(()) }
}

pub fn down() -> Result<()> {
    ["cluster", "registry", "engine"]
        .into_iter()
        .try_for_each(|part| run(&mut command(&format!("testbed/{part} down"))))
}
