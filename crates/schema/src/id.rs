//! An op's ID. Records are stored under it and objects are marked with it, so its spelling never changes.
//!
//! An ID is a path, such as `resources.postgres/services.server/config`. Only this file writes or reads its steps.

use std::borrow::Borrow;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Digest, Kind, Name};

#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct OpId(Arc<str>);

/// What the first step of an ID stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Section {
    /// An entry that the stack declares.
    Entry(Kind),
    Images,
    Builds,
    Network,
    Namespaces,
    Outputs,
    /// Something that a later Shipway or a test has named.
    Other,
}

/// An op that only serves its parent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Aspect {
    /// The runtime config of a service or job.
    Config,
    /// The address of a service, captured once it is ready.
    Address,
    /// The `prepare` step of a resource.
    Prepare,
}

impl Aspect {
    const ALL: [Self; 3] = [Self::Config, Self::Address, Self::Prepare];

    fn step(self) -> &'static str {
        match self {
            Self::Config => "config",
            Self::Address => "address",
            Self::Prepare => "prepare",
        }
    }
}

const DIGEST_DIGITS: usize = 12;

impl OpId {
    fn spelled(text: String) -> Self {
        Self(text.into())
    }

    /// A top-level entry. A package's services keep their names, and its other entries have its name in theirs.
    pub fn of_entry(package: Option<&Name>, kind: Kind, name: &Name) -> Self {
        match package {
            Some(package) if kind != Kind::Services => Self::spelled(format!("{}.{package}.{name}", kind.plural())),
            _ => Self::spelled(format!("{}.{name}", kind.plural())),
        }
    }

    pub fn network() -> Self {
        "network".into()
    }

    pub fn of_image(identity: &Digest) -> Self {
        Self::spelled(format!("images.{}", identity.short(DIGEST_DIGITS)))
    }

    pub fn of_build(recipe: &Digest) -> Self {
        Self::spelled(format!("builds.{}", recipe.short(DIGEST_DIGITS)))
    }

    pub fn of_namespace(name: &str) -> Self {
        Self::spelled(format!("namespaces.{name}"))
    }

    pub fn of_output(name: &str) -> Self {
        Self::spelled(format!("outputs.{name}"))
    }

    /// An entry that this resource's provider brings along.
    pub fn child(&self, kind: Kind, name: &Name) -> Self {
        Self::spelled(format!("{self}/{}.{name}", kind.plural()))
    }

    /// A Kubernetes object of these manifests, or of this resource's `prepare` step.
    pub fn object(&self, identity: &str) -> Self {
        Self::spelled(format!("{self}/{identity}"))
    }

    pub fn with_aspect(&self, aspect: Aspect) -> Self {
        Self::spelled(format!("{self}/{}", aspect.step()))
    }

    /// The same op in an entry of another name.
    pub fn moved(&self, from: &OpId, to: &OpId) -> Option<Self> {
        let rest = self.0.strip_prefix(from.as_str()).filter(|_| self.is_within(from.as_str()))?;
        Some(Self::spelled(format!("{to}{rest}")))
    }

    /// The entry of the same kind and package that has this name.
    pub fn sibling(&self, name: &str) -> Self {
        let (section, _) = self.entry().rsplit_once('.').unwrap_or((self.entry(), ""));
        Self::spelled(format!("{section}.{name}"))
    }

    /// The entry that this op belongs to, such as `resources.postgres`.
    pub fn entry(&self) -> &str {
        self.0.split('/').next().unwrap_or_default()
    }

    pub fn entry_id(&self) -> Self {
        if self.is_entry() { self.clone() } else { self.entry().into() }
    }

    /// The name of its entry, after the package's if it has one.
    pub fn entry_name(&self) -> &str {
        self.entry().split_once('.').map_or("", |(_, name)| name)
    }

    /// The name of its entry, without the package's.
    pub fn bare_name(&self) -> &str {
        self.entry().rsplit('.').next().unwrap_or_default()
    }

    /// The package that its entry belongs to. A service's ID does not tell.
    pub fn package(&self) -> Option<&str> {
        self.kind()?;
        self.entry_name().split_once('.').map(|(package, _)| package)
    }

    pub fn section(&self) -> Section {
        match self.entry().split('.').next().unwrap_or_default() {
            "images" => Section::Images,
            "builds" => Section::Builds,
            "network" => Section::Network,
            "namespaces" => Section::Namespaces,
            "outputs" => Section::Outputs,
            other => Kind::from_plural(other).map_or(Section::Other, Section::Entry),
        }
    }

    /// The kind of the declared entry that it belongs to.
    pub fn kind(&self) -> Option<Kind> {
        match self.section() {
            Section::Entry(kind) => Some(kind),
            _ => None,
        }
    }

    /// The kind of entry that this very op stands for: `Volumes` for `resources.postgres/volumes.data`.
    pub fn own_kind(&self) -> Option<Kind> {
        Kind::from_plural(self.last_step().split_once('.')?.0)
    }

    pub fn aspect(&self) -> Option<Aspect> {
        self.parent()?;
        Aspect::ALL.into_iter().find(|aspect| aspect.step() == self.last_step())
    }

    pub fn parent(&self) -> Option<Self> {
        self.0.rsplit_once('/').map(|(parent, _)| parent.into())
    }

    /// The op that this one is an aspect of, or else itself.
    pub fn without_aspect(&self) -> Self {
        self.aspect().and_then(|_| self.parent()).unwrap_or_else(|| self.clone())
    }

    fn last_step(&self) -> &str {
        self.0.rsplit('/').next().unwrap_or_default()
    }

    /// Whether it pulls or builds an image.
    pub fn is_of_an_image(&self) -> bool {
        matches!(self.section(), Section::Images | Section::Builds)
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
        if self.kind() == Some(Kind::Manifests) { &self.0 } else { self.entry() }
    }

    pub fn is_unit(&self) -> bool {
        self.unit() == self.as_str()
    }

    /// What to call its entry where no op describes that, such as `resource orders`.
    pub fn entry_title(&self) -> String {
        match self.entry().split_once('.') {
            Some((plural, name)) => format!("{} {name}", plural.strip_suffix('s').unwrap_or(plural)),
            None => self.entry().to_owned(),
        }
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// For an ID that was stored, or that the user has typed.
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

#[cfg(test)]
mod tests {
    use super::*;

    fn name(text: &str) -> Name {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_are_frozen() {
        let database = OpId::of_entry(Some(&name("base")), Kind::Resources, &name("db"));
        let config = database.child(Kind::Services, &name("server")).with_aspect(Aspect::Config);
        assert_eq!(config.as_str(), "resources.base.db/services.server/config");
        assert_eq!(OpId::of_entry(Some(&name("base")), Kind::Services, &name("web")).as_str(), "services.web");
        assert_eq!(OpId::of_image(&Digest::of("")).as_str(), "images.e3b0c44298fc");
    }

    #[test]
    fn each_step_is_read_for_what_it_is() {
        let volume = OpId::from("resources.base.db/volumes.data");
        assert_eq!(volume.kind(), Some(Kind::Resources));
        assert_eq!(volume.own_kind(), Some(Kind::Volumes));
        assert_eq!(volume.package(), Some("base"));
        assert_eq!(volume.bare_name(), "db");
        assert_eq!(volume.aspect(), None);
        assert_eq!(OpId::from("outputs.a.b").package(), None);
        assert_eq!(OpId::from("jobs.config/config").without_aspect().as_str(), "jobs.config");
    }

    #[test]
    fn a_move_takes_only_the_entry_and_its_children() {
        let moved = |id: &str| OpId::from(id).moved(&"volumes.a".into(), &"volumes.b".into());
        assert_eq!(moved("volumes.a/x"), Some("volumes.b/x".into()));
        assert_eq!(moved("volumes.ab"), None);
    }
}
