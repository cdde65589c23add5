//! What a deployment has in the engine: the types that describe it, the requests that list it, and the last listing.

pub(crate) mod container;
pub(crate) mod lister;
pub(crate) mod network;
pub(crate) mod snapshot;
pub(crate) mod vitals;
