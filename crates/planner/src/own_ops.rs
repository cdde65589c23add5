//! The entries of `ops`, which go to whichever executor serves their type.

use serde_json::json;
use shipway_schema::stack::{Data, OwnOp};
use shipway_schema::{After, Expr, Kind, Name, OpId, OpType, Problem, Reference, Span, Stage, Tie};

use crate::lowering::Lowering;
use crate::scope::Scope;
use crate::value::Value;

impl Lowering<'_> {
    pub fn own_op(&mut self, scope: &Scope<'_>, name: &Name, own: &OwnOp) -> Option<()> {
        let (op_type, known) = (&own.op_type, self.inputs.op_types);
        let Some(OpType { schema, is_built_in, .. }) = known.get(&op_type.value) else {
            let problem = Problem::new(op_type.span, format!("no executor serves the op type {:?}", op_type.value))
                .suggest(op_type, known.keys());
            return self.report(
                problem.hint(format!(
                    "the registered types are: {}",
                    known.keys().cloned().collect::<Vec<_>>().join(", ")
                )),
            );
        };
        let empty = Data::Map(Vec::new(), own.span);
        let what = format!("the spec of op {:?} ({})", name.as_str(), op_type.value);
        let spec = self.checked_as(scope, own.spec.as_ref().unwrap_or(&empty), schema, op_type, &what).value().expr;
        let mut op = scope.op(Kind::Ops, name, op_type, json!(spec));
        op.after = self.requires(scope, &own.requires);
        if !is_built_in {
            // Its executor may work inside the deployment, also to delete: in the network, and through what it waits for.
            op.after.push(After::new(OpId::network(), Stage::Ready, Tie::Order));
            op.deletes_by_step = true;
        }
        (op.protect, op.timeout_ms) =
            (scope.protect || own.protect, own.timeout.map(|timeout| timeout.as_millis() as u64));
        self.add(op, scope.blame(own.span));
        Some(())
    }

    pub fn op_output(&mut self, scope: &Scope<'_>, name: &str, reference: &Reference, span: Span) -> Option<Value> {
        let name = self.find(scope, Kind::Ops, name, |message| reference.problem(span, 1, message))?;
        let (known, output) =
            (self.inputs.op_types.get(&scope.entries.ops[name].op_type.value)?, reference.path[2..].join("."));
        if !known.outputs.contains(&output.as_str()) {
            return self.report(
                reference
                    .problem(span, 2, format!("op {:?} has no output {output:?}", name.as_str()))
                    .hint("its type has none")
                    .suggest(&output, known.outputs),
            );
        }
        Some(Value::new(Expr::output(&scope.id(Kind::Ops, name), &output), span))
    }
}
