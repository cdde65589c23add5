//! Classes and providers.

use std::collections::BTreeMap;

use shipway_schema::stack::{Catalog, Class, Container, Input, Provider, SecretSource, Step};
use shipway_schema::{Located, Problem};
use shipway_yaml::Node;

use super::container::{container, variables};
use super::entries::entries;
use super::reader::{Reader, verbatim};
use super::targets::Targets;

const LOCAL_STEP_KEYS: [&str; 3] = ["local", "env", "timeout"];

pub(crate) fn catalog(reader: &mut Reader<'_>, targets: Targets<'_>, stack: &Node) -> Catalog {
    Catalog {
        classes: by_dotted_name(reader, stack, "classes", |reader, node| Some(class(reader, node))),
        providers: by_dotted_name(reader, stack, "providers", |reader, node| provider(reader, targets, node)),
    }
}

/// A section whose keys are names joined by dots, as `postgres.database` is.
fn by_dotted_name<T>(
    reader: &mut Reader<'_>,
    parent: &Node,
    key: &str,
    decode: impl Fn(&mut Reader<'_>, &Node) -> Option<T>,
) -> BTreeMap<String, T> {
    let mut values = BTreeMap::new();
    for (name, node) in reader.section(parent, key) {
        let is_valid = name.split('.').all(|step| reader.name(step, name.span).is_some());
        if !is_valid || reader.map(node).is_none() {
            continue;
        }
        // A problem with it as a whole points at its name.
        if let Some(value) = decode(reader, &Node { span: name.span, ..node.clone() }) {
            values.insert(name.to_string(), value);
        }
    }
    values
}

fn class(reader: &mut Reader<'_>, node: &Node) -> Class {
    let outputs = reader.named(node, "outputs", |reader, output| {
        let output_type = reader.parsed(output, "a type", |text| text.to_owned().try_into())?;
        Some(output_type.value)
    });
    Class { outputs, default: reader.text_at(node, "default"), span: node.span }
}

fn provider(reader: &mut Reader<'_>, targets: Targets<'_>, node: &Node) -> Option<Provider> {
    let class = reader.required_text(node, "class", "a provider", "the class that it makes");
    // It is a JSON Schema, in which nothing is a reference.
    let with = reader.map_at(node, "with").map(|schema| Located { value: verbatim(schema), span: schema.span });
    let entries = entries(reader, targets, node);
    for secret in entries.secrets.values() {
        if !matches!(secret.source, SecretSource::Generate { .. }) {
            let problem = Problem::new(secret.span, "a provider brings along only generated secrets");
            reader.report(problem.hint("declare this one in the stack, and pass it in the resource's `with`"));
        }
    }
    let prepare = step(reader, targets, node, "prepare");
    let ensure = step(reader, targets, node, "ensure");
    let delete = step(reader, targets, node, "delete");
    let immutable = reader.list_at(node, "immutable", Reader::text);
    let inputs = reader.named(node, "inputs", input);
    let stored_in = reader.text_at(node, "storedIn");
    let outputs = reader.named(node, "outputs", Reader::template);
    Some(Provider {
        class: class?,
        with,
        immutable,
        inputs,
        stored_in,
        entries,
        prepare,
        ensure,
        delete,
        outputs,
        span: node.span,
    })
}

fn input(reader: &mut Reader<'_>, node: &Node) -> Option<Input> {
    reader.map(node)?;
    let default = reader.parsed_at(node, "default", "a name", str::parse);
    let class = reader.required_text(node, "class", "an input", "postgres.database")?;
    Some(Input { class, default })
}

fn step(reader: &mut Reader<'_>, targets: Targets<'_>, provider: &Node, key: &str) -> Option<Step> {
    let node = reader.map_at(provider, key)?;
    let timeout = reader.duration(node, "timeout");
    let Some(words) = node.get("local") else {
        let container = container(reader, targets, node, "a step");
        return Some(Step { local: None, container, timeout, span: node.span });
    };
    for (key, _) in node.entries() {
        if !LOCAL_STEP_KEYS.contains(&&*key.value) {
            let problem = Problem::new(key.span, format!("a local step cannot have `{}`", key.value));
            reader.report(problem.hint("it takes only `env` and `timeout`"));
        }
    }
    let command = reader.command(words, Reader::template)?;
    let container = Container { env: variables(reader, node, "env"), ..Container::default() };
    Some(Step { local: Some(command), container, timeout, span: node.span })
}
