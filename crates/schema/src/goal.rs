//! What a run is asked to do. A saved plan stores it.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{Category, DeleteData, Op, OpId, Section, Site};

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Goal {
    /// Resources to make anew, as `resources.NAME`, if they cannot change as the stack asks.
    pub replace: Vec<String>,
    /// Declared ops that are neither carried out nor removed.
    pub held: BTreeSet<OpId>,
    /// Remove what runs, and deploy nothing.
    pub down: bool,
    /// Deploy only these entries, as `NAME` or `KIND.NAME`, and what they need.
    pub names: Vec<String>,
    /// Deploy and prune only these layers, by their type or their key. None means all.
    pub layers: Vec<String>,
    /// Remove nothing.
    pub keeps_all: bool,
    pub delete_data: DeleteData,
    /// The environment has `protect: true`.
    pub protect: bool,
}

impl Goal {
    /// Whether `op` stands for an entry that was named.
    pub fn names(&self, op: &OpId) -> bool {
        self.names.iter().any(|name| Self::is_named(op, name))
    }

    /// Whether `op` stands for the entry that `NAME` or `KIND.NAME` means.
    pub fn is_named(op: &OpId, name: &str) -> bool {
        let has_bare_name = op.entry_name() == name && op.section() != Section::Outputs;
        op.is_unit() && !name.is_empty() && (op.entry() == name || has_bare_name)
    }

    pub fn has_layer_of(&self, op: &Op) -> bool {
        let own = if op.site == Site::Infra { "infra" } else { "runtime" };
        let key = op.provides.iter().find_map(Category::part_key);
        self.layers.is_empty() || self.layers.iter().any(|layer| layer == own || Some(layer.as_str()) == key)
    }

    /// Whether it carries out every declared op.
    pub fn is_whole(&self) -> bool {
        self.names.is_empty() && self.layers.is_empty() && self.held.is_empty()
    }
}
