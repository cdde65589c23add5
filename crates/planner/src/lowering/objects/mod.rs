//! One op for each Kubernetes object, ordered only where it must be.

mod holes;
pub(super) mod object_op;
pub(super) mod order;
pub(super) mod prepared;
