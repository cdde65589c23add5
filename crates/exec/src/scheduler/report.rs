use shipway_schema::Op;

use crate::{Error, Result};

/// How a run ended.
#[derive(Debug, Default)]
pub struct Report {
    pub errors: Vec<Error>,
    /// The descriptions of the entries that were not reached, or not finished.
    pub skipped: Vec<String>,
    pub interrupted: bool,
}

impl Report {
    pub fn of(errors: Vec<Error>) -> Self {
        Self { errors, ..Self::default() }
    }

    pub fn succeeded(&self) -> bool {
        self.errors.is_empty() && !self.interrupted
    }

    /// Adds how one op went. `stages` has a result for each of its two stages that ran.
    pub(super) fn add<T>(&mut self, op: &Op, stages: &[Option<Result<T>>]) {
        let error = stages.iter().flatten().find_map(|result| result.as_ref().err());
        if let Some(error) = error {
            self.add_error(error.clone());
        }
        let is_unfinished = error.map_or(stages.iter().any(Option::is_none), Error::is_interruption);
        if is_unfinished && op.id.is_unit() {
            self.skipped.push(op.description.clone());
        }
    }

    pub(super) fn add_error(&mut self, error: Error) {
        if error.is_interruption() {
            self.interrupted = true;
        } else if !self.errors.contains(&error) {
            // A store that fails, fails every op with the same error.
            self.errors.push(error);
        }
    }
}
