//! YAML as a tree that knows where each value stands.
//!
//! Scalars stay text, as they were spelled: only the reader of a value knows whether `1.10` is a number. Aliases and
//! merge keys are expanded, within limits that make a hostile file fail fast.

mod builder;
mod limits;
mod mapping;
mod node;
mod parse;

pub use limits::Limits;
pub use node::{Entry, Node, Value};
pub use parse::{parse, parse_with_tags};

#[cfg(test)]
mod tests;
