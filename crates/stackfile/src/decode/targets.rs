//! The keys that depend on which targets there are: `only`, and the blocks that are named for targets.

use shipway_schema::stack::Blocks;
use shipway_schema::{Located, Problem, TargetProfile};
use shipway_yaml::Node;

use super::reader::Reader;

#[derive(Clone, Copy)]
pub(crate) struct Targets<'a> {
    registered: &'a [TargetProfile],
    /// The name of the one that the stack is read for.
    chosen: Option<&'a str>,
}

impl<'a> Targets<'a> {
    pub fn new(registered: &'a [TargetProfile], chosen: &'a str) -> Self {
        Self { registered, chosen: Some(chosen) }
    }

    pub fn none_chosen(registered: &'a [TargetProfile]) -> Self {
        Self { registered, chosen: None }
    }

    /// Text that must be the name of a target.
    pub fn name(self, reader: &mut Reader<'_>, node: &Node) -> Option<Located<String>> {
        let name = reader.text(node)?;
        if TargetProfile::find(self.registered, &name).is_some() {
            return Some(name);
        }
        let problem = Problem::new(node.span, format!("there is no target {:?}", name.value));
        reader.fail(problem.suggest(&name, self.registered.iter().map(|target| target.name)))
    }

    /// Whether the entry exists on the chosen target, by its `only`.
    pub fn include(self, reader: &mut Reader<'_>, entry: &Node) -> bool {
        if entry.get("only").is_none() {
            return true;
        }
        let only = reader.list_at(entry, "only", |reader, item| self.name(reader, item));
        only.iter().any(|name| Some(name.as_str()) == self.chosen)
    }

    /// The blocks of all targets, also of those that are not chosen.
    pub fn blocks(self, reader: &mut Reader<'_>, parent: &Node) -> Blocks {
        let mut blocks = Blocks::new();
        for target in self.registered {
            if let Some(node) = parent.get(target.name)
                && let Some(block) = reader.data_map(node)
            {
                blocks.insert(target.name.to_owned(), block);
            }
        }
        blocks
    }
}
