//! The same work by Shipway and by Compose, kubectl or Helm.

use anyhow::Result;

use super::measure::{Bench, NAME, Samples, header};
use super::work;

fn compare(rows: &[(&str, &Samples, &str, &Samples)]) {
    header(&["Work", "Shipway", "Peer", "Ratio", "Peak memory"]);
    for (work, own, name, peer) in rows {
        let seconds = own.seconds();
        let theirs = peer.seconds();
        println!(
            "| {work} | {seconds:.2} s | {name}, {theirs:.2} s | {:.2} | {:.0} MB, peer {:.0} MB |",
            seconds / theirs,
            own.megabytes(),
            peer.megabytes()
        );
    }
}

pub fn docker(bench: &Bench) -> Result<()> {
    let [mut own, mut as_compose, mut peer]: [[Samples; 3]; 3] = Default::default();
    for _ in 0..bench.rounds {
        for (samples, up, down) in [
            (&mut own, "shipway up", "shipway down --delete-data"),
            (&mut as_compose, "shipway up -f compose.yaml", "shipway down --delete-data"),
            (&mut peer, "docker-compose up -d --wait", "docker-compose down"),
        ] {
            for (samples, value) in samples.iter_mut().zip(["one", "one", "two"]) {
                let (stack, compose) = work::services(20, value);
                bench.write("shipway.yaml", stack)?;
                bench.write("compose.yaml", compose)?;
                bench.time(samples, &[up])?;
            }
            bench.run(down)?;
        }
    }
    let works =
        ["Docker: 20 services in 5 layers, cold", "The same, nothing changed", "The same, one variable changed"];
    compare(&[0, 1, 2].map(|at| (works[at], &own[at], "Compose", &peer[at])));
    let works = ["The same from the Compose file, cold", works[1], works[2]];
    compare(&[0, 1, 2].map(|at| (works[at], &as_compose[at], "Compose", &peer[at])));
    Ok(())
}

pub fn apply_line() -> String {
    format!("shipway up -f chart/templates --name {NAME}")
}

fn on_a_cluster(bench: &Bench, title: &str, objects: &str, waits: bool) -> Result<()> {
    bench.write("chart/Chart.yaml", "{ apiVersion: v2, name: bench, version: 1.0.0 }")?;
    bench.write("chart/templates/all.yaml", objects)?;
    let lines = [
        apply_line(),
        format!("kubectl apply --server-side -n {NAME} -f chart/templates"),
        format!("kubectl wait --for condition=Available deployments --all -n {NAME} --timeout 120s"),
        format!("helm upgrade --install --wait -n {NAME} {NAME} ./chart"),
    ];
    let lines = lines.each_ref().map(String::as_str);
    let mut all: [[Samples; 2]; 3] = Default::default();
    for _ in 0..bench.rounds {
        for (samples, lines) in all.iter_mut().zip([&lines[..1], &lines[1..2 + usize::from(waits)], &lines[3..]]) {
            bench.fresh_namespace()?;
            samples.iter_mut().try_for_each(|samples| bench.time(samples, lines))?;
        }
    }
    let [own, kubectl, helm] = &all;
    let cold = &format!("{title}, cold");
    let same = "The same, nothing changed";
    compare(&[
        (cold, &own[0], "kubectl", &kubectl[0]),
        (cold, &own[0], "Helm", &helm[0]),
        (same, &own[1], "kubectl", &kubectl[1]),
        (same, &own[1], "Helm", &helm[1]),
    ]);
    bench.clear_namespace()
}

pub fn config_maps(bench: &Bench) -> Result<()> {
    on_a_cluster(bench, "500 ConfigMaps", &work::config_maps(500), false)
}

pub fn deployments(bench: &Bench) -> Result<()> {
    on_a_cluster(bench, "20 Deployments with Services", &work::deployments(20), true)
}
