use std::fmt;

use crate::Redactor;

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Names the thing, the cause and the way out.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Error {
    pub kind: ErrorKind,
    pub reason: Reason,
    pub message: String,
    /// The last lines that the failed program printed.
    pub log: Vec<String>,
    /// What holds now, such as that the previous version is still serving.
    pub notes: Vec<String>,
    pub hint: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    Failed,
    /// What was asked cannot or may not be done, and was not tried.
    Refused,
    Interrupted,
}

/// Why something failed or was refused, where a caller acts on that. Code decides by this, and never by the message.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// One that nothing treats apart.
    Other,
    /// Another run has the deployment's lock.
    Locked,
    /// This run had the lock, and has lost it.
    LockLost,
    /// Two packages want different versions of a third.
    PackageConflict,
    /// All packages are empty for this target and variant.
    NothingToDeploy,
    /// It takes an engine on this machine, and there is none.
    NoLocalEngine,
    /// A preview tried to look inside the deployment before what its op needs is there.
    NotDeployedYet,
    /// A container or a program ended with this code.
    Exited(i32),
}

impl Error {
    pub fn failed(message: impl Into<String>) -> Self {
        Self {
            kind: ErrorKind::Failed,
            reason: Reason::Other,
            message: message.into(),
            log: Vec::new(),
            notes: Vec::new(),
            hint: None,
        }
    }

    pub fn refused(message: impl Into<String>) -> Self {
        Self { kind: ErrorKind::Refused, ..Self::failed(message) }
    }

    pub fn interrupted() -> Self {
        Self { kind: ErrorKind::Interrupted, ..Self::failed("interrupted") }
    }

    pub fn because(self, reason: Reason) -> Self {
        Self { reason, ..self }
    }

    pub fn is_interruption(&self) -> bool {
        self.kind == ErrorKind::Interrupted
    }

    pub fn with_log(self, log: Vec<String>) -> Self {
        Self { log, ..self }
    }

    pub fn note(mut self, note: impl Into<String>) -> Self {
        self.notes.push(note.into());
        self
    }

    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }

    pub fn redacted(mut self, redactor: &Redactor) -> Self {
        for text in self.log.iter_mut().chain(&mut self.notes).chain(&mut self.hint).chain([&mut self.message]) {
            *text = redactor.redact(text);
        }
        self
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

/// Says what was being done when a library failed.
pub trait ResultExt<T> {
    /// Gives "cannot `what`: the cause, and its causes".
    fn cannot(self, what: impl fmt::Display) -> Result<T>;
}

impl<T, E: std::error::Error> ResultExt<T> for Result<T, E> {
    fn cannot(self, what: impl fmt::Display) -> Result<T> {
        self.map_err(|error| {
            let mut message = format!("cannot {what}: {error}");
            for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
                if !message.contains(&cause) {
                    message = format!("{message}: {cause}");
                }
            }
            Error::failed(message)
        })
    }
}
