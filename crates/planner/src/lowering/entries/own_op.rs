//! The entries of `ops`, which go to whichever executor serves their type.

use shipway_schema::stack::{Data, OwnOp};
use shipway_schema::{After, Kind, Name, Op, OpId, Problem, Stage, Tie};

use super::requires::requires;
use crate::lowering::resolve::resolver::Resolver;
use crate::lowering::resolve::schemas::{Schema, Validators};

pub(super) fn lower(
    resolver: &mut Resolver<'_, '_>,
    validators: &mut Validators,
    name: &Name,
    entry: &OwnOp,
) -> Option<Op> {
    let type_name = &entry.op_type;
    let Some(op_type) = resolver.inputs.op_types.get(&type_name.value) else {
        let known: Vec<_> = resolver.inputs.op_types.keys().map(String::as_str).collect();
        let problem = Problem::new(type_name.span, format!("no executor serves the op type {:?}", type_name.value));
        let hint = format!("the registered types are: {}", known.join(", "));
        return resolver.fail(problem.suggest(type_name, known).hint(hint));
    };
    let subject = format!("the spec of op {:?} ({})", name.as_str(), type_name.value);
    let schema = Schema { json: &op_type.schema, key: type_name, subject: &subject };
    let empty = Data::Map(Vec::new(), entry.span);
    let spec = validators.check(resolver, entry.spec.as_ref().unwrap_or(&empty), schema).value().expr;

    let mut op = resolver.scope.op(Kind::Ops, name, type_name, spec);
    op.after = requires(resolver, &entry.requires);
    if !op_type.is_built_in {
        // Its executor may work inside the deployment, also when it deletes. It then needs the network, and all that
        // the op waits for.
        op.after.push(After::new(OpId::network(), Stage::Ready, Tie::Order));
        op.deletes_by_step = true;
    }
    op.protect = resolver.scope.protect || entry.protect;
    op.timeout_ms = entry.timeout.map(|timeout| timeout.as_millis() as u64);
    Some(op)
}
