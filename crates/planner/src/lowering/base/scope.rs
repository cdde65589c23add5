//! What names mean: at the top of a stack, or inside a provider for one resource.

use std::collections::BTreeMap;

use serde::Serialize;
use shipway_schema::spec::Server;
use shipway_schema::stack::{Class, Entries, Omission, Service};
use shipway_schema::{After, Category, Expr, Kind, Name, Op, OpId, Problem, Span};

use super::problems::{Checked, Failure};
use super::typed::Typed;

#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub entries: &'a Entries,
    /// The entries at the top of the main stack, among which the default inputs are.
    pub root: &'a Entries,
    /// The resource that brings the entries along, if they are a provider's.
    pub owner: Option<&'a Owner<'a>>,
    /// The package that the entries belong to.
    pub package: Option<&'a Name>,
    /// Whether the environment or an owner has `protect: true`.
    pub protect: bool,
}

/// The resource for which a provider's entries are lowered.
pub(crate) struct Owner<'a> {
    pub op: OpId,
    /// What `${resource.name}` gives.
    pub name: Name,
    /// What `${resource.id}` gives.
    pub id: String,
    pub stored_as: StoredAs,
    pub with: Typed,
    /// The keys that `with` may have, if its schema lists them.
    pub with_keys: Option<Vec<&'a str>>,
    /// An input is `None` if its problem is reported.
    pub inputs: BTreeMap<String, Option<ResourceRef<'a>>>,
    pub requires: Vec<After>,
    /// The place of the top-level resource.
    pub span: Span,
    /// The providers that led here, the outermost first.
    pub providers: Vec<String>,
}

/// The ID and the name that an entry's data is stored under. They are those that it had before any rename.
#[derive(Clone)]
pub(crate) struct StoredAs {
    pub op: OpId,
    pub name: Name,
}

/// A resource, as those who refer to it see it.
#[derive(Clone)]
pub(crate) struct ResourceRef<'a> {
    pub op: OpId,
    pub class: &'a Class,
}

impl ResourceRef<'_> {
    /// An object with all of its outputs.
    pub fn outputs(&self) -> Expr {
        Expr::object(self.class.outputs.keys().map(|name| (name.clone(), Expr::output(&self.op, name))))
    }
}

impl<'a> Scope<'a> {
    /// The top of the main stack, with nothing protected.
    pub fn root(entries: &'a Entries) -> Self {
        Self { entries, root: entries, owner: None, package: None, protect: false }
    }

    pub fn id(&self, kind: Kind, name: &Name) -> OpId {
        match self.owner {
            Some(owner) => owner.op.child(kind, name),
            None => OpId::of_entry(self.package, kind, name),
        }
    }

    /// An entry's name in the target. Stored data is found by it: never change this.
    pub fn name(&self, kind: Kind, name: &Name) -> Name {
        match (self.owner, self.package) {
            (Some(owner), _) if kind == Kind::Services && name.as_str() == "server" => owner.name.clone(),
            (Some(owner), _) => owner.name.join(name.as_str()),
            (None, Some(package)) if kind != Kind::Services => package.join(name.as_str()),
            (None, _) => name.clone(),
        }
    }

    pub fn stored_as(&self, kind: Kind, name: &Name, origins: &BTreeMap<OpId, Name>) -> StoredAs {
        if let Some(Owner { stored_as: owner, .. }) = self.owner {
            return StoredAs { op: owner.op.child(kind, name), name: owner.name.join(name.as_str()) };
        }
        let origin = origins.get(&self.id(kind, name)).unwrap_or(name);
        StoredAs { op: self.id(kind, origin), name: self.name(kind, origin) }
    }

    /// The op that stands for an entry.
    pub fn op(&self, kind: Kind, name: &Name, op_type: &str, spec: impl Serialize) -> Op {
        let description = format!("{} {}", kind.singular(), self.name(kind, name));
        let mut op = Op::new(self.id(kind, name), op_type, description, spec);
        op.provides.push(Category::kind(kind));
        op
    }

    /// Where to point when an entry clashes with another: at the resource that brought it along, if one did.
    pub fn blame(&self, span: Span) -> Span {
        self.owner.map_or(span, |owner| owner.span)
    }

    /// How others reach a service.
    pub fn server(&self, name: &Name, service: &Service) -> Server {
        let name = self.name(Kind::Services, name);
        let ports = service.ports.iter().map(|port| (port.name.clone(), port.port)).collect();
        Server { host: name.clone(), name, ports }
    }

    /// Finds an entry's declared name. `at` makes a problem that points at the reference.
    pub fn find(&self, kind: Kind, name: &str, at: impl FnOnce(String) -> Problem) -> Checked<&'a Name> {
        if let Some(name) = self.entries.find(kind, name) {
            return Ok(name);
        }
        let what = kind.singular();
        let problem = match self.entries.omitted.get(&(kind, name.to_owned())) {
            Some(Omission::Invalid) => return Err(Failure::ReportedElsewhere),
            Some(Omission::OtherTarget) => at(format!("the {what} {name:?} does not exist on this target"))
                .hint("its `only` leaves this target out"),
            None => {
                let place = if self.owner.is_some() { "in this provider" } else { "in the stack" };
                at(format!("there is no {what} {name:?} {place}"))
                    .undeclared(name)
                    .hint(format!("declare it under `{}`", kind.plural()))
                    .suggest(name, self.entries.names(kind))
            }
        };
        Err(problem.into())
    }
}
