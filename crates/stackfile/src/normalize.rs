//! Reports and drops unknown keys, drops `x-` keys, and expands shorthands. Values' types are checked in decoding.

use std::rc::Rc;

use shipway_schema::{Located, Problem, Span, TargetProfile, nearest};
use shipway_yaml::{Entry, Node, Value};

use crate::shape::{Record, Shape};

/// Keys of Compose files, each with the name that it has here.
const COMPOSE_KEYS: [(&str, &str); 7] = [
    ("environment", "env"),
    ("depends_on", "requires"),
    ("healthcheck", "ready"),
    ("volumes", "mounts"),
    ("working_dir", "workdir"),
    ("stop_grace_period", "stopTimeout"),
    ("args", "command"),
];

/// Words that mean something only to a shell.
const SHELL_OPERATORS: [&str; 9] = ["&&", "||", "|", ";", ">", ">>", "<", "&", "2>&1"];

pub(crate) fn normalize(shape: &Shape, node: &Node, targets: &[TargetProfile], problems: &mut Vec<Problem>) -> Node {
    Normalizer { targets, problems }.node(shape, node)
}

struct Normalizer<'a> {
    targets: &'a [TargetProfile],
    problems: &'a mut Vec<Problem>,
}

impl Normalizer<'_> {
    fn node(&mut self, shape: &Shape, node: &Node) -> Node {
        match (shape, &node.value) {
            (Shape::Record(record), Value::Map(entries)) => {
                Node::map(entries.iter().filter_map(|entry| self.field(record, node, entry)), node.span)
            }
            (Shape::Record(_), Value::Null { written: false }) => Node::map([], node.span),
            (Shape::Record(record), Value::Scalar { .. }) => match record.shorthand {
                Some(key) => Node::map([(Located { value: key.into(), span: node.span }, node.clone())], node.span),
                None => node.clone(),
            },
            (Shape::Map(of) | Shape::Named(of), Value::Map(entries)) => {
                // Among entries, `x-` keys hold anchors. Among variables and the like, they are keys as any other.
                let is_anchor = |key: &str| key.starts_with("x-") && matches!(**of, Shape::Record(_));
                let kept = entries.iter().filter(|(key, _)| !is_anchor(key));
                Node::map(kept.map(|(key, value)| (key.clone(), self.node(of, value))), node.span)
            }
            (Shape::List(of) | Shape::Named(of), Value::List(items)) => {
                Node::list(items.iter().map(|item| self.node(of, item)), node.span)
            }
            (Shape::List(_), Value::Scalar { .. }) => Node::list([node.clone()], node.span),
            (Shape::Command, Value::Scalar { text, .. }) => self.split_command(text, node.span),
            _ => node.clone(),
        }
    }

    fn field(&mut self, record: &Record, parent: &Node, entry: &Entry) -> Option<Entry> {
        let (key, value) = entry;
        if let Some(shape) = record.field(key) {
            return Some((key.clone(), self.node(shape, value)));
        }
        if self.block_names(record).contains(&&*key.value) {
            return Some(entry.clone());
        }
        if key.starts_with("x-") {
            return None;
        }
        self.unknown_field(record, parent, entry)
    }

    /// Reports a key that the record lacks. Gives the field that was meant, where that is plain.
    fn unknown_field(&mut self, record: &Record, parent: &Node, (key, value): &Entry) -> Option<Entry> {
        let written = &*key.value;
        let problem = Problem::new(key.span, format!("{} has no key {written:?}", record.title));
        let from_compose =
            COMPOSE_KEYS.iter().find(|(theirs, ours)| *theirs == written && record.field(ours).is_some());
        if let Some((_, ours)) = from_compose {
            self.problems.push(problem.label(format!("did you mean {ours:?}?")));
            return None;
        }
        let known: Vec<_> = record.fields.iter().map(|field| field.key).chain(self.block_names(record)).collect();
        self.problems.push(problem.suggest(written, &known));

        // Reading a slip as the key that was meant finds the mistakes below it, and spares a "missing key" error.
        let meant = nearest(written, known)?;
        let shape = record.field(meant)?;
        let is_written_too = parent.entries().iter().any(|(key, _)| &*key.value == meant);
        if is_written_too || !fits(shape, value) {
            return None;
        }
        Some((Located { value: meant.into(), span: key.span }, self.node(shape, value)))
    }

    fn block_names(&self, record: &Record) -> Vec<&'static str> {
        if record.has_blocks { self.targets.iter().map(|target| target.name).collect() } else { Vec::new() }
    }

    fn split_command(&mut self, line: &str, span: Span) -> Node {
        let words = match shlex::split(line) {
            Some(words) if !words.iter().any(|word| SHELL_OPERATORS.contains(&word.as_str())) => words,
            _ => {
                let problem = Problem::new(span, "this command has an open quote, or needs a shell");
                self.problems.push(problem.hint("no shell runs it; for one, write [sh, -c, \"…\"]"));
                vec![line.to_owned()]
            }
        };
        let scalar = |word: String| Node { value: Value::Scalar { text: Rc::from(word), bare: false }, span };
        Node::list(words.into_iter().map(scalar), span)
    }
}

fn fits(shape: &Shape, node: &Node) -> bool {
    match (shape, &node.value) {
        (Shape::Text | Shape::Integer | Shape::Boolean | Shape::Command, Value::Scalar { .. }) => true,
        (Shape::Record(record), Value::Scalar { .. }) => record.shorthand.is_some(),
        (Shape::List(_) | Shape::Named(_) | Shape::Command, Value::List(_)) => true,
        (Shape::Map(_) | Shape::Named(_) | Shape::Record(_) | Shape::Any, Value::Map(_)) => true,
        _ => false,
    }
}
