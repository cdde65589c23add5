//! Pushes a folder as a package, with its images built and pinned.

mod images;
mod publisher;
mod reading;

pub use publisher::{Pushed, push_package};
