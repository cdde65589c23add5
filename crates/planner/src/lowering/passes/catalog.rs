//! Checks classes and providers by themselves, so that a mistake shows even where no resource uses them.

use shipway_schema::stack::{Class, Provider};
use shipway_schema::{Problem, Span};

use crate::lowering::base::catalog::{EXTERNAL, FullCatalog, with_keys};
use crate::lowering::base::inputs::Inputs;
use crate::lowering::base::problems::Problems;

pub(crate) fn check(inputs: &Inputs<'_>, problems: &mut Problems) {
    let catalog = inputs.catalog();
    for (name, class) in &inputs.stack.classes {
        if inputs.built_in.classes.contains_key(name) {
            problems.report(name_is_taken(name, class.span));
        }
        if let Some(default) = &class.default {
            problems.accept(catalog.require_provider_of(name, default));
        }
    }
    for (name, provider) in &inputs.stack.providers {
        if name == EXTERNAL || inputs.built_in.providers.contains_key(name) {
            problems.report(name_is_taken(name, provider.span));
        }
        check_provider(catalog, provider, problems);
    }
    for (_, stack) in inputs.package_stacks() {
        for provider in stack.providers.values() {
            check_provider(catalog, provider, problems);
        }
    }
}

fn name_is_taken(name: &str, span: Span) -> Problem {
    Problem::new(span, format!("{name:?} is built in, or a package has it")).hint("choose another name")
}

fn check_provider(catalog: FullCatalog<'_>, provider: &Provider, problems: &mut Problems) {
    check_with(provider, problems);
    check_inputs(catalog, provider, problems);
    check_prepare(provider, problems);
    if let Some(class) = problems.accept(catalog.require_class(&provider.class)) {
        check_outputs(provider, class, problems);
    }
}

fn check_with(provider: &Provider, problems: &mut Problems) {
    if let Some(schema) = &provider.with
        && let Err(error) = jsonschema::validator_for(schema)
    {
        let problem = Problem::new(schema.span, format!("a provider's `with` is a JSON Schema: {error}"));
        problems.report(problem.hint("write one such as { type: object, properties: { size: { type: integer } } }"));
    }
    let Some(keys) = with_keys(provider) else { return };
    for key in &provider.immutable {
        if !keys.contains(&key.as_str()) {
            let problem = Problem::new(key.span, format!("`with` has no property {:?}", key.value));
            problems.report(problem.suggest(key, &keys));
        }
    }
}

fn check_inputs(catalog: FullCatalog<'_>, provider: &Provider, problems: &mut Problems) {
    if let Some(store) = &provider.stored_in
        && !provider.inputs.contains_key(&store.value)
    {
        let problem = Problem::new(store.span, format!("the provider has no input {:?}", store.value));
        problems.report(problem.hint("declare it under `inputs`").suggest(store, provider.inputs.keys()));
    }
    for input in provider.inputs.values() {
        problems.accept(catalog.require_class(&input.class));
    }
}

fn check_prepare(provider: &Provider, problems: &mut Problems) {
    let Some(step) = &provider.prepare else { return };
    if step.local.is_some() || !provider.inputs.is_empty() {
        let message = "`prepare` runs before anything is deployed, in a container with no network, so it cannot be \
                       local or have inputs";
        problems.report(Problem::new(step.span, message).hint("do that work in `ensure`, in a provider of its own"));
    }
}

fn check_outputs(provider: &Provider, class: &Class, problems: &mut Problems) {
    for (name, template) in &provider.outputs {
        if !class.outputs.contains_key(name) {
            let message = format!("the class {:?} has no output {name:?}", provider.class.value);
            let problem = Problem::new(template.span, message).hint("declare it in the class");
            problems.report(problem.suggest(name, class.outputs.keys()));
        }
    }
    // Which outputs a step gives is known only when it has run.
    if provider.ensure.is_some() || provider.prepare.is_some() {
        return;
    }
    for (name, output) in &class.outputs {
        if !output.optional && !provider.outputs.contains_key(name) {
            let problem = Problem::new(provider.span, format!("nothing gives the output {name:?}"));
            problems.report(problem.hint("add it to the provider's `outputs`, or add an `ensure` step that gives it"));
        }
    }
}
