//! Keeps a deployment's state and its lock in its namespace.

mod deployments;
mod lock;
mod store;

pub(crate) use deployments::deployments;
pub(crate) use lock::Locker;
pub(crate) use store::SecretStore;
