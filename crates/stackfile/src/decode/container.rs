//! What every container has: an image, a command, variables and limits.

use std::collections::BTreeMap;

use shipway_schema::stack::{Amounts, Build, Container, Image};
use shipway_schema::{Located, Problem, Template};
use shipway_yaml::Node;

use super::mounts::mounts;
use super::reader::Reader;
use super::targets::Targets;

/// `what` is what a problem calls it, such as "a service".
pub(super) fn container(reader: &mut Reader<'_>, targets: Targets<'_>, node: &Node, what: &str) -> Container {
    Container {
        image: image(reader, node, what),
        platform: reader.string_at(node, "platform"),
        entrypoint: node.get("entrypoint").and_then(|words| reader.list(words, Reader::template)),
        command: node.get("command").and_then(|words| reader.list(words, Reader::template)),
        workdir: reader.template_at(node, "workdir"),
        user: reader.template_at(node, "user"),
        env: variables(reader, node, "env"),
        mounts: mounts(reader, node),
        limits: amounts(reader, node, "limits"),
        requests: amounts(reader, node, "requests"),
        blocks: targets.blocks(reader, node),
    }
}

fn image(reader: &mut Reader<'_>, container: &Node, what: &str) -> Option<Image> {
    match reader.choice(container, what, &["image", "build"])? {
        ("image", name) => reader.template(name).map(Image::Image),
        (_, settings) => build(reader, settings).map(Image::Build),
    }
}

fn build(reader: &mut Reader<'_>, node: &Node) -> Option<Build> {
    reader.map(node)?;
    let context = match node.get("context") {
        Some(context) => reader.text(context),
        None => Some(Located { value: ".".to_owned(), span: node.span }),
    };
    let dockerfile = reader.text_at(node, "dockerfile");
    let target = reader.template_at(node, "target");
    let args = variables(reader, node, "args");
    Some(Build { context: context?, dockerfile, target, args })
}

pub(super) fn variables(reader: &mut Reader<'_>, parent: &Node, key: &str) -> BTreeMap<String, Template> {
    let mut variables = BTreeMap::new();
    for (name, node) in reader.section(parent, key) {
        let is_valid = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'=');
        if !is_valid {
            let problem = Problem::new(name.span, format!("{:?} cannot be a variable's name", name.value));
            reader.report(problem.hint("write NAME: value; a name has no space, = or accent"));
        }
        if let Some(value) = reader.template(node) {
            variables.insert(name.to_string(), value);
        }
    }
    variables
}

fn amounts(reader: &mut Reader<'_>, parent: &Node, key: &str) -> Amounts {
    let Some(node) = reader.map_at(parent, key) else { return Amounts::default() };
    Amounts { cpu: reader.template_at(node, "cpu"), memory: reader.template_at(node, "memory") }
}
