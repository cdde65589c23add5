//! The variables of a project, and where each value came from.
//!
//! In an `environment`, a value from outside the file stands as its number between two marks, so that it can become a
//! secret.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const MARK: char = '\0';

#[derive(Clone, PartialEq)]
pub(crate) struct Variable {
    pub name: String,
    pub value: String,
    /// None for the shell.
    pub file: Option<PathBuf>,
}

/// By name.
pub(crate) type Scope = BTreeMap<String, Variable>;

#[derive(Default)]
pub(crate) struct Marks(pub Vec<Variable>);

impl Marks {
    /// Empty text is no secret, and interpolation must see that it is empty.
    pub fn mark(&mut self, variable: &Variable) -> String {
        if variable.value.is_empty() || variable.name == crate::project::PROJECT_NAME {
            return variable.value.clone();
        }
        self.0.push(variable.clone());
        format!("{MARK}{}{MARK}", self.0.len() - 1)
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
