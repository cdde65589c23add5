//! The types that Shipway's crates share. Nothing here does I/O or knows a backend.
//!
//! A source gives a [`stack::Stack`]. The planner turns it into a [`Plan`] of [`Op`]s, whose specs hold [`Expr`]s.
//! Executors get those specs resolved.

mod category;
mod data;
mod dependency;
mod deployment;
mod detail;
mod digest;
mod expr;
mod files;
mod goal;
mod id;
pub mod manifest;
mod marker;
mod name;
mod op;
mod order;
mod output;
pub mod package;
mod plan;
mod problem;
mod profile;
mod secret;
mod site;
pub mod spec;
pub mod stack;
mod template;
pub mod units;
pub mod view;
mod written;

pub use category::Category;
pub use deployment::{Deployment, labels};
pub use detail::Detail;
pub use digest::Digest;
pub use expr::{Expr, Filter, Lookup, Resolved, Scope, Text, UNKNOWN, reveal};
pub use files::{Blob, Blobs, BuildSource, Tree, TreeFile, Vcs};
pub use goal::Goal;
pub use id::{Aspect, OpId, Section};
pub use marker::escape;
pub use name::{EntryId, Kind, Name};
pub use op::{After, Op, Stage, Tie};
pub use order::OpOrder;
pub use output::{Need, Output, Outputs};
pub use plan::{Action, Change, DeleteData, Disposal, Impact, Plan, Removal};
pub use problem::{Located, Mistake, Problem, Source, SourceId, Sources, Span, nearest};
pub use profile::{Capabilities, ContainedKeys, OpType, RequiredSetting, TargetProfile};
pub use secret::{Secret, SecretValues};
pub use site::Site;
pub use template::{Part, Reference, Template};

/// Any JSON value.
pub type Json = serde_json::Value;
