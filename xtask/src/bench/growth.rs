//! How time and memory grow with ten times the work.

use anyhow::Result;

use super::measure::{Bench, Samples, header};
use super::{peers, work};

/// `set_up` writes the work of a size, and clears the last one away.
fn grow(bench: &Bench, title: &str, size: usize, line: &str, set_up: impl Fn(usize) -> Result<()>) -> Result<()> {
    let mut all: [[Samples; 2]; 2] = Default::default();
    for _ in 0..bench.rounds.min(3) {
        for (samples, size) in all.iter_mut().zip([size, size * 10]) {
            set_up(size)?;
            samples.iter_mut().try_for_each(|samples| bench.time(samples, &[line]))?;
        }
    }
    for (at, run) in ["cold", "nothing changed"].into_iter().enumerate() {
        let [[seconds, megabytes], [more_seconds, more_megabytes]] =
            all.each_ref().map(|samples| [samples[at].seconds(), samples[at].megabytes()]);
        println!(
            "| {title}, {run} | {seconds:.2} s → {more_seconds:.2} s | {:.1} | {megabytes:.0} MB → {more_megabytes:.0} MB | {:.1} |",
            more_seconds / seconds,
            more_megabytes / megabytes
        );
    }
    Ok(())
}

type Needs = fn(usize) -> Vec<usize>;

pub fn ops(bench: &Bench) -> Result<()> {
    let shapes: [(&str, Needs); 3] = [
        ("wide", |_| Vec::new()),
        ("deep", |at| at.checked_sub(1).into_iter().collect()),
        ("diamonds", |at| if at % 3 == 0 { (at.saturating_sub(2)..at).collect() } else { vec![at - at % 3] }),
    ];
    let down = format!("shipway down --delete-data --name {}", super::measure::NAME);
    header(&["1,000 → 10,000 ops", "Time", "Times", "Peak memory", "Times"]);
    for (title, needs) in shapes {
        grow(bench, title, 1000, "shipway up", |size| {
            bench.write("shipway.yaml", work::graph(size, needs)).and_then(|()| bench.run(&down))
        })?;
    }
    bench.run(&down)
}

pub fn objects(bench: &Bench) -> Result<()> {
    header(&["500 → 5,000 objects", "Time", "Times", "Peak memory", "Times"]);
    grow(bench, "ConfigMaps", 500, &peers::apply_line(), |size| {
        bench.write("chart/templates/all.yaml", work::config_maps(size)).and_then(|()| bench.fresh_namespace())
    })?;
    bench.clear_namespace()
}
