//! Where an entry's Kubernetes objects come from, and how they are applied.

use shipway_schema::manifest::{Chart, ManifestSource, Manifests};
use shipway_yaml::Node;

use crate::decode::Decoder;

impl Decoder<'_> {
    pub(super) fn manifests(&mut self, node: &Node) -> Option<Manifests> {
        let layer =
            node.get("layer").and_then(|layer| self.parsed(layer, "a layer", str::parse)).unwrap_or_default().value;
        let [force, prune] = ["force", "prune"].map(|key| node.get(key).is_none() || self.flag(node, key));
        let (substitute, protect) = (self.flag(node, "substitute"), self.flag(node, "protect"));
        let (requires, timeout) = (self.requires(node), self.duration(node, "timeout"));
        let source = match self.choice(node, "a manifests entry", &["path", "kustomize", "helm"])? {
            ("path", path) => ManifestSource::Path(self.text(path)?),
            ("kustomize", path) => ManifestSource::Kustomize(self.text(path)?),
            (_, chart) => ManifestSource::Helm(Box::new(self.chart(chart)?)),
        };
        let key = node.get("key").and_then(|key| self.parsed(key, "a name", str::parse)).map(|key| key.value);
        Some(Manifests { key, source, layer, substitute, force, prune, requires, protect, timeout, span: node.span })
    }

    fn chart(&mut self, node: &Node) -> Option<Chart> {
        self.record(node)?;
        let [repo, version, release, namespace, kube_version] =
            ["repo", "version", "release", "namespace", "kubeVersion"]
                .map(|key| Some(self.optional_text(node, key)?.value));
        let [values_files, api_versions, skip_hooks] = ["valuesFiles", "apiVersions", "skipHooks"]
            .map(|key| self.list_at(node, key, |decoder, item| Some(decoder.text(item)?.value)));
        let values = node.get("values").map(|values| self.record(values).and_then(|_| self.data(values)));
        let chart = self.required(node, "chart", "a chart", "./chart").and_then(|chart| self.text(chart))?;
        let values = values.map_or(Some(None), |read| read.map(Some))?;
        Some(Chart {
            chart,
            repo,
            version,
            release,
            namespace,
            values,
            values_files,
            kube_version,
            api_versions,
            skip_hooks,
        })
    }
}
