//! The names of a stack's entries.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Digest;

/// A name that is valid as a host name and as an object's name on every target.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct Name(String);

impl Name {
    pub const MAX: usize = 63;
    pub const PATTERN: &str = "^[a-z]([a-z0-9-]{0,61}[a-z0-9])?$";

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The valid name that is closest to `text`, if it has a letter to start one with.
    pub fn closest(text: &str) -> Option<Self> {
        let lower = text.to_ascii_lowercase();
        let words: Vec<_> = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()).collect();
        let joined = words.join("-");
        let name = joined.trim_start_matches(|c: char| !c.is_ascii_lowercase());
        name[..name.len().min(Self::MAX)].trim_end_matches('-').parse().ok()
    }

    /// The name cut to `max` characters, and still distinct from others.
    pub fn within(&self, max: usize) -> Self {
        Self(shorten(&self.0, max))
    }

    /// `self-child`, shortened with a digest if that is too long. Stored data is found by these names: never change this.
    pub fn join(&self, child: &str) -> Self {
        Self(shorten(&format!("{self}-{child}"), Self::MAX))
    }
}

/// Cuts an ASCII name to `max` characters, keeping it distinct from others with the same beginning.
pub(crate) fn shorten(name: &str, max: usize) -> String {
    if name.len() <= max {
        return name.to_owned();
    }
    format!("{}-{}", name[..max - 9].trim_end_matches(['-', '.', '_']), Digest::of(name).short(8))
}

impl FromStr for Name {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text.len() > Self::MAX {
            return Err(format!("a name has at most {} characters", Self::MAX));
        }
        if !text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-') {
            return Err("a name has only lowercase letters, digits and hyphens".into());
        }
        if !text.starts_with(|c: char| c.is_ascii_lowercase()) || text.ends_with('-') {
            return Err("a name starts with a letter, and ends with a letter or a digit".into());
        }
        Ok(Self(text.to_owned()))
    }
}

impl TryFrom<String> for Name {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl Borrow<str> for Name {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl AsRef<str> for Name {
    fn as_ref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// A section of the stack file whose entries are deployed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Kind {
    Secrets,
    Volumes,
    Resources,
    Jobs,
    Services,
    Manifests,
    Ops,
}

impl Kind {
    pub const ALL: [Self; 7] =
        [Self::Secrets, Self::Volumes, Self::Resources, Self::Manifests, Self::Jobs, Self::Services, Self::Ops];

    pub fn plural(self) -> &'static str {
        match self {
            Self::Secrets => "secrets",
            Self::Volumes => "volumes",
            Self::Resources => "resources",
            Self::Jobs => "jobs",
            Self::Services => "services",
            Self::Manifests => "manifests",
            Self::Ops => "ops",
        }
    }

    pub fn from_plural(text: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|kind| kind.plural() == text)
    }

    pub fn singular(self) -> &'static str {
        self.plural().trim_end_matches('s')
    }
}

/// An entry of a stack, written `KIND.NAME`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct EntryId {
    pub kind: Kind,
    pub name: Name,
}

impl FromStr for EntryId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('.').ok_or("write it as KIND.NAME, such as services.api")?;
        let kinds = || Kind::ALL.map(Kind::plural).join(", ");
        let kind = Kind::from_plural(kind);
        Ok(Self { kind: kind.ok_or_else(|| format!("the kind is one of {}", kinds()))?, name: name.parse()? })
    }
}

impl fmt::Display for EntryId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.kind.plural(), self.name)
    }
}

impl Serialize for EntryId {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_host_names() {
        for good in ["a", "api", "db-2", &"a".repeat(63)] {
            assert!(good.parse::<Name>().is_ok(), "{good}");
        }
        for bad in ["", "Api", "my_api", "2db", "db-", "a.b", "é", &"a".repeat(64)] {
            assert!(bad.parse::<Name>().is_err(), "{bad}");
        }
        assert_eq!(Name::closest("9 My_App!").unwrap().as_str(), "my-app");
        assert_eq!(Name::closest("123"), None);
    }
}
