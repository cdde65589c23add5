//! Finds classes and providers, and checks them apart from any resource.

use std::collections::{BTreeSet, HashSet};

use shipway_schema::stack::{Class, Entries, Provider, Resource};
use shipway_schema::{Kind, Located, Problem};

use crate::lowering::Lowering;

/// The provider of any class whose `with` is the outputs.
pub(crate) const EXTERNAL: &str = "external";

impl<'a> Lowering<'a> {
    pub fn class(&self, name: &str) -> Option<&'a Class> {
        self.inputs.stack.classes.get(name).or_else(|| self.inputs.built_in.classes.get(name))
    }

    pub fn provider(&self, name: &str) -> Option<&'a Provider> {
        self.inputs.stack.providers.get(name).or_else(|| self.inputs.built_in.providers.get(name))
    }

    fn providers_of(&self, class: &str) -> Vec<&'a str> {
        let all = self.inputs.stack.providers.iter().chain(&self.inputs.built_in.providers);
        all.filter(|(_, provider)| provider.class.value == class).map(|(name, _)| name.as_str()).collect()
    }

    /// The provider that a resource names, or else its class's default, or else the class's only one.
    pub fn provider_name(&self, resource: &Resource) -> Option<String> {
        let named = resource.provider.as_ref().or_else(|| self.class(&resource.class)?.default.as_ref());
        named.map(|name| name.value.clone()).or_else(|| match self.providers_of(&resource.class)[..] {
            [only] => Some(only.to_owned()),
            _ => None,
        })
    }

    pub fn checked_class(&mut self, name: &Located<String>) -> Option<&'a Class> {
        self.class(name).or_else(|| {
            let known: BTreeSet<_> =
                self.inputs.stack.classes.keys().chain(self.inputs.built_in.classes.keys()).collect();
            self.report(
                Problem::new(name.span, format!("there is no class {:?}", name.value))
                    .undeclared(name)
                    .suggest(name, known),
            )
        })
    }

    /// Reports a provider that is not one of `class`.
    pub fn check_provider_of(&mut self, class: &str, name: &Located<String>) -> Option<()> {
        if name.value == EXTERNAL || self.provider(name).is_some_and(|provider| provider.class.value == class) {
            return Some(());
        }
        let problem = Problem::new(name.span, format!("the class {class:?} has no provider {:?}", name.value));
        let known = self.providers_of(class).into_iter().chain([EXTERNAL]);
        self.report(problem.suggest(name, known))
    }

    pub fn check_catalog(&mut self) {
        let (stack, built_in) = (self.inputs.stack, self.inputs.built_in);
        let taken = |span, name: &str| {
            Problem::new(span, format!("{name:?} is built in, or a package has it")).hint("choose another name")
        };
        for (name, class) in &stack.classes {
            self.out.problems.extend(built_in.classes.contains_key(name).then(|| taken(class.span, name)));
            if let Some(default) = &class.default {
                self.check_provider_of(name, default);
            }
        }
        for (name, provider) in &stack.providers {
            self.out.problems.extend(
                (name == EXTERNAL || built_in.providers.contains_key(name)).then(|| taken(provider.span, name)),
            );
            self.check_provider(provider);
        }
    }

    pub fn check_provider(&mut self, provider: &Provider) -> Option<()> {
        let mut problems = Vec::new();
        if let Some((Err(error), schema)) =
            provider.with.as_ref().map(|schema| (jsonschema::validator_for(schema), schema))
        {
            let problem = Problem::new(schema.span, format!("a provider's `with` is a JSON Schema: {error}"));
            problems.push(problem.hint("write one such as { type: object, properties: { size: { type: integer } } }"));
        }
        if let Some(keys) = with_keys(provider) {
            let unknown = provider.immutable.iter().filter(|key| !keys.contains(&key.as_str()));
            problems.extend(unknown.map(|key| {
                Problem::new(key.span, format!("`with` has no property {:?}", key.value)).suggest(key, &keys)
            }));
        }
        if let Some(input) = provider.stored_in.as_ref().filter(|input| !provider.inputs.contains_key(&input.value)) {
            let problem = Problem::new(input.span, format!("the provider has no input {:?}", input.value));
            problems.push(problem.hint("declare it under `inputs`").suggest(input, provider.inputs.keys()));
        }
        self.out.problems.append(&mut problems);
        if let Some(step) = provider.prepare.as_ref().filter(|step| !provider.inputs.is_empty() || step.local.is_some())
        {
            let problem = Problem::new(
                step.span,
                "`prepare` runs before anything is deployed, in a container with no network, so it cannot be local or have inputs",
            );
            self.out.problems.push(problem.hint("do that work in `ensure`, in a provider of its own"));
        }
        for input in provider.inputs.values() {
            self.checked_class(&input.class);
        }

        let class = self.checked_class(&provider.class)?;
        for (name, template) in provider.outputs.iter().filter(|(name, _)| !class.outputs.contains_key(*name)) {
            let problem =
                Problem::new(template.span, format!("the class {:?} has no output {name:?}", provider.class.value));
            self.out.problems.push(problem.hint("declare it in the class").suggest(name, class.outputs.keys()));
        }
        let unmade = class.outputs.iter().filter(|(name, of)| !of.optional && !provider.outputs.contains_key(*name));
        for (name, _) in unmade.filter(|_| provider.ensure.is_none() && provider.prepare.is_none()) {
            let problem = Problem::new(provider.span, format!("nothing gives the output {name:?}"));
            self.out
                .problems
                .push(problem.hint("add it to the provider's `outputs`, or add an `ensure` step that gives it"));
        }
        Some(())
    }

    /// The stack's entries, and a resource for each default input that is not declared.
    pub fn with_default_inputs(&self) -> Entries {
        let mut entries = self.inputs.stack.entries.clone();
        let mut pending: Vec<_> =
            entries.resources.values().map(|resource| (resource.clone(), resource.span)).collect();
        for own in
            self.inputs.packages.all.iter().filter_map(|package| Some(&package.stack.as_ref()?.entries.resources))
        {
            pending.extend(own.values().map(|resource| {
                // A package that declares a default input has its own.
                let inputs = self
                    .provider_name(resource)
                    .and_then(|name| self.provider(&name))
                    .into_iter()
                    .flat_map(|provider| &provider.inputs);
                let declared = inputs.filter(|(_, input)| {
                    input.default.as_ref().is_some_and(|default| own.contains_key(&default.value))
                });
                (
                    Resource {
                        inputs: declared
                            .map(|(key, _)| (key.clone(), Located::default()))
                            .chain(resource.inputs.clone())
                            .collect(),
                        ..resource.clone()
                    },
                    resource.span,
                )
            }));
        }
        let mut visited = HashSet::new();
        while let Some((resource, span)) = pending.pop() {
            let Some(name) = self.provider_name(&resource) else { continue };
            let Some(provider) = self.provider(&name) else { continue };
            for (_, input) in provider.inputs.iter().filter(|(key, _)| !resource.inputs.contains_key(*key)) {
                let Some(default) = &input.default else { continue };
                if !entries.resources.contains_key(&default.value)
                    && !entries.omitted.contains_key(&(Kind::Resources, default.to_string()))
                {
                    let class = input.class.clone();
                    let made = Resource {
                        was: None,
                        class,
                        provider: None,
                        with: None,
                        inputs: Default::default(),
                        requires: Vec::new(),
                        protect: false,
                        span,
                    };
                    entries.resources.insert(default.value.clone(), made.clone());
                    pending.push((made, span));
                }
            }
            if visited.insert(name) {
                pending.extend(provider.entries.resources.values().map(|child| (child.clone(), span)));
            }
        }
        entries
    }
}

/// The keys that a provider's `with` may have, if its schema lists them.
pub(crate) fn with_keys(provider: &Provider) -> Option<Vec<&str>> {
    Some(provider.with.as_ref()?["properties"].as_object()?.keys().map(String::as_str).collect())
}
