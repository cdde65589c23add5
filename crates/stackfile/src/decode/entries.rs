//! The sections of entries, and the kinds that have only a few keys: volumes, resources and ops.

use std::collections::BTreeMap;

use shipway_schema::stack::{Entries, Omission, OwnOp, Resource, Volume};
use shipway_schema::{Kind, Name};
use shipway_yaml::Node;

use super::job::job;
use super::manifests::manifests;
use super::reader::Reader;
use super::secret::secret;
use super::service::service;
use super::targets::Targets;

/// The entries of a stack, or those that a provider brings along.
pub(crate) fn entries(reader: &mut Reader<'_>, targets: Targets<'_>, parent: &Node) -> Entries {
    let mut sections = Sections { reader, targets, parent, omitted: BTreeMap::new() };
    Entries {
        secrets: sections.read(Kind::Secrets, secret),
        volumes: sections.read(Kind::Volumes, |reader, node| Some(volume(reader, targets, node))),
        resources: sections.read(Kind::Resources, resource),
        jobs: sections.read(Kind::Jobs, |reader, node| Some(job(reader, targets, node))),
        services: sections.read(Kind::Services, |reader, node| Some(service(reader, targets, node))),
        manifests: sections.read(Kind::Manifests, manifests),
        ops: sections.read(Kind::Ops, op),
        omitted: sections.omitted,
    }
}

/// Reads sections one by one, and notes the entries that it leaves out.
struct Sections<'s, 'r> {
    reader: &'s mut Reader<'r>,
    targets: Targets<'s>,
    parent: &'s Node,
    omitted: BTreeMap<(Kind, String), Omission>,
}

impl<'r> Sections<'_, 'r> {
    fn read<T>(&mut self, kind: Kind, decode: impl Fn(&mut Reader<'r>, &Node) -> Option<T>) -> BTreeMap<Name, T> {
        let mut entries = BTreeMap::new();
        for (key, node) in self.reader.section(self.parent, kind.plural()) {
            let name = self.reader.name(key, key.span);
            // A problem with the entry as a whole points at its name.
            let at_its_name = Node { span: key.span, ..node.clone() };
            // An entry for another target is read too, so that its mistakes show.
            let entry = self.reader.map(node).and_then(|_| decode(self.reader, &at_its_name));
            if !self.targets.include(self.reader, node) {
                self.omitted.insert((kind, key.to_string()), Omission::OtherTarget);
            } else if let (Some(name), Some(entry)) = (name, entry) {
                entries.insert(name, entry);
            } else {
                self.omitted.insert((kind, key.to_string()), Omission::Invalid);
            }
        }
        entries
    }
}

fn volume(reader: &mut Reader<'_>, targets: Targets<'_>, node: &Node) -> Volume {
    Volume {
        was: reader.parsed_at(node, "was", "a name", str::parse),
        size: reader.template_at(node, "size"),
        protect: reader.flag(node, "protect"),
        blocks: targets.blocks(reader, node),
        span: node.span,
    }
}

fn resource(reader: &mut Reader<'_>, node: &Node) -> Option<Resource> {
    let class = reader.required_text(node, "class", "a resource", "postgres.database");
    let provider = reader.optional(node, "provider", Reader::text);
    let with = reader.optional(node, "with", Reader::data_map);
    let inputs = reader.named(node, "inputs", Reader::text);
    let was = reader.parsed_at(node, "was", "a name", str::parse);
    let requires = reader.entry_ids(node, "requires");
    let protect = reader.flag(node, "protect");
    Some(Resource {
        was,
        class: class?,
        provider: provider.ok()?,
        with: with.ok()?,
        inputs,
        requires,
        protect,
        span: node.span,
    })
}

fn op(reader: &mut Reader<'_>, node: &Node) -> Option<OwnOp> {
    let op_type = reader.required_text(node, "type", "an op", "http-check");
    let spec = reader.optional(node, "spec", Reader::data);
    let requires = reader.entry_ids(node, "requires");
    let protect = reader.flag(node, "protect");
    let timeout = reader.duration(node, "timeout");
    Some(OwnOp { op_type: op_type?, spec: spec.ok()?, requires, protect, timeout, span: node.span })
}
