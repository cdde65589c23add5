//! Carries out plans: the [`Executor`] trait, the registry keyed by op type, the scheduler, and the journal that
//! keeps the state. It knows no backend and prints nothing.

mod backend;
mod crashes;
mod diff;
mod error;
mod event;
mod executor;
mod journal;
mod preview;
mod redact;
mod registry;
mod run;
mod scheduler;
mod session;

/// The attribute that an `impl Executor` takes.
pub use async_trait::async_trait;
/// What deleting data takes, and what a target tells of data that no spec shows.
pub use shipway_policy::{Holding, Permit};
/// The types that specs, previews and outputs are made of.
pub use shipway_schema::{Action, Impact, Json, Output, Outputs, Phase, Retention, Text};

pub use backend::{
    Backend, Connection, ExecRequest, ExecSession, Holder, Lock, LogLine, LogRequest, Rendered, Replica, Store, Stored,
    Target, Tunnel, WorkloadStatus,
};
pub use crashes::CrashWatch;
pub use diff::Difference;
pub use error::{Error, ErrorKind, Result, ResultExt};
pub use event::{Event, Outcome, Planned};
pub use executor::{Executor, Preview};
pub use journal::{Journal, Position, read_state};
pub use preview::Previewed;
pub use redact::Redactor;
pub use registry::{Registry, Sites};
pub use run::Run;
pub use scheduler::Report;
pub use session::{Session, Settings};
