//! The ways to read a stack, and what they give.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use shipway_schema::stack::{Catalog, Entries, Stack};
use shipway_schema::{Problem, Secret, SourceId, Sources, Span, TargetProfile};
use shipway_yaml::Node;

use crate::decode::{self, Reader, Targets};
use crate::environment::{self, Stacks};
use crate::grammar::{OVERRIDE, STACK};
use crate::limits::{LIMITS, MOST_BYTES, read_text};
use crate::merge::merge;
use crate::normalize::normalize;
use crate::selection::Selection;
use crate::stack::StackFile;
use crate::{built_in, document};

/// The names that a stack file is looked for under.
pub const FILE_NAMES: [&str; 2] = ["shipway.yaml", "shipway.yml"];

#[derive(Debug, Default)]
pub struct Loaded {
    /// In the selected environment.
    pub stack: Option<Stack>,
    /// In each of the other environments.
    pub others: Vec<Stack>,
    pub built_in: Catalog,
    pub sources: Sources,
    pub problems: Vec<Problem>,
    /// The secrets' values, where a source of another format has read them already.
    pub secrets: BTreeMap<String, Option<Secret>>,
    /// The files that such a source has read.
    pub files: Vec<PathBuf>,
    /// What does not carry over from such a source.
    pub notices: Vec<Problem>,
}

/// Reads the file at `path`. `targets` are those that `target`, `only` and blocks may use.
pub fn load(path: &Path, selection: &Selection, targets: &[TargetProfile]) -> Loaded {
    match read_text(path, MOST_BYTES) {
        Ok(text) => parse(&path.display().to_string(), &text, selection, targets),
        Err(error) => Loaded { problems: vec![unreadable(path, &error)], ..Loaded::default() },
    }
}

fn unreadable(path: &Path, error: &io::Error) -> Problem {
    let hint = match error.kind() {
        io::ErrorKind::NotFound => "`shipway init` starts a stack file, and -f names one in another place",
        io::ErrorKind::InvalidData => "save it as UTF-8",
        io::ErrorKind::FileTooLarge => "mount large text as a file",
        _ => "check the path and its permissions",
    };
    Problem::unplaced(format!("cannot read {}: {error}", path.display())).hint(hint)
}

/// Reads a stack file's text. Problems call it `name`.
pub fn parse(name: &str, text: &str, selection: &Selection, targets: &[TargetProfile]) -> Loaded {
    let mut loaded = Loaded::default();
    let (stack, others, _) = loaded.stacks(name, text, selection, None, targets);
    Loaded { stack, others, ..loaded }.with_built_in(targets)
}

impl Loaded {
    /// A stack that was built in code.
    pub fn of(stack: Stack, targets: &[TargetProfile]) -> Self {
        Self { stack: Some(stack), ..Self::default() }.with_built_in(targets)
    }

    /// Reads a document that another source has made, whose places are in `self.sources`.
    pub fn translated(mut self, root: &Node, selection: &Selection, targets: &[TargetProfile]) -> Self {
        let root = normalize(&STACK, root, targets, &mut self.problems);
        let file = StackFile { root: &root, targets, package_override: None };
        let Stacks { selected, others } = environment::stacks(file, selection, &mut self.problems);
        Self { stack: selected, others, ..self }.with_built_in(targets)
    }

    /// Reads one more stack file into the same sources and problems. `over` is where a package's override was written.
    ///
    /// Gives the stack in the selected environment, the stack in each of the others, and the file's source.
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
        if let Some((name, text)) = &selection.additions
            && let Some(additions) = self.document(name, text, targets)
        {
            root = merge(&STACK, Some(&root), &additions);
        }
        let written_override = over.and_then(|span| document::map_at(&self.sources, span));
        let package_override = written_override.map(|node| normalize(&OVERRIDE, &node, targets, &mut self.problems));
        let file = StackFile { root: &root, targets, package_override: package_override.as_ref() };
        let Stacks { selected, others } = environment::stacks(file, selection, &mut self.problems);
        (selected, others, source)
    }

    /// Reads the `resources` and `ops` of a JSON document that has other keys too, as a `prepare` step's result does.
    pub fn entries_in(&mut self, name: &str, json: &str, target: &str, targets: &[TargetProfile]) -> Entries {
        let source = self.sources.add(name, json);
        let documents = shipway_yaml::parse(json, source, LIMITS, &mut self.problems).unwrap_or_default();
        let Some(root) = documents.first() else { return Entries::default() };
        let sections = root.entries().iter().filter(|(key, _)| ["resources", "ops"].contains(&&*key.value));
        let root = normalize(&STACK, &Node::map(sections.cloned(), root.span), targets, &mut self.problems);
        let mut reader = Reader::without_parameters("", &mut self.problems);
        decode::entries(&mut reader, Targets::new(targets, target), &root)
    }

    fn document(&mut self, name: &str, text: &str, targets: &[TargetProfile]) -> Option<Node> {
        document::parse(name, text, targets, &mut self.sources, &mut self.problems)
    }

    fn with_built_in(mut self, targets: &[TargetProfile]) -> Self {
        built_in::add_to(&mut self.built_in, &mut self.sources, targets);
        self
    }
}
