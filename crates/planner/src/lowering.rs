//! Walks a stack's entries, collects their ops, and makes the checks that need all of them.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::net::SocketAddr;

use serde_json::json;
use shipway_schema::spec::{NetworkSpec, Protocol, SecretSpec, VolumeSpec, op_type};
use shipway_schema::stack::{SecretSource, Volume};
use shipway_schema::{After, Kind, Name, Need, Op, OpId, OpOrder, Problem, Span, units};

use crate::data::Validators;
use crate::scope::Scope;
use crate::{Inputs, Lowered};

/// Providers that bring along resources multiply ops, so a small file could ask for any number.
const MOST_OPS: usize = 100_000;
const MOST_TEXT: usize = 64 << 20;

pub(crate) struct Lowering<'a> {
    pub inputs: Inputs<'a>,
    pub out: Lowered,
    pub validators: Validators,
    pub ops: BTreeMap<OpId, (Op, Span)>,
    /// Who has each name in the target.
    names: HashMap<(bool, Name), OpId>,
    pub published: HashMap<(u16, Protocol), Vec<(SocketAddr, Name)>>,
    /// How many references between packages are being followed.
    pub crossings: usize,
    /// Bytes of text that references have copied.
    pub copied: usize,
    /// Outputs that hold a secret although their class does not say so, and for each output, those made from it.
    pub tainted: Vec<Need>,
    pub derived: BTreeMap<Need, Vec<Need>>,
    /// Outputs that stand where no secret may, with the problem if one is.
    pub exposed: Vec<(Need, Problem)>,
}

impl<'a> Lowering<'a> {
    pub fn new(inputs: Inputs<'a>) -> Self {
        Self {
            inputs,
            out: Lowered::default(),
            validators: Validators::default(),
            ops: BTreeMap::new(),
            names: HashMap::new(),
            published: HashMap::new(),
            copied: 0,
            crossings: 0,
            tainted: Vec::new(),
            derived: BTreeMap::new(),
            exposed: Vec::new(),
        }
    }

    pub fn run(mut self) -> Lowered {
        self.check_catalog();
        let entries = self.with_default_inputs();
        let scope = Scope::root(&entries, self.inputs.stack.environment.protect);
        self.stacks(&scope);
        self.check_renames();
        if self.is_full() {
            let limit = format!("the stack comes to more than {MOST_OPS} ops or {} MiB of text", MOST_TEXT >> 20);
            self.out.problems = vec![Problem::new(Span::default(), limit).hint("split it into several stacks")];
            return self.out;
        }
        self.check_exposure();
        self.sort()
    }

    pub fn report<T>(&mut self, problem: Problem) -> Option<T> {
        self.out.problems.push(problem);
        None
    }

    pub fn is_full(&self) -> bool {
        self.ops.len() > MOST_OPS || self.copied > MOST_TEXT
    }

    pub fn add(&mut self, mut op: Op, span: Span) {
        op.after.sort();
        op.after.dedup();
        op.files.sort();
        op.files.dedup();
        self.ops.entry(op.id.clone()).or_insert((op, span));
    }

    /// What a container waits for before it starts.
    pub fn network(&mut self) -> After {
        let id = OpId::network();
        self.add(Op::new(id.clone(), op_type::ENSURE_NETWORK, "network".into(), NetworkSpec {}), Span::default());
        After::ready(id)
    }

    /// Gives an entry its name in the target. Services and jobs share one set of names, and volumes have another.
    pub fn claim_name(&mut self, scope: &Scope<'_>, kind: Kind, name: &Name, span: Span) -> Name {
        let id = scope.id(kind, name);
        let claimed = if kind == Kind::Volumes {
            scope.stored(kind, name, self.inputs.origins).1
        } else {
            scope.name(kind, name)
        };
        if let Some(other) = self.names.insert((kind == Kind::Volumes, claimed.clone()), id.clone()) {
            let problem = Problem::new(
                scope.blame(span),
                if id == other {
                    format!("two packages, or a package and the stack, have {id}")
                } else {
                    format!("{id} and {other} would both be named {:?}", claimed.as_str())
                },
            );
            self.out.problems.push(problem.hint("rename one"));
        }
        claimed
    }

    pub fn entries(&mut self, scope: &Scope<'_>) {
        for (name, secret) in &scope.entries.secrets {
            if let SecretSource::Generate { bytes, format } = secret.source {
                let mut op = scope.op(Kind::Secrets, name, op_type::ENSURE_SECRET, json!(SecretSpec { bytes, format }));
                op.protect = scope.protect;
                self.add(op, secret.span);
            }
        }
        scope.entries.volumes.iter().for_each(|(name, volume)| self.volume(scope, name, volume));
        for (name, resource) in &scope.entries.resources {
            self.resource(scope, name, resource);
        }
        scope.entries.jobs.iter().for_each(|(name, job)| self.job(scope, name, job));
        scope.entries.services.iter().for_each(|(name, service)| self.service(scope, name, service));
        for (name, op) in &scope.entries.ops {
            self.own_op(scope, name, op);
        }
    }

    fn volume(&mut self, scope: &Scope<'_>, name: &Name, volume: &Volume) {
        let spec = VolumeSpec {
            name: self.claim_name(scope, Kind::Volumes, name, volume.span),
            size: self.amount(scope, volume.size.as_ref(), "a size", units::bytes),
            options: self.block(scope, &volume.blocks, "volume", |target| &target.volume_schema),
        };
        let mut op = scope.op(Kind::Volumes, name, op_type::ENSURE_VOLUME, json!(spec));
        op.protect = scope.protect || volume.protect;
        self.add(op, volume.span);
    }

    fn check_exposure(&mut self) {
        let mut secret = std::collections::BTreeSet::new();
        while let Some(output) = self.tainted.pop() {
            self.tainted.extend(self.derived.remove(&output).unwrap_or_default());
            secret.insert(output);
        }
        let exposed = std::mem::take(&mut self.exposed).into_iter();
        self.out.problems.extend(exposed.filter(|(output, _)| secret.contains(output)).map(|(_, problem)| problem));
    }

    fn sort(mut self) -> Lowered {
        let (ops, spans): (Vec<_>, Vec<_>) = self.ops.into_values().unzip();
        match OpOrder::new(&ops.iter().collect::<Vec<_>>()) {
            Ok(order) => {
                let mut ops: Vec<_> = ops.into_iter().map(Some).collect();
                self.out.ops = order.sorted().into_iter().filter_map(|op| ops[op].take()).collect();
            }
            Err(cycles) => self.out.problems.extend(cycles.iter().map(|cycle| {
                let mut seen = HashSet::new();
                let owners = cycle.iter().map(|&op| ops[op].id.without_aspect());
                let path: Vec<_> = owners.filter(|owner| seen.insert(owner.clone())).collect();
                let path: Vec<_> = path.iter().chain(path.first()).map(OpId::as_str).collect();
                let problem = Problem::new(
                    cycle.first().map(|&op| spans[op]).unwrap_or_default(),
                    format!("a cycle: {}", path.join(" → ")),
                );
                problem.label("waits for itself").hint(
                    "each waits for the next; drop a `requires`. A reference to a service's address waits for nothing",
                )
            })),
        }
        self.out
    }
}
