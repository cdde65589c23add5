//! Reads `shipway.yaml`, and the secrets and files that it names.
//!
//! Reading goes on past a mistake, so that one pass reports them all. A stack that came with problems is only good
//! for finding more.

mod decode;
mod environment;
mod files;
mod grammar;
mod json_schema;
mod merge;
mod normalize;
mod secrets;
mod selection;
mod vcs;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use shipway_schema::TargetProfile;
use shipway_schema::stack::{Catalog, Entries, Stack};
use shipway_schema::{Problem, Secret, SourceId, Sources, Span};
use shipway_yaml::{Limits, Node, Value};

use crate::decode::{Decoder, Parameters};
use crate::environment::Document;
use crate::normalize::Normalizer;

pub use files::{FILES_LIMIT, FileReader, digest_build};
pub use json_schema::json_schema;
pub use secrets::{Commands, read_secrets, secret_files};
pub use selection::{Selection, default_target};
pub use vcs::read_vcs;

/// The names that a stack file is looked for under.
pub const FILE_NAMES: [&str; 2] = ["shipway.yaml", "shipway.yml"];

pub const MOST_BYTES: u64 = 4 << 20;
const LIMITS: Limits = Limits { depth: 64, values: 500_000, text_bytes: 16 << 20 };

const BUILT_IN: [(&str, &str); 3] = [
    ("built-in postgres.yaml", include_str!("../builtin/postgres.yaml")),
    ("built-in redis.yaml", include_str!("../builtin/redis.yaml")),
    ("built-in s3.yaml", include_str!("../builtin/s3.yaml")),
];

#[derive(Debug, Default)]
pub struct Loaded {
    /// In the selected environment.
    pub stack: Option<Stack>,
    /// In each of the other environments.
    pub others: Vec<Stack>,
    pub built_in: Catalog,
    pub sources: Sources,
    pub problems: Vec<Problem>,
    /// What a source of another format has read already: secrets' values, its files, and what does not carry over.
    pub secrets: BTreeMap<String, Option<Secret>>,
    pub files: Vec<PathBuf>,
    pub notices: Vec<Problem>,
}

/// Reads the file at `path`. `targets` are those that `target`, `only` and blocks may use.
pub fn load(path: &Path, selection: &Selection, targets: &[TargetProfile]) -> Loaded {
    match read_text(path, MOST_BYTES) {
        Ok(text) => parse(&path.display().to_string(), &text, selection, targets),
        Err(error) => {
            let problem = Problem::new(Span::default(), format!("cannot read {}: {error}", path.display()));
            let hint = match error.kind() {
                io::ErrorKind::NotFound => "`shipway init` starts a stack file, and -f names one in another place",
                io::ErrorKind::InvalidData => "save it as UTF-8",
                io::ErrorKind::FileTooLarge => "mount large text as a file",
                _ => "check the path and its permissions",
            };
            Loaded { problems: vec![problem.hint(hint)], ..Loaded::default() }
        }
    }
}

/// Reads a stack file's text. Problems call it `name`.
pub fn parse(name: &str, text: &str, selection: &Selection, targets: &[TargetProfile]) -> Loaded {
    let mut loaded = Loaded::default();
    (loaded.stack, loaded.others, _) = loaded.stacks(name, text, selection, None, targets);
    loaded.add_built_in(targets);
    loaded
}

impl Loaded {
    /// A stack that was built in code.
    pub fn of(stack: Stack, targets: &[TargetProfile]) -> Self {
        let mut loaded = Self { stack: Some(stack), ..Self::default() };
        loaded.add_built_in(targets);
        loaded
    }

    /// Reads the `resources` and `ops` of a JSON document that has other keys too, as a `prepare` step's result does.
    pub fn entries_in(&mut self, name: &str, json: &str, target: &str, targets: &[TargetProfile]) -> Entries {
        let source = self.sources.add(name, json);
        let documents = shipway_yaml::parse(json, source, LIMITS, &mut self.problems).unwrap_or_default();
        let Some(root) = documents.first() else { return Entries::default() };
        let sections = root.entries().iter().filter(|(key, _)| ["resources", "ops"].contains(&&***key));
        let root = Node::map(sections.cloned(), root.span);
        let root = Normalizer { targets, problems: &mut self.problems }.node(&grammar::STACK, &root);
        let mut decoder = Decoder {
            targets,
            target,
            environment: "",
            parameters: &Parameters::new(),
            problems: &mut self.problems,
            budget: LIMITS.text_bytes,
            met_unset: false,
        };
        decoder.entries(&root)
    }

    /// Reads a document that another source has made, whose places are in `self.sources`.
    pub fn translated(mut self, root: &Node, selection: &Selection, targets: &[TargetProfile]) -> Self {
        let root = Normalizer { targets, problems: &mut self.problems }.node(&grammar::STACK, root);
        (self.stack, self.others) =
            Document { root: &root, targets, over: None, problems: &mut self.problems }.stacks(selection);
        self.add_built_in(targets);
        self
    }

    fn add_built_in(&mut self, targets: &[TargetProfile]) {
        let earlier = self.problems.len();
        for (name, text) in BUILT_IN {
            let Some(root) = self.document(name, text, targets) else { continue };
            let (parameters, problems) = (&Parameters::new(), &mut self.problems);
            let catalog =
                Decoder { targets, target: "", environment: "", parameters, problems, budget: 0, met_unset: false }
                    .catalog(&root);
            self.built_in.classes.extend(catalog.classes);
            self.built_in.providers.extend(catalog.providers);
        }
        // They have blocks for the standard targets, which this program may lack.
        self.problems.truncate(earlier);
    }

    /// Reads one more stack file into the same sources and problems. `over` is where a package's override was written.
    pub fn stacks(
        &mut self,
        name: &str,
        text: &str,
        selection: &Selection,
        over: Option<Span>,
        targets: &[TargetProfile],
    ) -> (Option<Stack>, Vec<Stack>, SourceId) {
        let Some(mut root) = self.document(name, text, targets) else { return (None, Vec::new(), SourceId::NONE) };
        let source = root.span.source;
        if let Some(more) = selection.additions.as_ref().and_then(|(name, text)| self.document(name, text, targets)) {
            root = merge::merge(&grammar::STACK, Some(&root), &more);
        }
        let over = over
            .and_then(|span| self.node_at(span))
            .map(|over| Normalizer { targets, problems: &mut self.problems }.node(&grammar::OVERRIDE, &over));
        let (stack, others) =
            Document { root: &root, targets, over: over.as_ref(), problems: &mut self.problems }.stacks(selection);
        (stack, others, source)
    }

    /// The map that was written at `span`.
    fn node_at(&self, span: Span) -> Option<Node> {
        let mut pending =
            shipway_yaml::parse(&self.sources.get(span.source)?.text, span.source, LIMITS, &mut Vec::new())?;
        while let Some(node) = pending.pop() {
            if node.span == span && matches!(node.value, Value::Map(_)) {
                return Some(node);
            }
            pending.extend(node.entries().iter().map(|(_, value)| value.clone()));
        }
        None
    }

    /// The one document in `text`, normalized.
    fn document(&mut self, name: &str, text: &str, targets: &[TargetProfile]) -> Option<Node> {
        let text = text.trim_start_matches('\u{feff}');
        let source = self.sources.add(name, text);
        let documents = shipway_yaml::parse(text, source, LIMITS, &mut self.problems)?;
        let problem = match documents.as_slice() {
            [root @ Node { value: Value::Map(_), .. }] => {
                return Some(Normalizer { targets, problems: &mut self.problems }.node(&grammar::STACK, root));
            }
            [] => Problem::new(Span::default(), format!("{name} is empty")).hint("`shipway init` starts a stack file"),
            [root] => Problem::new(root.span, format!("a stack file is a map, but this is {}", root.kind()))
                .hint("start with name: and services:"),
            [_, second, ..] => Problem::new(second.span, "a stack file has one document")
                .label("a second one starts here")
                .hint("remove the --- line above it"),
        };
        self.problems.push(problem);
        None
    }
}

/// Reads at most `limit` bytes, so that a huge or endless file is refused at once.
pub fn read_bytes(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > limit {
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, format!("it is larger than {} MiB", limit >> 20)));
    }
    Ok(bytes)
}

pub fn read_text(path: &Path, limit: u64) -> io::Result<String> {
    io::read_to_string(read_bytes(path, limit)?.as_slice())
}

#[cfg(test)]
mod tests;
