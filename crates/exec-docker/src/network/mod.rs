//! The deployment's own network, and the further ones that `docker` blocks name.

pub(crate) mod ensure;
pub(crate) mod own;
pub(crate) mod side;
