//! Names of things: in the stack, among ops, and in the target.

use std::borrow::Borrow;
use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::Digest;

/// The labels on what Shipway makes in a target.
pub mod labels {
    pub const STACK: &str = "shipway.dev/stack";
    pub const ENVIRONMENT: &str = "shipway.dev/environment";
    /// The owner: [`Deployment::id`](super::Deployment::id).
    pub const DEPLOYMENT: &str = "shipway.dev/deployment";
    /// The service or job.
    pub const NAME: &str = "shipway.dev/name";
}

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
        let kind = Kind::ALL.into_iter().find(|known| known.plural() == kind);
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

/// An op's ID: a path such as `resources.postgres/volumes.data`. Its first step is the entry that the op belongs to.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct OpId(Arc<str>);

impl OpId {
    pub fn child(&self, step: impl fmt::Display) -> Self {
        format!("{self}/{step}").as_str().into()
    }

    /// The entry that this op belongs to, such as `resources.postgres`.
    pub fn entry(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    /// Whether this is the op that stands for its whole entry.
    pub fn is_entry(&self) -> bool {
        !self.0.contains('/')
    }

    /// Whether this is `other`, or one of its children at any depth.
    pub fn is_within(&self, other: &str) -> bool {
        self.0.strip_prefix(other).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
    }

    /// What plans and errors show as one thing: the op's entry, or the op itself if it is one object of some manifests.
    pub fn unit(&self) -> &str {
        if self.0.starts_with("manifests.") { &self.0 } else { self.entry() }
    }

    pub fn is_unit(&self) -> bool {
        self.unit() == self.as_str()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl From<&str> for OpId {
    fn from(text: &str) -> Self {
        Self(text.into())
    }
}

impl Borrow<str> for OpId {
    fn borrow(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for OpId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

/// One environment of one stack. It owns what it makes in a target.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Deployment {
    pub stack: Name,
    pub environment: Name,
}

impl Deployment {
    pub const DEFAULT_ENVIRONMENT: &str = "local";

    /// The owner label's value. Names hold no dot, so no two deployments share it.
    pub fn id(&self) -> String {
        shorten(&format!("{}.{}", self.stack, self.environment), Name::MAX)
    }

    /// The deployment that has these labels.
    pub fn labelled<'a>(label: impl Fn(&str) -> Option<&'a str>) -> Option<Self> {
        Some(Self {
            stack: label(labels::STACK)?.parse().ok()?,
            environment: label(labels::ENVIRONMENT)?.parse().ok()?,
        })
    }

    /// The namespace on a cluster, where none is named.
    pub fn default_namespace(&self) -> String {
        let is_default = self.environment.as_str() == Self::DEFAULT_ENVIRONMENT;
        if is_default { self.stack.to_string() } else { self.stack.join(self.environment.as_str()).to_string() }
    }

    pub fn labels(&self) -> [(&'static str, String); 3] {
        [
            (labels::STACK, self.stack.to_string()),
            (labels::ENVIRONMENT, self.environment.to_string()),
            (labels::DEPLOYMENT, self.id()),
        ]
    }

    /// The `id` that a provider gets for a resource. Providers name data by it: never change this.
    pub fn resource_id(&self, site: &str, resource: &OpId, name: &Name) -> String {
        let unique = Digest::of_parts([site, self.stack.as_str(), self.environment.as_str(), resource.as_str()]);
        let readable = format!("{}-{}-{name}", self.stack, self.environment);
        format!("{}-{}", readable[..readable.len().min(39)].trim_end_matches('-'), unique.short(8))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn deployment(stack: &str, environment: &str) -> Deployment {
        Deployment { stack: stack.parse().unwrap(), environment: environment.parse().unwrap() }
    }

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

    #[test]
    fn hyphens_do_not_make_two_deployments_one() {
        let (one, two) = (deployment("a-b", "c"), deployment("a", "b-c"));
        assert_ne!(one.id(), two.id());
        let id = |of: &Deployment| of.resource_id("site", &"resources.db".into(), &"db".parse().unwrap());
        assert_ne!(id(&one), id(&two));
    }

    #[test]
    fn names_that_find_stored_data_are_frozen() {
        let shop = deployment("shop", "local");
        assert_eq!(shop.id(), "shop.local");
        let id = shop.resource_id("engine", &"resources.orders".into(), &"orders".parse().unwrap());
        assert_eq!(id, "shop-local-orders-a7b6d92d");
        let long: Name = "a".repeat(60).parse().unwrap();
        assert_eq!(long.join("data").as_str(), format!("{}-47f470ec", "a".repeat(54)));
        assert!(deployment(long.as_str(), "local").resource_id("engine", &"resources.x".into(), &long).len() <= 48);
    }
}
