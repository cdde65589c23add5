//! Deploys `examples/shop`, and shows that it works.

use std::net::TcpListener;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::shell::{build, command, printed, run as step};
use crate::testbed;

/// The mirror to pull through, if Docker Hub is not to be used.
fn choose_images() -> Result<Option<String>> {
    if let Ok(mirror) = std::env::var("SHIPWAY_MIRROR") {
        eprintln!("Using the mirror in SHIPWAY_MIRROR: {mirror}");
        return Ok(Some(mirror));
    }
    if printed(&mut command("docker pull --quiet busybox:1.37-musl")).is_ok() {
        eprintln!("Using public images from Docker Hub.");
        return Ok(None);
    }
    eprintln!(
        "No public image can be pulled here. Using the testbed's, which hold real servers from Debian and conda-forge."
    );
    testbed::start("registry")?;
    Ok(Some(testbed::MIRROR.into()))
}

pub fn run() -> Result<()> {
    testbed::start("engine")?;
    let mirror = choose_images()?;
    let binary = build()?;
    let shipway = |arguments: &[&str]| {
        let mut command = Command::new(&binary);
        command
            .args(["--file", "examples/shop"])
            .args(arguments)
            .envs(mirror.iter().map(|mirror| ("SHIPWAY_MIRROR", mirror)));
        command
    };
    let address = || -> Result<Option<String>> {
        let status: serde_json::Value = serde_json::from_str(&printed(&mut shipway(&["status", "--json"]))?)?;
        let entries = status["entries"].as_array().into_iter().flatten();
        Ok(entries.filter_map(|entry| entry["published"]["http"][0].as_str()).next().map(str::to_owned))
    };
    let is_port_ours =
        TcpListener::bind("127.0.0.1:8080").is_ok() || address()?.is_some_and(|address| address.ends_with(":8080"));
    step(&mut shipway(&["up", "--set", if is_port_ours { "port=8080" } else { "port=0" }]))?;

    let url = format!("http://{}", address()?.context("the shop publishes no port")?);
    let curl = || {
        let mut curl = command("curl --silent --show-error --fail --noproxy *");
        curl.arg(format!("{url}/cgi-bin/orders"));
        curl
    };
    let stored = printed(curl().args(["--data", "a blue teapot"]))?;
    ensure!(printed(&mut curl())?.contains(stored.trim()), "the shop did not give back {stored}");
    println!("\nStored through HTTP and read back from Postgres: {}", stored.trim());
    println!("The shop is at {url}\nRemove it with: {} -f examples/shop down --delete-data", binary.display());
    Ok(())
}
