//! What one probe finds.

use std::fmt;
use std::time::Duration;

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum ProbeAnswer {
    Ready,
    NotReady(NotReady),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) enum NotReady {
    TimedOut(Duration),
    PortClosed(u16),
    NoResponse { port: u16, path: String },
    NotHttp(u16),
    Status { path: String, status: u16 },
    CommandRefused,
    CommandFailed { code: i64, output: String },
}

impl From<NotReady> for ProbeAnswer {
    fn from(cause: NotReady) -> Self {
        Self::NotReady(cause)
    }
}

impl fmt::Display for NotReady {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::TimedOut(timeout) => write!(f, "its probe gave no answer within {} s", timeout.as_secs()),
            Self::PortClosed(port) => write!(f, "port {port} accepts no connection"),
            Self::NoResponse { port, path } => write!(f, "GET {path} on port {port} got no answer"),
            Self::NotHttp(port) => write!(f, "port {port} does not speak HTTP"),
            Self::Status { path, status } => write!(f, "GET {path} gave {status}"),
            Self::CommandRefused => f.write_str("its probe cannot be run"),
            Self::CommandFailed { code, output } if output.is_empty() => write!(f, "its probe exited with code {code}"),
            Self::CommandFailed { code, output } => write!(f, "its probe exited with code {code}: {output}"),
        }
    }
}
