//! The variables of a project, and where each value came from.
//!
//! In an `environment`, a value from outside the file stands as its number between two marks, so that it can become a
//! secret.

use std::collections::BTreeMap;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::rc::Rc;

pub(crate) const PROJECT_NAME: &str = "COMPOSE_PROJECT_NAME";

const MARK: char = '\0';

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Variable {
    pub name: String,
    pub value: String,
    /// None for the shell.
    pub file: Option<PathBuf>,
}

/// By name.
pub(crate) type Scope = BTreeMap<String, Variable>;

#[derive(Default)]
pub(crate) struct Marks(Vec<Rc<Variable>>, HashMap<Rc<Variable>, usize>);

impl Marks {
    /// Empty text is no secret, and interpolation must see that it is empty.
    pub fn mark(&mut self, variable: &Variable) -> String {
        if variable.value.is_empty() || variable.name == PROJECT_NAME {
            return variable.value.clone();
        }
        let number = *self.1.entry(Rc::new(variable.clone())).or_insert_with_key(|variable| {
            self.0.push(Rc::clone(variable));
            self.0.len() - 1
        });
        format!("{MARK}{number}{MARK}")
    }

    /// `text` with each plain piece and each variable replaced.
    pub fn fill(
        &self,
        text: &str,
        plain: impl Fn(&str) -> String,
        mut variable: impl FnMut(&Variable) -> String,
    ) -> String {
        let pieces = text.split(MARK).enumerate().map(|(at, piece)| {
            match piece.parse().ok().and_then(|number: usize| self.0.get(number)).filter(|_| at % 2 == 1) {
                Some(found) => variable(found),
                None => plain(piece),
            }
        });
        pieces.collect()
    }

    /// Of a list's item that came whole from a variable, the name and the marked value.
    pub fn split(&mut self, item: &str) -> Option<(String, String)> {
        let mut source = None;
        let revealed = self.fill(item, str::to_owned, |variable| source.insert(variable.clone()).value.clone());
        let (name, value) = revealed.split_once('=')?;
        Some((name.to_owned(), self.mark(&Variable { value: value.to_owned(), ..source? })))
    }

    pub fn reveal(&self, text: &str) -> String {
        self.fill(text, str::to_owned, |variable| variable.value.clone())
    }
}

/// The variables of a `.env` file. An error gives its line and not its text, which may be a secret.
pub(crate) fn read_file(path: &Path, outer: &Scope) -> Result<Vec<Variable>, String> {
    let text = shipway_stackfile::read_text(path, shipway_stackfile::MOST_BYTES)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let found = shipway_dotenv::parse(&text, &mut |name| Some(outer.get(name)?.value.clone()))
        .map_err(|(line, why)| format!("{}, line {line}: {why}", path.display()))?;
    Ok(found.into_iter().map(|(name, value)| Variable { name, value, file: Some(path.into()) }).collect())
}

/// With `format: raw`, a value is all that follows the first `=`.
pub(crate) fn read_raw_file(path: &Path) -> Result<Vec<Variable>, String> {
    let text = shipway_stackfile::read_text(path, shipway_stackfile::MOST_BYTES)
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let pairs = text
        .trim_start_matches('\u{feff}')
        .lines()
        .map(str::trim_start)
        .filter(|line| !line.starts_with('#'))
        .filter_map(|line| line.split_once('='));
    Ok(pairs
        .map(|(name, value)| Variable { name: name.into(), value: value.into(), file: Some(path.into()) })
        .collect())
}
