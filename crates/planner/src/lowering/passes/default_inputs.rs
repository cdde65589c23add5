//! Declares the resources that providers take as inputs by default, such as the one cluster under all databases.

use std::collections::{BTreeMap, HashSet};

use shipway_schema::stack::{Entries, Input, Resource};
use shipway_schema::{Kind, Name, Span};

use crate::lowering::base::inputs::Inputs;

/// A resource whose inputs have not been looked at yet.
struct Pending<'a> {
    provider_name: Option<String>,
    /// The inputs that it names itself.
    named_inputs: Vec<&'a String>,
    /// The resources of its package, if it is at the top of one.
    package_resources: Option<&'a BTreeMap<Name, Resource>>,
    /// The place of the top-level resource that leads to it.
    span: Span,
}

impl Pending<'_> {
    /// The name of the deployment's resource that it takes for this input, unless it has another.
    fn default_for<'i>(&self, key: &String, input: &'i Input) -> Option<&'i Name> {
        let default = &input.default.as_ref()?.value;
        let is_in_its_package = self.package_resources.is_some_and(|resources| resources.contains_key(default));
        if self.named_inputs.contains(&key) || is_in_its_package { None } else { Some(default) }
    }
}

/// The main stack's entries, with a resource for each default input that is not declared.
pub(crate) fn declare<'a>(inputs: &Inputs<'a>) -> Entries {
    let catalog = inputs.catalog();
    let pending_of = |resource: &'a Resource, span| Pending {
        provider_name: catalog.provider_name(resource),
        named_inputs: resource.inputs.keys().collect(),
        package_resources: None,
        span,
    };
    let mut pending = Vec::new();
    for resource in inputs.stack.entries.resources.values() {
        pending.push(pending_of(resource, resource.span));
    }
    for (_, stack) in inputs.package_stacks() {
        let resources = &stack.entries.resources;
        for resource in resources.values() {
            pending.push(Pending { package_resources: Some(resources), ..pending_of(resource, resource.span) });
        }
    }

    let mut entries = inputs.stack.entries.clone();
    let mut visited_providers = HashSet::new();
    while let Some(user) = pending.pop() {
        let Some(provider_name) = &user.provider_name else { continue };
        let Some(provider) = catalog.provider(provider_name) else { continue };
        for (key, input) in &provider.inputs {
            let Some(name) = user.default_for(key, input) else { continue };
            if is_declared(&entries, name) {
                continue;
            }
            let resource = default_resource(input, user.span);
            pending.push(Pending {
                provider_name: catalog.provider_name(&resource),
                named_inputs: Vec::new(),
                package_resources: None,
                span: user.span,
            });
            entries.resources.insert(name.clone(), resource);
        }
        if visited_providers.insert(provider_name.clone()) {
            pending.extend(provider.entries.resources.values().map(|child| pending_of(child, user.span)));
        }
    }
    entries
}

fn is_declared(entries: &Entries, name: &Name) -> bool {
    entries.resources.contains_key(name) || entries.omitted.contains_key(&(Kind::Resources, name.to_string()))
}

fn default_resource(input: &Input, span: Span) -> Resource {
    Resource {
        was: None,
        class: input.class.clone(),
        provider: None,
        with: None,
        inputs: BTreeMap::new(),
        requires: Vec::new(),
        protect: false,
        span,
    }
}
