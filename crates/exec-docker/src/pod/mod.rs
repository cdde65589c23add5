//! A pod: the containers of one replica of a service, or of one run of a job.
//!
//! With sidecars, an idle anchor holds the network namespace, so that any of the others can restart alone.

pub(crate) mod body;
pub(crate) mod check;
pub(crate) mod control;
pub(crate) mod factory;
pub(crate) mod files;
pub(crate) mod model;
pub(crate) mod teardown;
pub(crate) mod version;
