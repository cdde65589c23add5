//! Turns documents into objects, and sets their Secrets' data aside.

use std::collections::BTreeMap;

use data_encoding::BASE64;
use shipway_schema::Mistake;
use shipway_schema::manifest::{Hole, Manifests, Object, Piece};
use shipway_schema::{Json, OpId, Part, Problem, Secret, Span, Template};
use shipway_yaml::{Limits, Node, Value};

use crate::Reader;
use crate::references::{self, KINDS};
use crate::scalars::{is_text, typed};

pub(crate) const LIMITS: Limits = Limits { depth: 200, values: 4_000_000, text_bytes: 128 << 20 };

/// One object as it is converted.
struct Conversion<'a> {
    kind: &'a str,
    is_secret: bool,
    /// Starts the names of its secrets.
    prefix: String,
    substitutes: bool,
    /// Stands in for every place in a file whose lines must not be shown.
    veil: Option<Span>,
    holes: BTreeMap<String, Hole>,
    secrets: &'a mut BTreeMap<String, Option<Secret>>,
}

impl Reader<'_> {
    /// The objects in `text`, which errors call `file`.
    pub fn objects(&mut self, id: &OpId, entry: &Manifests, file: &str, text: &str) -> Vec<Object> {
        let text = text.trim_start_matches('\u{feff}');
        let (source, mut problems) = (self.sources.add(file, text), Vec::new());
        let documents = shipway_yaml::parse(text, source, LIMITS, &mut problems).unwrap_or_default();
        let veil = (text.contains("Secret") || text.contains("stringData")).then_some(entry.span);
        let mut objects = Vec::new();
        for (index, document) in documents.iter().enumerate() {
            let is_list = document.get("kind").and_then(Node::text).is_some_and(|kind| kind.ends_with("List"))
                && document.entries().iter().any(|(key, _)| &***key == "items");
            let items = if is_list {
                document.get("items").map(Node::items).unwrap_or_default()
            } else {
                std::slice::from_ref(document)
            };
            for (item, node) in items.iter().enumerate() {
                let origin = format!(
                    "{file}, document {}{}",
                    index + 1,
                    if is_list { format!(", item {}", item + 1) } else { String::new() }
                );
                match self.object(id, entry, origin, node, veil) {
                    Ok(object) => objects.push(object),
                    Err(problem) => problems.push(*problem),
                }
            }
        }
        self.problems.extend(problems.into_iter().map(|mut problem| {
            let before = &text[..text.floor_char_boundary(problem.span.bytes().start)];
            if !problem.message.starts_with(file) {
                if veil.is_some() && problem.mistake == Mistake::YamlTag {
                    problem.message = "a value that starts with ! needs quotes".into();
                }
                let document = before
                    .split("\n---")
                    .filter(|document| {
                        document.lines().any(|line| !line.starts_with(['#', '-']) && !line.trim().is_empty())
                    })
                    .count();
                problem.message = format!("{file}, document {}: {}", document.max(1), problem.message);
            }
            // An excerpt could show a Secret's data.
            if let Some(span) = veil {
                (problem.message, problem.span, problem.label) =
                    (format!("{} (line {})", problem.message, before.matches('\n').count() + 1), span, None);
            }
            problem
        }));
        objects
    }

    fn object(
        &mut self,
        id: &OpId,
        entry: &Manifests,
        origin: String,
        node: &Node,
        veil: Option<Span>,
    ) -> Result<Object, Box<Problem>> {
        let metadata = node.get("metadata");
        let required = |found: Option<&Node>, key: &str| {
            let missing = || {
                Problem::new(node.span, format!("{origin} has no `{key}`"))
                    .hint("each document is a Kubernetes object, with apiVersion, kind and metadata.name")
            };
            found
                .and_then(Node::text)
                .filter(|text| !text.is_empty())
                .map(str::to_owned)
                .ok_or_else(|| Box::new(missing()))
        };
        let (version, kind) = (required(node.get("apiVersion"), "apiVersion")?, required(node.get("kind"), "kind")?);
        let name = required(metadata.and_then(|metadata| metadata.get("name")), "metadata.name")?;
        let namespace = metadata.and_then(|metadata| metadata.get("namespace")?.text()).unwrap_or_default();
        let is_step = |text: &str| !text.contains(['/', '%']) && ![".", ".."].contains(&text);
        if !is_step(&name)
            || !is_step(namespace)
            || !is_step(&kind)
            || version.split('/').count() > 2
            || !version.split('/').all(is_step)
        {
            return Err(Box::new(
                Problem::new(
                    node.span,
                    format!("{origin} has a name, namespace, kind or apiVersion that cannot be one"),
                )
                .hint("remove the / or % from it"),
            ));
        }
        if ["metadata", "spec"]
            .iter()
            .filter_map(|key| node.get(key))
            .chain(["labels", "annotations"].iter().filter_map(|key| metadata?.get(key)))
            .any(|part| !matches!(part.value, Value::Map(_)))
        {
            return Err(Box::new(
                Problem::new(
                    node.span,
                    format!("{origin} has a metadata, spec, labels or annotations that is not a map"),
                )
                .hint("write one key: value on each line"),
            ));
        }
        let data = ["data", "stringData"]
            .into_iter()
            .filter_map(|key| node.get(key))
            .filter(|_| version == "v1" && kind == "Secret");
        if data.into_iter().any(|data| {
            !matches!(data.value, Value::Map(_))
                || data.entries().iter().any(|(_, value)| matches!(value.value, Value::Map(_) | Value::List(_)))
        }) {
            return Err(Box::new(
                Problem::new(node.span, format!("{origin} has data that is not a map of text"))
                    .hint("put quotes around a value that starts with { or ["),
            ));
        }
        let is_secret = version == "v1" && kind == "Secret";
        if entry.substitute
            && let Some(reference) = encoded_reference(node, if is_secret { "data" } else { "binaryData" })
        {
            let message = format!(
                "{origin} has {reference} in base64, so the {kind} {name} would hold that text and not the value"
            );
            let hint =
                "put the value in a Secret of your own, under `stringData`, and have the chart or the overlay use that";
            return Err(Box::new(Problem::new(node.span, message).hint(hint)));
        }
        let mut conversion = Conversion {
            is_secret,
            prefix: format!("{id}/{namespace}:{name}"),
            kind: &kind,
            substitutes: entry.substitute,
            veil,
            holes: BTreeMap::new(),
            secrets: self.secrets,
        };
        let body = conversion.convert(node, &mut Vec::new());
        Ok(Object { origin, body, holes: conversion.holes, phase: (0, 0), once: false })
    }
}

fn decoded(base64: &str) -> Option<String> {
    String::from_utf8(BASE64.decode(base64.replace(['\r', '\n'], "").as_bytes()).ok()?).ok()
}

fn encoded_reference(object: &Node, field: &str) -> Option<String> {
    let mut values = object.get(field)?.entries().iter().filter_map(|(_, value)| decoded(value.text()?));
    values.find_map(|text| references::find(&text).map(str::to_owned))
}

impl Conversion<'_> {
    fn convert(&mut self, node: &Node, path: &mut Vec<String>) -> Json {
        let mut below = |this: &mut Self, step: String, node| {
            path.push(step);
            let converted = this.convert(node, path);
            path.pop();
            converted
        };
        match &node.value {
            Value::Null { .. } => Json::Null,
            Value::List(items) => {
                items.iter().enumerate().map(|(index, item)| below(self, index.to_string(), item)).collect()
            }
            Value::Map(entries) => {
                entries.iter().map(|(key, value)| (key.to_string(), below(self, key.to_string(), value))).collect()
            }
            Value::Scalar { text, bare } => self.scalar(text, *bare && !is_text(self.kind, path), node.span, path),
        }
    }

    fn scalar(&mut self, text: &str, is_typed: bool, span: Span, path: &[String]) -> Json {
        // An exported Secret has a copy of its data in an annotation.
        let is_secret = self.is_secret
            && (["data", "stringData"].contains(&path[0].as_str())
                || path.last().is_some_and(|key| key.ends_with("last-applied-configuration")));
        let is_secret = is_secret && !text.is_empty();
        let has_references = self.substitutes && text.contains("${");
        if !is_secret && !has_references {
            return if is_typed { typed(text) } else { text.into() };
        }
        let span = self.veil.unwrap_or(span);
        let pointer: String =
            path.iter().map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1"))).collect();
        let parsed = if self.substitutes { Template::parse(text, span) } else { Template::text(text, span) };
        let mut pieces = Vec::new();
        for (index, part) in parsed.parts().iter().enumerate() {
            let mut template = Template::text("", span);
            let plain = match part {
                Part::Reference(reference) if KINDS.contains(&reference.path[0].as_str()) => None,
                Part::Reference(other) => Some(other.to_string()),
                Part::Text(text) => Some(text.clone()),
            };
            pieces.push(match plain {
                Some(plain) if is_secret => {
                    Piece::Secret(self.set_aside(format!("{}{pointer}#{index}", self.prefix), plain, path[0] == "data"))
                }
                plain => {
                    template.push(plain.map_or_else(|| part.clone(), Part::Text));
                    Piece::Text(template)
                }
            });
        }
        self.holes.insert(pointer, Hole { pieces, is_typed });
        if is_secret { Json::Null } else { text.into() }
    }

    fn set_aside(&mut self, name: String, text: String, is_base64: bool) -> String {
        // A program that prints it, prints it decoded.
        let decoded = decoded(&text).filter(|_| is_base64);
        self.secrets.extend(decoded.map(|decoded| (format!("{name} decoded"), Some(decoded.trim().into()))));
        self.secrets.insert(name.clone(), Some(text.into()));
        name
    }
}
