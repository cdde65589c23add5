//! Where an entry's Kubernetes objects come from, and how they are applied.

use shipway_schema::manifest::{Chart, ManifestSource, Manifests};
use shipway_yaml::Node;

use super::reader::Reader;

pub(super) fn manifests(reader: &mut Reader<'_>, node: &Node) -> Option<Manifests> {
    let layer = reader.parsed_at(node, "layer", "a layer", str::parse).unwrap_or_default().value;
    let force = true_by_default(reader, node, "force");
    let prune = true_by_default(reader, node, "prune");
    let substitute = reader.flag(node, "substitute");
    let protect = reader.flag(node, "protect");
    let requires = reader.entry_ids(node, "requires");
    let timeout = reader.duration(node, "timeout");
    let source = match reader.choice(node, "a manifests entry", &["path", "kustomize", "helm"])? {
        ("path", path) => ManifestSource::Path(reader.text(path)?),
        ("kustomize", path) => ManifestSource::Kustomize(reader.text(path)?),
        (_, settings) => ManifestSource::Helm(Box::new(chart(reader, settings)?)),
    };
    let key = reader.parsed_at(node, "key", "a name", str::parse).map(|key| key.value);
    Some(Manifests { key, source, layer, substitute, force, prune, requires, protect, timeout, span: node.span })
}

fn true_by_default(reader: &mut Reader<'_>, parent: &Node, key: &str) -> bool {
    parent.get(key).is_none() || reader.flag(parent, key)
}

fn chart(reader: &mut Reader<'_>, node: &Node) -> Option<Chart> {
    reader.map(node)?;
    let repo = reader.string_at(node, "repo");
    let version = reader.string_at(node, "version");
    let release = reader.string_at(node, "release");
    let namespace = reader.string_at(node, "namespace");
    let kube_version = reader.string_at(node, "kubeVersion");
    let values_files = reader.list_at(node, "valuesFiles", Reader::string);
    let api_versions = reader.list_at(node, "apiVersions", Reader::string);
    let skip_hooks = reader.list_at(node, "skipHooks", Reader::string);
    let values = reader.optional(node, "values", Reader::data_map);
    let chart = reader.required_text(node, "chart", "a chart", "./chart");
    Some(Chart {
        chart: chart?,
        repo,
        version,
        release,
        namespace,
        values: values.ok()?,
        values_files,
        kube_version,
        api_versions,
        skip_hooks,
    })
}
