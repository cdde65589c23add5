//! The op of a volume.

use shipway_schema::spec::{VolumeSpec, op_type};
use shipway_schema::stack::Volume;
use shipway_schema::{Kind, Name, Op, units};

use super::block::{self, BlockOf};
use crate::lowering::resolve::resolver::Resolver;
use crate::lowering::resolve::schemas::Validators;

pub(super) fn lower(
    resolver: &mut Resolver<'_, '_>,
    validators: &mut Validators,
    name: &Name,
    name_in_target: Name,
    volume: &Volume,
) -> Op {
    let spec = VolumeSpec {
        name: name_in_target,
        size: resolver.amount(volume.size.as_ref(), "a size", units::bytes),
        options: block::lower(resolver, validators, &volume.blocks, BlockOf::Volume),
    };
    let mut op = resolver.scope.op(Kind::Volumes, name, op_type::ENSURE_VOLUME, spec);
    op.protect = resolver.scope.protect || volume.protect;
    op
}
