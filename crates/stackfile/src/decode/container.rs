//! What every container has: an image, a command, variables and mounts.

use std::collections::BTreeMap;

use shipway_schema::stack::{Amounts, Build, Container, Image, Mount, NamedContainer, Workload};
use shipway_schema::{Located, Problem, Template};
use shipway_yaml::{Entry, Node, Value};

use super::Decoder;

impl Decoder<'_> {
    pub(super) fn workload(&mut self, node: &Node, what: &str) -> Workload {
        let init = self.companions(node, "init", &[]);
        Workload {
            main: self.container(node, what),
            sidecars: self.companions(node, "sidecars", &init),
            init,
            requires: self.requires(node),
            after: self.list_at(node, "after", |decoder, node| decoder.parsed(node, "an entry", str::parse)),
            uses: self.list_at(node, "uses", Self::text),
            stop_timeout: self.duration(node, "stopTimeout"),
            timeout: self.duration(node, "timeout"),
            span: node.span,
        }
    }

    /// Init containers or sidecars, from a list or from a map by name.
    fn companions(&mut self, parent: &Node, key: &str, others: &[NamedContainer]) -> Vec<NamedContainer> {
        const MOST: usize = 50;
        let Some(node) = parent.get(key) else { return Vec::new() };
        let written: Vec<(Option<&Entry>, &Node)> = match &node.value {
            Value::List(items) => items.iter().map(|item| (None, item)).collect(),
            _ => self.section(parent, key).iter().map(|entry| (Some(entry), &entry.1)).collect(),
        };
        if written.len() > MOST {
            self.problems.push(Problem::new(node.span, format!("`{key}` takes at most {MOST} containers")));
        }
        let mut companions: Vec<NamedContainer> = Vec::new();
        for (index, (entry, node)) in written.into_iter().take(MOST).enumerate() {
            if self.record(node).is_none() {
                continue;
            }
            let default = entry.map_or_else(
                || Located { value: format!("{}-{}", key.trim_end_matches('s'), index + 1), span: node.span },
                |(key, _)| Located { value: key.to_string(), span: key.span },
            );
            let text = self.optional_text(node, "name").unwrap_or(default);
            let container = self.container(node, "a container");
            match self.name(&text, text.span) {
                Some(name) if companions.iter().chain(others).any(|other| other.name == name) => {
                    let problem = Problem::new(text.span, format!("two containers are named {:?}", name.as_str()));
                    self.problems.push(problem.hint("rename one"));
                }
                Some(name) => companions.push(NamedContainer { name, container }),
                None => {}
            }
        }
        companions
    }

    pub(super) fn container(&mut self, node: &Node, what: &str) -> Container {
        let image = self.choice(node, what, &["image", "build"]).and_then(|(key, value)| match key {
            "image" => self.template(value).map(Image::Image),
            _ => self.build(value).map(Image::Build),
        });
        Container {
            image,
            platform: self.optional_text(node, "platform").map(|platform| platform.value),
            entrypoint: node.get("entrypoint").and_then(|words| self.list(words, Self::template)),
            command: node.get("command").and_then(|words| self.list(words, Self::template)),
            workdir: node.get("workdir").and_then(|text| self.template(text)),
            user: node.get("user").and_then(|text| self.template(text)),
            env: self.variables(node, "env"),
            mounts: self.mounts(node),
            limits: self.amounts(node, "limits"),
            requests: self.amounts(node, "requests"),
            blocks: self.blocks(node),
        }
    }

    fn build(&mut self, node: &Node) -> Option<Build> {
        self.record(node)?;
        let here = Located { value: ".".to_owned(), span: node.span };
        let context = node.get("context").map_or(Some(here), |context| self.text(context));
        let dockerfile = self.optional_text(node, "dockerfile");
        let target = node.get("target").and_then(|target| self.template(target));
        let args = self.variables(node, "args");
        Some(Build { context: context?, dockerfile, target, args })
    }

    pub(super) fn variables(&mut self, parent: &Node, key: &str) -> BTreeMap<String, Template> {
        let variables = self.section(parent, key).iter().filter_map(|(name, value)| {
            let is_valid = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_graphic() && byte != b'=');
            if !is_valid {
                let problem = Problem::new(name.span, format!("{:?} cannot be a variable's name", &***name));
                self.problems.push(problem.hint("write NAME: value; a name has no space, = or accent"));
            }
            Some((name.to_string(), self.template(value)?))
        });
        variables.collect()
    }

    fn amounts(&mut self, parent: &Node, key: &str) -> Amounts {
        let Some(node) = parent.get(key).filter(|node| self.record(node).is_some()) else { return Amounts::default() };
        let [cpu, memory] = ["cpu", "memory"].map(|key| node.get(key).and_then(|amount| self.template(amount)));
        Amounts { cpu, memory }
    }

    fn mounts(&mut self, parent: &Node) -> BTreeMap<String, Located<Mount>> {
        let mut mounts = BTreeMap::new();
        for (key, node) in self.section(parent, "mounts") {
            let path = self.parsed(
                &Node { value: Value::Scalar { text: key.value.clone(), bare: false }, span: key.span },
                "a path to mount at",
                mount_path,
            );
            let Some((path, mount)) = path.zip(self.mount(node)) else { continue };
            if mounts.insert(path.value, Located { value: mount, span: key.span }).is_some() {
                self.problems.push(Problem::new(key.span, "this path is mounted twice").hint("remove one"));
            }
        }
        mounts
    }

    fn mount(&mut self, node: &Node) -> Option<Mount> {
        let (kind, value) = self.choice(node, "a mount", &["volume", "file", "text", "secret", "temporary"])?;
        let read_only = self.flag(node, "readOnly");
        if let Some(flag) = node.get("readOnly").filter(|_| kind != "volume" && read_only == (kind == "temporary")) {
            let problem = Problem::new(flag.span, "only a volume can choose `readOnly`");
            self.problems
                .push(problem.hint("a file, text or secret is always read-only, and a temporary folder never"));
        }
        Some(match kind {
            "volume" => Mount::Volume { volume: self.text(value)?, read_only },
            "file" => Mount::File { file: self.template(value)? },
            "text" => Mount::Text { text: self.template(value)? },
            "secret" => Mount::Secret { secret: self.text(value)? },
            _ => {
                let parse =
                    |text: &str| if text == "true" { Ok(true) } else { Err("write temporary: true".to_owned()) };
                Mount::Temporary { temporary: self.parsed(value, "a mount", parse)?.value }
            }
        })
    }
}

fn mount_path(text: &str) -> Result<String, String> {
    let steps: Vec<_> = text.split('/').filter(|step| !["", "."].contains(step)).collect();
    if !text.starts_with('/') || steps.is_empty() || steps.contains(&"..") || text.contains(char::is_control) {
        return Err("write a path in the container, below /, such as /data".into());
    }
    if steps[0] == "shipway" {
        return Err("/shipway is where the runtime config goes; choose another path".into());
    }
    Ok(format!("/{}", steps.join("/")))
}
