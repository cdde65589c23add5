//! Build contexts: what `.dockerignore` leaves of a folder, its digest, and its archive.

mod archive;
mod context;
mod error;
mod ignore;
mod listing;

pub use archive::DOCKERFILE;
pub use context::Context;
pub use error::Error;
