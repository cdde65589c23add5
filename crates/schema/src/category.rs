//! The names by which ops wait for each other. They are stored with each op, so their spelling never changes.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::manifest::{HookPhase, Layer};
use crate::{Kind, Name, OpId, Site};

/// A set of ops. An op that comes after it waits for all that provide it. Only this file writes or reads its spelling.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Category(Arc<str>);

const PART: &str = "layer/";

fn layer_word(layer: Layer) -> &'static str {
    match layer {
        Layer::Runtime => "Runtime",
        Layer::Infra => "Infra",
    }
}

fn phase_word((stage, weight): HookPhase) -> String {
    format!("({stage}, {weight})")
}

impl Category {
    fn spelled(text: String) -> Self {
        Self(text.into())
    }

    /// All entries of a kind.
    pub fn kind(kind: Kind) -> Self {
        Self(kind.plural().into())
    }

    /// All pulls and builds.
    pub fn images() -> Self {
        Self("images".into())
    }

    /// All that a package deploys.
    pub fn package(name: &Name) -> Self {
        Self::spelled(format!("packages.{name}"))
    }

    /// The objects of the optional part that `--layers` knows by this key.
    pub fn part(key: &Name) -> Self {
        Self::spelled(format!("{PART}{key}"))
    }

    /// The objects of a layer that wait for nothing of their own.
    pub fn layer(layer: Layer) -> Self {
        Self(layer_word(layer).into())
    }

    /// Those of [`Self::layer`] that are neither webhooks nor of a kind that the stack defines.
    pub fn ordinary_in_layer(layer: Layer) -> Self {
        Self::spelled(format!("{}/ordinary", layer_word(layer)))
    }

    /// The objects of one phase of a chart.
    pub fn phase(entry: &OpId, phase: HookPhase) -> Self {
        Self::spelled(format!("{entry}/phase/{}", phase_word(phase)))
    }

    /// Like [`Self::ordinary_in_layer`], among the objects of one phase of one entry.
    pub fn ordinary_in_phase(entry: &OpId, phase: HookPhase) -> Self {
        Self::spelled(format!("{entry}/ordinary/{}", phase_word(phase)))
    }

    /// Beside these ordinary objects, those of a kind that the stack defines.
    pub fn custom_peers(&self) -> Self {
        Self::spelled(format!("{self}/custom"))
    }

    /// The op that makes a namespace.
    pub fn namespace(site: Site, name: &str) -> Self {
        Self::spelled(format!("{}/namespace/{name}", site.word()))
    }

    /// The op that defines a kind of object.
    pub fn definition(site: Site, group: &str, kind: &str) -> Self {
        Self::spelled(format!("{}/kind/{kind}.{group}", site.word()))
    }

    /// The key, if this is a [`Self::part`].
    pub fn part_key(&self) -> Option<&str> {
        self.0.strip_prefix(PART)
    }

    /// Whether it is this op alone, or for manifests, all objects of this entry.
    pub fn is_op(&self, op: &OpId) -> bool {
        *self.0 == *op.as_str()
    }

    /// The ID that an op would have if this were that op alone.
    pub fn as_op(&self) -> OpId {
        self.as_str().into()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// Each op provides the category of its own ID.
impl From<&OpId> for Category {
    fn from(op: &OpId) -> Self {
        Self(op.as_str().into())
    }
}

impl From<OpId> for Category {
    fn from(op: OpId) -> Self {
        Self::from(&op)
    }
}

impl fmt::Display for Category {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_are_frozen() {
        let entry = OpId::from("manifests.app");
        let spelled = [
            (Category::namespace(Site::Infra, "edge"), "Infra/namespace/edge"),
            (Category::definition(Site::Main, "example.com", "Queue"), "Main/kind/Queue.example.com"),
            (Category::phase(&entry, (-1, 5)), "manifests.app/phase/(-1, 5)"),
            (Category::ordinary_in_phase(&entry, (0, 0)).custom_peers(), "manifests.app/ordinary/(0, 0)/custom"),
            (Category::ordinary_in_layer(Layer::Runtime), "Runtime/ordinary"),
            (Category::layer(Layer::Infra), "Infra"),
        ];
        for (category, spelling) in spelled {
            assert_eq!(category.as_str(), spelling);
        }
    }
}
