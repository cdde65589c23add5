//! The objects that a `prepare` step gives for a resource.

use shipway_schema::manifest::{Layer, ManifestSource, Manifests, Object};
use shipway_schema::{Category, Located, Op, Tie};

use super::object_op::ObjectOp;
use super::order;
use crate::lowering::base::scope::Owner;
use crate::lowering::resolve::resolver::Resolver;

pub(crate) fn lower(resolver: &mut Resolver<'_, '_>, owner: &Owner<'_>, objects: &[Object]) -> Vec<Op> {
    // They are applied as those of an entry with default settings are.
    let entry = Manifests::new(ManifestSource::Path(Located::default()), owner.span);
    let mut lowered = Vec::new();
    for object in objects {
        lowered.push(ObjectOp::new(resolver, &owner.op, &entry, object, &owner.requires));
    }
    order::apply(&mut lowered);

    // The resource comes after them, and they have no place among the layers.
    let ordinary = Category::ordinary_in_layer(Layer::Runtime);
    let left_out = [owner.op.entry_id().into(), Category::layer(Layer::Runtime), ordinary.custom_peers(), ordinary];
    let mut ops = Vec::new();
    for ObjectOp { mut op, .. } in lowered {
        op.provides.retain(|category| !left_out.contains(category));
        op.after.retain(|after| after.tie == Tie::Need);
        ops.push(op);
    }
    ops
}
