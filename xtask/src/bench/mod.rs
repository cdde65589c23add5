//! Runs the release binary and its peers in turn on the testbed, and prints medians as Markdown tables.

mod distance;
mod growth;
mod measure;
mod peers;
mod work;

use anyhow::{Result, bail};

use self::measure::Bench;
use crate::shell::{command, printed};
use crate::testbed;

type Part = fn(&Bench) -> Result<()>;

const PARTS: [(&str, Part); 6] = [
    ("docker", peers::docker),
    ("objects", peers::config_maps),
    ("workloads", peers::deployments),
    ("ops", growth::ops),
    ("many", growth::objects),
    ("distance", distance::run),
];

pub fn run(chosen: &[&str]) -> Result<()> {
    if let Some(unknown) = chosen.iter().find(|name| PARTS.iter().all(|(part, _)| part != *name)) {
        bail!("there is no part {unknown:?}; choose from: {}", PARTS.map(|(name, _)| name).join(", "));
    }
    testbed::up()?;

    let bench = Bench::new(crate::dist::binary()?)?;
    printed(command("docker pull --quiet").arg(work::IMAGE))?;
    for line in [
        "docker version --format {{.Server.Version}}",
        "docker-compose version",
        "helm version --short",
        "kubectl version",
    ] {
        println!("{line}: {}", printed(&mut bench.command(line))?.trim().replace('\n', "; "));
    }
    println!("cores: {}; medians of {} rounds", std::thread::available_parallelism()?, bench.rounds);
    PARTS.iter().filter(|(name, _)| chosen.is_empty() || chosen.contains(name)).try_for_each(|(_, part)| part(&bench))
}
