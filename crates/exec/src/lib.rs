//! Carries out plans: the [`Executor`] trait, the registry keyed by op type, the scheduler, and the journal that
//! keeps the state. It knows no backend and prints nothing.
//!
//! An executor needs no other crate of Shipway's. Start at [`Executor`] and [`Run`].

mod backend;
mod crashes;
mod diff;
mod error;
mod event;
mod executor;
mod inspect;
mod journal;
mod one_off;
mod pass;
mod preview;
mod private;
mod recording;
mod redact;
mod registry;
mod run;
mod scheduler;
mod session;
mod settings;
mod spec;
mod store;
mod walk;

/// The attribute that an `impl Executor` takes.
pub use async_trait::async_trait;
/// What deleting data takes, and what a target tells of data that no spec shows.
pub use shipway_policy::{Holding, Permit};
/// The types that specs, previews and outputs are made of.
pub use shipway_schema::{Action, Capabilities, Detail, Impact, Json, Output, Outputs, Text};
/// What is remembered of a deployment.
pub use shipway_state::{Applied, Phase, Presence, Record, Retention, State, Stored};

pub use backend::{Backend, Connection, Rendered, Target};
pub use crashes::CrashWatch;
pub use diff::Difference;
pub use error::{Error, ErrorKind, Reason, Result, ResultExt};
pub use event::{Event, Outcome, Planned};
pub use executor::{Executor, Preview};
pub use inspect::{ExecRequest, ExecSession, LogLine, LogRequest, Replica, ReplicaState, Tunnel, WorkloadStatus};
pub use journal::{Journal, read_state};
pub use one_off::{
    Done, Ended, ImageSource, OneOff, OneOffCall, Place, REQUEST_VARIABLE, RESULT_LIMIT, RESULT_VARIABLE,
};
pub use preview::{Previewed, preview};
pub use private::{Private, is_public_output};
pub use redact::Redactor;
pub use registry::{Registry, Sites};
pub use run::{Inside, Run};
pub use scheduler::{Report, execute};
pub use session::Session;
pub use settings::Settings;
pub use store::{Holder, Lock, NoStore, Store};
