//! What names mean: at the top of the stack, or inside a provider for one resource.

use std::cell::RefCell;
use std::collections::BTreeMap;

use shipway_schema::spec::Server;
use shipway_schema::stack::{Class, Entries, Omission, Service};
use shipway_schema::{After, Category, Json, Kind, Name, Op, OpId, Problem, Span};

use crate::data::Typed;

pub(crate) struct Scope<'s> {
    pub entries: &'s Entries,
    /// The entries at the top of the stack, among which default inputs are.
    pub root: &'s Entries,
    pub owner: Option<Owner<'s>>,
    /// The package that the entries are of.
    pub package: Option<&'s Name>,
    pub protect: bool,
    /// What has been referred to since this was last taken.
    pub mentions: RefCell<Mentions>,
}

/// The resource for which a provider's entries are lowered.
#[derive(Clone)]
pub(crate) struct Owner<'s> {
    pub op: OpId,
    pub name: Name,
    pub id: String,
    /// The ID and the name that its data is stored under.
    pub stored: (OpId, Name),
    pub with: Typed,
    /// The keys that `with` may have, if its schema lists them.
    pub with_keys: Option<Vec<&'s str>>,
    pub inputs: BTreeMap<String, Option<Bound<'s>>>,
    pub requires: Vec<After>,
    /// The top-level resource's place.
    pub span: Span,
    /// The providers that led here, the outermost first.
    pub providers: Vec<String>,
}

/// A resource, as those who refer to it see it.
#[derive(Clone)]
pub(crate) struct Bound<'s> {
    pub op: OpId,
    pub class: &'s Class,
}

/// What goes into a workload's runtime config.
#[derive(Default)]
pub(crate) struct Mentions {
    /// Each resource's op and outputs.
    pub resources: BTreeMap<String, (OpId, Vec<String>)>,
    pub services: BTreeMap<Name, Server>,
}

impl<'s> Scope<'s> {
    pub fn root(entries: &'s Entries, protect: bool) -> Self {
        Self { entries, root: entries, owner: None, package: None, protect, mentions: RefCell::default() }
    }

    pub fn id(&self, kind: Kind, name: &Name) -> OpId {
        self.owner.as_ref().map_or_else(|| OpId::of_entry(self.package, kind, name), |owner| owner.op.child(kind, name))
    }

    /// An entry's name in the target. Stored data is found by it: never change this.
    pub fn name(&self, kind: Kind, name: &Name) -> Name {
        match &self.owner {
            None => self
                .package
                .filter(|_| kind != Kind::Services)
                .map_or_else(|| name.clone(), |package| package.join(name.as_str())),
            Some(owner) if kind == Kind::Services && name.as_str() == "server" => owner.name.clone(),
            Some(owner) => owner.name.join(name.as_str()),
        }
    }

    /// The ID and the name that an entry's data is stored under: those that it had before any rename.
    pub fn stored(&self, kind: Kind, name: &Name, origins: &BTreeMap<OpId, Name>) -> (OpId, Name) {
        match &self.owner {
            Some(Owner { stored: (op, owner), .. }) => (op.child(kind, name), owner.join(name.as_str())),
            None => {
                let origin = origins.get(&self.id(kind, name)).unwrap_or(name);
                (self.id(kind, origin), self.name(kind, origin))
            }
        }
    }

    /// The op that stands for an entry.
    pub fn op(&self, kind: Kind, name: &Name, op_type: &str, spec: Json) -> Op {
        let description = format!("{} {}", kind.singular(), self.name(kind, name));
        Op { provides: vec![Category::kind(kind)], ..Op::new(self.id(kind, name), op_type, description, spec) }
    }

    /// Where to point when an entry clashes with another: at the resource that brought it along, if one did.
    pub fn blame(&self, span: Span) -> Span {
        self.owner.as_ref().map_or(span, |owner| owner.span)
    }

    pub fn server(&self, name: &Name, service: &Service) -> Server {
        let name = self.name(Kind::Services, name);
        Server {
            host: name.clone(),
            name,
            ports: service.ports.iter().map(|port| (port.name.clone(), port.port)).collect(),
        }
    }

    pub fn mention(&self, key: &str, resource: &Bound<'_>) {
        let entry = || (resource.op.clone(), resource.class.outputs.keys().cloned().collect());
        self.mentions.borrow_mut().resources.entry(key.to_owned()).or_insert_with(entry);
    }

    /// Finds an entry. The error is `None` if the entry's own problem is reported already.
    pub fn find(
        &self,
        kind: Kind,
        name: &str,
        at: impl FnOnce(String) -> Problem,
    ) -> Result<&'s Name, Option<Box<Problem>>> {
        if let Some(name) = self.entries.find(kind, name) {
            return Ok(name);
        }
        let what = kind.singular();
        Err(match self.entries.omitted.get(&(kind, name.to_owned())) {
            Some(Omission::Invalid) => None,
            Some(Omission::OtherTarget) => Some(Box::new(
                at(format!("the {what} {name:?} does not exist on this target"))
                    .hint("its `only` leaves this target out"),
            )),
            None => {
                let place = if self.owner.is_some() { "in this provider" } else { "in the stack" };
                let problem = at(format!("there is no {what} {name:?} {place}")).undeclared(name);
                let problem = problem.hint(format!("declare it under `{}`", kind.plural()));
                Some(Box::new(problem.suggest(name, self.entries.names(kind))))
            }
        })
    }
}
