//! Classes and providers.

use std::collections::BTreeMap;

use shipway_schema::stack::{Catalog, Class, Container, Data, Input, Provider, SecretSource, Step};
use shipway_schema::{Json, Located, Problem};
use shipway_yaml::{Node, Value};

use super::Decoder;

impl Decoder<'_> {
    pub fn catalog(&mut self, node: &Node) -> Catalog {
        Catalog {
            classes: self.dotted(node, "classes", Self::class),
            providers: self.dotted(node, "providers", Self::provider),
        }
    }

    fn dotted<T>(
        &mut self,
        parent: &Node,
        key: &str,
        decode: impl Fn(&mut Self, &Node) -> Option<T>,
    ) -> BTreeMap<String, T> {
        let entries = self.section(parent, key).iter().filter_map(|(name, node)| {
            name.split('.').try_for_each(|step| self.name(step, name.span).map(drop))?;
            self.record(node)?;
            Some((name.to_string(), decode(self, &Node { span: name.span, ..node.clone() })?))
        });
        entries.collect()
    }

    fn class(&mut self, node: &Node) -> Option<Class> {
        let outputs = self.named(node, "outputs", |decoder, of| {
            Some(decoder.parsed(of, "a type", |text| text.to_owned().try_into())?.value)
        });
        Some(Class { outputs, default: self.optional_text(node, "default"), span: node.span })
    }

    fn provider(&mut self, node: &Node) -> Option<Provider> {
        let class =
            self.required(node, "class", "a provider", "the class that it makes").and_then(|class| self.text(class));
        let with = node.get("with").filter(|with| self.record(with).is_some());
        let entries = self.entries(node);
        for secret in entries.secrets.values().filter(|secret| !matches!(secret.source, SecretSource::Generate { .. }))
        {
            let problem = Problem::new(secret.span, "a provider brings along only generated secrets");
            self.problems.push(problem.hint("declare this one in the stack, and pass it in the resource's `with`"));
        }
        let [prepare, ensure, delete] = ["prepare", "ensure", "delete"].map(|key| self.step(node.get(key)?));
        Some(Provider {
            with: with.map(|schema| Located { value: plain(schema), span: schema.span }),
            immutable: self.list_at(node, "immutable", Self::text),
            inputs: self.named(node, "inputs", Self::input),
            stored_in: self.optional_text(node, "storedIn"),
            entries,
            prepare,
            ensure,
            delete,
            outputs: self.named(node, "outputs", Self::template),
            span: node.span,
            class: class?,
        })
    }

    fn input(&mut self, node: &Node) -> Option<Input> {
        self.record(node)?;
        let default = node.get("default").and_then(|name| self.parsed(name, "a name", str::parse));
        let class = self.required(node, "class", "an input", "postgres.database")?;
        Some(Input { class: self.text(class)?, default })
    }

    fn step(&mut self, node: &Node) -> Option<Step> {
        self.record(node)?;
        let (timeout, span) = (self.duration(node, "timeout"), node.span);
        let Some(words) = node.get("local") else {
            return Some(Step { local: None, container: self.container(node, "a step"), timeout, span });
        };
        for (key, _) in node.entries().iter().filter(|(key, _)| !["local", "env", "timeout"].contains(&&***key)) {
            self.problems.push(
                Problem::new(key.span, format!("a local step cannot have `{}`", key.value))
                    .hint("it takes only `env` and `timeout`"),
            );
        }
        let local = self.list(words, Self::template)?;
        if words.items().is_empty() {
            return self.report(Problem::new(words.span, "the command is empty").hint("name a program"));
        }
        Some(Step {
            local: Some(local),
            container: Container { env: self.variables(node, "env"), ..Container::default() },
            timeout,
            span,
        })
    }
}

/// A JSON Schema, in which nothing is a reference.
pub(super) fn plain(node: &Node) -> Json {
    match &node.value {
        Value::Null { .. } => Json::Null,
        Value::Scalar { text, bare } => Data::typed(text).filter(|_| *bare).unwrap_or_else(|| Json::from(&**text)),
        Value::List(items) => items.iter().map(plain).collect(),
        Value::Map(entries) => entries.iter().map(|(key, value)| (key.to_string(), plain(value))).collect(),
    }
}
