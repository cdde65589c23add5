//! Gathers what is passed to each package by all the entries that stand for it.

use std::collections::{BTreeMap, HashMap};

use shipway_schema::package::{Dependency, OUTER};
use shipway_schema::stack::Stack;
use shipway_schema::{Name, Part, Problem, Reference, Span, Template};

/// What one package is passed.
#[derive(Default)]
pub(crate) struct Arguments {
    pub parameters: BTreeMap<String, Template>,
    pub override_at: Option<Span>,
    pub is_trusted: bool,
    /// Where its parameters and its override were written.
    pub spans: Vec<Span>,
}

/// A stack that has entries of `packages`.
pub(crate) struct Parent<'a> {
    pub stack: &'a Stack,
    /// Its name as a package. That of the user's own stack is empty.
    pub name: &'a str,
    pub is_trusted: bool,
    /// The package that each of its entries stands for.
    pub packages: &'a BTreeMap<Name, Name>,
}

#[derive(Default)]
pub(crate) struct ArgumentsByPackage(HashMap<Name, Arguments>);

impl ArgumentsByPackage {
    pub fn add_from(&mut self, parent: &Parent<'_>, problems: &mut Vec<Problem>) {
        for (key, entry) in &parent.stack.packages {
            if let Some(package) = parent.packages.get(key) {
                self.add_entry(package, entry, parent, problems);
            }
        }
    }

    /// They are complete once every stack that depends on the package has been added.
    pub fn take(&mut self, package: &Name) -> Arguments {
        self.0.remove(package).unwrap_or_default()
    }

    fn add_entry(&mut self, package: &Name, entry: &Dependency, parent: &Parent<'_>, problems: &mut Vec<Problem>) {
        let conflict = |span, what: &str| {
            Problem::new(span, format!("another entry of the package {:?} has another {what}", package.as_str()))
                .hint("a deployment has one instance of it; set that in one place")
        };
        let arguments = self.0.entry(package.clone()).or_default();
        // Only a stack that is trusted can pass trust on.
        if parent.is_trusted && entry.trusted {
            arguments.is_trusted = true;
        }
        arguments.spans.extend(entry.parameters.values().map(|value| value.span));
        if let Some(span) = entry.override_at {
            arguments.spans.push(span);
            if arguments.override_at.replace(span).is_some() {
                problems.push(conflict(span, "override"));
            }
        }
        for (key, value) in &entry.parameters {
            let passed = qualified(value, parent.name);
            if arguments.parameters.get(key).is_some_and(|earlier| earlier.parts() != passed.parts()) {
                problems.push(conflict(value.span, &format!("value for {key:?}")));
            }
            arguments.parameters.insert(key.clone(), passed);
        }
    }
}

/// `value` with each reference marked as `parent`'s, so that it means the same inside the package.
fn qualified(value: &Template, parent: &str) -> Template {
    let mut qualified = Template::text("", value.span);
    for part in value.parts() {
        match part {
            Part::Reference(reference) if reference.path[0] != OUTER => {
                let mut path = vec![OUTER.to_owned(), parent.to_owned()];
                path.extend_from_slice(&reference.path);
                qualified.push(Part::Reference(Reference { path, filter: reference.filter.clone() }));
            }
            other => qualified.push(other.clone()),
        }
    }
    qualified
}
