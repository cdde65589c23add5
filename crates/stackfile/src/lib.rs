//! Reads `shipway.yaml`, and the secrets and files that it names.
//!
//! A file goes through these steps. `document` parses it, and `normalize` holds it against the `grammar`. `environment`
//! chooses an environment, for which `stack` fills in the parameters, merges the overrides, and has `decode` make the
//! stack's types.
//!
//! Reading goes on past a mistake, so that one pass reports them all. A stack that came with problems is only good
//! for finding more.

mod built_in;
mod decode;
mod document;
mod environment;
mod files;
mod grammar;
mod json_schema;
mod limits;
mod loaded;
mod merge;
mod normalize;
mod parameters;
mod secrets;
mod selection;
mod shape;
mod stack;
mod vcs;

pub use files::{FILES_LIMIT, FileReader, digest_build};
pub use json_schema::json_schema;
pub use limits::{MOST_BYTES, read_bytes, read_text};
pub use loaded::{FILE_NAMES, Loaded, load, parse};
pub use secrets::{Commands, read_secrets, secret_files};
pub use selection::{Selection, default_target};
pub use vcs::read_vcs;

#[cfg(test)]
mod tests;
