//! Reports and drops unknown keys, drops `x-` keys, and expands shorthands. Values' types are the decoder's to check.

use std::rc::Rc;

use shipway_schema::TargetProfile;
use shipway_schema::{Located, Problem, nearest};
use shipway_yaml::{Entry, Node, Value};

use crate::grammar::{Record, Shape};

/// Keys of Compose files that have another name here.
const COMPOSE_KEYS: [(&str, &str); 7] = [
    ("environment", "env"),
    ("depends_on", "requires"),
    ("healthcheck", "ready"),
    ("volumes", "mounts"),
    ("working_dir", "workdir"),
    ("stop_grace_period", "stopTimeout"),
    ("args", "command"),
];

pub(crate) struct Normalizer<'a> {
    pub targets: &'a [TargetProfile],
    pub problems: &'a mut Vec<Problem>,
}

impl Normalizer<'_> {
    pub fn node(&mut self, shape: &Shape, node: &Node) -> Node {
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
            (Shape::Command, Value::Scalar { text, .. }) => self.words(text, node),
            _ => node.clone(),
        }
    }

    fn field(&mut self, record: &Record, parent: &Node, (key, value): &Entry) -> Option<Entry> {
        if let Some(shape) = record.field(key) {
            return Some((key.clone(), self.node(shape, value)));
        }
        let blocks: Vec<_> = self.targets.iter().filter(|_| record.blocks).map(|target| target.name).collect();
        if blocks.contains(&&***key) {
            return Some((key.clone(), value.clone()));
        }
        if key.starts_with("x-") {
            return None;
        }
        let known = || record.fields.iter().map(|field| field.key).chain(blocks.iter().copied());
        let problem = Problem::new(key.span, format!("{} has no key {:?}", record.title, &***key));
        let renamed = COMPOSE_KEYS.iter().find(|(theirs, ours)| *theirs == &***key && record.field(ours).is_some());
        if let Some((_, ours)) = renamed {
            self.problems.push(problem.label(format!("did you mean {ours:?}?")));
            return None;
        }
        self.problems.push(problem.suggest(key, known()));

        // Reading a slip as the key that was meant finds the mistakes below it, and spares a "missing key" error.
        let meant = nearest(key, known()).filter(|meant| parent.entries().iter().all(|(key, _)| &***key != *meant))?;
        let shape = record.field(meant).filter(|shape| fits(shape, value))?;
        Some((Located { value: meant.into(), span: key.span }, self.node(shape, value)))
    }

    fn words(&mut self, line: &str, node: &Node) -> Node {
        let words = shlex::split(line).filter(|words| {
            !words.iter().any(|word| ["&&", "||", "|", ";", ">", ">>", "<", "&", "2>&1"].contains(&word.as_str()))
        });
        if words.is_none() {
            let problem = Problem::new(node.span, "this command has an open quote, or needs a shell");
            self.problems.push(problem.hint("no shell runs it; for one, write [sh, -c, \"…\"]"));
        }
        let word = |word: String| Node { value: Value::Scalar { text: Rc::from(word), bare: false }, span: node.span };
        Node::list(words.unwrap_or_else(|| vec![line.to_owned()]).into_iter().map(word), node.span)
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
