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
mod vcs;

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use shipway_schema::stack::{Catalog, Place, Stack};
use shipway_schema::{Name, Problem, Secret, SourceId, Sources, Span, Template};
use shipway_yaml::{Limits, Node, Value};

use crate::decode::{Decoder, Parameters};
use crate::environment::Document;
use crate::normalize::Normalizer;

pub use files::{FILES_LIMIT, FileReader, digest_build};
pub use json_schema::json_schema;
pub use secrets::{Commands, read_secrets, secret_files};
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

/// What the command line says about how to read the file.
#[derive(Debug, Clone, Default)]
pub struct Selection {
    pub environment: Option<String>,
    pub target: Option<String>,
    pub name: Option<Name>,
    pub place: Place,
    pub variant: Option<String>,
    /// Read it as a package: in this environment, whatever its own are, and with these parameters.
    pub as_package: Option<(Name, BTreeMap<String, Template>)>,
    /// More entries, as a second document with its name.
    pub additions: Option<(String, String)>,
    /// Parameters' values. They are plain text.
    pub set: Vec<(String, String)>,
    /// Only find the deployment: a parameter needs a value only if the stack's name or its place depends on it.
    pub locate_only: bool,
}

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

/// Reads the file at `path`. `targets` are the names that `target`, `only` and blocks may use.
pub fn load(path: &Path, selection: &Selection, targets: &[&str]) -> Loaded {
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
pub fn parse(name: &str, text: &str, selection: &Selection, targets: &[&str]) -> Loaded {
    let mut loaded = Loaded::default();
    (loaded.stack, loaded.others, _) = loaded.stacks(name, text, selection, None, targets);
    loaded.add_built_in(targets);
    loaded
}

impl Loaded {
    /// Reads a document that another source has made, whose places are in `self.sources`.
    pub fn translated(mut self, root: &Node, selection: &Selection, targets: &[&str]) -> Self {
        let root = Normalizer { targets, problems: &mut self.problems }.node(&grammar::STACK, root);
        (self.stack, self.others) =
            Document { root: &root, targets, over: None, problems: &mut self.problems }.stacks(selection);
        self.add_built_in(targets);
        self
    }

    fn add_built_in(&mut self, targets: &[&str]) {
        for (name, text) in BUILT_IN {
            let Some(root) = self.document(name, text, targets) else { continue };
            let (parameters, problems) = (&Parameters::new(), &mut self.problems);
            let catalog =
                Decoder { targets, target: "", environment: "", parameters, problems, budget: 0, met_unset: false }
                    .catalog(&root);
            self.built_in.classes.extend(catalog.classes);
            self.built_in.providers.extend(catalog.providers);
        }
    }

    /// Reads one more stack file into the same sources and problems. `over` is where a package's override was written.
    pub fn stacks(
        &mut self,
        name: &str,
        text: &str,
        selection: &Selection,
        over: Option<Span>,
        targets: &[&str],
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
    fn document(&mut self, name: &str, text: &str, targets: &[&str]) -> Option<Node> {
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
