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

use shipway_exec::{Result, ResultExt};

pub use copy::copy;
pub use fetch::{Fetcher, Pull};
pub use pack::{Contents, Variant, push};
pub use read::{name_of, read};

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

/// Runs `work` to its end, also where the caller is on a runtime's thread and cannot wait there.
pub fn block_on<T: Send>(work: impl AsyncFnOnce() -> Result<T> + Send) -> Result<T> {
    let run = || tokio::runtime::Builder::new_current_thread().enable_all().build().cannot("start")?.block_on(work());
    std::thread::scope(|threads| threads.spawn(run).join()).unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}
