//! Living with Compose: taking over what it has made, and running a container as it would.

pub(crate) mod adoption;
pub(crate) mod standalone;
