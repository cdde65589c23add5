//! Turns the engine's errors into Shipway's, and reads their HTTP status.

use std::fmt::Display;

use bollard::errors::Error as DockerError;
use shipway_exec::{Error, Result};

pub(crate) const FORBIDDEN: u16 = 403;
pub(crate) const NOT_FOUND: u16 = 404;
pub(crate) const CONFLICT: u16 = 409;
pub(crate) const SERVER_ERROR: u16 = 500;

/// The status that the engine answered with, if it answered.
pub(crate) fn status_of(error: &DockerError) -> Option<u16> {
    match error {
        DockerError::DockerResponseServerError { status_code, .. } => Some(*status_code),
        _ => None,
    }
}

/// Gives "cannot `what`: the engine's words".
pub(crate) fn failure(error: DockerError, what: impl Display) -> Error {
    Error::failed(format!("cannot {what}: {}", words_of(&error)))
}

/// What the engine said. Where it said nothing, the client's error with its causes.
pub(crate) fn words_of(error: &DockerError) -> String {
    match error {
        DockerError::DockerResponseServerError { message, .. } | DockerError::DockerStreamError { error: message } => {
            message.trim().to_owned()
        }
        other => with_causes(other),
    }
}

/// Many errors repeat their cause in their own text, so a cause is added only once.
pub(crate) fn with_causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for source in std::iter::successors(error.source(), |source| source.source()) {
        let addition = source.to_string();
        if !text.contains(&addition) {
            text = format!("{text}: {addition}");
        }
    }
    text
}

pub(crate) trait DockerResult<T>: Sized {
    /// See [`failure`].
    fn cannot(self, what: impl Display) -> Result<T>;

    /// Takes one HTTP status for an answer and not a failure.
    fn unless(self, status: u16) -> Result<Option<T>, DockerError>;

    fn has_status(&self, status: u16) -> bool;
}

impl<T> DockerResult<T> for Result<T, DockerError> {
    fn cannot(self, what: impl Display) -> Result<T> {
        self.map_err(|error| failure(error, what))
    }

    fn unless(self, status: u16) -> Result<Option<T>, DockerError> {
        if self.has_status(status) { Ok(None) } else { self.map(Some) }
    }

    fn has_status(&self, status: u16) -> bool {
        self.as_ref().err().and_then(status_of) == Some(status)
    }
}
