//! Turns a normalized and merged tree into a stack's types.
//!
//! A [`Reader`] reads values of general types, and knows no key of a stack file. Each other file is the functions that
//! read one part of a stack with it. A function that meets a mistake reports it and gives `None`, and its caller goes
//! on with the rest. That is why all keys of a map are read before the first `?` on any of them.

mod catalog;
mod container;
mod entries;
mod job;
mod manifests;
mod mounts;
mod package;
mod program;
mod reader;
mod schedule;
mod secret;
mod service;
mod substitution;
mod targets;
mod workload;

pub(crate) use self::catalog::catalog;
pub(crate) use self::entries::entries;
pub(crate) use self::package::packages;
pub(crate) use self::program::program;
pub(crate) use self::reader::Reader;
pub(crate) use self::substitution::Parameters;
pub(crate) use self::targets::Targets;
