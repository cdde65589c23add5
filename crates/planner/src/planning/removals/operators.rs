//! Decides what an operator's object needs while it is kept: its definition, and the operator itself.

use std::collections::{HashMap, HashSet};

use shipway_schema::manifest::{group_and_kind, is_custom};
use shipway_schema::view::ObjectView;
use shipway_schema::{Json, Op, OpId, OpOrder};

use super::departure::{DataDeletions, Departure};

/// For each op that is no longer declared and must stay, one of the kept objects that needs it.
pub(super) type OperatorNeeds<'a> = HashMap<&'a OpId, &'a Op>;

pub(super) fn needs_of_kept_objects<'a>(departure: &Departure<'a>, deletions: &DataDeletions<'_>) -> OperatorNeeds<'a> {
    let kept = departure.with_data().filter(|op| departure.is_undeclared(&op.id) && !deletions.ops.contains(&op.id));
    let batches = batches_of(kept);
    let mut needs = OperatorNeeds::new();
    if batches.is_empty() {
        return needs;
    }

    let ops: Vec<_> = departure.records().map(|record| &record.op).collect();
    let order = OpOrder::of_needs(&ops);
    for batch in batches {
        let operator_entries: HashSet<_> =
            departure.undeclared().filter(|op| batch.is_served_by(op)).map(|op| op.id.entry()).collect();
        let members: HashSet<_> = batch.ops.iter().map(|op| &op.id).collect();
        let is_root = |op: &Op| operator_entries.contains(op.id.entry()) || members.contains(&op.id);
        let roots = (0..ops.len()).filter(|&position| is_root(ops[position]));
        for (op, is_needed) in ops.iter().zip(order.with_ancestors(roots)) {
            if is_needed && departure.is_undeclared(&op.id) && !members.contains(&op.id) {
                needs.entry(&op.id).or_insert(batch.ops[0]);
            }
        }
    }
    needs
}

/// The custom objects of one kind in one entry. They nearly always need the same, and there may be thousands.
struct Batch<'a> {
    entry: &'a str,
    group: &'a str,
    kind: &'a str,
    /// Never empty.
    ops: Vec<&'a Op>,
}

impl Batch<'_> {
    /// Whether the entry of `op` is taken to hold the operator of these objects.
    fn is_served_by(&self, op: &Op) -> bool {
        body(op).is_some_and(|object| defines(object, self.group, self.kind) || grants_rights_in(object, self.group))
    }
}

fn batches_of<'a>(ops: impl Iterator<Item = &'a Op>) -> Vec<Batch<'a>> {
    let mut batches: Vec<Batch<'a>> = Vec::new();
    for op in ops {
        let Some(object) = body(op).filter(|object| is_custom(object)) else { continue };
        let entry = op.id.entry();
        let (group, kind) = group_and_kind(object);
        match batches.iter_mut().find(|batch| batch.entry == entry && batch.group == group && batch.kind == kind) {
            Some(batch) => batch.ops.push(op),
            None => batches.push(Batch { entry, group, kind, ops: vec![op] }),
        }
    }
    batches
}

fn body(op: &Op) -> Option<&Json> {
    op.object().map(ObjectView::body)
}

fn defines(object: &Json, group: &str, kind: &str) -> bool {
    object["kind"] == "CustomResourceDefinition"
        && object["spec"]["group"] == group
        && object["spec"]["names"]["kind"] == kind
}

/// An operator that is deployed apart from its definitions is known by its role.
fn grants_rights_in(object: &Json, group: &str) -> bool {
    let (own_group, _) = group_and_kind(object);
    let rules = object["rules"].as_array().into_iter().flatten();
    let mut granted_groups = rules.filter_map(|rule| rule["apiGroups"].as_array()).flatten();
    own_group == "rbac.authorization.k8s.io" && granted_groups.any(|granted| granted == group)
}
