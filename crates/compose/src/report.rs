//! Collects what a translation refuses and what it leaves out, each at its place in the Compose files.

use shipway_schema::{Json, Problem};

use crate::{Model, fields};

pub(crate) struct Report<'a> {
    model: &'a Model,
    pub problems: Vec<Problem>,
    pub notices: Vec<Problem>,
}

impl<'a> Report<'a> {
    pub fn new(model: &'a Model) -> Self {
        Self { model, problems: Vec::new(), notices: Vec::new() }
    }

    pub fn refuse(&mut self, path: &str, message: impl Into<String>, remedy: &str) {
        self.problems.push(Problem::new(self.model.span(path), message).hint(remedy));
    }

    pub fn notice(&mut self, path: &str, message: impl Into<String>) {
        self.notices.push(Problem::new(self.model.span(path), message));
    }

    /// Names each key of `value` that is not among `known`, so that none is dropped in silence.
    pub fn others(&mut self, path: &str, value: &Json, known: &[&str]) {
        for (key, _) in fields(value).filter(|(key, value)| !known.contains(&key.as_str()) && !value.is_null()) {
            self.notice(&format!("{path}/{key}"), format!("`{key}` is not carried over"));
        }
    }
}
