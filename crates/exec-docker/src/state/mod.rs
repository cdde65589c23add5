//! What Shipway keeps in the engine for itself: the state, the lock, and the files that pods mount.

pub(crate) mod config;
pub(crate) mod files;
pub(crate) mod keeper;
pub(crate) mod lock;
pub(crate) mod reader;
pub(crate) mod scratch;
pub(crate) mod writer;
