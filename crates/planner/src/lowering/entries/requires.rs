//! What an entry waits for.

use shipway_schema::spec::{NetworkSpec, op_type};
use shipway_schema::stack::SecretSource;
use shipway_schema::{After, EntryId, Kind, Located, Op, OpId, Problem};

use crate::lowering::base::problems::Checked;
use crate::lowering::base::scope::Scope;
use crate::lowering::resolve::resolver::Resolver;

/// What an entry waits for by its own `requires`, and by that of the resource that brought it along.
pub(crate) fn requires(resolver: &mut Resolver<'_, '_>, required: &[Located<EntryId>]) -> Vec<After> {
    let scope = resolver.scope;
    let mut after = scope.owner.map(|owner| owner.requires.clone()).unwrap_or_default();
    for entry in required {
        if let Some(op) = resolver.accept(awaited_op(&scope, entry)).flatten() {
            after.push(After::ready(op));
        }
    }
    after
}

/// The op to wait for. A secret that is read from outside has none.
pub(super) fn awaited_op(scope: &Scope<'_>, entry: &Located<EntryId>) -> Checked<Option<OpId>> {
    let name = scope.find(entry.kind, entry.name.as_str(), |message| Problem::new(entry.span, message))?;
    let entries = scope.entries;
    match entry.kind {
        Kind::Jobs if entries.jobs[name].manual || entries.jobs[name].schedule.is_some() => {
            let message = format!("a deploy does not run {}, so nothing can wait for it", entry.value);
            Err(Problem::new(entry.span, message).hint("remove its `manual` or `schedule`, or this `requires`").into())
        }
        Kind::Secrets if !matches!(entries.secrets[name].source, SecretSource::Generate { .. }) => Ok(None),
        kind => Ok(Some(scope.id(kind, name))),
    }
}

/// The op that every container waits for before it starts.
pub(super) fn network_op() -> Op {
    Op::new(OpId::network(), op_type::ENSURE_NETWORK, "network".into(), NetworkSpec {})
}
