//! The lifecycle of services, jobs and one-off containers, written once for every target.
//!
//! Each part has pure decisions, and a short flow that puts them in order. A backend is a driver: it observes, starts,
//! awaits, stops, removes and reads logs, and decides nothing that another backend must decide alike.

pub mod check;
pub mod crash;
pub mod differences;
pub mod job;
pub mod one_off;
mod outcome;
pub mod service;

pub use outcome::Completion;
