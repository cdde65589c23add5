//! Services and jobs. Each is a chain: runtime config, then the workload, then for a service its captured address.

use std::collections::BTreeMap;

use serde_json::json;
use shipway_schema::spec::{
    JobSpec, NamedContainerSpec, PortSpec, ProbeSpec, Protocol, RuntimeConfigSpec, Server, ServiceSpec, WorkloadSpec,
    op_type, output,
};
use shipway_schema::stack::{Job, NamedContainer, Probe, SecretSource, Service, Workload};
use shipway_schema::{After, Aspect, EntryId, Expr, Kind, Located, Name, Op, OpId, Problem, Span, Stage, Tie};

use crate::container::files;
use crate::lowering::Lowering;
use crate::scope::Scope;

impl Lowering<'_> {
    pub fn service(&mut self, scope: &Scope<'_>, name: &Name, service: &Service) {
        scope.mentions.take();
        let first_tcp = service.ports.iter().find(|port| port.protocol == Protocol::Tcp);
        let ready = match &service.ready {
            Some(probe) => self.probe(scope, service, probe),
            None => first_tcp.map(|port| ProbeSpec::Tcp { port: port.port }),
        };
        let spec = ServiceSpec {
            ready,
            asks_image: matches!(service.ready, Some(Probe::Healthcheck { .. })),
            live: service.live.as_ref().and_then(|probe| self.probe(scope, service, probe)),
            ports: self.ports(name, service),
            replicas: service.replicas.as_ref().map(|count| count.value),
            workload: self.workload(scope, Kind::Services, name, &service.workload),
        };
        if let Some(count) = service.replicas.as_ref().filter(|count| count.value > 1 && spec.workload.has_volume()) {
            let problem = Problem::new(count.span, "a service with a volume has one replica");
            self.out.problems.push(problem.hint("two would write the same files; keep the data in a resource instead"));
        }
        let op = scope.op(Kind::Services, name, op_type::ENSURE_SERVICE, json!(spec));

        let server = scope.server(name, service);
        let mut capture = Op::new(
            op.id.with_aspect(Aspect::Address),
            op_type::CAPTURE_SERVER_CONFIG,
            format!("address {}", server.name),
            &server,
        );
        capture.after.push(After::ready(&op.id));
        self.add(capture, service.workload.span);
        self.finish(scope, op, &service.workload, &spec.workload, server);
    }

    pub fn job(&mut self, scope: &Scope<'_>, name: &Name, job: &Job) {
        scope.mentions.take();
        let workload = self.workload(scope, Kind::Jobs, name, &job.workload);
        let required = job.workload.requires.iter().filter(|entry| entry.kind == Kind::Resources);
        let required = required.map(|entry| (entry.name.to_string(), scope.id(Kind::Resources, &entry.name)));
        let mentioned: Vec<_> =
            scope.mentions.borrow().resources.iter().map(|(key, (op, _))| (key.clone(), op.clone())).collect();
        let instances = required.chain(mentioned).map(|(key, op)| (key, Expr::output(&op, output::INSTANCE))).collect();
        let spec = JobSpec { workload, manual: job.manual, schedule: job.schedule.clone(), instances };
        let op = scope.op(Kind::Jobs, name, op_type::RUN_JOB, json!(spec));
        let current =
            Server { name: spec.workload.name.clone(), host: spec.workload.name.clone(), ports: BTreeMap::new() };
        self.finish(scope, op, &job.workload, &spec.workload, current);
    }

    fn workload(
        &mut self,
        scope: &Scope<'_>,
        kind: Kind,
        name: &Name,
        workload: &Workload,
    ) -> WorkloadSpec<Expr, Expr> {
        let [init, sidecars] = [&workload.init, &workload.sidecars].map(|companions| {
            let lower = |NamedContainer { name, container }: &_| NamedContainerSpec {
                name: name.clone(),
                container: self.container(scope, container),
            };
            companions.iter().map(lower).collect()
        });
        for used in &workload.uses {
            let name = used.strip_prefix("resources.").unwrap_or(used);
            if let Some(resource) = self.bound(scope, name, |message| Problem::new(used.span, message)) {
                scope.mention(name, &resource);
            }
        }
        WorkloadSpec {
            name: self.claim_name(scope, kind, name, workload.span),
            main: self.container(scope, &workload.main),
            init,
            sidecars,
            config: Expr::output(&scope.id(kind, name).with_aspect(Aspect::Config), output::NAME),
            stop_timeout_ms: workload.stop_timeout.map(|timeout| timeout.as_millis() as u64),
        }
    }

    /// Adds the workload's op, and before it the op for its runtime config.
    fn finish(
        &mut self,
        scope: &Scope<'_>,
        mut op: Op,
        workload: &Workload,
        spec: &WorkloadSpec<Expr, Expr>,
        current: Server,
    ) {
        let mentions = scope.mentions.take();
        let mut dependencies: BTreeMap<_, _> = mentions
            .services
            .into_values()
            .filter(|server| *server != current)
            .map(|server| (server.name.to_string(), Expr::literal(json!(server))))
            .collect();
        for entry in workload.requires.iter().filter(|entry| entry.kind == Kind::Services) {
            let address = scope.id(Kind::Services, &entry.name).with_aspect(Aspect::Address);
            dependencies
                .insert(scope.name(Kind::Services, &entry.name).to_string(), Expr::output(&address, output::SERVER));
        }
        let runtime = Expr::object([
            ("environment".into(), Expr::literal(json!({ "name": self.inputs.stack.environment.name }))),
            ("current".into(), Expr::literal(json!(current))),
            ("dependencies".into(), Expr::object(dependencies)),
        ]);
        let resources =
            Expr::object(mentions.resources.into_iter().map(|(key, (op, names))| (key, outputs_of(&op, &names))));
        let config = RuntimeConfigSpec { name: current.name, runtime, resources, vcs: self.inputs.folder.vcs.clone() };
        let description = format!("config {}", config.name);
        self.add(
            Op::new(op.id.with_aspect(Aspect::Config), op_type::ENSURE_RUNTIME_CONFIG, description, config),
            workload.span,
        );

        op.after = self.requires(scope, &workload.requires);
        op.after.push(self.network());
        let started =
            self.requires(&Scope::root(scope.entries, false), &workload.after).into_iter().zip(&workload.after);
        op.after
            .extend(started.map(|(_, entry)| After::new(scope.id(entry.kind, &entry.name), Stage::Applied, Tie::Need)));
        op.files = files(spec.containers());
        // A target may give it volumes that the stack does not name.
        op.protect = scope.protect;
        op.timeout_ms = workload.timeout.map(|timeout| timeout.as_millis() as u64);
        self.add(op, workload.span);
    }

    /// What an entry waits for by its own `requires`, and by that of the resource that brought it along.
    pub fn requires(&mut self, scope: &Scope<'_>, requires: &[Located<EntryId>]) -> Vec<After> {
        let mut after = scope.owner.as_ref().map(|owner| owner.requires.clone()).unwrap_or_default();
        for entry in requires {
            let Some(name) =
                self.find(scope, entry.kind, entry.name.as_str(), |message| Problem::new(entry.span, message))
            else {
                continue;
            };
            match entry.kind {
                Kind::Jobs if scope.entries.jobs[name].manual || scope.entries.jobs[name].schedule.is_some() => {
                    let problem = Problem::new(
                        entry.span,
                        format!("a deploy does not run {}, so nothing can wait for it", entry.value),
                    );
                    self.out.problems.push(problem.hint("remove its `manual` or `schedule`, or this `requires`"));
                }
                Kind::Secrets if !matches!(scope.entries.secrets[name].source, SecretSource::Generate { .. }) => {}
                kind => after.push(After::ready(scope.id(kind, name))),
            }
        }
        after
    }

    fn ports(&mut self, name: &Name, service: &Service) -> BTreeMap<Name, PortSpec> {
        let mut numbers = BTreeMap::new();
        for port in &service.ports {
            if let Some(other) = numbers.insert((port.port, port.protocol), &port.name) {
                let problem =
                    Problem::new(port.span, format!("port {} is already named {:?}", port.port, other.as_str()));
                self.out.problems.push(problem.hint("declare each port once"));
            }
            let Some(address) = port.publish.as_ref().filter(|address| address.port() != 0) else { continue };
            let taken = self.published.entry((address.port(), port.protocol)).or_default();
            let overlaps = |other: &std::net::SocketAddr| {
                other.ip() == address.ip() || other.ip().is_unspecified() || address.ip().is_unspecified()
            };
            if let Some((_, owner)) = taken.iter().find(|(other, _)| overlaps(other)) {
                let problem = Problem::new(
                    address.span,
                    format!("service {:?} publishes port {} too", owner.as_str(), address.port()),
                );
                self.out.problems.push(problem.hint("choose another port, or 0 for any free one"));
            }
            taken.push((address.value, name.clone()));
        }
        let spec = |port: &shipway_schema::stack::Port| PortSpec {
            port: port.port,
            protocol: port.protocol,
            publish: port.publish.as_ref().map(|address| address.value),
            ingress: port.ingress.clone(),
        };
        service.ports.iter().map(|port| (port.name.clone(), spec(port))).collect()
    }

    fn probe(&mut self, scope: &Scope<'_>, service: &Service, probe: &Probe) -> Option<ProbeSpec<Expr>> {
        Some(match probe {
            Probe::Running { .. } | Probe::Healthcheck { .. } => return None,
            Probe::Exec { exec } => {
                ProbeSpec::Exec(exec.iter().map(|word| self.public(scope, word, "a probe")).collect())
            }
            Probe::Tcp { tcp } => ProbeSpec::Tcp { port: self.probed_port(service, Some(tcp), tcp.span)? },
            Probe::Http { http, port } => {
                let port = self.probed_port(service, port.as_ref(), http.span);
                let path = self.fixed(scope, http, "a probe")?;
                if !path.starts_with('/') || !path.bytes().all(|byte| byte.is_ascii_graphic()) {
                    let problem = Problem::new(path.span, format!("{:?} is not the path of a URL", path.value));
                    return self
                        .report(problem.hint("write one such as /healthz, with spaces and accents percent-encoded"));
                }
                ProbeSpec::Http { port: port?, path: path.value }
            }
        })
    }

    fn probed_port(&mut self, service: &Service, named: Option<&Located<String>>, span: Span) -> Option<u16> {
        let tcp = || service.ports.iter().filter(|port| port.protocol == Protocol::Tcp);
        let wanted = named.map_or("http", |name| name.as_str());
        let found = tcp().find(|port| port.name.as_str() == wanted || port.port.to_string() == wanted);
        if let Some(port) = found.or_else(|| tcp().next().filter(|_| named.is_none())) {
            return Some(port.port);
        }
        let problem = match named {
            Some(name) => Problem::new(name.span, format!("the service has no TCP port {wanted:?}")),
            None => Problem::new(span, "the service has no TCP port to probe"),
        };
        self.report(
            problem.hint("declare it, such as ports: { http: 8080 }").suggest(wanted, tcp().map(|port| &port.name)),
        )
    }
}

pub(crate) fn outputs_of<'n>(op: &OpId, names: impl IntoIterator<Item = &'n String>) -> Expr {
    Expr::object(names.into_iter().map(|name| (name.clone(), Expr::output(op, name))))
}
