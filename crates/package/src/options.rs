//! What the user says of how packages are chosen and fetched.

use std::str::FromStr;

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

/// When a registry is asked.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Pull {
    /// What each tag means now.
    Always,
    /// For what the lock file and the cache lack.
    #[default]
    Missing,
    Never,
}

impl FromStr for Pull {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "always" => Ok(Self::Always),
            "missing" => Ok(Self::Missing),
            "never" => Ok(Self::Never),
            _ => Err("choose from: always, missing, never".into()),
        }
    }
}
