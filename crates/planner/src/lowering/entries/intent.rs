//! What a resource asks of its provider: its `with` and its `inputs`.

use std::collections::BTreeMap;

use serde_json::json;
use shipway_schema::spec::BaseType;
use shipway_schema::stack::{Class, Data, Input, Provider, Resource};
use shipway_schema::{Json, Mistake, Problem, Span};

use super::step::{self, StepFiles};
use crate::lowering::base::catalog::FullCatalog;
use crate::lowering::base::problems::{Checked, Failure};
use crate::lowering::base::scope::{ResourceRef, Scope};
use crate::lowering::base::typed::Typed;
use crate::lowering::base::value::Value;
use crate::lowering::resolve::lookup;
use crate::lowering::resolve::resolver::Resolver;
use crate::lowering::resolve::schemas::{Schema, Validators};

pub(super) struct Intent<'a> {
    pub with: Typed,
    /// The files that `with` names.
    pub files: StepFiles,
    /// An input is `None` if its problem is reported.
    pub inputs: BTreeMap<String, Option<ResourceRef<'a>>>,
}

impl<'a> Intent<'a> {
    pub fn resolve(
        resolver: &mut Resolver<'a, '_>,
        validators: &mut Validators,
        resource: &Resource,
        provider_name: &str,
        provider: &Provider,
    ) -> Self {
        let subject = format!("the `with` of {provider_name}");
        let schema = provider.with.as_ref().map_or(&Json::Bool(true), |schema| &schema.value);
        let mut with = checked_with(resolver, validators, resource, Schema::of(&subject, schema));
        let files = step::gather_files(resolver, &mut with);

        report_unknown_inputs(resolver, resource, &provider.inputs);
        let mut inputs = BTreeMap::new();
        for (key, input) in &provider.inputs {
            let bound = bind(resolver.inputs.catalog(), resolver.scope, resource, key, input);
            inputs.insert(key.clone(), resolver.accept(bound));
        }
        Self { with, files, inputs }
    }
}

/// The outputs of a resource whose provider is `external`. They are its `with`.
pub(super) fn external_outputs(
    resolver: &mut Resolver<'_, '_>,
    validators: &mut Validators,
    resource: &Resource,
    class: &Class,
) -> Vec<(String, Value)> {
    report_unknown_inputs(resolver, resource, &BTreeMap::new());
    let subject = format!("the `with` of an external {}", resource.class.value);
    let with = checked_with(resolver, validators, resource, Schema::of(&subject, &outputs_schema(class)));
    class.outputs.keys().filter_map(|name| Some((name.clone(), with.get(&[name])?.value()))).collect()
}

fn outputs_schema(class: &Class) -> Json {
    let mut properties = serde_json::Map::new();
    let mut required = Vec::new();
    for (name, output) in &class.outputs {
        let json_type = if output.base == BaseType::Secret { "string" } else { output.base.as_str() };
        properties.insert(name.clone(), json!({ "type": json_type }));
        if !output.optional {
            required.push(name);
        }
    }
    json!({ "type": "object", "properties": properties, "required": required, "additionalProperties": false })
}

fn checked_with(
    resolver: &mut Resolver<'_, '_>,
    validators: &mut Validators,
    resource: &Resource,
    schema: Schema<'_>,
) -> Typed {
    let empty = Data::Map(Vec::new(), resource.span);
    validators.check(resolver, resource.with.as_ref().unwrap_or(&empty), schema)
}

fn report_unknown_inputs(resolver: &mut Resolver<'_, '_>, resource: &Resource, known: &BTreeMap<String, Input>) {
    for (key, name) in &resource.inputs {
        if !known.contains_key(key) {
            let problem = Problem::new(name.span, format!("the provider has no input {key:?}"));
            resolver.report(problem.hint("remove it").suggest(key, known.keys()));
        }
    }
}

/// The resource that the input `key` stands for.
fn bind<'a>(
    catalog: FullCatalog<'a>,
    scope: Scope<'a>,
    resource: &Resource,
    key: &str,
    input: &Input,
) -> Checked<ResourceRef<'a>> {
    let Binding { scope, name, span } = Binding::choose(scope, resource, key, input)?;
    // A provider may pass one of its own inputs on to a resource that it brings along.
    let passed_on = name.strip_prefix("inputs.").and_then(|key| scope.owner?.inputs.get(key));
    let bound = match passed_on {
        Some(bound) => bound.clone().ok_or(Failure::ReportedElsewhere)?,
        None => {
            let name = name.strip_prefix("resources.").unwrap_or(name);
            lookup::resource(catalog, &scope, name, |message| Problem::new(span, message))?
        }
    };
    let class = catalog.class(&input.class).ok_or(Failure::ReportedElsewhere)?;
    if !std::ptr::eq(bound.class, class) {
        let message = format!("the input {key:?} takes a {}, and {name:?} is not one", input.class.value);
        let hint = format!("name another resource with inputs: {{ {key}: NAME }}, or rename {name:?}");
        return Err(Problem::new(span, message).hint(hint).into());
    }
    Ok(bound)
}

/// The name that an input is bound to, and the scope in which to look it up.
struct Binding<'a, 'n> {
    scope: Scope<'a>,
    name: &'n str,
    /// Where a problem with it points.
    span: Span,
}

impl<'a, 'n> Binding<'a, 'n> {
    /// The name that the resource gives, or else the default: that of its own stack, or else that of the deployment.
    fn choose(scope: Scope<'a>, resource: &'n Resource, key: &str, input: &'n Input) -> Checked<Self> {
        if let Some(name) = resource.inputs.get(key) {
            return Ok(Self { scope, name, span: name.span });
        }
        let Some(default) = &input.default else {
            let problem = Problem::new(resource.span, format!("the provider needs the input {key:?}"));
            let hint = format!("add inputs: {{ {key}: NAME }}, naming a {}", input.class.value);
            return Err(problem.of(Mistake::Incomplete).hint(hint).into());
        };
        let name = default.as_str();
        if scope.owner.is_none() && scope.entries.resources.contains_key(name) {
            return Ok(Self { scope, name, span: resource.span });
        }
        Ok(Self { scope: Scope::root(scope.root), name, span: scope.blame(resource.span) })
    }
}
