//! An unchanged `up` from far away: behind a loopback proxy that adds 50 ms to each round trip.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde_json::Value as Json;

use super::measure::{Bench, Samples, header};
use super::{peers, work};
use crate::shell::printed;

const ROUND_TRIP: Duration = Duration::from_millis(50);

/// Each chunk arrives late, and holds up none behind it.
fn relay(mut from: TcpStream, mut to: TcpStream) {
    let (sender, chunks) = mpsc::channel::<(Instant, Vec<u8>)>();
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = from.read(&mut buffer)
            && sender.send((Instant::now() + ROUND_TRIP / 2, buffer[..count].to_vec())).is_ok()
        {}
    });
    thread::spawn(move || {
        for (due, chunk) in chunks {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to.write_all(&chunk)?;
        }
        to.shutdown(Shutdown::Write)
    });
}

/// Writes the kubeconfig `far`, whose server is the proxy.
fn start_proxy(bench: &Bench) -> Result<()> {
    let mut config: Json =
        serde_json::from_str(&printed(&mut bench.command("kubectl config view --raw --minify -o json"))?)?;
    let cluster = &mut config["clusters"][0]["cluster"];
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let server = cluster["server"]
        .as_str()
        .and_then(|url| url.strip_prefix("https://"))
        .context("the cluster has no https:// address")?
        .to_owned();
    cluster["server"] = format!("https://{}", listener.local_addr()?).into();
    cluster["tls-server-name"] = server.rsplit_once(':').map_or(server.as_str(), |(host, _)| host).into();
    thread::spawn(move || -> std::io::Result<()> {
        loop {
            let client = listener.accept()?.0;
            let server = TcpStream::connect(&server)?;
            client.set_nodelay(true).and(server.set_nodelay(true))?;
            relay(client.try_clone()?, server.try_clone()?);
            relay(server, client);
        }
    });
    bench.write("far", config)
}

pub fn run(bench: &Bench) -> Result<()> {
    start_proxy(bench)?;
    header(&["Unchanged ConfigMaps", "Near", "50 ms away", "Round trips", "Requests"]);
    let line = peers::apply_line();
    bench.fresh_namespace()?;
    for size in [50, 500, 5000] {
        bench.write("chart/templates/all.yaml", work::config_maps(size))?;
        bench.run(&line)?;
        let [mut near, mut far]: [Samples; 2] = Default::default();
        for _ in 0..bench.rounds {
            bench.time(&mut near, &[&line])?;
            bench.time(&mut far, &[&format!("env KUBECONFIG=far {line}")])?;
        }
        let trace = bench.command(&format!("{line} -vv")).output()?.stderr;
        let requests = String::from_utf8_lossy(&trace).lines().filter(|line| line.contains(" request ")).count();
        let trips = (far.seconds() - near.seconds()) / ROUND_TRIP.as_secs_f64();
        println!("| {size} | {:.2} s | {:.2} s | {trips:.0} | {requests} |", near.seconds(), far.seconds());
    }
    bench.clear_namespace()
}
