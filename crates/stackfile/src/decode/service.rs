//! What only services have: ports, probes and replicas.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, SocketAddr};

use shipway_schema::Problem;
use shipway_schema::spec::{Ingress, Protocol};
use shipway_schema::stack::{Port, Probe, Service};
use shipway_yaml::{Entry, Node};

use super::reader::Reader;
use super::targets::Targets;
use super::workload::workload;

/// These have a meaning of their own after `${services.NAME.`.
const RESERVED_PORT_NAMES: [&str; 3] = ["host", "port", "image"];

pub(super) fn service(reader: &mut Reader<'_>, targets: Targets<'_>, node: &Node) -> Service {
    let written_ports = reader.section(node, "ports");
    let ports: Vec<_> = written_ports.iter().filter_map(|entry| port(reader, entry)).collect();
    let mut ready = node.get("ready").and_then(|ready| probe(reader, ready));
    let mut live = node.get("live").and_then(|live| probe(reader, live));

    // A probe may name a port that could not be read, which is one mistake and not two.
    let are_ports_in_a_list = node.get("ports").is_some_and(|ports| !ports.items().is_empty());
    if are_ports_in_a_list || ports.len() < written_ports.len() {
        ready = None;
        live = None;
    }
    let replicas = node.get("replicas").and_then(|count| reader.integer(count, 0..=1000));
    Service { workload: workload(reader, targets, node, "a service"), ports, ready, live, replicas }
}

fn port(reader: &mut Reader<'_>, (key, node): &Entry) -> Option<Port> {
    let name = reader.name(key, key.span);
    if RESERVED_PORT_NAMES.contains(&&*key.value) {
        let problem = Problem::new(key.span, format!("a port cannot be named {:?}", key.value));
        let hint = format!("${{services.NAME.{}}} means something else; rename the port", key.value);
        return reader.fail(problem.hint(hint));
    }
    reader.map(node)?;
    let number = reader.required(node, "port", "a port", "8080").and_then(|number| reader.integer(number, 1..=65535));
    let protocol = reader.parsed_at(node, "protocol", "a protocol", parse_protocol).unwrap_or_default().value;
    let publish = reader.parsed_at(node, "publish", "an address to publish on", parse_address);
    let ingress = node.get("ingress").and_then(|settings| ingress(reader, settings));
    Some(Port { name: name?, port: number?.value as u16, protocol, publish, ingress, span: key.span })
}

fn parse_protocol(text: &str) -> Result<Protocol, String> {
    match text.to_lowercase().as_str() {
        "tcp" => Ok(Protocol::Tcp),
        "udp" => Ok(Protocol::Udp),
        _ => Err("choose from: tcp, udp".into()),
    }
}

/// A port alone is published to this machine only.
fn parse_address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.parse::<u16>() {
        return Ok(SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
    }
    text.parse().map_err(|_| "write a port such as 8080, or an address such as 0.0.0.0:8080".into())
}

fn ingress(reader: &mut Reader<'_>, node: &Node) -> Option<Ingress> {
    reader.map(node)?;
    let host = reader.required_text(node, "host", "an ingress", "shop.example.com");
    let path = reader.string_at(node, "path");
    let class = reader.string_at(node, "class");
    let tls = reader.string_at(node, "tls").filter(|tls| tls != "false");
    let mut annotations = BTreeMap::new();
    for (key, value) in reader.section(node, "annotations") {
        if let Some(text) = reader.string(value) {
            annotations.insert(key.to_string(), text);
        }
    }
    Some(Ingress { host: host?.value, path, class, tls, annotations })
}

fn probe(reader: &mut Reader<'_>, node: &Node) -> Option<Probe> {
    let (kind, value) = reader.choice(node, "a probe", &["http", "tcp", "exec", "running", "healthcheck"])?;
    let port = reader.text_at(node, "port");
    if let Some(port) = &port
        && kind != "http"
    {
        reader.report(Problem::new(port.span, "`port` goes with `http`").hint("remove it"));
    }
    match kind {
        "http" => Some(Probe::Http { http: reader.template(value)?, port }),
        "tcp" => Some(Probe::Tcp { tcp: reader.text(value)? }),
        "running" => reader.flag(node, kind).then_some(Probe::Running { running: true }),
        "healthcheck" => reader.flag(node, kind).then_some(Probe::Healthcheck { healthcheck: true }),
        _ => Some(Probe::Exec { exec: reader.command(value, Reader::template)? }),
    }
}
