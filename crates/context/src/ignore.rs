//! The rules of a `.dockerignore` file.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

/// Patterns in the order written. The last one that matches a path, or a folder above it, decides.
pub(crate) struct Ignore {
    globs: GlobSet,
    rules: Vec<Rule>,
}

struct Rule {
    /// It starts with `!`.
    includes: bool,
    /// The pattern up to its first wildcard.
    prefix: String,
}

impl Ignore {
    /// Gives the number of a line that is no pattern, and why.
    pub(crate) fn parse(text: &str) -> Result<Self, (usize, String)> {
        let (mut globs, mut rules) = (GlobSetBuilder::new(), Vec::new());
        for (index, line) in text.trim_start_matches('\u{feff}').lines().enumerate() {
            let (includes, pattern) = line.trim().strip_prefix('!').map_or((false, line), |rest| (true, rest));
            let pattern = clean(pattern.trim());
            if line.starts_with('#') || pattern.is_empty() {
                continue;
            }
            let glob = GlobBuilder::new(&as_glob(&pattern)).literal_separator(true).backslash_escape(true).build();
            globs.add(glob.map_err(|error| (index + 1, error.kind().to_string()))?);
            let prefix = pattern.split(['*', '?', '[', '\\']).next().unwrap_or_default().to_owned();
            rules.push(Rule { includes, prefix });
        }
        Ok(Self { globs: globs.build().map_err(|error| (1, error.to_string()))?, rules })
    }

    /// The last rule that matches `path` itself.
    pub(crate) fn last_match(&self, path: &std::path::Path) -> Option<usize> {
        self.globs.matches(path).into_iter().max()
    }

    pub(crate) fn excludes(&self, rule: Option<usize>) -> bool {
        rule.is_some_and(|rule| !self.rules[rule].includes)
    }

    /// Whether a rule after `rule` could bring back something below the excluded `folder`.
    pub(crate) fn may_include_below(&self, folder: &str, rule: Option<usize>) -> bool {
        let folder = format!("{folder}/");
        let later = &self.rules[rule.map_or(0, |rule| rule + 1)..];
        later.iter().any(|rule| rule.includes && (folder.starts_with(&rule.prefix) || rule.prefix.starts_with(&folder)))
    }
}

/// Drops `.`, `..` and doubled, leading and trailing slashes, as Docker does.
fn clean(pattern: &str) -> String {
    let mut steps = Vec::new();
    for step in pattern.split('/') {
        match step {
            "" | "." => {}
            ".." if steps.last().is_some_and(|last| *last != "..") => drop(steps.pop()),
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
