//! What every layer of lowering works with.

pub(super) mod authors;
pub(super) mod catalog;
pub(super) mod draft;
pub(super) mod inputs;
pub(super) mod lowered;
pub(super) mod op_set;
pub(super) mod problems;
pub(super) mod scope;
pub(super) mod secret_flow;
pub(super) mod typed;
pub(super) mod value;
