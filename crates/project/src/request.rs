use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use shipway_engine::Location;
use shipway_exec::{Connection, Error, ResultExt};
use shipway_package::Fetcher;
use shipway_schema::stack::Environment;
use shipway_schema::{Deployment, Name, SecretValues};
use shipway_stackfile::Selection;

/// What the user said about which stack to read, and where it goes. What is given here wins over the file.
#[derive(Debug, Clone, Default)]
pub struct Request {
    /// A stack file or its folder. By default, the nearest one at or above the current folder.
    pub file: Option<PathBuf>,
    /// More Compose files, each over the ones before.
    pub more_files: Vec<PathBuf>,
    /// Compose's profiles.
    pub profiles: Vec<String>,
    pub selection: Selection,
    pub mirrors: BTreeMap<String, String>,
    pub packages: shipway_package::Options,
    /// Let the package that `file` names reach this machine.
    pub trusted: bool,
    /// Secrets that were read before in this run, so that no command asks for a passphrase twice.
    pub known_secrets: SecretValues,
}

/// How much of what a stack names to read.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Reading {
    /// All that a deploy needs.
    Everything,
    /// The same, but run no program for a secret.
    NoCommands,
    /// The same, but no secret at all.
    NoSecrets,
}

impl Request {
    /// Fetches packages, with the pins of the lock file in `folder` if one is given.
    pub fn fetcher(&self, folder: Option<&Path>) -> Result<Fetcher, Error> {
        Fetcher::new(&self.packages, &self.mirrors, &cache_folder(), folder)
    }

    /// Where the stack of this name goes. Its paths are relative to `folder`.
    pub(crate) fn location(&self, name: &Name, environment: &Environment, folder: &Path) -> Result<Location, Error> {
        let folder = std::path::absolute(folder.join(".")).cannot("find the current folder")?;
        let connection = Connection {
            deployment: Deployment { stack: name.clone(), environment: environment.name.clone() },
            folder: folder.canonicalize().unwrap_or(folder),
            place: environment.place.clone(),
            mirrors: self.mirrors.clone(),
        };
        Ok(Location { target: environment.target.value.clone(), connection })
    }
}

pub(crate) fn cache_folder() -> PathBuf {
    let named = |variable| std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from);
    let of_user = || named("XDG_CACHE_HOME").unwrap_or_else(|| std::env::home_dir().unwrap_or_default().join(".cache"));
    named("SHIPWAY_CACHE").unwrap_or_else(|| of_user().join("shipway"))
}
