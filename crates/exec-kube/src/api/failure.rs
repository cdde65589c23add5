//! A request that failed, as the server or the connection told it.

use std::error::Error;
use std::fmt::Display;

#[derive(Debug, Clone)]
pub(crate) struct ApiFailure {
    /// The HTTP status, or 0 if there was no answer.
    pub code: u16,
    pub message: String,
    pub causes: Vec<InvalidField>,
}

#[derive(Debug, Clone)]
pub(crate) struct InvalidField {
    pub path: String,
    pub message: String,
}

impl ApiFailure {
    pub fn new(code: u16, message: impl Display) -> Self {
        Self { code, message: message.to_string(), causes: Vec::new() }
    }

    pub fn unanswered(cause: impl Display) -> Self {
        Self::new(0, cause)
    }

    pub fn is_unanswered(&self) -> bool {
        self.code == 0
    }
}

impl From<kube::Error> for ApiFailure {
    fn from(error: kube::Error) -> Self {
        match error {
            kube::Error::Api(status) => {
                let causes = status
                    .details
                    .into_iter()
                    .flat_map(|details| details.causes)
                    .map(|cause| InvalidField { path: cause.field, message: cause.message })
                    .collect();
                Self { code: status.code, message: status.message, causes }
            }
            other => Self::unanswered(root_cause(&other)),
        }
    }
}

fn root_cause<'a>(mut error: &'a (dyn Error + 'static)) -> &'a dyn Error {
    while let Some(source) = error.source() {
        error = source;
    }
    error
}
