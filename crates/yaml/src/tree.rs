//! Builds the tree from the parser's events.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarStyle, ScanError, Tag};
use shipway_schema::Mistake;
use shipway_schema::{Located, Problem, SourceId, Span};

use crate::{Entry, Node, Value};

/// Bounds on a text's documents, with their aliases expanded.
#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub depth: usize,
    pub values: usize,
    pub text_bytes: usize,
}

/// Gives the documents of `text` that are not empty. After a problem that leaves the rest unreadable, gives `None`.
pub fn parse(text: &str, source: SourceId, limits: Limits, problems: &mut Vec<Problem>) -> Option<Vec<Node>> {
    parse_with_tags(text, source, limits, &[], problems)
}

/// The same, for a format that has `tags` of its own. `!tag value` reads as the map `{ "!tag": value }`.
pub fn parse_with_tags(
    text: &str,
    source: SourceId,
    limits: Limits,
    tags: &[&str],
    problems: &mut Vec<Problem>,
) -> Option<Vec<Node>> {
    let mut builder = Builder {
        tags,
        limits,
        open: Vec::new(),
        anchors: HashMap::new(),
        total: Size::default(),
        documents: Vec::new(),
        problems,
    };
    for event in Parser::new_from_str(text) {
        let step = event
            .map_err(|error| syntax(&error, text, source))
            .and_then(|(event, span)| builder.take(event, Span::new(source, span.byte_range().unwrap_or_default())));
        if let Err(problem) = step {
            builder.problems.push(*problem);
            return None;
        }
    }
    Some(builder.documents)
}

fn syntax(error: &ScanError, text: &str, source: SourceId) -> Box<Problem> {
    let start = text.floor_char_boundary(error.marker().byte_offset().unwrap_or_default());
    let end = start + text[start..].chars().next().map_or(0, char::len_utf8);
    if matches!(error.kind(), granit_parser::ErrorKind::RecursionLimitExceeded) {
        return Box::new(
            Problem::new(Span::new(source, start..end), "the file nests too deeply")
                .hint("close the brackets before this one"),
        );
    }
    let line = text[..start].rsplit('\n').next().unwrap_or_default();
    let rest = text[start..].lines().next().unwrap_or_default();
    let hint = if line.contains('\t') || rest.starts_with('\t') {
        "indent with spaces, not tabs"
    } else if line.contains('$') {
        "inside { } or [ ], put quotes around a value with a reference: \"${…}\""
    } else {
        "check the indentation, and put quotes around text that holds \": \", \" #\" or brackets"
    };
    Box::new(Problem::new(Span::new(source, start..end), format!("invalid YAML: {}", error.kind())).hint(hint))
}

fn tagged(tag: Option<Rc<str>>, node: Node) -> Node {
    let (Some(value), span) = (tag, node.span) else { return node };
    Node::map([(Located { value, span }, node)], span)
}

/// What a node comes to with its aliases expanded.
#[derive(Clone, Copy, Default)]
struct Size {
    values: usize,
    text_bytes: usize,
    depth: usize,
}

struct Open {
    is_map: bool,
    tag: Option<Rc<str>>,
    anchor: usize,
    span: Span,
    children: Vec<Node>,
    before: Size,
    depth: usize,
}

struct Builder<'a> {
    tags: &'a [&'a str],
    limits: Limits,
    open: Vec<Open>,
    anchors: HashMap<usize, (Node, Size)>,
    total: Size,
    documents: Vec<Node>,
    problems: &'a mut Vec<Problem>,
}

impl Builder<'_> {
    fn take(&mut self, event: Event<'_>, span: Span) -> Result<(), Box<Problem>> {
        match event {
            Event::Scalar { value, style, anchor_id, tag, .. } => {
                let own = self.own_tag(tag.as_deref(), span);
                let is_text = tag.as_deref().is_some_and(|tag| tag.suffix() == "str");
                let bare = matches!(style, ScalarStyle::Plain { .. }) && !is_text;
                let size = Size { values: 1, text_bytes: value.len(), depth: 0 };
                let value = match &*value {
                    "" | "~" | "null" | "Null" | "NULL" if bare => Value::Null { written: !span.bytes().is_empty() },
                    text => Value::Scalar { text: text.into(), bare },
                };
                self.count(size, span)?;
                self.place(tagged(own, Node { value, span }), anchor_id, size);
            }
            Event::Alias { anchor_id, .. } => {
                let anchored = self.anchors.get(&anchor_id).cloned();
                let (node, size) = anchored.ok_or_else(|| {
                    Problem::new(span, "this alias is inside the value that it names")
                        .hint("a value cannot hold itself")
                })?;
                self.count(size, span)?;
                self.place(node, 0, size);
            }
            Event::SequenceStart { anchor_id, tag, .. } => self.begin(false, anchor_id, tag.as_deref(), span)?,
            Event::MappingStart { anchor_id, tag, .. } => self.begin(true, anchor_id, tag.as_deref(), span)?,
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.end(span),
            _ => {}
        }
        Ok(())
    }

    fn own_tag(&mut self, tag: Option<&Tag>, span: Span) -> Option<Rc<str>> {
        const KNOWN: [&str; 9] = ["str", "int", "float", "bool", "null", "seq", "map", "merge", "timestamp"];
        let tag = tag.filter(|tag| !(tag.is_yaml_core_schema() && KNOWN.contains(&tag.suffix())))?.to_string();
        if self.tags.contains(&tag.as_str()) {
            return Some(tag.into());
        }
        let problem = Problem::new(span, format!("the YAML tag {tag} has no meaning here"));
        self.problems.push(problem.hint("put quotes around text that starts with !").of(Mistake::YamlTag));
        None
    }

    fn count(&mut self, size: Size, span: Span) -> Result<(), Box<Problem>> {
        self.total.values += size.values;
        self.total.text_bytes += size.text_bytes;
        let Limits { depth, values, text_bytes } = self.limits;
        let excess = if self.open.len() + size.depth > depth {
            format!("the file nests deeper than {depth} levels")
        } else if self.total.values > values {
            format!("with its aliases expanded, the file has more than {values} values")
        } else if self.total.text_bytes > text_bytes {
            format!("with its aliases expanded, the file has more than {} MiB of text", text_bytes >> 20)
        } else {
            return Ok(());
        };
        let problem = Problem::new(span, excess).label("the limit is passed here");
        Err(Box::new(problem.hint("look for aliases that repeat other aliases, or split the file")))
    }

    fn begin(&mut self, is_map: bool, anchor: usize, tag: Option<&Tag>, span: Span) -> Result<(), Box<Problem>> {
        let tag = self.own_tag(tag, span);
        let before = self.total;
        self.count(Size { values: 1, text_bytes: 0, depth: 1 }, span)?;
        self.open.push(Open { is_map, tag, anchor, span, children: Vec::new(), before, depth: 1 });
        Ok(())
    }

    fn end(&mut self, end: Span) {
        let Some(open) = self.open.pop() else { return };
        let start = open.span.bytes().start;
        // A block ends where the next one begins, so its last child marks its end better.
        let last = open.children.iter().map(|child| child.span.bytes().end).max().filter(|_| end.bytes().is_empty());
        let span = Span::new(end.source, start..last.unwrap_or(end.bytes().end).max(start));
        let node =
            if open.is_map { Node::map(self.entries(open.children), span) } else { Node::list(open.children, span) };
        let size = Size {
            values: self.total.values - open.before.values,
            text_bytes: self.total.text_bytes - open.before.text_bytes,
            depth: open.depth,
        };
        self.place(tagged(open.tag, node), open.anchor, size);
    }

    fn place(&mut self, node: Node, anchor: usize, size: Size) {
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), size));
        }
        match self.open.last_mut() {
            Some(parent) => {
                parent.depth = parent.depth.max(size.depth + 1);
                parent.children.push(node);
            }
            None if node.is_null() => {}
            None => self.documents.push(node),
        }
    }

    /// Pairs keys with values. A key that is written wins over a merged one, and an earlier merge over a later one.
    fn entries(&mut self, children: Vec<Node>) -> Vec<Entry> {
        let mut written = HashSet::new();
        let mut entries: Vec<(Entry, bool)> = Vec::with_capacity(children.len() / 2);
        let mut children = children.into_iter();
        while let (Some(key), Some(mut value)) = (children.next(), children.next()) {
            if value.span.bytes().is_empty() {
                value.span = key.span;
            }
            match key.value {
                Value::Scalar { text, bare: true } if &*text == "<<" => {
                    entries.extend(self.merged(&value).into_iter().map(|entry| (entry, true)));
                }
                Value::Scalar { text, .. } if written.insert(Rc::clone(&text)) => {
                    entries.push(((Located { value: text, span: key.span }, value), false));
                }
                Value::Scalar { text, .. } => {
                    let problem = Problem::new(key.span, format!("the key {text:?} is written twice"));
                    self.problems.push(problem.label("second time").hint("remove one, or join the two"));
                }
                _ => {
                    let problem = Problem::new(key.span, format!("a key must be text, but this is {}", key.kind()));
                    self.problems.push(problem.hint("put quotes around it"));
                }
            }
        }
        entries.retain(|((key, _), merged)| !merged || written.insert(Rc::clone(&key.value)));
        entries.into_iter().map(|(entry, _)| entry).collect()
    }

    fn merged(&mut self, value: &Node) -> Vec<Entry> {
        let maps = if matches!(value.value, Value::List(_)) { value.items() } else { std::slice::from_ref(value) };
        for wrong in maps.iter().filter(|node| !matches!(node.value, Value::Map(_))) {
            let problem = Problem::new(wrong.span, format!("<< merges maps, but this is {}", wrong.kind()));
            self.problems.push(problem.hint("write <<: *anchor, or <<: [*one, *two]"));
        }
        maps.iter().flat_map(Node::entries).cloned().collect()
    }
}
