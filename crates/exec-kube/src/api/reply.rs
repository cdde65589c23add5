//! Turns a failed request into an error for the user.

use std::fmt::Display;

use shipway_exec::{Error, Result};

use super::failure::ApiFailure;
use super::refusal::AccessDenial;

pub(crate) const ASK_FOR_A_ROLE: &str = "ask for a Role that allows it";

pub(crate) type Reply<T> = Result<T, ApiFailure>;

/// Gives "cannot `what`: the server's words".
pub(crate) fn cannot(what: impl Display, failure: &ApiFailure) -> Error {
    let error = Error::failed(format!("cannot {what}: {}", failure.message));
    match AccessDenial::of(failure) {
        Some(AccessDenial::LoggedOut) => error.hint("log in to the cluster again"),
        Some(AccessDenial::NoRole) => error.hint(ASK_FOR_A_ROLE),
        None => error,
    }
}

pub(crate) trait ReplyExt<T> {
    /// See [`cannot`].
    fn cannot(self, what: impl Display) -> Result<T>;

    /// Takes some HTTP statuses, such as 404, for an answer and not a failure.
    fn unless(self, codes: &[u16]) -> Reply<Option<T>>;
}

impl<T> ReplyExt<T> for Reply<T> {
    fn cannot(self, what: impl Display) -> Result<T> {
        self.map_err(|failure| cannot(what, &failure))
    }

    fn unless(self, codes: &[u16]) -> Reply<Option<T>> {
        match self {
            Err(failure) if codes.contains(&failure.code) => Ok(None),
            other => other.map(Some),
        }
    }
}
