//! Orders numbered nodes by the categories that they provide and come after.
//!
//! A category is a node of its own, so a thousand nodes after a thousand others take two thousand edges.
//!
//! ```
//! let mut builder = shipway_graph::Builder::new(2);
//! builder.after(0, "databases");
//! builder.provides(1, "databases");
//! assert_eq!(builder.build().unwrap().sorted(), [1, 0]);
//! ```

mod builder;
mod cycles;
mod order;
mod walk;

pub use builder::Builder;
pub use cycles::Cycle;
pub use order::Order;
pub use walk::Walk;

#[cfg(test)]
mod tests;
