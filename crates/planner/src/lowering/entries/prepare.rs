//! Providers' `prepare` steps, whose results are part of the plan.

use std::collections::BTreeSet;

use serde_json::json;
use shipway_schema::spec::{BaseType, PrepareSpec, ProviderSpec, StepSpec, op_type};
use shipway_schema::{Aspect, Digest, Expr, Json, Op, Problem, Span, reveal};

use super::container;
use crate::lowering::base::inputs::PrepareResult;
use crate::lowering::base::lowered::Preparation;
use crate::lowering::base::op_set::OpSet;
use crate::lowering::base::problems::Checked;
use crate::lowering::base::scope::Owner;
use crate::lowering::base::value::Value;

/// The ops that run the step for `owner`. `images` are those that lowering the step added.
pub(super) fn preparation(owner: &Owner<'_>, step: StepSpec<Expr, Expr>, images: OpSet) -> Checked<Preparation> {
    let with = owner.with.value();
    let op = step_op(owner, &with, step);

    let mut secrets = BTreeSet::new();
    Expr::secrets(&op.spec, &mut secrets);
    let has_secret = with.is_secret || !secrets.is_empty();
    let needs_a_deploy = !with.needs().is_empty() || op.needs.iter().any(|need| !images.contains(&need.op));
    if has_secret || needs_a_deploy {
        let message =
            format!("the `prepare` step of {} is given a secret, or a value that only a deploy will tell", owner.op);
        let hint = "it runs before anything is deployed, and its result is shown in the plan; leave those to `ensure`";
        return Err(Problem::new(owner.span, message).hint(hint).into());
    }
    let images = images.into_vec().into_iter().map(|image| image.value);
    Ok(Preparation { ops: images.chain([op]).collect() })
}

fn step_op(owner: &Owner<'_>, with: &Value, step: StepSpec<Expr, Expr>) -> Op {
    let request = json!({
        "protocol": 1,
        "action": "prepare",
        "id": owner.id,
        "with": reveal(with.expr.as_json()).value,
        "inputs": {},
        "previous": null,
    });
    let files = container::copied_files([&step.container]);
    let spec = PrepareSpec { name: owner.name.clone(), request: request.to_string(), step };
    let description = format!("prepare {}", owner.name);
    Op { files, ..Op::new(owner.op.with_aspect(Aspect::Prepare), op_type::PREPARE_PROVIDER, description, spec) }
}

/// What a result is stored under. It changes with anything that the step can see.
pub(super) fn key(preparation: &Preparation) -> Digest {
    Digest::of(json!(preparation.ops).to_string())
}

/// The outputs in a result, if all fit the resource's class.
pub(super) fn outputs(
    result: &PrepareResult,
    spec: &ProviderSpec<Expr, Expr>,
    span: Span,
) -> Checked<Vec<(String, Value)>> {
    let mut outputs = Vec::new();
    for (name, json) in &result.outputs {
        if !spec.types.get(name).is_some_and(|output| fits(json, output.base)) {
            let message = format!(
                "the prepare step of resource {:?} gave an output {name:?} that does not fit the class {}",
                spec.name.as_str(),
                spec.class
            );
            let hint = "it must be declared there with that type, and cannot be a secret, since the plan shows it";
            return Err(Problem::new(span, message).hint(hint).into());
        }
        outputs.push((name.clone(), Value::new(Expr::literal(json.clone()), span)));
    }
    Ok(outputs)
}

fn fits(json: &Json, base: BaseType) -> bool {
    match base {
        BaseType::String => json.is_string(),
        BaseType::Integer => json.is_i64(),
        BaseType::Boolean => json.is_boolean(),
        BaseType::Secret => false,
    }
}
