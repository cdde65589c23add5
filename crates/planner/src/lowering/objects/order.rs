//! Orders objects among each other.
//!
//! Namespaces and definitions come before what is in them, a chart's hooks around the rest, and webhooks last. Runtime
//! objects are applied before infra ones, and awaited after them.

use std::collections::{BTreeSet, HashMap};

use shipway_schema::manifest::{HookPhase, Layer};
use shipway_schema::{After, Category, OpId, Stage, Tie};

use super::object_op::ObjectOp;

/// Adds to each op what it comes after, and the categories by which others come after it.
pub(crate) fn apply(objects: &mut [ObjectOp<'_>]) {
    let overview = Overview::of(objects);
    for object in objects {
        if object.foundation.is_none() {
            overview.place(object);
        }
    }
}

/// The objects among which one has its place.
#[derive(Clone, Copy, PartialEq)]
enum Peers {
    /// The ordinary objects of its layer.
    Layer,
    /// Those of its own entry and hook phase.
    Phase,
}

/// What an object's place depends on among the others.
struct Overview {
    /// The namespaces and definitions, each with whether it has dependencies of its own.
    foundations: HashMap<Category, bool>,
    /// The hook phases that each entry has objects in.
    phases: HashMap<OpId, BTreeSet<HookPhase>>,
}

impl Overview {
    fn of(objects: &[ObjectOp<'_>]) -> Self {
        let mut foundations = HashMap::new();
        let mut phases: HashMap<_, BTreeSet<_>> = HashMap::new();
        for object in objects {
            if let Some(category) = &object.foundation {
                foundations.insert(category.clone(), object.has_dependencies());
            } else {
                phases.entry(object.op.id.entry_id()).or_default().insert(object.object.phase);
            }
        }
        Self { foundations, phases }
    }

    /// An object that waits for something to be ready stays out of its layer's order, where it could wait for itself.
    fn peers_of(&self, object: &ObjectOp<'_>, entry: &OpId) -> Peers {
        let foundation_waits = |category| self.foundations.get(category) == Some(&true);
        let has_hooks = self.phases[entry].len() > 1;
        let deletes_itself = !object.object.body["spec"]["ttlSecondsAfterFinished"].is_null();
        let has_its_own_place = object.has_dependencies()
            || has_hooks
            || deletes_itself
            || foundation_waits(&object.namespace)
            || foundation_waits(&object.definition);
        if has_its_own_place { Peers::Phase } else { Peers::Layer }
    }

    fn place(&self, object: &mut ObjectOp<'_>) {
        let entry = object.op.id.entry_id();
        let phase = object.object.phase;
        let layer = object.entry.layer;
        let phases = &self.phases[&entry];
        let earlier_phase = phases.range(..phase).next_back();
        let peers = self.peers_of(object, &entry);
        let is_defined_here = self.foundations.contains_key(&object.definition);
        let intercepts_requests = object.intercepts_requests();
        let op = &mut object.op;

        // What comes before it may install or change the definition of its kind.
        if !op.after.is_empty() || earlier_phase.is_some() || is_defined_here {
            op.expect_kind_to_change();
        }
        op.after.push(After::ready(object.namespace.clone()));
        op.after.push(After::ready(object.definition.clone()));
        if let Some(earlier) = earlier_phase {
            op.after.push(After::ready(Category::phase(&entry, *earlier)));
        }
        if phases.len() > 1 {
            op.provides.push(Category::phase(&entry, phase));
        }

        let ordinary = match peers {
            Peers::Layer => Category::ordinary_in_layer(layer),
            Peers::Phase => Category::ordinary_in_phase(&entry, phase),
        };
        let custom = ordinary.custom_peers();
        if intercepts_requests {
            op.after.push(after_applied(ordinary));
            op.after.push(after_applied(custom));
        } else if is_defined_here {
            // So it is deleted first, while the operator that must clear its finalizers still runs.
            op.after.push(after_applied(ordinary));
            op.provides.push(custom);
        } else {
            op.provides.push(ordinary);
        }

        if peers == Peers::Layer {
            op.provides.push(Category::layer(layer));
            op.after.push(match layer {
                Layer::Runtime => After::new(Category::layer(Layer::Infra), Stage::Ready, Tie::Wait),
                Layer::Infra => after_applied(Category::layer(Layer::Runtime)),
            });
        }
    }
}

fn after_applied(category: Category) -> After {
    After::new(category, Stage::Applied, Tie::Order)
}
