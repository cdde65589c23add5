//! What an operator's object needs while it is kept: its definition, and the operator that looks after its data.

use std::collections::{HashMap, HashSet};

use shipway_schema::manifest::{group_and_kind, is_custom};
use shipway_schema::view::ObjectView;
use shipway_schema::{Json, Op, OpId, OpOrder};
use shipway_state::Record;

/// For each op that is no longer declared and must stay, one of the `kept` that needs it.
pub(crate) fn needed_by<'a>(
    kept: &[&'a Op],
    records: &[&'a Record],
    wanted: &HashSet<OpId>,
) -> HashMap<&'a OpId, &'a Op> {
    // Objects of one kind in one entry nearly always need the same, and there may be thousands.
    let mut groups: Vec<(_, Vec<&Op>)> = Vec::new();
    for (op, object) in
        kept.iter().filter_map(|op| Some((*op, op.object().map(ObjectView::body).filter(|object| is_custom(object))?)))
    {
        let key = (op.id.entry(), group_and_kind(object));
        match groups.iter_mut().find(|(known, _)| *known == key) {
            Some((_, group)) => group.push(op),
            None => groups.push((key, vec![op])),
        }
    }
    let mut needed = HashMap::new();
    if groups.is_empty() {
        return needed;
    }

    let ops: Vec<_> = records.iter().map(|record| &record.op).collect();
    let order = OpOrder::of_needs(&ops);
    let is_undeclared = |op: &Op| !wanted.contains(&op.id);
    for ((_, (group, kind)), users) in groups {
        let tells_the_operator = |object: &Json| defines(object, group, kind) || grants_rights_in(object, group);
        let signs = ops
            .iter()
            .filter(|op| is_undeclared(op) && op.object().map(ObjectView::body).is_some_and(tells_the_operator));
        let operators: HashSet<_> = signs.map(|op| op.id.entry()).collect();
        let user_ids: HashSet<_> = users.iter().map(|user| &user.id).collect();
        let roots =
            (0..ops.len()).filter(|&at| operators.contains(ops[at].id.entry()) || user_ids.contains(&ops[at].id));
        for (op, is_needed) in ops.iter().zip(order.with_ancestors(roots)) {
            if is_needed && is_undeclared(op) && !user_ids.contains(&op.id) {
                needed.entry(&op.id).or_insert(users[0]);
            }
        }
    }
    needed
}

fn defines(object: &Json, group: &str, kind: &str) -> bool {
    object["kind"] == "CustomResourceDefinition"
        && object["spec"]["group"] == group
        && object["spec"]["names"]["kind"] == kind
}

/// An operator that is deployed apart from its definitions is known by its role.
fn grants_rights_in(object: &Json, group: &str) -> bool {
    let rules = object["rules"].as_array().into_iter().flatten();
    group_and_kind(object).0 == "rbac.authorization.k8s.io"
        && rules.filter_map(|rule| rule["apiGroups"].as_array()).flatten().any(|granted| granted == group)
}
