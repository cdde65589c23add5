//! The op that invokes a resource's provider. It is built in stages, between which `walk` lowers what the provider
//! brings along.

use std::collections::{BTreeMap, BTreeSet};

use shipway_schema::spec::{ProviderSpec, StepSpec, op_type, output};
use shipway_schema::stack::{Class, Provider, Resource};
use shipway_schema::{After, Expr, Kind, Name, Op, OpId, Problem};

use super::container;
use super::intent::Intent;
use super::requires::requires;
use crate::lowering::base::problems::{Checked, Problems};
use crate::lowering::base::scope::{Scope, StoredAs};
use crate::lowering::base::typed::Typed;
use crate::lowering::base::value::Value;
use crate::lowering::resolve::resolver::Resolver;

/// The longest chain of providers that bring each other along.
const MOST_PROVIDERS: usize = 8;

pub(super) struct ResourceOp<'a> {
    pub entry: &'a Resource,
    pub class: &'a Class,
    /// It is `None` for `external`.
    pub provider: Option<&'a Provider>,
    pub id: OpId,
    pub stored_as: StoredAs,
    pub spec: ProviderSpec<Expr, Expr>,
    pub after: Vec<After>,
}

impl<'a> ResourceOp<'a> {
    /// Finds the resource's class and provider, and what it requires.
    pub fn start(resolver: &mut Resolver<'a, '_>, name: &Name, entry: &'a Resource) -> Option<Self> {
        let inputs = resolver.inputs;
        let scope = resolver.scope;
        let catalog = inputs.catalog();
        let class = resolver.accept(catalog.require_class(&entry.class))?;
        let Some(provider_name) = catalog.provider_name(entry) else {
            let message = format!("the class {:?} has no default provider", entry.class.value);
            let hint = "name one with `provider`; `external` takes the outputs in `with`";
            return resolver.fail(Problem::new(entry.span, message).hint(hint));
        };
        if let Some(named) = &entry.provider {
            resolver.accept(catalog.require_provider_of(&entry.class, named))?;
        }
        let provider = catalog.provider(&provider_name);
        let stored_as = scope.stored_as(Kind::Resources, name, inputs.origins);
        let spec = ProviderSpec {
            id: inputs.stack.deployment().resource_id(inputs.site, &stored_as.op, &stored_as.name),
            name: scope.name(Kind::Resources, name),
            class: entry.class.value.clone(),
            provider: provider_name,
            types: class.outputs.clone(),
            with: Expr::object([]),
            immutable: BTreeMap::new(),
            bindings: BTreeMap::new(),
            inputs: Expr::object([]),
            instances: BTreeMap::new(),
            brings_data: false,
            ensure: None,
            delete: None,
            declared: BTreeSet::new(),
            outputs: BTreeMap::new(),
            prepared: BTreeMap::new(),
            notes: Vec::new(),
        };
        let after = requires(resolver, &entry.requires);
        Some(Self { entry, class, provider, id: scope.id(Kind::Resources, name), stored_as, spec, after })
    }

    /// The providers that lead to this resource's entries, with its own last. Refuses a chain that might never end.
    pub fn provider_chain(&self, scope: &Scope<'_>) -> Checked<Vec<String>> {
        let mut chain = scope.owner.map(|owner| owner.providers.clone()).unwrap_or_default();
        let is_circle = chain.contains(&self.spec.provider);
        chain.push(self.spec.provider.clone());
        if is_circle || chain.len() > MOST_PROVIDERS {
            let message = format!("providers bring each other along: {}", chain.join(" → "));
            let hint = format!("the chain may not return to a provider, nor be longer than {MOST_PROVIDERS}");
            return Err(Problem::new(self.entry.span, message).hint(hint).into());
        }
        Ok(chain)
    }

    pub fn set_intent(&mut self, provider: &Provider, intent: &Intent<'_>) {
        self.spec.with = intent.with.value().expr;
        for key in &provider.immutable {
            self.spec.immutable.insert(key.value.clone(), as_scalar(intent.with.get(&[&key.value])));
        }
        let mut inputs = Vec::new();
        for (key, input) in &intent.inputs {
            let Some(input) = input else { continue };
            self.spec.bindings.insert(key.clone(), input.op.to_string());
            self.spec.instances.insert(key.clone(), Expr::output(&input.op, output::INSTANCE));
            inputs.push((key.clone(), input.outputs()));
        }
        self.spec.inputs = Expr::object(inputs);
    }

    /// Makes the op wait for the entries that its provider brings along, which are those of `inside`.
    pub fn wait_for_provider_entries(&mut self, inside: &Scope<'_>) {
        for kind in Kind::ALL {
            for name in inside.entries.names(kind) {
                let child = inside.id(kind, name);
                if matches!(kind, Kind::Volumes | Kind::Resources) {
                    self.spec.brings_data = true;
                    let key = format!("{}.{name}", kind.plural());
                    self.spec.instances.insert(key, Expr::output(&child, output::INSTANCE));
                }
                self.after.push(After::ready(child));
            }
        }
    }

    /// Makes the op wait for the entries that its `prepare` step gave, which are those of `inside`.
    pub fn wait_for_prepared_entries(&mut self, inside: &Scope<'_>) {
        if !inside.entries.resources.is_empty() {
            self.spec.brings_data = true;
        }
        for kind in [Kind::Resources, Kind::Ops] {
            for name in inside.entries.names(kind) {
                self.after.push(After::ready(inside.id(kind, name)));
            }
        }
    }

    pub fn has_container_step(&self) -> bool {
        self.steps().any(|step| !step.local)
    }

    fn steps(&self) -> impl Iterator<Item = &StepSpec<Expr, Expr>> {
        self.spec.ensure.iter().chain(&self.spec.delete)
    }

    /// Adds an output that is known without running a step. `name` must be one of the class's.
    pub fn declare_output(&mut self, name: String, value: Value, problems: &mut Problems) {
        if let Some(output) = self.class.outputs.get(&name)
            && value.is_valid
            && value.expr.as_text().is_some_and(|text| output.base.parse(&text).is_none())
        {
            let message = format!("the output {name:?} must be of type {}", output.base.as_str());
            problems.report(Problem::new(value.span, message).hint("change the value, or the type in the class"));
        }
        self.spec.declared.insert(name.clone());
        self.spec.outputs.insert(name, value.expr);
    }

    pub fn finish(self, scope: &Scope<'_>, name: &Name) -> Op {
        let mut op = scope.op(Kind::Resources, name, op_type::INVOKE_PROVIDER, &self.spec);
        op.files = container::copied_files(self.steps().map(|step| &step.container));
        op.protect = scope.protect || self.entry.protect;
        op.deletes_by_step = self.spec.delete.is_some();
        op.stored_in = self.store();
        op.after = self.after;
        op
    }

    /// The input that holds all of the resource's data.
    fn store(&self) -> Option<OpId> {
        let key = self.provider?.stored_in.as_ref()?;
        self.spec.bindings.get(&key.value).map(|op| op.as_str().into())
    }
}

/// Immutable values are compared as text, so a list or a map becomes its JSON.
fn as_scalar(data: Option<&Typed>) -> Expr {
    match data {
        None => Expr::literal(""),
        Some(Typed::Scalar(value, _)) => value.expr.clone(),
        Some(nested) => Expr::literal(nested.value().expr.as_json().to_string()),
    }
}
