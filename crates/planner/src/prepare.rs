//! Providers' `prepare` steps, whose results are part of the plan.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::json;
use shipway_schema::manifest::Object;
use shipway_schema::spec::{BaseType, PrepareSpec, ProviderSpec, op_type};
use shipway_schema::stack::{Entries, Step};
use shipway_schema::{After, Aspect, Digest, Expr, Json, Kind, Op, Problem, Span, TreeFile, reveal};

use crate::lowering::Lowering;
use crate::scope::Scope;
use crate::value::Value;

/// A step that must run before the plan is whole.
#[derive(Debug, Clone)]
pub struct Preparation {
    /// Its image's op, then its own.
    pub ops: Vec<Op>,
}

/// What a `prepare` step wrote.
#[derive(Debug, Clone, Default)]
pub struct PrepareResult {
    pub text: String,
    pub outputs: BTreeMap<String, Json>,
    /// Its `resources` and `ops`.
    pub entries: Entries,
    pub objects: Vec<Object>,
}

impl Lowering<'_> {
    /// Adds what the step's result asks for, and gives its outputs. Gives `None` while that is not known.
    pub fn prepared(
        &mut self,
        scope: &Scope<'_>,
        step: &Step,
        files: &BTreeMap<String, TreeFile>,
        spec: &mut ProviderSpec<Expr, Expr>,
        after: &mut Vec<After>,
    ) -> Option<Vec<(String, Value)>> {
        let owner = scope.owner.as_ref()?;
        // Its image is of no use to the target.
        let planned = std::mem::take(&mut self.ops);
        let lowered = self.step(scope, step, files);
        let mut ops: Vec<_> = std::mem::replace(&mut self.ops, planned).into_values().map(|(op, _)| op).collect();

        let with = owner.with.value();
        let request = json!({ "protocol": 1, "action": "prepare", "id": spec.id, "with": reveal(with.expr.as_json()).value, "inputs": {}, "previous": null });
        let copied = crate::container::files([&lowered.container]);
        let own = PrepareSpec { name: spec.name.clone(), request: request.to_string(), step: lowered };
        let op = Op {
            files: copied,
            ..Op::new(
                owner.op.with_aspect(Aspect::Prepare),
                op_type::PREPARE_PROVIDER,
                format!("prepare {}", spec.name),
                own,
            )
        };
        let mut secrets = BTreeSet::new();
        Expr::secrets(&op.spec, &mut secrets);
        if with.secret
            || !with.needs().is_empty()
            || !secrets.is_empty()
            || op.needs.iter().any(|need| ops.iter().all(|image| image.id != need.op))
        {
            let message = format!(
                "the `prepare` step of {} is given a secret, or a value that only a deploy will tell",
                owner.op
            );
            return self.report(Problem::new(owner.span, message).hint(
                "it runs before anything is deployed, and its result is shown in the plan; leave those to `ensure`",
            ));
        }
        ops.push(op);
        let key = Digest::of(json!(ops).to_string());
        let Some(result) = self.inputs.prepared.get(&key) else {
            self.out.unprepared.insert(key, Preparation { ops });
            return None;
        };
        if !result.entries.ops.is_empty() {
            self.forbid_untrusted(step.span, "add `ops` from a `prepare` step")?;
        }
        spec.prepared.insert(key, result.text.clone());

        let inner = Scope {
            entries: &result.entries,
            root: scope.root,
            package: scope.package,
            owner: Some(owner.clone()),
            protect: scope.protect,
            mentions: Default::default(),
        };
        self.entries(&inner);
        spec.brings_data |= !result.entries.resources.is_empty();
        after.extend([Kind::Resources, Kind::Ops].into_iter().flat_map(|kind| {
            result.entries.names(kind).into_iter().map(move |name| After::ready(scope.id(kind, name)))
        }));
        if self.inputs.applies_objects() {
            after.extend(self.prepared_objects(scope, owner, &result.objects).into_iter().map(After::ready));
        } else if !result.objects.is_empty() {
            spec.notes.push("the Kubernetes objects from its `prepare` step apply to clusters".into());
        }
        self.prepared_outputs(result, spec, owner.span)
    }

    fn prepared_outputs(
        &mut self,
        result: &PrepareResult,
        spec: &ProviderSpec<Expr, Expr>,
        span: Span,
    ) -> Option<Vec<(String, Value)>> {
        let is_wrong = |(name, value): &(&String, &Json)| match spec.types.get(*name).map(|of| of.base) {
            Some(BaseType::String) => !value.is_string(),
            Some(BaseType::Integer) => !value.is_i64(),
            Some(BaseType::Boolean) => !value.is_boolean(),
            Some(BaseType::Secret) | None => true,
        };
        if let Some((name, _)) = result.outputs.iter().find(is_wrong) {
            let message = format!(
                "the prepare step of resource {:?} gave an output {name:?} that does not fit the class {}",
                spec.name.as_str(),
                spec.class
            );
            return self
                .report(Problem::new(span, message).hint(
                    "it must be declared there with that type, and cannot be a secret, since the plan shows it",
                ));
        }
        Some(
            result
                .outputs
                .iter()
                .map(|(name, value)| (name.clone(), Value::new(Expr::literal(value.clone()), span)))
                .collect(),
        )
    }
}
