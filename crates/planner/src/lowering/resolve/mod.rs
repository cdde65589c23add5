//! Turns what a stack file says into the values of specs.

mod coercion;
mod images;
pub(super) mod lookup;
pub(super) mod resolver;
pub(super) mod schemas;
