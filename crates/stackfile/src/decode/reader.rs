//! Reads nodes as text, numbers, lists and maps, and reports those that are something else.
//!
//! A method that takes a `parent` and a `key` gives its empty value where the key is absent.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use shipway_schema::stack::Data;
use shipway_schema::{EntryId, Json, Located, Mistake, Name, Problem, Span, Template, units};
use shipway_yaml::{Entry, Node, Value};

use super::substitution::{Parameters, Substitution};

static NO_PARAMETERS: Parameters = Parameters::new();

pub(crate) struct Reader<'a> {
    substitution: Substitution<'a>,
    problems: &'a mut Vec<Problem>,
}

/// A value is written, and its problem is reported. To go on as if it were absent would lead to false problems.
pub(crate) struct Unreadable;

#[derive(Clone, Copy)]
enum Expected {
    Text,
    List,
    Map,
}

impl<'a> Reader<'a> {
    pub fn new(environment: &'a str, parameters: &'a Parameters, problems: &'a mut Vec<Problem>) -> Self {
        Self { substitution: Substitution::new(environment, parameters), problems }
    }

    pub fn without_parameters(environment: &'a str, problems: &'a mut Vec<Problem>) -> Self {
        Self::new(environment, &NO_PARAMETERS, problems)
    }

    /// Whether any text so far referred to a parameter with no value.
    pub fn has_met_unset_parameter(&self) -> bool {
        self.substitution.has_met_unset()
    }

    pub fn report(&mut self, problem: Problem) {
        self.problems.push(problem);
    }

    /// Reports a problem that leaves no value to give.
    pub fn fail<T>(&mut self, problem: Problem) -> Option<T> {
        self.report(problem);
        None
    }

    /// Text in which the parameters and the environment's name are filled in.
    pub fn template(&mut self, node: &Node) -> Option<Template> {
        let Some(text) = node.text() else { return self.fail(wrong_type(node, Expected::Text)) };
        if text.contains('\0') {
            return self.fail(Problem::new(node.span, "text cannot hold a NUL character").hint("remove it"));
        }
        self.substitution.apply(text, node.span, self.problems)
    }

    pub fn template_at(&mut self, parent: &Node, key: &str) -> Option<Template> {
        self.template(parent.get(key)?)
    }

    /// Text that must be known before anything is deployed.
    pub fn text(&mut self, node: &Node) -> Option<Located<String>> {
        let template = self.template(node)?;
        if let Some(reference) = template.references().next() {
            let problem = reference.problem(node.span, 0, format!("{reference} cannot stand here"));
            return self.fail(problem.hint("this key takes only ${parameters.X} and ${environment.name}"));
        }
        Some(Located { value: template.as_text()?.to_owned(), span: node.span })
    }

    pub fn text_at(&mut self, parent: &Node, key: &str) -> Option<Located<String>> {
        self.text(parent.get(key)?)
    }

    /// Like [`Self::text`], without the place.
    pub fn string(&mut self, node: &Node) -> Option<String> {
        self.text(node).map(|text| text.value)
    }

    pub fn string_at(&mut self, parent: &Node, key: &str) -> Option<String> {
        self.string(parent.get(key)?)
    }

    /// Text read by `parse`, whose error says how to write it.
    pub fn parsed<T>(
        &mut self,
        node: &Node,
        what: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<Located<T>> {
        let text = self.text(node)?;
        match parse(&text) {
            Ok(value) => Some(Located { value, span: node.span }),
            Err(hint) => self.fail(Problem::new(node.span, format!("{:?} is not {what}", clip(&text))).hint(hint)),
        }
    }

    pub fn parsed_at<T>(
        &mut self,
        parent: &Node,
        key: &str,
        what: &str,
        parse: impl Fn(&str) -> Result<T, String>,
    ) -> Option<Located<T>> {
        self.parsed(parent.get(key)?, what, parse)
    }

    pub fn name(&mut self, text: &str, span: Span) -> Option<Name> {
        let reason: String = match text.parse() {
            Ok(name) => return Some(name),
            Err(reason) => reason,
        };
        let mut problem = Problem::new(span, format!("{:?} cannot be a name", clip(text))).hint(reason);
        if let Some(closest) = Name::closest(text) {
            problem = problem.label(format!("try {:?}", closest.as_str()));
        }
        self.fail(problem)
    }

    pub fn integer(&mut self, node: &Node, range: RangeInclusive<u32>) -> Option<Located<u32>> {
        self.parsed(node, "a number that fits here", |text| match text.parse() {
            Ok(number) if range.contains(&number) => Ok(number),
            _ => Err(format!("write a whole number from {} to {}", range.start(), range.end())),
        })
    }

    pub fn duration(&mut self, parent: &Node, key: &str) -> Option<Duration> {
        self.parsed_at(parent, key, "a duration", units::duration).map(|duration| duration.value)
    }

    pub fn flag(&mut self, parent: &Node, key: &str) -> bool {
        let parse = |text: &str| text.to_lowercase().parse().map_err(|_| "write true or false".to_owned());
        self.parsed_at(parent, key, "a boolean", parse).is_some_and(|flag| flag.value)
    }

    /// `what` is what needs the key, and `example` is a value for the hint.
    pub fn required<'n>(&mut self, parent: &'n Node, key: &str, what: &str, example: &str) -> Option<&'n Node> {
        if let Some(node) = parent.get(key) {
            return Some(node);
        }
        let problem = Problem::new(parent.span, format!("{what} needs `{key}`"));
        self.fail(problem.hint(format!("add {key}: {example}")).of(Mistake::Incomplete))
    }

    pub fn required_text(&mut self, parent: &Node, key: &str, what: &str, example: &str) -> Option<Located<String>> {
        let node = self.required(parent, key, what, example)?;
        self.text(node)
    }

    /// Reads a key that may be absent, and tells that apart from one that cannot be read.
    pub fn optional<T>(
        &mut self,
        parent: &Node,
        key: &str,
        read: impl FnOnce(&mut Self, &Node) -> Option<T>,
    ) -> Result<Option<T>, Unreadable> {
        parent.get(key).map(|node| read(self, node).ok_or(Unreadable)).transpose()
    }

    /// The entries of a map. Nothing counts as an empty one.
    pub fn map<'n>(&mut self, node: &'n Node) -> Option<&'n [Entry]> {
        match node.value {
            Value::Map(_) | Value::Null { .. } => Some(node.entries()),
            _ => self.fail(wrong_type(node, Expected::Map)),
        }
    }

    /// The node under `key`, if it is a map.
    pub fn map_at<'n>(&mut self, parent: &'n Node, key: &str) -> Option<&'n Node> {
        let node = parent.get(key)?;
        self.map(node)?;
        Some(node)
    }

    /// The entries of the map under `key`.
    pub fn section<'n>(&mut self, parent: &'n Node, key: &str) -> &'n [Entry] {
        self.map_at(parent, key).map(Node::entries).unwrap_or_default()
    }

    /// A map whose keys references can name.
    pub fn named<T>(
        &mut self,
        parent: &Node,
        key: &str,
        mut read: impl FnMut(&mut Self, &Node) -> Option<T>,
    ) -> BTreeMap<String, T> {
        let mut values = BTreeMap::new();
        for (name, node) in self.section(parent, key) {
            let is_valid = is_identifier(name);
            if !is_valid {
                let problem = Problem::new(name.span, format!("{:?} cannot be a name", clip(name)));
                self.report(problem.hint("use only letters, digits, _ and -"));
            }
            if let Some(value) = read(self, node)
                && is_valid
            {
                values.insert(name.to_string(), value);
            }
        }
        values
    }

    /// The one of `keys` that `node` has, and its value.
    pub fn choice<'n>(
        &mut self,
        node: &'n Node,
        what: &str,
        keys: &[&'static str],
    ) -> Option<(&'static str, &'n Node)> {
        self.map(node)?;
        let present: Vec<_> = keys.iter().filter_map(|key| Some((*key, node.get(key)?))).collect();
        let problem = match present[..] {
            [only] => return Some(only),
            [] => Problem::new(node.span, format!("{what} needs one of: {}", keys.join(", ")))
                .hint("add one of these keys")
                .of(Mistake::Incomplete),
            [(first, _), (second, value), ..] => {
                Problem::new(value.span, format!("{what} cannot have both `{first}` and `{second}`")).hint("remove one")
            }
        };
        self.fail(problem)
    }

    /// The items of a list, without those that cannot be read.
    pub fn list<T>(&mut self, node: &Node, mut read: impl FnMut(&mut Self, &Node) -> Option<T>) -> Option<Vec<T>> {
        let Value::List(items) = &node.value else { return self.fail(wrong_type(node, Expected::List)) };
        Some(items.iter().filter_map(|item| read(self, item)).collect())
    }

    pub fn list_at<T>(&mut self, parent: &Node, key: &str, read: impl FnMut(&mut Self, &Node) -> Option<T>) -> Vec<T> {
        parent.get(key).and_then(|node| self.list(node, read)).unwrap_or_default()
    }

    /// A list of entries, each as `KIND.NAME`.
    pub fn entry_ids(&mut self, parent: &Node, key: &str) -> Vec<Located<EntryId>> {
        self.list_at(parent, key, |reader, item| reader.parsed(item, "an entry", str::parse))
    }

    /// A list of words that must not be empty.
    pub fn command<T>(&mut self, node: &Node, read: impl FnMut(&mut Self, &Node) -> Option<T>) -> Option<Vec<T>> {
        let words = self.list(node, read)?;
        if node.items().is_empty() {
            return self.fail(empty_command(node.span));
        }
        Some(words)
    }

    /// A map of any shape, which the planner holds against a schema.
    pub fn data_map(&mut self, node: &Node) -> Option<Data> {
        self.map(node)?;
        self.data(node)
    }

    /// A value of any shape. It is `None` if any part cannot be read, and all such parts are reported.
    pub fn data(&mut self, node: &Node) -> Option<Data> {
        match &node.value {
            Value::Null { .. } => Some(Data::Null(node.span)),
            Value::Scalar { bare, .. } => Some(Data::Scalar { text: self.template(node)?, bare: *bare }),
            Value::List(items) => {
                let read: Vec<_> = items.iter().filter_map(|item| self.data(item)).collect();
                (read.len() == items.len()).then_some(Data::List(read, node.span))
            }
            Value::Map(entries) => {
                let mut fields = Vec::new();
                for (key, value) in entries.iter() {
                    if let Some(data) = self.data(value) {
                        fields.push((Located { value: key.to_string(), span: key.span }, data));
                    }
                }
                (fields.len() == entries.len()).then_some(Data::Map(fields, node.span))
            }
        }
    }
}

/// A node as JSON, with nothing filled in. A bare scalar has the type that it spells.
pub(super) fn verbatim(node: &Node) -> Json {
    match &node.value {
        Value::Null { .. } => Json::Null,
        Value::Scalar { text, bare: true } => Data::typed(text).unwrap_or_else(|| Json::from(&**text)),
        Value::Scalar { text, bare: false } => Json::from(&**text),
        Value::List(items) => items.iter().map(verbatim).collect(),
        Value::Map(entries) => entries.iter().map(|(key, value)| (key.to_string(), verbatim(value))).collect(),
    }
}

pub(super) fn empty_command(span: Span) -> Problem {
    Problem::new(span, "the command is empty").hint("name a program")
}

fn wrong_type(node: &Node, expected: Expected) -> Problem {
    let noun = match expected {
        Expected::Text => "text",
        Expected::List => "a list",
        Expected::Map => "a map",
    };
    let hint = match expected {
        Expected::Text if node.is_null() => "for empty text, write \"\"",
        Expected::Text => "put quotes around text that starts with { or [, or holds \": \"",
        Expected::List => "write [one, two], or one item on each line after \"- \"",
        Expected::Map => "write one \"key: value\" on each line, or { key: value }",
    };
    Problem::new(node.span, format!("expected {noun}, but this is {}", node.kind())).hint(hint)
}

fn is_identifier(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte))
}

/// Enough of a value to know it by.
fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(80)]
}
