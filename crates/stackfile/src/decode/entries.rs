//! The sections of entries, and their secrets, volumes and resources.

use std::collections::BTreeMap;

use shipway_schema::spec::SecretFormat;
use shipway_schema::stack::{Entries, Omission, OwnOp, Resource, SecretEntry, SecretSource, Volume};
use shipway_schema::{Kind, Located, Name, Problem};
use shipway_yaml::Node;

use super::Decoder;

impl Decoder<'_> {
    pub fn entries(&mut self, node: &Node) -> Entries {
        let mut omitted = BTreeMap::new();
        Entries {
            secrets: self.of_kind(node, Kind::Secrets, &mut omitted, Self::secret),
            volumes: self.of_kind(node, Kind::Volumes, &mut omitted, Self::volume),
            resources: self.of_kind(node, Kind::Resources, &mut omitted, Self::resource),
            jobs: self.of_kind(node, Kind::Jobs, &mut omitted, Self::job),
            services: self.of_kind(node, Kind::Services, &mut omitted, Self::service),
            manifests: self.of_kind(node, Kind::Manifests, &mut omitted, Self::manifests),
            ops: self.of_kind(node, Kind::Ops, &mut omitted, Self::op),
            omitted,
        }
    }

    fn of_kind<T>(
        &mut self,
        parent: &Node,
        kind: Kind,
        omitted: &mut BTreeMap<(Kind, String), Omission>,
        decode: impl Fn(&mut Self, &Node) -> Option<T>,
    ) -> BTreeMap<Name, T> {
        let mut entries = BTreeMap::new();
        for (key, node) in self.section(parent, kind.plural()) {
            let name = self.name(key, key.span);
            // A problem with the entry as a whole points at its name.
            let entry = self.record(node).and_then(|_| decode(self, &Node { span: key.span, ..node.clone() }));
            match (self.applies(node), name.zip(entry)) {
                (true, Some((name, entry))) => drop(entries.insert(name, entry)),
                (true, None) => drop(omitted.insert((kind, key.to_string()), Omission::Invalid)),
                (false, _) => drop(omitted.insert((kind, key.to_string()), Omission::OtherTarget)),
            }
        }
        entries
    }

    pub(super) fn applies(&mut self, entry: &Node) -> bool {
        let only = self.list_at(entry, "only", Self::target_name);
        entry.get("only").is_none() || only.iter().any(|target| target.value == self.target)
    }

    pub fn target_name(&mut self, node: &Node) -> Option<Located<String>> {
        let name = self.text(node)?;
        if self.targets.iter().any(|target| target.name == name.value) {
            return Some(name);
        }
        self.report(
            Problem::new(node.span, format!("there is no target {:?}", name.value))
                .suggest(&name, self.targets.iter().map(|target| target.name)),
        )
    }

    fn secret(&mut self, node: &Node) -> Option<SecretEntry> {
        let optional = self.flag(node, "optional");
        let source = match self.choice(node, "a secret", &["env", "file", "command", "generate"])? {
            ("env", name) => SecretSource::Env(self.text(name)?),
            ("file", path) => SecretSource::File(self.text(path)?),
            ("command", words) => {
                let value = self.list(words, |decoder, word| Some(decoder.text(word)?.value))?;
                if words.items().is_empty() {
                    return self.report(Problem::new(words.span, "the command is empty").hint("name a program"));
                }
                SecretSource::Command(
                    (value.len() == words.items().len()).then_some(Located { value, span: words.span })?,
                )
            }
            (_, generate) => self.generated(generate)?,
        };
        let key = self.optional_text(node, "key");
        if let Some(key) = key.as_ref().filter(|_| !matches!(source, SecretSource::File(_))) {
            self.problems.push(Problem::new(key.span, "`key` goes with `file`").hint("remove it"));
        }
        Some(SecretEntry { key: key.map(|key| key.value), source, optional, span: node.span })
    }

    fn generated(&mut self, node: &Node) -> Option<SecretSource> {
        self.record(node)?;
        let bytes = node.get("bytes").and_then(|bytes| self.integer(bytes, 1..=4096));
        let format = node.get("format").and_then(|format| {
            self.parsed(format, "a format", |text| match text {
                "hex" => Ok(SecretFormat::Hex),
                "base64" => Ok(SecretFormat::Base64),
                "base32" => Ok(SecretFormat::Base32),
                _ => Err("choose from: hex, base64, base32".into()),
            })
        });
        Some(SecretSource::Generate { bytes: bytes.map_or(32, |n| n.value), format: format.unwrap_or_default().value })
    }

    fn was(&mut self, node: &Node) -> Option<Located<Name>> {
        self.parsed(node.get("was")?, "a name", str::parse)
    }

    fn op(&mut self, node: &Node) -> Option<OwnOp> {
        let op_type = self.required(node, "type", "an op", "http-check").and_then(|name| self.text(name));
        let spec = node.get("spec").map(|spec| self.data(spec));
        let (requires, protect, timeout) =
            (self.requires(node), self.flag(node, "protect"), self.duration(node, "timeout"));
        Some(OwnOp {
            op_type: op_type?,
            spec: spec.map_or(Some(None), |read| read.map(Some))?,
            requires,
            protect,
            timeout,
            span: node.span,
        })
    }

    fn volume(&mut self, node: &Node) -> Option<Volume> {
        Some(Volume {
            was: self.was(node),
            size: node.get("size").and_then(|size| self.template(size)),
            protect: self.flag(node, "protect"),
            blocks: self.blocks(node),
            span: node.span,
        })
    }

    fn resource(&mut self, node: &Node) -> Option<Resource> {
        let class = self.required(node, "class", "a resource", "postgres.database").and_then(|class| self.text(class));
        let provider = node.get("provider").map(|provider| self.text(provider));
        let with = node.get("with").map(|with| self.record(with).and_then(|_| self.data(with)));
        let (inputs, was) = (self.named(node, "inputs", Self::text), self.was(node));
        let (requires, protect) = (self.requires(node), self.flag(node, "protect"));
        // What is written but unreadable would lead to errors that are not the user's.
        let provider = provider.map_or(Some(None), |read| read.map(Some))?;
        let with = with.map_or(Some(None), |read| read.map(Some))?;
        Some(Resource { was, class: class?, provider, with, inputs, requires, protect, span: node.span })
    }
}
