//! Role names that Postgres stores exactly as they are written.

use std::fmt;

use schemars::JsonSchema;
use serde::Deserialize;

/// Postgres cuts a longer name short without an error, so the role would never match its spec.
const MAX_BYTES: usize = 63;

/// A role's name, of 1 to 63 bytes. Case matters.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
#[schemars(inline)]
pub struct RoleName(String);

impl RoleName {
    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for RoleName {
    type Error = String;

    fn try_from(name: String) -> Result<Self, String> {
        if name.is_empty() || name.len() > MAX_BYTES {
            return Err(format!("a role's name must have 1 to {MAX_BYTES} bytes, and {name:?} has {}", name.len()));
        }
        if name.contains('\0') {
            return Err(format!("a role's name cannot hold a NUL character, as {name:?} does"));
        }
        // Even in quotes, these are keywords to Postgres, and `public` stands for every role.
        if name == "public" || name == "none" {
            return Err(format!("Postgres reserves the role name {name:?}"));
        }
        Ok(Self(name))
    }
}

/// In quotes and with escapes, so that an odd name cannot break a line of the plan.
impl fmt::Display for RoleName {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_accepted(name: &str) -> bool {
        RoleName::try_from(name.to_owned()).is_ok()
    }

    #[test]
    fn length_is_counted_in_bytes() {
        assert!(is_accepted(&"a".repeat(63)));
        assert!(!is_accepted(&"a".repeat(64)));
        assert!(!is_accepted(&"é".repeat(32)));
    }

    #[test]
    fn names_that_postgres_cannot_store_are_refused() {
        for name in ["", "a\0b", "public", "none"] {
            assert!(!is_accepted(name), "{name:?}");
        }
    }
}
