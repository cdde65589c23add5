//! Splits the text of one file into objects, and says in which document each mistake is.

use std::collections::BTreeMap;

use shipway_schema::manifest::{Manifests, Object};
use shipway_schema::{Mistake, OpId, Problem, Secret, Sources, Span};
use shipway_yaml::Node;

use crate::conversion::Conversion;
use crate::limits::YAML_LIMITS;
use crate::validation::validate;

/// The YAML documents of one file, or of what one tool printed.
pub(crate) struct Documents<'a> {
    id: &'a OpId,
    entry: &'a Manifests,
    file: &'a str,
    text: &'a str,
    /// Set if the text may have a Secret. Errors then point here, since an excerpt could show the Secret's data.
    safe_span: Option<Span>,
}

/// What should be one object.
struct Item<'a> {
    /// Its file and document, for messages.
    origin: String,
    node: &'a Node,
}

impl<'a> Documents<'a> {
    pub fn new(id: &'a OpId, entry: &'a Manifests, file: &'a str, text: &'a str) -> Self {
        let text = text.trim_start_matches('\u{feff}');
        let may_have_secret = text.contains("Secret") || text.contains("stringData");
        Self { id, entry, file, text, safe_span: may_have_secret.then_some(entry.span) }
    }

    pub fn read(
        &self,
        sources: &mut Sources,
        secrets: &mut BTreeMap<String, Option<Secret>>,
        problems: &mut Vec<Problem>,
    ) -> Vec<Object> {
        let source = sources.add(self.file, self.text);
        let mut syntax_problems = Vec::new();
        let documents = shipway_yaml::parse(self.text, source, YAML_LIMITS, &mut syntax_problems).unwrap_or_default();
        for problem in syntax_problems {
            problems.push(self.without_excerpt(self.with_origin(problem)));
        }

        let mut objects = Vec::new();
        for Item { origin, node } in self.items(&documents) {
            match validate(node, &origin, self.entry) {
                Ok(identity) => {
                    let conversion = Conversion::new(self.id, self.entry, identity, self.safe_span, secrets);
                    objects.push(conversion.into_object(node, origin));
                }
                Err(problem) => problems.push(self.without_excerpt(*problem)),
            }
        }
        objects
    }

    /// Each document, or its items if it is a list.
    fn items<'n>(&self, documents: &'n [Node]) -> Vec<Item<'n>> {
        let mut items = Vec::new();
        for (index, document) in documents.iter().enumerate() {
            let origin = format!("{}, document {}", self.file, index + 1);
            if is_list(document) {
                let listed = document.get("items").map(Node::items).unwrap_or_default();
                for (index, node) in listed.iter().enumerate() {
                    items.push(Item { origin: format!("{origin}, item {}", index + 1), node });
                }
            } else {
                items.push(Item { origin, node: document });
            }
        }
        items
    }

    /// Names the file and the document in a problem from the YAML parser, which knows neither.
    fn with_origin(&self, mut problem: Problem) -> Problem {
        // The parser's message quotes the tag, which may be the start of a password.
        if self.safe_span.is_some() && problem.mistake == Mistake::YamlTag {
            problem.message = "a value that starts with ! needs quotes".into();
        }
        let document = self.text_before(problem.span).split("\n---").filter(|document| has_content(document)).count();
        problem.message = format!("{}, document {}: {}", self.file, document.max(1), problem.message);
        problem
    }

    /// Gives the line's number in the place of an excerpt, if an excerpt could show a Secret's data.
    fn without_excerpt(&self, mut problem: Problem) -> Problem {
        if let Some(safe_span) = self.safe_span {
            let line = self.text_before(problem.span).matches('\n').count() + 1;
            problem.message = format!("{} (line {line})", problem.message);
            problem.span = safe_span;
            problem.label = None;
        }
        problem
    }

    fn text_before(&self, span: Span) -> &str {
        &self.text[..self.text.floor_char_boundary(span.bytes().start)]
    }
}

fn is_list(document: &Node) -> bool {
    let has_list_kind = document.get("kind").and_then(Node::text).is_some_and(|kind| kind.ends_with("List"));
    // `get` would miss an empty list that is written as `items: null`.
    has_list_kind && document.entries().iter().any(|(key, _)| &*key.value == "items")
}

fn has_content(document: &str) -> bool {
    document.lines().any(|line| !line.starts_with(['#', '-']) && !line.trim().is_empty())
}
