//! Finds classes and providers by name.

use std::collections::BTreeSet;

use shipway_schema::stack::{Catalog, Class, Provider, Resource, Stack};
use shipway_schema::{Located, Problem};

use super::problems::Checked;

/// The provider that every class has. A resource's `with` is then its outputs.
pub(crate) const EXTERNAL: &str = "external";

/// The stack's own classes and providers, and behind them those that are built in or come from packages.
#[derive(Clone, Copy)]
pub(crate) struct FullCatalog<'a> {
    stack: &'a Stack,
    built_in: &'a Catalog,
}

impl<'a> FullCatalog<'a> {
    pub fn new(stack: &'a Stack, built_in: &'a Catalog) -> Self {
        Self { stack, built_in }
    }

    pub fn class(self, name: &str) -> Option<&'a Class> {
        self.stack.classes.get(name).or_else(|| self.built_in.classes.get(name))
    }

    pub fn provider(self, name: &str) -> Option<&'a Provider> {
        self.stack.providers.get(name).or_else(|| self.built_in.providers.get(name))
    }

    /// The provider that a resource names, or else its class's default, or else the class's only one.
    pub fn provider_name(self, resource: &Resource) -> Option<String> {
        let named = resource.provider.as_ref().or_else(|| self.class(&resource.class)?.default.as_ref());
        if let Some(name) = named {
            return Some(name.value.clone());
        }
        match self.providers_of(&resource.class)[..] {
            [only] => Some(only.to_owned()),
            _ => None,
        }
    }

    pub fn require_class(self, name: &Located<String>) -> Checked<&'a Class> {
        self.class(name).ok_or_else(|| {
            let known: BTreeSet<_> = self.stack.classes.keys().chain(self.built_in.classes.keys()).collect();
            let problem = Problem::new(name.span, format!("there is no class {:?}", name.value));
            problem.undeclared(name).suggest(name, known).into()
        })
    }

    /// Refuses a provider that does not make resources of `class`.
    pub fn require_provider_of(self, class: &str, name: &Located<String>) -> Checked<()> {
        if name.value == EXTERNAL || self.provider(name).is_some_and(|provider| provider.class.value == class) {
            return Ok(());
        }
        let problem = Problem::new(name.span, format!("the class {class:?} has no provider {:?}", name.value));
        let known = self.providers_of(class).into_iter().chain([EXTERNAL]);
        Err(problem.suggest(name, known).into())
    }

    fn providers_of(self, class: &str) -> Vec<&'a str> {
        let all = self.stack.providers.iter().chain(&self.built_in.providers);
        all.filter(|(_, provider)| provider.class.value == class).map(|(name, _)| name.as_str()).collect()
    }
}

/// The keys that a provider's `with` may have, if its schema lists them.
pub(crate) fn with_keys(provider: &Provider) -> Option<Vec<&str>> {
    let properties = provider.with.as_ref()?["properties"].as_object()?;
    Some(properties.keys().map(String::as_str).collect())
}
