use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// Text that must not be shown. It has no `Display`, and its `Debug` masks it. It serializes as itself, for the state.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Secret(String);

/// The secrets from outside, by name. An optional one that is not set is `None`.
pub type SecretValues = BTreeMap<String, Option<Secret>>;

impl Secret {
    /// What stands in a secret's place wherever one would be shown.
    pub const MASK: &str = "[secret]";

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for Secret {
    fn from(text: String) -> Self {
        Self(text)
    }
}

impl From<&str> for Secret {
    fn from(text: &str) -> Self {
        Self(text.to_owned())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(Self::MASK)
    }
}
