//! What services and jobs share: their containers, and what they wait for.

use shipway_schema::stack::{NamedContainer, Workload};
use shipway_schema::{Located, Problem};
use shipway_yaml::{Node, Value};

use super::container::container;
use super::reader::Reader;
use super::targets::Targets;

/// The most init containers of one workload, and the most sidecars.
const MOST_CONTAINERS: usize = 50;

/// `what` is what a problem calls it, such as "a service".
pub(super) fn workload(reader: &mut Reader<'_>, targets: Targets<'_>, node: &Node, what: &str) -> Workload {
    let init = named_containers(reader, targets, node, "init", &[]);
    Workload {
        main: container(reader, targets, node, what),
        sidecars: named_containers(reader, targets, node, "sidecars", &init),
        init,
        requires: reader.entry_ids(node, "requires"),
        after: reader.entry_ids(node, "after"),
        uses: reader.list_at(node, "uses", Reader::text),
        stop_timeout: reader.duration(node, "stopTimeout"),
        timeout: reader.duration(node, "timeout"),
        span: node.span,
    }
}

/// Init containers or sidecars. Their names must differ from each other, and from those of `others`.
fn named_containers(
    reader: &mut Reader<'_>,
    targets: Targets<'_>,
    workload: &Node,
    key: &str,
    others: &[NamedContainer],
) -> Vec<NamedContainer> {
    let Some(section) = workload.get(key) else { return Vec::new() };
    let mut written = written_containers(reader, section, key);
    if written.len() > MOST_CONTAINERS {
        reader.report(Problem::new(section.span, format!("`{key}` takes at most {MOST_CONTAINERS} containers")));
        written.truncate(MOST_CONTAINERS);
    }
    let mut containers: Vec<NamedContainer> = Vec::new();
    for Written { default_name, node } in written {
        if reader.map(node).is_none() {
            continue;
        }
        let text = reader.text_at(node, "name").unwrap_or(default_name);
        let container = container(reader, targets, node, "a container");
        let Some(name) = reader.name(&text, text.span) else { continue };
        if containers.iter().chain(others).any(|other| other.name == name) {
            let problem = Problem::new(text.span, format!("two containers are named {:?}", name.as_str()));
            reader.report(problem.hint("rename one"));
        } else {
            containers.push(NamedContainer { name, container });
        }
    }
    containers
}

struct Written<'n> {
    default_name: Located<String>,
    node: &'n Node,
}

/// In a map, a container is named by its key. In a list it is numbered, as in `init-1` or `sidecar-2`.
fn written_containers<'n>(reader: &mut Reader<'_>, section: &'n Node, key: &str) -> Vec<Written<'n>> {
    let mut written = Vec::new();
    if let Value::List(items) = &section.value {
        for (index, node) in items.iter().enumerate() {
            let name = format!("{}-{}", key.trim_end_matches('s'), index + 1);
            written.push(Written { default_name: Located { value: name, span: node.span }, node });
        }
    } else {
        for (name, node) in reader.map(section).unwrap_or_default() {
            written.push(Written { default_name: Located { value: name.to_string(), span: name.span }, node });
        }
    }
    written
}
