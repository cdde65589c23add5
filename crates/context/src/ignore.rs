//! The rules of a `.dockerignore` file.

use std::fs;
use std::path::Path;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::error::{Error, unreadable};

pub(crate) const IGNORE_FILE: &str = ".dockerignore";

/// Patterns in the order written. The last one that matches a path, or a folder above it, decides.
pub(crate) struct Ignore {
    globs: GlobSet,
    rules: Vec<Rule>,
}

struct Rule {
    /// It starts with `!`, and so brings back what an earlier rule excludes.
    is_exception: bool,
    /// The pattern up to its first wildcard.
    prefix: String,
}

impl Ignore {
    /// Reads the Dockerfile's own ignore file if it has one, else the context's.
    pub(crate) fn read(root: &Path, dockerfile: &Path) -> Result<Self, Error> {
        let own = dockerfile.with_added_extension("dockerignore");
        let path = if own.exists() { own } else { root.join(IGNORE_FILE) };
        let text = if path.exists() { fs::read_to_string(&path).map_err(unreadable(&path))? } else { String::new() };
        Self::parse(&text, &path)
    }

    fn parse(text: &str, path: &Path) -> Result<Self, Error> {
        let invalid = |line: usize, reason: String| Error::Pattern { path: path.to_owned(), line, reason };
        let mut globs = GlobSetBuilder::new();
        let mut rules = Vec::new();
        for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
            let exception = line.trim().strip_prefix('!');
            let pattern = clean(exception.unwrap_or(line).trim());
            if line.starts_with('#') || pattern.is_empty() {
                continue;
            }
            let glob = GlobBuilder::new(&as_glob(&pattern)).literal_separator(true).backslash_escape(true).build();
            globs.add(glob.map_err(|error| invalid(index + 1, error.kind().to_string()))?);
            let prefix = pattern.split(['*', '?', '[', '\\']).next().unwrap_or_default().to_owned();
            rules.push(Rule { is_exception: exception.is_some(), prefix });
        }
        let globs = globs.build().map_err(|error| invalid(1, error.to_string()))?;
        Ok(Self { globs, rules })
    }

    /// The index of the last rule that matches `path` itself.
    pub(crate) fn last_match(&self, path: &Path) -> Option<usize> {
        self.globs.matches(path).into_iter().max()
    }

    pub(crate) fn excludes(&self, rule: Option<usize>) -> bool {
        rule.is_some_and(|rule| !self.rules[rule].is_exception)
    }

    /// Whether a rule after `rule` could bring back something below the excluded `folder`.
    pub(crate) fn may_include_below(&self, folder: &str, rule: Option<usize>) -> bool {
        let folder = format!("{folder}/");
        let first_later = rule.map_or(0, |rule| rule + 1);
        let mut exceptions = self.rules[first_later..].iter().filter(|rule| rule.is_exception);
        exceptions.any(|rule| folder.starts_with(&rule.prefix) || rule.prefix.starts_with(&folder))
    }
}

/// Drops `.`, `..` and doubled, leading and trailing slashes, as Docker does.
fn clean(pattern: &str) -> String {
    let mut steps = Vec::new();
    for step in pattern.split('/') {
        match step {
            "" | "." => {}
            ".." if steps.last().is_some_and(|last| *last != "..") => {
                steps.pop();
            }
            step => steps.push(step),
        }
    }
    steps.join("/")
}

/// Braces are plain text to Docker, and a leading `**` reaches into folders even with no slash after it.
fn as_glob(pattern: &str) -> String {
    let pattern = pattern.replace('{', "[{]").replace('}', "[}]");
    let steps = pattern.split('/').map(|step| match step.strip_prefix("**") {
        Some(rest) if !rest.is_empty() => format!("**/*{rest}"),
        _ => step.to_owned(),
    });
    steps.collect::<Vec<_>>().join("/")
}
