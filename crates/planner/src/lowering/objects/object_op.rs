//! The op that applies one object.

use shipway_schema::manifest::{Layer, ManifestSource, Manifests, Object, ObjectSpec, group_and_kind};
use shipway_schema::spec::op_type;
use shipway_schema::{After, Category, Name, Op, OpId, Site};

use super::holes;
use crate::lowering::resolve::resolver::Resolver;

/// An object's op, with what its place in the order depends on.
pub(crate) struct ObjectOp<'o> {
    pub op: Op,
    pub package: Option<&'o Name>,
    pub entry: &'o Manifests,
    pub object: &'o Object,
    /// The category of the namespace that it is in.
    pub namespace: Category,
    /// The category of its kind's definition.
    pub definition: Category,
    /// If it is a namespace or a definition, which others stand on, its category as that.
    pub foundation: Option<Category>,
}

impl<'o> ObjectOp<'o> {
    /// `parent` is the ID of the entry, or of the resource whose `prepare` step gave the object.
    pub fn new<'a: 'o>(
        resolver: &mut Resolver<'a, '_>,
        parent: &OpId,
        entry: &'o Manifests,
        object: &'o Object,
        requires: &[After],
    ) -> Self {
        let (group, kind) = group_and_kind(&object.body);
        let metadata = &object.body["metadata"];
        let name = metadata["name"].as_str().unwrap_or_default();
        let written_namespace = metadata["namespace"].as_str().filter(|namespace| !namespace.is_empty());
        let namespace = match written_namespace.or(release_namespace(entry)) {
            Some(namespace) => namespace.to_owned(),
            None => resolver.inputs.stack.namespace(entry.layer),
        };
        let site = match entry.layer {
            Layer::Infra => Site::Infra,
            Layer::Runtime => Site::Main,
        };
        let foundation = foundation_category(object, site, name);
        // Namespaces and definitions are in no namespace.
        let within = if foundation.is_some() { "" } else { namespace.as_str() };
        let identity = format!("{kind}.{group}:{within}:{name}");
        let namespace_category = Category::namespace(site, within);

        let id = match entry.layer {
            Layer::Infra => parent.object(&format!("infra:{identity}")),
            Layer::Runtime => parent.object(&identity),
        };
        let description = match written_namespace {
            Some(namespace) => format!("{kind} {namespace}/{name}"),
            None => format!("{kind} {name}"),
        };
        let spec = ObjectSpec {
            object: holes::fill(resolver, object),
            origin: object.origin.clone(),
            namespace,
            never_replaced: !entry.force,
            once: object.once,
            kind_may_change: false,
        };
        let mut op = Op::new(id, op_type::APPLY_OBJECT, description, spec);
        op.site = site;
        op.after = requires.to_vec();
        op.identity = Some(format!("{} {identity}", site.word()));
        op.never_pruned = !entry.prune || metadata["annotations"]["helm.sh/resource-policy"] == "keep";
        op.protect = resolver.scope.protect || entry.protect;
        op.holds_data = entry.protect;
        op.timeout_ms = entry.timeout.map(|timeout| timeout.as_millis() as u64);
        op.provides.push(op.id.entry_id().into());
        op.provides.extend(foundation.clone());
        Self {
            op,
            package: resolver.scope.package,
            entry,
            object,
            namespace: namespace_category,
            definition: Category::definition(site, group, kind),
            foundation,
        }
    }

    /// Whether it comes after anything, or reads an output.
    pub fn has_dependencies(&self) -> bool {
        !self.op.after.is_empty() || !self.op.needs.is_empty()
    }

    /// Webhooks and API services put themselves in the way of other requests, before the pods behind them can answer.
    pub fn intercepts_requests(&self) -> bool {
        let (group, kind) = group_and_kind(&self.object.body);
        group == "admissionregistration.k8s.io" || kind == "APIService"
    }
}

fn release_namespace(entry: &Manifests) -> Option<&str> {
    match &entry.source {
        ManifestSource::Helm(chart) => chart.namespace.as_deref(),
        _ => None,
    }
}

fn foundation_category(object: &Object, site: Site, name: &str) -> Option<Category> {
    let is_foundation = matches!(
        group_and_kind(&object.body),
        ("", "Namespace") | ("apiextensions.k8s.io", "CustomResourceDefinition")
    );
    if !is_foundation {
        return None;
    }
    let spec = &object.body["spec"];
    Some(match (spec["group"].as_str(), spec["names"]["kind"].as_str()) {
        (Some(group), Some(kind)) => Category::definition(site, group, kind),
        _ => Category::namespace(site, name),
    })
}
