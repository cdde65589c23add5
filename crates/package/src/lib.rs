//! Stacks as OCI artifacts. `docs/packages.md` describes the format.

mod archive;
mod copy;
mod fetch;
mod format;
mod lock;
mod pack;
mod read;
mod resolve;
mod signature;
mod store;

pub use copy::copy;
pub use fetch::{Fetcher, Pull};
pub use pack::{Contents, Variant, push};
pub use read::{Reading, name_of, read};

/// What starts a reference to a registry.
pub const SCHEME: &str = "oci://";

/// How packages are chosen and fetched.
#[derive(Debug, Clone, Default)]
pub struct Options {
    pub pull: Pull,
    /// Of two digests of one name, take the first and do not refuse.
    pub accept_first: bool,
    /// Leave the pins that the lock file has as they are, whatever is pulled.
    pub keeps_pins: bool,
    /// A Docker `config.json`, in the place of the user's. The cache is then shared only with runs that have the same.
    pub credentials: Option<String>,
}
