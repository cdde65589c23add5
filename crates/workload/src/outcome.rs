use std::time::Duration;

use shipway_exec::{Error, Result};

/// How the wait for a job or a one-off container ended.
///
/// Only its own timeout may end the job itself: a migration is safer finished than cut.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Completion {
    /// With its last lines.
    Succeeded(Vec<String>),
    /// It has ended, and not well.
    Failed(Error),
    /// It cannot start, or has run past its timeout. It must be stopped, or it would go on unseen.
    Overdue(Error),
    /// The run was interrupted, or cannot reach the target. It may still be running, and is left alone.
    Unobserved(Error),
}

impl Completion {
    pub fn timed_out(title: &str, timeout: Duration, log: Vec<String>) -> Self {
        let error = Error::failed(format!("{title} did not complete within {} s", timeout.as_secs_f64()));
        Self::Overdue(error.with_log(log).hint("if it is only slow, raise its `timeout`"))
    }

    pub fn into_result(self) -> Result<Vec<String>> {
        match self {
            Self::Succeeded(log) => Ok(log),
            Self::Failed(error) | Self::Overdue(error) | Self::Unobserved(error) => Err(error),
        }
    }
}
