//! Parses the text of a stack file into a normalized tree.

use shipway_schema::{Problem, Sources, Span, TargetProfile};
use shipway_yaml::{Node, Value};

use crate::grammar::STACK;
use crate::limits::LIMITS;
use crate::normalize::normalize;

/// The one document in `text`, normalized. Adds the text to `sources` under `name`.
pub(crate) fn parse(
    name: &str,
    text: &str,
    targets: &[TargetProfile],
    sources: &mut Sources,
    problems: &mut Vec<Problem>,
) -> Option<Node> {
    let text = text.trim_start_matches('\u{feff}');
    let source = sources.add(name, text);
    let documents = shipway_yaml::parse(text, source, LIMITS, problems)?;
    let problem = match documents.as_slice() {
        [root @ Node { value: Value::Map(_), .. }] => return Some(normalize(&STACK, root, targets, problems)),
        [] => Problem::new(Span::default(), format!("{name} is empty")).hint("`shipway init` starts a stack file"),
        [root] => Problem::new(root.span, format!("a stack file is a map, but this is {}", root.kind()))
            .hint("start with name: and services:"),
        [_, second, ..] => Problem::new(second.span, "a stack file has one document")
            .label("a second one starts here")
            .hint("remove the --- line above it"),
    };
    problems.push(problem);
    None
}

/// The map that was written at `span`, as it was written.
pub(crate) fn map_at(sources: &Sources, span: Span) -> Option<Node> {
    let text = &sources.get(span.source)?.text;
    // Its problems were reported when it was first parsed.
    let mut pending = shipway_yaml::parse(text, span.source, LIMITS, &mut Vec::new())?;
    while let Some(node) = pending.pop() {
        if node.span == span && matches!(node.value, Value::Map(_)) {
            return Some(node);
        }
        pending.extend(node.entries().iter().map(|(_, value)| value.clone()));
    }
    None
}
