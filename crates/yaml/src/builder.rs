//! Builds the tree from the parser's events.

use std::collections::HashMap;
use std::rc::Rc;

use granit_parser::{Event, ScalarStyle, Tag};
use shipway_schema::{Located, Mistake, Problem, Span};

use crate::limits::{Limits, Size};
use crate::mapping;
use crate::node::{Node, Value};

/// The parser's anchor ID for a node that has no anchor.
const NO_ANCHOR: usize = 0;
/// The tags of YAML itself that any file may have.
const CORE_TAGS: [&str; 9] = ["str", "int", "float", "bool", "null", "seq", "map", "merge", "timestamp"];

pub(crate) struct Builder<'a> {
    /// The tags that the format has of its own.
    tags: &'a [&'a str],
    limits: Limits,
    /// The outermost first.
    open: Vec<OpenCollection>,
    anchors: HashMap<usize, Finished>,
    /// The values and the text so far, and the depth of the last node.
    total: Size,
    documents: Vec<Node>,
    problems: &'a mut Vec<Problem>,
}

#[derive(Clone, Copy)]
enum Collection {
    List,
    Map,
}

/// A list or a map whose end has not come yet.
struct OpenCollection {
    kind: Collection,
    tag: Option<Rc<str>>,
    anchor: usize,
    start: usize,
    /// In a map, keys and values in turn.
    children: Vec<Node>,
    total_before: Size,
    depth: usize,
}

#[derive(Clone)]
struct Finished {
    node: Node,
    size: Size,
}

impl<'a> Builder<'a> {
    pub fn new(tags: &'a [&'a str], limits: Limits, problems: &'a mut Vec<Problem>) -> Self {
        Self {
            tags,
            limits,
            open: Vec::new(),
            anchors: HashMap::new(),
            total: Size::default(),
            documents: Vec::new(),
            problems,
        }
    }

    pub fn into_documents(self) -> Vec<Node> {
        self.documents
    }

    /// After an error, the rest of the text cannot be read.
    pub fn take(&mut self, event: Event<'_>, span: Span) -> Result<(), Box<Problem>> {
        match event {
            Event::Scalar { value: text, style, anchor_id, tag, .. } => {
                let own_tag = self.own_tag(tag.as_deref(), span);
                let size = Size { values: 1, text_bytes: text.len(), depth: 0 };
                self.count(size, span)?;
                let node = scalar(&text, style, tag.as_deref(), span);
                self.add(Finished { node: tagged(own_tag, node), size }, anchor_id);
            }
            Event::Alias { anchor_id, .. } => {
                let Some(anchored) = self.anchors.get(&anchor_id).cloned() else {
                    let problem = Problem::new(span, "this alias is inside the value that it names");
                    return Err(Box::new(problem.hint("a value cannot hold itself")));
                };
                self.count(anchored.size, span)?;
                self.add(anchored, NO_ANCHOR);
            }
            Event::SequenceStart { anchor_id, tag, .. } => {
                self.begin(Collection::List, anchor_id, tag.as_deref(), span)?;
            }
            Event::MappingStart { anchor_id, tag, .. } => {
                self.begin(Collection::Map, anchor_id, tag.as_deref(), span)?;
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => self.end(span),
            _ => {}
        }
        Ok(())
    }

    /// The tag, if it is one of the format's own. One that is not YAML's either is reported.
    fn own_tag(&mut self, tag: Option<&Tag>, span: Span) -> Option<Rc<str>> {
        let tag = tag?;
        if tag.is_yaml_core_schema() && CORE_TAGS.contains(&tag.suffix()) {
            return None;
        }
        let tag = tag.to_string();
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
        self.total.depth = self.open.len() + size.depth;
        self.limits.check(self.total, span)
    }

    fn begin(&mut self, kind: Collection, anchor: usize, tag: Option<&Tag>, span: Span) -> Result<(), Box<Problem>> {
        let tag = self.own_tag(tag, span);
        let total_before = self.total;
        self.count(Size { values: 1, text_bytes: 0, depth: 1 }, span)?;
        let start = span.bytes().start;
        self.open.push(OpenCollection { kind, tag, anchor, start, children: Vec::new(), total_before, depth: 1 });
        Ok(())
    }

    fn end(&mut self, closing: Span) {
        let Some(open) = self.open.pop() else { return };
        let mut end = closing.bytes().end;
        // A block has no bracket, and ends where the next one begins. Its last child marks its end better.
        if closing.bytes().is_empty() {
            end = open.children.iter().map(|child| child.span.bytes().end).max().unwrap_or(end);
        }
        let span = Span::new(closing.source, open.start..end.max(open.start));
        let node = match open.kind {
            Collection::List => Node::list(open.children, span),
            Collection::Map => Node::map(mapping::entries(open.children, self.problems), span),
        };
        let size = Size {
            values: self.total.values - open.total_before.values,
            text_bytes: self.total.text_bytes - open.total_before.text_bytes,
            depth: open.depth,
        };
        self.add(Finished { node: tagged(open.tag, node), size }, open.anchor);
    }

    /// Adds a node to the collection that it is in, or as a document.
    fn add(&mut self, finished: Finished, anchor: usize) {
        if anchor != NO_ANCHOR {
            self.anchors.insert(anchor, finished.clone());
        }
        let Finished { node, size } = finished;
        if let Some(parent) = self.open.last_mut() {
            parent.depth = parent.depth.max(size.depth + 1);
            parent.children.push(node);
        } else if !node.is_null() {
            self.documents.push(node);
        }
    }
}

fn scalar(text: &str, style: ScalarStyle, tag: Option<&Tag>, span: Span) -> Node {
    let is_tagged_as_text = tag.is_some_and(|tag| tag.suffix() == "str");
    let bare = matches!(style, ScalarStyle::Plain { .. }) && !is_tagged_as_text;
    let value = if bare && ["", "~", "null", "Null", "NULL"].contains(&text) {
        Value::Null { written: !span.bytes().is_empty() }
    } else {
        Value::Scalar { text: text.into(), bare }
    };
    Node { value, span }
}

/// Wraps a node that has one of the format's own tags in a map with that key.
fn tagged(tag: Option<Rc<str>>, node: Node) -> Node {
    let Some(tag) = tag else { return node };
    let span = node.span;
    Node::map([(Located { value: tag, span }, node)], span)
}
