//! Gives each of a stack's parameters its value in one environment.

use std::collections::BTreeMap;

use shipway_schema::package::OUTER;
use shipway_schema::{Mistake, Name, Part, Problem, Span, Template};
use shipway_yaml::Node;

use crate::decode::{Parameters, Reader};
use crate::selection::Selection;

pub(crate) struct ParameterValues {
    pub values: Parameters,
    /// A problem for each parameter that has no value. Whether those count depends on what the stack is read for.
    pub unset: Vec<Problem>,
}

struct Parameter {
    span: Span,
    is_secret: bool,
    value: Setting,
}

enum Setting {
    Unset,
    /// A value is written, and its problem is reported.
    Unreadable,
    Set(Template),
}

impl Setting {
    fn read(reader: &mut Reader<'_>, node: &Node) -> Self {
        reader.template(node).map_or(Self::Unreadable, Self::Set)
    }
}

/// A value that is given to a parameter.
struct Assignment {
    name: String,
    span: Span,
    value: Setting,
}

/// What is passed to a package wins over `--set`, that over the environment's value, and that over the default.
pub(crate) fn resolve(
    root: &Node,
    environment: &Name,
    settings: &Node,
    selection: &Selection,
    problems: &mut Vec<Problem>,
) -> ParameterValues {
    let mut reader = Reader::without_parameters(environment.as_str(), problems);
    let mut parameters = reader.named(root, "parameters", |reader, node| Some(declared(reader, node)));
    for Assignment { name, span, value } in assignments(&mut reader, settings, selection) {
        if let Some(parameter) = parameters.get_mut(&name) {
            parameter.value = value;
        } else {
            let problem = Problem::new(span, format!("the stack has no parameter {name:?} to set"));
            problems.push(problem.hint("declare it under `parameters`").suggest(&name, parameters.keys()));
        }
    }

    let mut values = BTreeMap::new();
    let mut unset = Vec::new();
    for (name, parameter) in parameters {
        let value = match parameter.value {
            Setting::Set(value) => {
                if parameter.is_secret && !may_name_a_secret(&value) {
                    problems.push(secret_as_text(&name, parameter.span));
                }
                Some(value)
            }
            Setting::Unreadable => None,
            Setting::Unset => {
                unset.push(no_value(&name, &parameter));
                None
            }
        };
        values.insert(name, value);
    }
    ParameterValues { values, unset }
}

fn declared(reader: &mut Reader<'_>, node: &Node) -> Parameter {
    reader.map(node);
    Parameter {
        span: node.span,
        is_secret: node.get("secret").and_then(Node::text).is_some_and(|flag| flag.eq_ignore_ascii_case("true")),
        value: node.get("default").map_or(Setting::Unset, |default| Setting::read(reader, default)),
    }
}

/// The weakest first.
fn assignments(reader: &mut Reader<'_>, settings: &Node, selection: &Selection) -> Vec<Assignment> {
    let mut assignments = Vec::new();
    for (key, node) in reader.section(settings, "parameters") {
        assignments.push(Assignment { name: key.to_string(), span: key.span, value: Setting::read(reader, node) });
    }
    for (name, text) in &selection.set {
        let value = Setting::Set(Template::text(text, Span::default()));
        assignments.push(Assignment { name: name.clone(), span: Span::default(), value });
    }
    if let Some((_, passed)) = &selection.as_package {
        for (name, value) in passed {
            assignments.push(Assignment { name: name.clone(), span: value.span, value: Setting::Set(value.clone()) });
        }
    }
    assignments
}

/// Whether it is one reference, to something that can hold a secret.
fn may_name_a_secret(value: &Template) -> bool {
    let [Part::Reference(reference)] = value.parts() else { return false };
    let as_written = match &reference.path[..] {
        [first, _author, rest @ ..] if first == OUTER => rest,
        path => path,
    };
    as_written.first().is_some_and(|kind| ["secrets", "resources", "packages"].contains(&kind.as_str()))
}

/// It points at the declaration, since an excerpt of the value would show the secret.
fn secret_as_text(name: &str, declaration: Span) -> Problem {
    Problem::new(declaration, format!("the parameter {name:?} takes only a reference to a secret"))
        .hint("declare the value under `secrets`, and pass ${secrets.NAME}")
        .of(Mistake::SecretAsText)
}

fn no_value(name: &str, parameter: &Parameter) -> Problem {
    let hint = if parameter.is_secret {
        format!("in a stack file that uses this one, give its entry parameters: {{ {name}: \"${{secrets.NAME}}\" }}")
    } else {
        format!("pass --set {name}=VALUE, or give it a default")
    };
    Problem::new(parameter.span, format!("the parameter {name:?} has no value"))
        .of(Mistake::UnsetParameter(name.into()))
        .hint(hint)
}
