//! The types that Shipway's crates share. Nothing here does I/O or knows a backend.
//!
//! A source gives a [`stack::Stack`]. The planner turns it into a [`Plan`] of [`Op`]s, whose specs hold [`Expr`]s.
//! Executors get those specs resolved, and what they did is kept in the [`State`].

mod digest;
mod expr;
mod files;
mod history;
pub mod manifest;
mod name;
mod op;
pub mod package;
mod plan;
mod problem;
mod secret;
pub mod spec;
pub mod stack;
mod state;
mod template;
pub mod units;

pub use digest::Digest;
pub use expr::{Expr, Filter, Lookup, Resolved, Scope, Text, UNKNOWN, escape, reveal};
pub use files::{Blob, Blobs, BuildSource, Tree, TreeFile, Vcs};
pub use history::{History, Past, Revision};
pub use name::{Deployment, EntryId, Kind, Name, OpId, labels};
pub use op::{After, Need, Op, OpOrder, Output, Outputs, Site, Stage, Tie};
pub use plan::{Action, Change, DeleteData, Disposal, Impact, PLAN_FORMAT, Plan, Removal};
pub use problem::{Located, Problem, Source, SourceId, Sources, Span, nearest};
pub use secret::Secret;
pub use state::{Applied, Phase, Presence, Record, Retention, STATE_FORMAT, Secrets, State, Update};
pub use template::{Part, Reference, Template};

/// Any JSON value.
pub type Json = serde_json::Value;
