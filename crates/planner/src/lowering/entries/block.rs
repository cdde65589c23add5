//! The blocks of a container or a volume that are named for targets.

use shipway_schema::stack::{Blocks, Data};
use shipway_schema::{Expr, Json, TargetProfile};

use crate::lowering::base::authors;
use crate::lowering::resolve::resolver::Resolver;
use crate::lowering::resolve::schemas::{Schema, Validators};

#[derive(Clone, Copy)]
pub(super) enum BlockOf {
    Container,
    Volume,
}

impl BlockOf {
    fn noun(self) -> &'static str {
        match self {
            Self::Container => "container",
            Self::Volume => "volume",
        }
    }

    fn schema(self, target: &TargetProfile) -> &Json {
        match self {
            Self::Container => &target.container_schema,
            Self::Volume => &target.volume_schema,
        }
    }
}

/// The block for the target of this run. The blocks for the other targets are checked too.
pub(super) fn lower(
    resolver: &mut Resolver<'_, '_>,
    validators: &mut Validators,
    blocks: &Blocks,
    block_of: BlockOf,
) -> Option<Expr> {
    // A block for another target must not add to this one's runtime config.
    let mut resolver = resolver.nested(resolver.scope);
    let mut chosen = None;
    for (name, data) in blocks {
        let Some(target) = TargetProfile::find(resolver.inputs.targets, name) else { continue };
        check_trust(&mut resolver, data, target);
        let subject = format!("the {}'s `{name}` block", block_of.noun());
        let value = validators.check(&mut resolver, data, Schema::of(&subject, block_of.schema(target))).value();
        resolver.forbid_secrets(&value, &format!("a `{name}` block"));
        if *name == resolver.inputs.stack.environment.target.value {
            chosen = Some(value.expr);
        }
    }
    chosen
}

/// A package that is not trusted may use only the keys that stay inside the container.
fn check_trust(resolver: &mut Resolver<'_, '_>, block: &Data, target: &TargetProfile) {
    let Data::Map(fields, _) = block else { return };
    for (key, value) in fields {
        if !target.capabilities.contained_keys.has(key) {
            let action = format!("reach this machine with `{}`", key.value);
            resolver.accept(authors::require_trust(resolver.inputs.packages, value.span(), &action));
        }
    }
}
