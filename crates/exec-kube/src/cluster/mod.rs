//! Reads what a cluster is and has. Nothing here changes it.

mod discovery;
mod info;
mod mirror;
mod mirrors;
mod reader;

pub(crate) use discovery::Discovery;
pub(crate) use info::ClusterInfo;
pub(crate) use mirror::{Mirror, ObjectIndex};
pub(crate) use mirrors::{MirrorView, Mirrors};
pub(crate) use reader::LiveReader;
