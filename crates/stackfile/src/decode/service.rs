//! What only services and only jobs have.

use std::net::{Ipv4Addr, SocketAddr};

use shipway_schema::Problem;
use shipway_schema::spec::{Ingress, Protocol};
use shipway_schema::stack::{Job, Port, Probe, Service};
use shipway_yaml::{Entry, Node};

use super::Decoder;

impl Decoder<'_> {
    pub(super) fn job(&mut self, node: &Node) -> Option<Job> {
        let schedule = node.get("schedule").and_then(|schedule| {
            self.parsed(schedule, "a schedule", |text| match text.split_whitespace().count() {
                5 if text.split_whitespace().zip([59, 23, 31, 12, 7]).all(|(field, most)| {
                    field
                        .split(|c: char| !c.is_ascii_digit())
                        .all(|number| number.parse().map_or(number.is_empty(), |number: u32| number <= most))
                }) =>
                {
                    Ok(text.to_owned())
                }
                1 if text.starts_with('@') => Ok(text.to_owned()),
                _ => Err("write five cron fields, such as \"0 3 * * *\"".into()),
            })
        });
        let schedule = schedule.map(|schedule| schedule.value);
        Some(Job { workload: self.workload(node, "a job"), manual: self.flag(node, "manual"), schedule })
    }

    pub(super) fn service(&mut self, node: &Node) -> Option<Service> {
        let written = self.section(node, "ports");
        let ports: Vec<_> = written.iter().filter_map(|entry| self.port(entry)).collect();
        // A probe may name a port that could not be read, which is one mistake and not two.
        let has_all_ports =
            ports.len() == written.len() && node.get("ports").is_none_or(|ports| ports.items().is_empty());
        let [ready, live] = ["ready", "live"].map(|key| self.probe(node.get(key)?).filter(|_| has_all_ports));
        let replicas = node.get("replicas").and_then(|count| self.integer(count, 0..=1000));
        Some(Service { workload: self.workload(node, "a service"), ports, ready, live, replicas })
    }

    fn port(&mut self, (key, node): &Entry) -> Option<Port> {
        let name = self.name(key, key.span);
        if ["host", "port", "image"].contains(&&***key) {
            let problem = Problem::new(key.span, format!("a port cannot be named {:?}", &***key));
            return self.report(
                problem.hint(format!("${{services.NAME.{}}} means something else; rename the port", key.value)),
            );
        }
        self.record(node)?;
        let port = self.required(node, "port", "a port", "8080").and_then(|port| self.integer(port, 1..=65535));
        let protocol = node.get("protocol").and_then(|protocol| {
            self.parsed(protocol, "a protocol", |text| match text.to_lowercase().as_str() {
                "tcp" => Ok(Protocol::Tcp),
                "udp" => Ok(Protocol::Udp),
                _ => Err("choose from: tcp, udp".into()),
            })
        });
        let publish = node.get("publish").and_then(|publish| {
            self.parsed(publish, "an address to publish on", |text| {
                let local = text.parse().map(|port: u16| SocketAddr::from((Ipv4Addr::LOCALHOST, port)));
                local
                    .or_else(|_| text.parse())
                    .map_err(|_| "write a port such as 8080, or an address such as 0.0.0.0:8080".into())
            })
        });
        let ingress = node.get("ingress").and_then(|ingress| self.ingress(ingress));
        let protocol = protocol.unwrap_or_default().value;
        Some(Port { name: name?, port: port?.value as u16, protocol, publish, ingress, span: key.span })
    }

    fn ingress(&mut self, node: &Node) -> Option<Ingress> {
        self.record(node)?;
        let host = self.required(node, "host", "an ingress", "shop.example.com").and_then(|host| self.text(host));
        let [path, class, tls] = ["path", "class", "tls"].map(|key| Some(self.optional_text(node, key)?.value));
        let annotations = self.section(node, "annotations").iter();
        let annotations =
            annotations.filter_map(|(key, value)| Some((key.to_string(), self.text(value)?.value))).collect();
        Some(Ingress { host: host?.value, path, class, tls: tls.filter(|tls| tls != "false"), annotations })
    }

    fn probe(&mut self, node: &Node) -> Option<Probe> {
        let (kind, value) = self.choice(node, "a probe", &["http", "tcp", "exec", "running", "healthcheck"])?;
        let port = self.optional_text(node, "port");
        if let Some(port) = port.as_ref().filter(|_| kind != "http") {
            self.problems.push(Problem::new(port.span, "`port` goes with `http`").hint("remove it"));
        }
        match kind {
            "http" => Some(Probe::Http { http: self.template(value)?, port }),
            "tcp" => Some(Probe::Tcp { tcp: self.text(value)? }),
            "running" => self.flag(node, kind).then_some(Probe::Running { running: true }),
            "healthcheck" => self.flag(node, kind).then_some(Probe::Healthcheck { healthcheck: true }),
            _ => match self.list(value, Self::template)? {
                _ if value.items().is_empty() => {
                    self.report(Problem::new(value.span, "the command is empty").hint("name a program"))
                }
                exec => Some(Probe::Exec { exec }),
            },
        }
    }
}
