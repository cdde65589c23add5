//! A service's probes, and the ports that they go to.

use shipway_schema::spec::{ProbeSpec, Protocol};
use shipway_schema::stack::{Port, Probe, Service};
use shipway_schema::{Expr, Located, Problem, Span};

use crate::lowering::base::problems::Checked;
use crate::lowering::resolve::resolver::Resolver;

/// With no `ready`, the first TCP port must accept connections.
pub(super) fn ready(resolver: &mut Resolver<'_, '_>, service: &Service) -> Option<ProbeSpec<Expr>> {
    match &service.ready {
        Some(probe) => lower(resolver, service, probe),
        None => tcp_ports(service).next().map(|port| ProbeSpec::Tcp { port: port.port }),
    }
}

pub(super) fn live(resolver: &mut Resolver<'_, '_>, service: &Service) -> Option<ProbeSpec<Expr>> {
    lower(resolver, service, service.live.as_ref()?)
}

fn lower(resolver: &mut Resolver<'_, '_>, service: &Service, probe: &Probe) -> Option<ProbeSpec<Expr>> {
    match probe {
        Probe::Running { .. } | Probe::Healthcheck { .. } => None,
        Probe::Exec { exec } => Some(ProbeSpec::Exec(resolver.public_words(exec, "a probe"))),
        Probe::Tcp { tcp } => Some(ProbeSpec::Tcp { port: resolver.accept(named_port(service, tcp))? }),
        Probe::Http { http, port } => {
            let port = resolver.accept(match port {
                Some(name) => named_port(service, name),
                None => default_http_port(service, http.span),
            });
            let path = resolver.fixed_text(http, "a probe")?;
            if !path.starts_with('/') || !path.bytes().all(|byte| byte.is_ascii_graphic()) {
                let problem = Problem::new(path.span, format!("{:?} is not the path of a URL", path.value));
                let hint = "write one such as /healthz, with spaces and accents percent-encoded";
                return resolver.fail(problem.hint(hint));
            }
            Some(ProbeSpec::Http { port: port?, path: path.value })
        }
    }
}

const DECLARE_A_PORT: &str = "declare it, such as ports: { http: 8080 }";

/// The TCP port that has this name or number.
fn named_port(service: &Service, wanted: &Located<String>) -> Checked<u16> {
    let is_wanted = |port: &&Port| port.name.as_str() == wanted.value || port.port.to_string() == wanted.value;
    if let Some(port) = tcp_ports(service).find(is_wanted) {
        return Ok(port.port);
    }
    let problem = Problem::new(wanted.span, format!("the service has no TCP port {:?}", wanted.value));
    Err(problem.hint(DECLARE_A_PORT).suggest(wanted, tcp_ports(service).map(|port| &port.name)).into())
}

/// The TCP port named `http`, or else the first.
fn default_http_port(service: &Service, probe_span: Span) -> Checked<u16> {
    let named_http = tcp_ports(service).find(|port| port.name.as_str() == "http");
    match named_http.or_else(|| tcp_ports(service).next()) {
        Some(port) => Ok(port.port),
        None => Err(Problem::new(probe_span, "the service has no TCP port to probe").hint(DECLARE_A_PORT).into()),
    }
}

fn tcp_ports(service: &Service) -> impl Iterator<Item = &Port> {
    service.ports.iter().filter(|port| port.protocol == Protocol::Tcp)
}
