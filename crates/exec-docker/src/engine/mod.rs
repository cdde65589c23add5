//! The connection to an engine, and its requests: one type for each kind of object that they are about.

pub(crate) mod archive;
pub(crate) mod body;
pub(crate) mod client;
pub(crate) mod connect;
pub(crate) mod containers;
pub(crate) mod execs;
pub(crate) mod info;
pub(crate) mod logs;
pub(crate) mod networks;
pub(crate) mod refusal;
pub(crate) mod result;
pub(crate) mod transfer;
pub(crate) mod volumes;
