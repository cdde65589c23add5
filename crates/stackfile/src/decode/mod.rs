//! Turns a normalized and merged tree into a stack's types.
//!
//! A reader that meets a mistake reports it and gives `None`, and its caller goes on with the rest.

mod container;
mod entries;
mod manifests;
mod package;
mod provider;
mod service;

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use shipway_schema::Mistake;
use shipway_schema::TargetProfile;
use shipway_schema::stack::{Blocks, Data};
use shipway_schema::{EntryId, Located, Name, Part, Problem, Span, Template, units};
use shipway_yaml::{Entry, Node, Value};

/// Each parameter's value, or `None` where it has none.
pub(crate) type Parameters = BTreeMap<String, Option<Template>>;

pub(crate) struct Decoder<'a> {
    pub targets: &'a [TargetProfile],
    pub target: &'a str,
    pub environment: &'a str,
    pub parameters: &'a Parameters,
    pub problems: &'a mut Vec<Problem>,
    /// How many more bytes parameters may put into the text.
    pub budget: usize,
    /// Whether a parameter with no value was referred to.
    pub met_unset: bool,
}

impl Decoder<'_> {
    pub fn report<T>(&mut self, problem: Problem) -> Option<T> {
        self.problems.push(problem);
        None
    }

    fn wrong_type<T>(&mut self, node: &Node, expected: &str) -> Option<T> {
        let problem = Problem::new(node.span, format!("expected {expected}, but this is {}", node.kind()));
        let hint = match (&node.value, expected) {
            (Value::Null { .. }, "text") => "for empty text, write \"\"",
            (_, "text") => "put quotes around text that starts with { or [, or holds \": \"",
            (_, "a list") => "write [one, two], or one item on each line after \"- \"",
            _ => "write one \"key: value\" on each line, or { key: value }",
        };
        self.report(problem.hint(hint))
    }

    /// Text in which the parameters and the environment's name are filled in.
    pub fn template(&mut self, node: &Node) -> Option<Template> {
        let Some(text) = node.text() else { return self.wrong_type(node, "text") };
        if text.contains('\0') {
            return self.report(Problem::new(node.span, "text cannot hold a NUL character").hint("remove it"));
        }
        let (mut filled, mut complete) = (Template::text("", node.span), true);
        for part in Template::parse(text, node.span).parts() {
            let Part::Reference(reference) = part else {
                filled.push(part.clone());
                continue;
            };
            let value = match reference.path.iter().map(String::as_str).collect::<Vec<_>>()[..] {
                ["environment", "name"] => Some(Template::text(self.environment, node.span)),
                ["environment", ..] => {
                    let problem = reference.problem(node.span, 1, "the environment has only a name");
                    self.report(problem.hint("write ${environment.name}"))
                }
                ["parameters", name] if self.parameters.contains_key(name) => {
                    self.met_unset |= self.parameters[name].is_none();
                    self.parameters[name].clone()
                }
                ["parameters", ..] => {
                    let name = reference.path[1..].join(".");
                    let problem = reference.problem(node.span, 1, format!("there is no parameter {name:?}"));
                    self.report(problem.hint("declare it under `parameters`").suggest(&name, self.parameters.keys()))
                }
                _ => {
                    filled.push(part.clone());
                    continue;
                }
            };
            complete &= value.and_then(|value| self.fill(&mut filled, &value, reference.filter.as_deref())).is_some();
        }
        complete.then_some(filled)
    }

    fn fill(&mut self, into: &mut Template, value: &Template, filter: Option<&str>) -> Option<()> {
        if !matches!(filter, None | Some("url")) {
            return self.report(Problem::new(into.span, "a parameter takes only the filter |url"));
        }
        for part in value.parts() {
            let size = if let Part::Text(text) = part { text.len() } else { 64 };
            let Some(left) = self.budget.checked_sub(size) else {
                let first = std::mem::take(&mut self.budget) > 0;
                let problem = Problem::new(into.span, "with its parameters filled in, the file is too large");
                self.problems.extend(first.then(|| problem.hint("mount large text as a file")));
                return None;
            };
            self.budget = left.max(1);
            into.push(match (part.clone(), filter) {
                (part, None) => part,
                (Part::Text(text), Some(_)) => Part::Text(shipway_schema::Filter::Url.apply(Some(&text))),
                (Part::Reference(inner), Some(filter)) => {
                    Part::Reference(shipway_schema::Reference { filter: Some(filter.to_owned()), ..inner })
                }
            });
        }
        Some(())
    }

    /// Text that must be known before anything is deployed.
    pub fn text(&mut self, node: &Node) -> Option<Located<String>> {
        let template = self.template(node)?;
        if let Some(reference) = template.references().next() {
            let problem = reference.problem(node.span, 0, format!("{reference} cannot stand here"));
            return self.report(problem.hint("this key takes only ${parameters.X} and ${environment.name}"));
        }
        Some(Located { value: template.as_text()?.to_owned(), span: node.span })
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
            Err(hint) => self.report(Problem::new(node.span, format!("{:?} is not {what}", clip(&text))).hint(hint)),
        }
    }

    pub fn name(&mut self, text: &str, span: Span) -> Option<Name> {
        text.parse().map_or_else(
            |reason: String| {
                let problem = Problem::new(span, format!("{:?} cannot be a name", clip(text))).hint(reason);
                self.report(match Name::closest(text) {
                    Some(closest) => problem.label(format!("try {:?}", closest.as_str())),
                    None => problem,
                })
            },
            Some,
        )
    }

    /// A key that references can name.
    fn identifier(&mut self, (key, _): &Entry) -> Option<String> {
        if key.is_empty() || !key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)) {
            let problem = Problem::new(key.span, format!("{:?} cannot be a name", clip(key)));
            return self.report(problem.hint("use only letters, digits, _ and -"));
        }
        Some(key.to_string())
    }

    fn integer(&mut self, node: &Node, range: RangeInclusive<u32>) -> Option<Located<u32>> {
        let hint = || format!("write a whole number from {} to {}", range.start(), range.end());
        self.parsed(node, "a number that fits here", |text| {
            text.parse().ok().filter(|n| range.contains(n)).ok_or_else(hint)
        })
    }

    fn duration(&mut self, parent: &Node, key: &str) -> Option<Duration> {
        Some(self.parsed(parent.get(key)?, "a duration", units::duration)?.value)
    }

    pub fn flag(&mut self, parent: &Node, key: &str) -> bool {
        let parse = |text: &str| text.to_lowercase().parse().map_err(|_| "write true or false".to_owned());
        parent.get(key).and_then(|node| self.parsed(node, "a boolean", parse)).is_some_and(|flag| flag.value)
    }

    pub fn optional_text(&mut self, parent: &Node, key: &str) -> Option<Located<String>> {
        self.text(parent.get(key)?)
    }

    pub fn required<'n>(&mut self, parent: &'n Node, key: &str, what: &str, example: &str) -> Option<&'n Node> {
        parent.get(key).or_else(|| {
            self.report(
                Problem::new(parent.span, format!("{what} needs `{key}`"))
                    .hint(format!("add {key}: {example}"))
                    .of(Mistake::Incomplete),
            )
        })
    }

    /// The entries of a map, where nothing is an empty one.
    pub fn record<'n>(&mut self, node: &'n Node) -> Option<&'n [Entry]> {
        match node.value {
            Value::Map(_) | Value::Null { .. } => Some(node.entries()),
            _ => self.wrong_type(node, "a map"),
        }
    }

    pub fn section<'n>(&mut self, parent: &'n Node, key: &str) -> &'n [Entry] {
        parent.get(key).and_then(|node| self.record(node)).unwrap_or_default()
    }

    fn list<T>(&mut self, node: &Node, mut item: impl FnMut(&mut Self, &Node) -> Option<T>) -> Option<Vec<T>> {
        let Value::List(items) = &node.value else { return self.wrong_type(node, "a list") };
        Some(items.iter().filter_map(|node| item(self, node)).collect())
    }

    fn list_at<T>(&mut self, parent: &Node, key: &str, item: impl FnMut(&mut Self, &Node) -> Option<T>) -> Vec<T> {
        parent.get(key).and_then(|node| self.list(node, item)).unwrap_or_default()
    }

    /// A map whose keys references can name.
    pub fn named<T>(
        &mut self,
        parent: &Node,
        key: &str,
        mut value: impl FnMut(&mut Self, &Node) -> Option<T>,
    ) -> BTreeMap<String, T> {
        let entries = self.section(parent, key).iter();
        entries.filter_map(|entry| self.identifier(entry).zip(value(self, &entry.1))).collect()
    }

    /// The one of `keys` that `node` has.
    fn choice<'n>(&mut self, node: &'n Node, what: &str, keys: &[&'static str]) -> Option<(&'static str, &'n Node)> {
        self.record(node)?;
        let mut present = keys.iter().filter_map(|key| Some((*key, node.get(key)?)));
        let problem = match (present.next(), present.next()) {
            (Some(one), None) => return Some(one),
            (Some((one, _)), Some((other, at))) => {
                Problem::new(at.span, format!("{what} cannot have both `{one}` and `{other}`")).hint("remove one")
            }
            (None, _) => Problem::new(node.span, format!("{what} needs one of: {}", keys.join(", ")))
                .hint("add one of these keys")
                .of(Mistake::Incomplete),
        };
        self.report(problem)
    }

    fn requires(&mut self, node: &Node) -> Vec<Located<EntryId>> {
        self.list_at(node, "requires", |decoder, node| decoder.parsed(node, "an entry", str::parse))
    }

    fn data(&mut self, node: &Node) -> Option<Data> {
        Some(match &node.value {
            Value::Null { .. } => Data::Null(node.span),
            Value::Scalar { bare, .. } => Data::Scalar { text: self.template(node)?, bare: *bare },
            Value::List(items) => {
                let items: Vec<_> = items.iter().map(|item| self.data(item)).collect();
                Data::List(items.into_iter().collect::<Option<_>>()?, node.span)
            }
            Value::Map(entries) => {
                let fields = entries
                    .iter()
                    .map(|(key, value)| Some((Located { value: key.to_string(), span: key.span }, self.data(value)?)));
                Data::Map(fields.collect::<Vec<_>>().into_iter().collect::<Option<_>>()?, node.span)
            }
        })
    }

    fn blocks(&mut self, node: &Node) -> Blocks {
        let blocks = self.targets.iter().map(|target| &target.name).filter_map(|target| {
            let block = node.get(target)?;
            self.record(block)?;
            Some(((*target).to_owned(), self.data(block)?))
        });
        blocks.collect()
    }
}

/// Enough of a value to know it by.
fn clip(text: &str) -> &str {
    &text[..text.floor_char_boundary(80)]
}
