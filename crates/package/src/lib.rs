//! Stacks as OCI artifacts. `docs/reference/formats.md` describes the format.

mod archive;
mod arguments;
mod cache;
mod contents;
mod copier;
mod copy;
mod fetch;
mod format;
mod layout;
mod limits;
mod lock;
mod manifest;
mod once;
mod open;
mod options;
mod push;
mod read;
mod resolve;
mod signature;
mod store;
mod trust;
mod unpack;

pub use contents::{Contents, Variant};
pub use copy::copy;
pub use fetch::Fetcher;
pub use format::SCHEME;
pub use options::{Options, Pull};
pub use push::push;
pub use read::{Reading, name_of, read};
